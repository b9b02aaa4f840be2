import numpy as np
import pytest

import phisim as ps


def test_a_pass_states_its_tolerance():
    report = ps.validate([np.float32([1, 2]), np.float32([np.nan])], [[1, 2 + 1e-6], [np.nan]])
    assert repr(report) == (
        "Matches NumPy: 3 elements in 2 arrays, rtol 1e-05, atol = rtol x the median magnitude; "
        "1 NaN or infinite in both."
    )


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (np.ones((2, 2)), np.ones(2)),
        (np.ones(1), 1.0),
        ([np.ones(1)], [np.ones(1)] * 2),
        (np.zeros(3, "float32"), np.full(3, 1e-12, "float32")),
        (np.float32([1e9, 1, 1]), np.float32([1e9, 1, 1.01])),
        (np.array([np.nan]), np.array([1.0])),
        (np.array([1.0]), np.array([np.inf])),
        (np.array([2**62]), np.array([2**62 + 1])),
        (np.array([1j]), np.array([-1j])),
    ],
)
def test_what_differs_fails(result, expected):
    with pytest.raises(ps.Mismatch):
        ps.validate(result, expected)


def test_exact_compares_bits():
    ps.validate(np.array([0.0]), np.array([-0.0]))
    for other in (np.array([-0.0]), np.array([0]), np.float32([0])):
        with pytest.raises(AssertionError):
            ps.validate(np.array([0.0]), other, exact=True)


def test_a_comparison_that_could_not_fail_is_refused():
    x, y = ps.tensor([1.0, 1.0]), np.ones(2)
    for result, expected in [(x, x.numpy()), (x, x[::-1]), ([x, y], [y, np.ones(2)]), ([], [])]:
        with pytest.raises(ps.InvalidArgument):
            ps.validate(result, expected)
    with pytest.raises(ps.InvalidArgument):
        ps.validate(x, y, atol=np.inf)


def test_a_failure_says_where():
    wrong = np.zeros((300, 400))
    wrong[7, 9] = 2.5
    with pytest.raises(ps.Mismatch, match=r"'w'.*1 of 120,000 elements.*\[7, 9\]: 2.5, where 0.0"):
        ps.validate({"b": np.ones(1), "w": wrong}, {"w": np.zeros((300, 400)), "b": np.ones(1)})

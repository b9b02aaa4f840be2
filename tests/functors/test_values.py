"""The corners of NumPy's arithmetic, one by one. Generated ones are in test_functor_expressions."""

import math

import numpy as np
import pytest

import phisim as ps
from phisim import dtypes
from tests.conftest import GPUS, gpu_device
from tests.expressions import one_functor_for

NAN, INF, LOWEST = np.nan, np.inf, -(2**31)


@pytest.fixture(params=["stepwise", "cpu", GPUS[0], GPUS[-1]])
def place(request, monkeypatch):
    """Each executor once."""
    if request.param in ("stepwise", "cpu"):
        with ps.use_backend(request.param):
            yield "cpu"
    else:
        yield gpu_device(request.param, monkeypatch)


CORNERS = {
    "uint8": {
        "np.sign(x)": ([0, 10, 200], [0, 1, 1]),
        "np.clip(x + np.where(x > 100, 50, 0), 0, 255)": ([10, 150, 230], [10, 200, 255]),
        "np.minimum(x * np.int64(2), 255)": ([10, 150, 230], [20, 255, 255]),
        "np.minimum(x * 2, 255)": ([10, 150, 230], [20, 44, 204]),
        "np.clip(x, -5, 300) + (x < 300) + (-1 == x)": ([0, 200], [1, 201]),
        "(x > 1) + (x > 2)": ([1, 2, 3], [0, 1, 1]),
        "np.sqrt(x) == np.float16(2**0.5)": ([2, 3], [1, 0]),
        "x**5 + 2**x": ([0, 3, 9], [1, 251, 169]),
    },
    "int64": {
        "x + 1 > x": ([0, 2**63 - 1], [1, 0]),
        "x < np.uint64(2**63 - 1)": ([-1, 2**63 - 2, 2**63 - 1], [1, 1, 0]),
        "abs(x) < 0": ([-1, -(2**63)], [0, 1]),
    },
    "float64": {
        "x.astype('int8')": ([300, -1.9, 3e9 + 1, NAN, INF], [44, -1, 0, 0, 0]),
        "x.astype('int32')": ([-7.5, 3e9, NAN, INF], [-7, LOWEST, LOWEST, LOWEST]),
        "x.astype('uint32')": ([-1, 2**32 + 5, NAN, -INF], [2**32 - 1, 5, 0, 0]),
        "x.astype('uint64')": ([1e19, 1e30, NAN], [1e19, 0, 2.0**63]),
        "x.astype('float16')": ([1 + 2**-11 + 2**-40, 65519.999999], [1 + 2**-10, 65504]),
        "x.astype('bfloat16')": ([1 + 2**-8 + 2**-40, 1 + 2**-8], [1 + 2**-7, 1]),
        "x.astype('float16') + 1": ([2048, 2], [2048, 3]),
        "1 / np.maximum(x, -x)": ([0.0, -0.0, NAN], [-INF, INF, NAN]),
        "1 / np.clip(x, 0, 1)": ([0.0, -0.0, NAN], [INF, -INF, NAN]),
    },
}


@pytest.mark.parametrize("dtype", CORNERS)
def test_corners(place, dtype):
    cases = CORNERS[dtype]
    # Repeated, so that both the vector instructions and the last few elements see every value.
    xs = [ps.tensor(np.array(given * 37, dtype), place) for given, _ in cases.values()]
    ps.multi_tensor_apply(one_functor_for(cases, dtype), xs, xs, which=list(range(len(xs))))
    for x, (text, (_, expected)) in zip(xs, cases.items(), strict=True):
        np.testing.assert_array_equal(x.numpy(), np.array(expected * 37, dtype), text)


def chained(x, y):
    return {
        "x": np.exp(np.sin(x) * np.cos(y)) + np.tanh(x) * np.log1p(y) + np.expm1(y) ** np.log(x),
        "y": np.exp(x.astype("float16")) + y**1.7,
    }


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("chunk_size", [1, 700])
def test_transcendental_functions_on_the_host_have_numpys_last_bit(cpu_target, dtype, chunk_size):
    x, y = np.random.default_rng(0).uniform(0.1, 5, (2, 1500)).astype(dtype)
    expected = [each.astype(dtype) for each in chained(x, y).values()]
    ps.multi_tensor_apply(chained, [x[::-1]], [y[::-1]], chunk_size=chunk_size)
    ps.validate([x, y], expected, exact=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("chunk_size", [1000, 2**17])
def test_the_host_back_ends_agree_on_every_bit_of_a_norm(dtype, chunk_size):
    rng = np.random.default_rng(0)
    scales = [1, 1e140, 1e-140] if dtype == "float64" else [1]
    xs = [(rng.normal(size=n) * s).astype(dtype) for n in (1, 7, 513, 150_001) for s in scales]
    xs.append(xs[-1][::3])

    def norms(backend):
        with ps.use_backend(backend):
            # An optimizer reports the norm in float64, which would show any difference.
            sgd = ps.optim.SGD([xs[-1].copy()], max_grad_norm=1, chunk_size=chunk_size)
            return [*ps.l2_norms(xs, chunk_size), sgd.step(xs[-1:]).grad_norm]

    assert norms("cpu") == norms("stepwise")


def saturating(x, *, a):
    return {"x": np.clip(x * a, 0, 255).astype("uint8")}


FLOATS = np.random.default_rng(0).uniform(1, 2, 50).astype("float32")
BYTES = np.uint8([0, 1, 100, 200])
KEYWORDS = {
    "weak and strong": (saturating, BYTES, [2, 2.0, np.int64(2), np.array(2), True, np.uint8(2)]),
    "all strong": (saturating, BYTES, [np.int64(2), np.int64(3)]),
    "out of range": (lambda x, *, a: {"x": np.clip(x, 0, a) + (x < a)}, BYTES, [9, 300, 2**70]),
    "Python's integers": (lambda x, *, a: {"x": x / a**30}, FLOATS, [7, 9]),
    "Python's bools": (lambda x, *, a: {"x": x * (a + a)}, FLOATS, [True, False]),
    "exponents": (lambda x, *, a: {"x": x**a}, np.float32([-INF, -0.0, 3]), [0.5, 2.0, 1.5, -1.0]),
    "weak arithmetic": (lambda x, *, a: {"x": x * (1 - a) + x}, FLOATS, [0.1, 0.3]),
    "a ufunc is strong": (lambda x, *, a: {"x": x * np.sqrt(a) + x}, FLOATS, [0.1, 0.3]),
    "so is where": (lambda x, *, a: {"x": x * np.where(a > 0.2, a, 0.7) + x}, FLOATS, [0.1, 0.3]),
    "math and if": (lambda x, *, a: {"x": x * math.exp(a) if a else -x}, FLOATS, [0.1, 0.0, 0.3]),
    "signed zeros": (lambda x, *, a: {"x": x / float(a)}, FLOATS, [0.0, -0.0]),
}


@pytest.mark.parametrize(("function", "array", "values"), KEYWORDS.values(), ids=KEYWORDS)
def test_a_keyword_means_the_same_alone_and_in_a_list(function, array, values):
    with np.errstate(all="ignore"):
        expected = [function(array, a=a)["x"].astype(array.dtype) for a in values]
    together, alone = ([array.copy() for _ in values] for _ in range(2))
    ps.multi_tensor_apply(function, together, a=values)
    for x, a in zip(alone, values, strict=True):
        ps.multi_tensor_apply(function, [x], a=a)
    ps.validate(together + alone, expected * 2, exact=True)


def test_tensors_share_a_launch_unless_their_programs_differ(place):
    flat = ps.tensor(np.full(4, 4.0), place)
    with ps.record() as trace:
        ps.multi_tensor_apply(
            lambda x, *, a, b: {"x": x**a * b},
            flat,
            offsets=range(5),
            a=[2, 0.5, 2, 0.5],
            b=[1, 2.5, 3.5, 4],
        )
    assert (flat.numpy().tolist(), flat.version) == ([16, 5, 56, 8], 1)
    assert [len(plan.lengths) for plan in trace.plans] == [2, 2]


def test_a_value_that_suits_only_some_tensors_writes_none():
    xs = [BYTES.copy(), BYTES.copy()]
    with pytest.raises(ps.InvalidArgument, match="300 out of bounds for uint8"):
        ps.multi_tensor_apply(lambda x, *, a: {"x": x + a}, xs, a=[1, 300])
    ps.validate(xs, [BYTES] * 2, exact=True)


@pytest.mark.parametrize("dtype", dtypes.HALVES)
def test_the_dtype_of_a_16_bit_list_rounds_but_is_still_computed_in_float32(dtype):
    x = FLOATS.astype(dtypes.named(dtype))
    expected = (x.astype("float32") * 1.1).astype(x.dtype).astype("float32") * 0.1
    y = np.zeros_like(FLOATS)
    ps.multi_tensor_apply(lambda x, y: {"y": (x * 1.1).astype(x.dtype) * 0.1}, [x], [y])
    ps.validate(y, expected, exact=True)


def test_uint64_takes_the_float_that_it_makes_with_a_signed_integer():
    x = np.uint64([0, 5])
    ps.multi_tensor_apply(lambda x: {"x": x + np.where(x > 0, 1, 0)}, [x])
    assert x.tolist() == [0, 6]


def halves_in_place(x):
    doubled = x * 2
    doubled /= 2
    return {"x": doubled.astype(x.dtype)}


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (halves_in_place, "in place"),
        (lambda x: {"x": x**x}, "no negative powers"),
        (lambda x: {"x": x**-1}, "no negative powers"),
        (lambda x: {"x": x / 2}, "astype"),
    ],
)
def test_what_an_integer_cannot_do_is_refused(function, advice):
    with pytest.raises(ps.InvalidArgument, match=advice):
        ps.multi_tensor_apply(function, [np.int32([1, 2])])


def test_complex_numbers_from_real_ones_are_for_the_host(emulated):
    def hypotenuse(x):
        return {"x": abs(x + 4j) + (x + 1j).astype("float64")}

    x = np.float64([3])
    ps.multi_tensor_apply(hypotenuse, [x])
    assert x.tolist() == [8]
    with pytest.raises(ps.InvalidArgument, match="On a GPU"):
        ps.multi_tensor_apply(hypotenuse, [ps.tensor(x, emulated)])

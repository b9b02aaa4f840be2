import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phisim as ps
from phisim import dtypes
from tests.layouts import Layout, layouts, shapes

LIMITS = st.fixed_dictionaries(
    {
        "chunk_size": st.integers(1, 40),
        "max_tensors": st.integers(1, 4),
        "max_chunks": st.integers(1, 6),
    }
)


@ps.functor
def axpy(x, y, *, a):
    return {"y": a * x + y}


@ps.functor
def swap(x, y):
    return {"x": y, "y": x}


@given(data=st.data(), sizes=st.lists(shapes(3), min_size=1, max_size=5), limits=LIMITS)
def test_apply_matches_numpy_and_touches_only_what_its_trace_names(target, data, sizes, limits):
    rng = np.random.default_rng(0)
    factors = rng.uniform(1, 2, len(sizes))
    xs, ys, buffers, expected = [], [], [], []
    for shape, a in zip(sizes, factors.tolist(), strict=True):
        reads, writes = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
        x, y = (rng.uniform(1, 2, each.size).astype("float32") for each in (reads, writes))
        buffers.append((ps.tensor(y, target), y.copy()))
        xs.append(reads.of(ps.tensor(x, target)))
        ys.append(writes.of(buffers[-1][0]))
        writes.of(y)[...] += a * reads.of(x)
        expected.append(y)
    with ps.record() as trace:
        ps.multi_tensor_apply(axpy, xs, ys, a=factors, **limits)
    ps.validate([buffer for buffer, _ in buffers], expected, exact=True)
    assert [(x.version, y.version) for x, y in zip(xs, ys, strict=True)] == [(0, 1)] * len(sizes)

    changed = [
        buffer.address + 4 * i
        for buffer, old in buffers
        for i in np.flatnonzero(buffer.numpy() != old).tolist()
    ]
    assert sorted(written_addresses(trace.of(ps.events.Apply)[0])) == sorted(changed)


def written_addresses(event):
    ((list_id, info),) = [(i, each) for i, each in enumerate(event.lists) if each.written]
    starts = np.frombuffer(info.addresses, "<i8")
    strided = {each.tensor_id: each for each in event.strided if each.list_id == list_id}
    for launch in event.plan.launches:
        for tensor_id, chunk_id, _, size in launch.blocks.tolist():
            for element in range(
                chunk_id * event.plan.chunk_size, chunk_id * event.plan.chunk_size + size
            ):
                if layout := strided.get(tensor_id):
                    element = np.dot(np.unravel_index(element, layout.shape), layout.strides)
                yield int(starts[tensor_id] + 4 * element)


@ps.functor
def everything_exact(x, y, *, a):
    chosen = np.where((x > y) | ~np.isfinite(x), np.maximum(x, a), np.minimum(-x, y))
    chosen += np.clip(x / y, -2, 2) + np.sign(y) * np.floor(x) - np.ceil(y) * np.rint(x)
    tests = (x <= y) & (x != 0) ^ np.isnan(y) | np.logical_and(np.isinf(x), np.logical_not(y))
    return {
        "x": np.where(tests, chosen, abs(y) ** 0.5 + np.ones_like(x)),
        "y": x**2 - (x == y) * np.sqrt(y),
    }


SPECIALS = [0, -0.0, 1, -1, 0.5, 2.5, -3.75, 1e-3, 7e4, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", dtypes.FLOATS)
def test_nan_and_infinity_propagate_as_in_numpy(target, dtype):
    with np.errstate(all="ignore"):
        x, y = (
            each.ravel().astype(dtypes.named(dtype)) for each in np.meshgrid(SPECIALS, SPECIALS)
        )
        wide = [each.astype(dtypes.widened(dtype)) for each in (x, y)]
        expected = [value.astype(x.dtype) for value in everything_exact(*wide, a=0.25).values()]
    xs, ys = [ps.tensor(x, target)], [ps.tensor(y, target)]
    ps.multi_tensor_apply(everything_exact, xs, ys, a=0.25)
    ps.validate(xs + ys, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_transcendental_functions(target, dtype):
    def function(x):
        return {
            "x": np.exp(x)
            + np.log(x) * np.tanh(x)
            + np.sin(x) * np.cos(x)
            + np.log1p(x) * np.expm1(x)
            + x**1.5
        }

    array = np.linspace(0.5, 3, 50, dtype=dtype)
    x = ps.tensor(array, target)
    ps.multi_tensor_apply(function, [x])
    ps.validate(x, function(array)["x"])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint64", "int64", "complex64"])
def test_integers_wrap_and_complex_numbers_work_as_in_numpy(target, dtype):
    x, y = np.arange(100, 120).astype(dtype), np.arange(20).astype(dtype)
    result = ps.tensor(y, target)
    ps.multi_tensor_apply(axpy, [ps.tensor(x, target)], [result], a=3)
    ps.validate(result, 3 * x + y, exact=True)


def test_all_reads_come_before_all_writes(target):
    xs, ys = [ps.tensor([1.0, 2.0], target)], [ps.tensor([3.0, 4.0], target)]
    ps.multi_tensor_apply(swap, xs, ys)
    assert (xs[0].numpy().tolist(), ys[0].numpy().tolist()) == ([3, 4], [1, 2])


def test_a_functor_sees_the_present_value_of_what_it_captures(target):
    x = ps.tensor([1.0], target)

    @ps.functor
    def scale(x):
        return {"x": x * factor}

    for factor in (2.0, 5.0):  # noqa: B007
        ps.multi_tensor_apply(scale, [x])
    assert x.numpy().tolist() == [10]


def test_flat_buffers_use_the_same_plan_as_pointer_lists(target):
    flat_x, flat_y = ps.tensor(np.arange(9.0), target), ps.tensor(np.zeros(9), target)
    with ps.record() as trace:
        ps.multi_tensor_apply(
            axpy, flat_x, flat_y, offsets=[0, 5, 5, 8], a=[1, 7, -1], chunk_size=2
        )
    assert flat_y.numpy().tolist() == [0, 1, 2, 3, 4, -5, -6, -7, 0]
    assert trace.plans == [ps.plan_launches([5, 0, 3], chunk_size=2)]
    assert flat_y.version == 1
    assert ps.l2_norms(flat_x[3:6], offsets=[100, 102, 103]).tolist() == [5, 5]
    with pytest.raises(ps.InvalidArgument, match=r"flat\[3:6\]"):
        ps.l2_norms(flat_x, offsets=[3, 5, 6])


def test_views_of_one_counter_go_up_by_one():
    x = ps.tensor(np.ones(4))
    ps.multi_tensor_apply(swap, [x[:1], x[1:2]], [x[2:3], x[3:]])
    assert x.version == 1


def branches(x):
    if x > 0:
        return {"x": x}
    return {"x": -x}


def adds_in_place(x):
    x += 1
    return {"x": x}


def assigns_items(x):
    x[...] = 0
    return {"x": x}


def assigns_but_does_not_return(x, y):
    y = x + y
    return {"x": y}


def uses_math(x):
    return {"x": math.sqrt(x)}


def reduces(x):
    return {"x": x - np.mean(x)}


def captures_an_array(x):
    return {"x": x * np.ones(3)}


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (branches, "np.where"),
        (adds_in_place, "returns what it writes"),
        (assigns_items, "returns what it writes"),
        (assigns_but_does_not_return, "returns what it writes"),
        (uses_math, "np.sqrt"),
        (reduces, "np.mean"),
        (captures_an_array, "as a keyword"),
    ],
)
def test_unsupported_code_is_named_by_its_line(target, function, advice):
    code = function.__code__
    lists = [[ps.tensor(np.ones(3), target)] for _ in range(code.co_argcount)]
    with pytest.raises(ps.InvalidArgument, match=f"line {code.co_firstlineno + 1}, `.*{advice}"):
        ps.multi_tensor_apply(function, *lists)


def locked(array):
    array.flags.writeable = False
    return array


BAD_CALLS = {
    "length": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)], [y, np.ones(4)], a=1),
    "shape": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)] * 2, [y, np.ones((2, 2))], a=1),
    "dtype in a list": lambda y: ps.multi_tensor_apply(
        axpy, [np.ones(4)] * 2, [y, np.ones(4, "f4")], a=1
    ),
    "dtype of a list": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4, "f4")], [y], a=1),
    "place": lambda y: ps.multi_tensor_apply(
        axpy, [np.ones(4), ps.empty(4, "f8", "sim")], [y, np.ones(4)], a=1
    ),
    "read-only": lambda y: ps.multi_tensor_apply(
        axpy, [np.ones(4)] * 2, [y, locked(np.ones(4))], a=1
    ),
    "None": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4), None], [y, np.ones(4)], a=1),
    "written twice": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)] * 2, [y, y], a=1),
    "shifted overlap": lambda y: ps.multi_tensor_apply(axpy, [y[:3]], [y[1:]], a=1),
    "reversed overlap": lambda y: ps.multi_tensor_apply(axpy, [y[::-1]], [y], a=1),
    "another position": lambda y: ps.multi_tensor_apply(
        axpy, [np.ones(4), y], [y, np.ones(4)], a=1
    ),
    "another library": lambda y: ps.multi_tensor_apply(axpy, [y.numpy()[:3]], [y[1:]], a=1),
    "missing keyword": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)], [y]),
    "unknown keyword": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)], [y], a=1, b=2),
    "keyword length": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)], [y], a=[1, 2]),
    "complex keyword": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)], [y], a=1j),
    "missing list": lambda y: ps.multi_tensor_apply(axpy, [y], a=1),
    "no list": lambda y: ps.multi_tensor_apply(axpy, np.ones(4), y, a=1),
    "no dict": lambda y: ps.multi_tensor_apply(lambda x: x + 1, [y]),
    "wrong key": lambda y: ps.multi_tensor_apply(lambda x: {"z": x}, [y]),
    "fraction into integer": lambda y: ps.multi_tensor_apply(
        axpy, [np.ones(2, int)], [np.ones(2, int)], a=0.5
    ),
    "offsets": lambda y: ps.multi_tensor_apply(axpy, np.ones(4), y, offsets=[0, 5], a=1),
    "limits": lambda y: ps.multi_tensor_apply(axpy, [np.ones(4)], [y], a=1, max_tensors=0),
}


@pytest.mark.parametrize("call", BAD_CALLS.values(), ids=BAD_CALLS)
def test_bad_input_is_refused_before_anything_is_written(call):
    y = ps.tensor(np.arange(4.0))
    with pytest.raises(ps.InvalidArgument):
        call(y)
    assert (y.numpy().tolist(), y.version) == ([0, 1, 2, 3], 0)


def test_the_identical_view_and_interleaved_views_are_not_overlap(target):
    y = ps.tensor(np.arange(4.0), target)
    ps.multi_tensor_apply(axpy, [y], [y], a=1)
    ps.multi_tensor_apply(swap, [y[::2]], [y[1::2]])
    assert y.numpy().tolist() == [2, 0, 6, 4]


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.integers(0, 45), st.sampled_from([50, 50, 50, 51])),
        min_size=2,
        max_size=40,
        unique_by=lambda t: t[0],
    )
)
def test_overlap_among_many_interleaved_tensors_is_judged_exactly(columns):
    views = [Layout((9,), (stride,), start, 500) for start, stride in columns]
    positions = np.concatenate([view.of(np.arange(500)) for view in views])
    buffer = np.zeros(500)

    def run():
        ps.multi_tensor_apply(lambda x: {"x": x + 1}, [view.of(buffer) for view in views])

    if len(set(positions.tolist())) < len(positions):
        with pytest.raises(ps.InvalidArgument, match="overlaps"):
            run()
    else:
        run()
        assert buffer.sum() == len(positions)


@given(data=st.data(), sizes=st.lists(shapes(3), max_size=5), limits=LIMITS)
def test_norms_match_numpy(target, data, sizes, limits):
    dtype = data.draw(st.sampled_from([*dtypes.FLOATS, "int16", "complex64"]))
    xs, expected = [], []
    for shape in sizes:
        layout = data.draw(layouts(shape, may_broadcast=True))
        buffer = (
            np.random.default_rng(len(xs)).normal(0, 50, layout.size).astype(dtypes.named(dtype))
        )
        xs.append(layout.of(ps.tensor(buffer, target)))
        expected.append(np.linalg.norm(layout.of(buffer).astype("complex128").ravel()))
    np.testing.assert_allclose(
        ps.l2_norms(xs, **limits), expected, rtol=1e-13 if dtype == "float64" else 1e-6
    )


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        ("float16", 6e4),
        ("float32", 1e37),
        ("float32", 1e-30),
        ("float64", 1e300),
        ("float64", 1e-300),
    ],
)
def test_norms_neither_overflow_nor_vanish(target, dtype, value):
    x = ps.tensor(np.full(100, value, dtype), target)
    np.testing.assert_allclose(ps.l2_norms([x], chunk_size=7), [10 * value], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_norms_of_nan_and_infinity(target, dtype):
    rows = [[1, np.inf, 1], [np.nan, 1, 1], [np.inf, 1, np.nan], [np.inf, np.nan, 1], [0, 0, 0]]
    norms = ps.l2_norms([ps.tensor(row, target, dtype=dtype) for row in rows], chunk_size=2)
    np.testing.assert_array_equal(norms, np.linalg.norm(rows, axis=1))

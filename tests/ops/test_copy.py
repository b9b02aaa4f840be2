import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phisim as ps
from phisim import dtypes
from tests.layouts import Layout, bytes_named_by, layouts, random_bytes, shapes

STRATEGIES = st.sampled_from(["auto", "rows", "merged", "tiled"])
DTYPES = st.sampled_from(dtypes.NUMBERS)


@given(data=st.data(), shape=shapes(), dtype=DTYPES, strategy=STRATEGIES)
def test_copy_matches_numpy_and_spares_the_guard_bytes(target, data, shape, dtype, strategy):
    reads, writes = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    source, expected = random_bytes(reads.size, dtype, 1), random_bytes(writes.size, dtype, 2)
    src_place, dst_place = data.draw(
        st.sampled_from([(target, target), (target, "cpu"), ("cpu", target)])
    )
    src, dst = ps.tensor(source, src_place), ps.tensor(expected, dst_place)

    ps.copy(writes.of(dst), reads.of(src), strategy)

    writes.of(expected)[...] = reads.of(source)
    assert dst.numpy().tobytes() == expected.tobytes()
    assert src.numpy().tobytes() == source.tobytes()
    assert (dst.version, src.version) == (1, 0)


@given(data=st.data(), shape=shapes(3, 40).filter(lambda s: len(s) < 4), strategy=STRATEGIES)
def test_larger_copies_match_numpy(target, data, shape, strategy):
    dtype = data.draw(st.sampled_from(["uint8", "float16", "float32", "int64", "complex128"]))
    reads, writes = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    source, expected = random_bytes(reads.size, dtype, 1), random_bytes(writes.size, dtype, 2)
    dst = ps.tensor(expected, target)
    ps.copy(writes.of(dst), reads.of(ps.tensor(source, target)), strategy)
    writes.of(expected)[...] = reads.of(source)
    assert dst.numpy().tobytes() == expected.tobytes()


@given(data=st.data(), shape=shapes(3), strategy=STRATEGIES)
def test_overlapping_copy_gives_numpys_result(target, data, shape, strategy):
    reads, writes = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    writes.start += data.draw(st.integers(-3, 3))
    expected = np.arange(max(reads.size, writes.size), dtype="int32")
    buffer = ps.tensor(expected, target)
    ps.copy(writes.of(buffer), reads.of(buffer), strategy)
    writes.of(expected)[...] = reads.of(expected).copy()
    assert np.array_equal(buffer.numpy(), expected)


@given(data=st.data(), shape=shapes(), strategy=STRATEGIES)
def test_a_copy_touches_exactly_the_bytes_that_its_trace_names(target, data, shape, strategy):
    reads, writes = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    # Each source element is its own position, twice over, and no byte of that is 255.
    positions = np.arange(reads.size, dtype="uint64")
    source = sum(
        ((positions >> np.uint64(7 * i)) & np.uint64(127)) << np.uint64(8 * i) for i in range(8)
    )
    src, dst = (
        ps.tensor(source, target),
        ps.tensor(np.full(writes.size, 2**64 - 1, "uint64"), target),
    )
    with ps.record() as trace:
        ps.copy(writes.of(dst), reads.of(src), strategy)

    (event,) = trace.of(ps.events.Copy)
    read, written = bytes_named_by(event)
    after = dst.numpy()
    assert sorted(written) == (dst.address + np.flatnonzero(after.view(np.uint8) != 255)).tolist()
    copied = np.flatnonzero(np.isin(source, after))
    assert read == {src.address + 8 * i + byte for i in copied.tolist() for byte in range(8)}


@given(data=st.data(), shape=shapes(), dtype=DTYPES)
def test_contiguous_and_fill(target, data, shape, dtype):
    layout = data.draw(layouts(shape))
    expected = random_bytes(layout.size, dtype, 3)
    buffer = ps.tensor(expected, target)
    result = ps.contiguous(layout.of(buffer))
    assert result.is_contiguous
    assert result.numpy().tobytes() == layout.of(expected).tobytes()

    ps.fill(layout.of(buffer), 1)
    layout.of(expected)[...] = 1
    assert buffer.numpy().tobytes() == expected.tobytes()


@given(data=st.data(), shape=shapes(4).filter(len), count=st.integers(1, 12))
def test_concat_matches_numpy(target, data, shape, count):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    arrays, tensors = [], []
    for seed in range(count):
        own = list(shape)
        own[axis] = data.draw(st.integers(0, 3))
        layout = data.draw(layouts(tuple(own), may_broadcast=True))
        buffer = random_bytes(layout.size, "int16", seed)
        arrays.append(layout.of(buffer))
        tensors.append(layout.of(ps.tensor(buffer, target)))
    with ps.record() as trace:
        result = ps.concat(tensors, axis)
    assert np.array_equal(result.numpy(), np.concatenate(arrays, axis))
    written = bytes_named_by(trace.of(ps.events.Copy)[0])[1]
    assert sorted(written) == list(range(result.address, result.address + result.nbytes))


@pytest.mark.parametrize("rank", range(10))
def test_strided_memcpy_at_every_rank(target, rank):
    source = np.arange(3**rank, dtype="float32")
    src, dst = ps.tensor(source, target), ps.empty(2**rank, "float32", target)
    steps = [tuple(side**k for k in reversed(range(rank))) for side in (3, 2)]
    with ps.record() as trace:
        ps.strided_memcpy(dst, src, (2,) * rank, *steps, src_start=sum(steps[0]))
    assert np.array_equal(dst.numpy(), source.reshape((3,) * rank)[(slice(1, 3),) * rank].ravel())
    assert len(trace.plans[0]) == 2 ** max(rank - 1, 0)


@given(data=st.data(), shape=shapes(), strategy=STRATEGIES)
def test_a_walk_can_be_expanded_in_any_pieces(data, shape, strategy):
    src, dst = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    walk = ps.plan_copy(shape, src.strides, dst.strides, 4, strategy)
    cut = data.draw(st.integers(0, len(walk)))
    assert np.array_equal(np.concatenate([walk.runs(0, cut), walk.runs(cut)]), walk.runs())
    assert walk.runs().dtype == np.int64
    assert walk.runs()[:, 2].sum() == 4 * np.prod(shape)


def test_walks_stay_in_closed_form():
    walk = ps.plan_copy((2**20, 2**20), src_strides=(1, 2**20))
    assert len(walk) == 2**40
    assert walk.runs(2**40 - 1).tolist() == [[2**42 - 4, 2**42 - 4, 4]]
    with pytest.raises(ps.InvalidArgument, match="too many"):
        walk.runs()


def test_merging_finds_one_run_in_any_dense_order():
    for strides in [(12, 4, 1), (1, 2, 6), (-1, 8, -2)]:
        assert len(ps.plan_copy((2, 3, 4), strides, strides, strategy="merged")) == 1


def test_a_size_one_axis_never_causes_a_copy(target):
    x = ps.empty((1, 5), "float32", target).set_strides((0, 1))
    assert not x.is_contiguous
    result = ps.contiguous(x)
    assert result.is_contiguous
    assert result.address == x.address


BAD_COPIES = {
    "shape": (lambda dst: ps.copy(dst, np.zeros(3)), ps.InvalidArgument),
    "broadcast": (lambda dst: ps.copy(dst, np.zeros(1)), ps.InvalidArgument),
    "dtype": (lambda dst: ps.copy(dst, np.zeros(4, "float32")), ps.InvalidArgument),
    "strategy": (lambda dst: ps.copy(dst, np.zeros(4), "fastest"), ps.InvalidArgument),
    "list": (lambda dst: ps.copy(dst, [0.0] * 4), ps.InvalidArgument),
    "no holder": (
        lambda dst: ps.copy(dst, ps.DenseTensor("float64", shape=4)),
        ps.PreconditionNotMet,
    ),
    "self-overlap": (
        lambda dst: ps.copy(dst.as_strided((2, 2), (1, 1)), np.zeros((2, 2))),
        ps.InvalidArgument,
    ),
    "past the end": (
        lambda dst: ps.strided_memcpy(dst, np.zeros(9), (2, 2), (2, 1), (3, 1)),
        ps.OutOfRange,
    ),
    "before the start": (lambda dst: ps.strided_memcpy(dst, np.zeros(9), 2, -1, 1), ps.OutOfRange),
    "rank 10": (
        lambda dst: ps.strided_memcpy(dst, np.zeros(9), *[(1,) * 10] * 3),
        ps.InvalidArgument,
    ),
    "stride count": (
        lambda dst: ps.strided_memcpy(dst, np.zeros(9), (2, 2), 1, (2, 1)),
        ps.InvalidArgument,
    ),
    "memcpy overlap": (
        lambda dst: ps.strided_memcpy(dst, dst, 3, 1, 1, src_start=1),
        ps.InvalidArgument,
    ),
    "fill value": (lambda dst: ps.fill(dst, "one"), ps.InvalidArgument),
    "fill complex": (lambda dst: ps.fill(dst, 1j), ps.InvalidArgument),
    "concat shapes": (lambda dst: ps.concat([dst, dst[None]]), ps.InvalidArgument),
    "concat nothing": (lambda dst: ps.concat([]), ps.InvalidArgument),
    "concat axis": (lambda dst: ps.concat([dst, dst], axis=1), ps.InvalidArgument),
}


@pytest.mark.parametrize(("call", "error"), BAD_COPIES.values(), ids=BAD_COPIES)
def test_bad_input_is_refused_before_anything_is_written(target, call, error):
    dst = ps.tensor(np.arange(1.0, 5.0), target)
    with pytest.raises(error):
        call(dst)
    assert (dst.numpy().tolist(), dst.version) == ([1, 2, 3, 4], 0)


def test_fill_refuses_a_number_that_the_dtype_cannot_hold():
    for value in (256, -1, float("nan"), np.int64(300), 300.0):
        with pytest.raises(ps.InvalidArgument):
            ps.fill(np.zeros(2, "uint8"), value)


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 7)), max_size=4))
def test_self_overlap_is_judged_exactly(axes):
    layout = Layout(tuple(n for n, _ in axes), tuple(s for _, s in axes), 0, 100)
    positions = layout.of(np.arange(100))
    view = layout.of(ps.empty(100, "int64"))
    if len(np.unique(positions)) < positions.size:
        with pytest.raises(ps.InvalidArgument, match="overlaps itself"):
            ps.fill(view, 0)
    else:
        ps.copy(view, positions)
        assert np.array_equal(view.numpy(), positions)

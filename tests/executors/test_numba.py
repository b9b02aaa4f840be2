"""What is particular to the Numba executor. The other tests run on it as well."""

import itertools
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import phisim as ps
from phisim import dtypes
from phisim.calls import walks
from phisim.executors.numba import pieces, walk_table
from phisim.plans.tiling import MOST_TILE_SIDE
from tests.layouts import layouts, random_bytes


@pytest.fixture(autouse=True)
def compiled():
    with ps.use_backend("cpu"):
        yield
    ps.set_num_threads(None)


@pytest.fixture(params=["cached", "streamed"])
def small_pieces(request, monkeypatch):
    """Make small copies take the paths of large ones: many pieces, threads, and streaming."""
    monkeypatch.setattr(walk_table, "STREAMING_BYTES", 0 if request.param == "streamed" else 2**60)
    monkeypatch.setattr(walk_table, "PIECE_BYTES", 2**13)
    monkeypatch.setattr(pieces, "BYTES_A_THREAD", 2**12)
    ps.set_num_threads(3)
    walks.route_between.cache_clear()
    yield
    walks.route_between.cache_clear()


def assert_copies(src, skew):
    """Into a destination that starts `skew` elements past a cache line, between guard bytes."""
    raw = random_bytes(src.nbytes + 384, "uint8", 2).copy()
    start = -raw.ctypes.data % 64 + 64 + skew * src.itemsize
    expected = raw.copy()
    expected[start : start + src.nbytes] = np.frombuffer(src.tobytes(), np.uint8)
    dst = raw[start : start + src.nbytes].view(src.dtype).reshape(src.shape)
    with ps.record() as trace:
        ps.copy(dst, src)
    assert np.array_equal(raw, expected)
    return walk_table.describe(trace.plans[0], src.nbytes)[0][0]


COPIERS = [
    ("transposed", (640, 200), "float32", lambda x: x.T),
    ("transposed", (301, 4500), "float32", lambda x: x.T),
    ("transposed", (48, 30, 50), "float32", lambda x: x.transpose(1, 2, 0)),
    ("transposed", (9, 15, 7, 15, 16), "float32", lambda x: x.T),
    ("transposed", (1024, 333), "uint8", lambda x: x.T),
    ("transposed", (1031, 70), "uint8", lambda x: x.T),
    ("transposed", (3, 145, 70), "float64", lambda x: x.transpose(2, 0, 1)),
    ("transposed", (320, 130), "float16", np.rot90),
    ("transposed", (136, 70), "float64", lambda x: x.T),
    ("transposed", (5000, 9), "float32", lambda x: x.T),
    ("transposed", (130, 701), "uint8", lambda x: x[:, ::2].T),
    ("transposed", (37, 13, 167), "float32", lambda x: x[:, ::-1, ::-3].transpose(2, 0, 1)),
    ("transposed", (54, 70, 2), "float64", lambda x: x[..., ::-1].transpose(1, 2, 0)),
    ("scattered", (19, 3, 4, 14, 23), "float16", lambda x: x.transpose(3, 2, 0, 4, 1)),
    ("scattered", (7, 50, 12, 10), "uint8", lambda x: x[..., ::2].transpose(2, 1, 3, 0)),
    ("stepped", (70, 333, 3), "uint8", lambda x: x.transpose(2, 0, 1)),
    ("stepped", (9001,), "float64", lambda x: x[::-1]),
    ("stepped", (90, 501), "float32", lambda x: x[::2, ::2]),
    ("stepped", (90, 1), "float32", lambda x: np.broadcast_to(x, (90, 77))),
    ("stepped", (999, 23), "float32", lambda x: x[:, ::2]),
    ("stepped", (999, 9), "uint8", lambda x: x[:, ::-1]),
    ("interleaved", (3, 71, 99), "float32", lambda x: x.transpose(1, 2, 0)),
    ("interleaved", (7001, 3), "uint8", lambda x: x[:, ::-1]),
    ("interleaved", (7, 3, 4, 61, 5), "uint8", lambda x: x.transpose(2, 0, 3, 4, 1)),
    ("interleaved", (2, 5, 31, 56), "float16", lambda x: x.transpose(2, 1, 3, 0)),
    ("listed_runs", (3, 29, 50, 3, 2), "float32", lambda x: x[..., 0].transpose(2, 1, 0, 3)),
    ("stepped", (9, 5, 300, 3), "float32", lambda x: x.transpose(3, 1, 0, 2)),
    ("transposed", (6, 64, 8, 5, 3), "float16", lambda x: x.transpose(0, 2, 4, 1, 3)),
    ("listed_runs", (8, 2, 9, 41, 8, 3), "uint8", lambda x: x.transpose(2, 0, 4, 1, 5, 3)),
    ("listed_runs", (3, 50, 4, 8, 2), "float64", lambda x: x.transpose(1, 0, 2, 4, 3)),
    ("runs", (99, 150, 3), "uint8", np.rot90),
    ("runs", (70, 90), "complex128", lambda x: x.T),
    ("runs", (7, 30, 40, 80), "float32", lambda x: x.transpose(2, 1, 0, 3)),
    ("runs", (1001, 40), "float32", lambda x: x[:, ::17]),
    ("runs", (64, 84, 28), "float32", lambda x: x.transpose(1, 0, 2)),
    ("runs", (50, 140), "uint8", lambda x: x[:, :129]),
    ("runs", (50, 1003), "uint8", lambda x: x[:, :1001]),
    ("runs", (50, 1100), "uint8", lambda x: x[:, :1031]),
    ("stretches", (3, 50_001), "uint8", lambda x: x[:, 1:-1]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("copier", "shape", "dtype", "view"), COPIERS)
def test_each_copier_at_each_alignment(small_pieces, copier, shape, dtype, view):
    src = view(random_bytes(int(np.prod(shape)), dtype, 1).reshape(shape))
    assert {assert_copies(src, skew) for skew in (0, 1, 4, 7)} == {copier}


def test_rows_too_long_for_the_stage_go_straight_out():
    """At full size, since small pieces make for short tiles. Overrunning the stage crashes."""
    shape = (171, 2, 3, 681, 2, 2)
    src = random_bytes(int(np.prod(shape)), "float64", 1).reshape(shape).transpose(2, 3, 0, 1, 5, 4)
    assert src.nbytes >= walk_table.STREAMING_BYTES
    assert assert_copies(src, skew=2) == "transposed"


@given(
    shape=st.lists(st.sampled_from([2, 3, 5, 9, 300]), min_size=2, max_size=6).map(tuple),
    itemsize=st.sampled_from([1, 2, 4, 8]),
    data=st.data(),
)
def test_a_regrouped_matrix_has_the_same_loops_and_even_columns(shape, itemsize, data):
    order = data.draw(st.permutations(range(len(shape))))
    strides = [int(np.prod(shape[axis + 1 :])) for axis in order]
    walk = ps.plan_copy([shape[axis] for axis in order], strides, None, itemsize, "tiled")
    assume(walk.tile)
    loops, tile = walk_table._regrouped(walk.loops, walk.tile, walk.run_bytes)
    _, rows, columns = tile.parts_of(loops)
    assert (sorted(loops), len(rows)) == (sorted(walk.loops), tile.row_loops)
    assert all(a.dst_step == b.trips * b.dst_step for a, b in pairwise(columns))
    assert all(a.src_step == b.trips * b.src_step for a, b in pairwise(rows))
    sides = zip(tile[:2], tile.matrix(loops), strict=True)
    assert all(0 < side <= min(whole, MOST_TILE_SIDE) for side, whole in sides)


@settings(max_examples=60)
@given(
    data=st.data(),
    shape=st.lists(st.sampled_from([2, 3, 16, 17, 48, 130]), min_size=2, max_size=4).filter(
        lambda s: np.prod(s) < 200_000
    ),
)
def test_any_large_layout(small_pieces, data, shape):
    reads, writes = (data.draw(layouts(tuple(shape), may_broadcast=each)) for each in (True, False))
    source, result = random_bytes(reads.size, "float32", 1), random_bytes(writes.size, "float32", 2)
    expected = result.copy()
    ps.copy(
        writes.of(result), reads.of(source), data.draw(st.sampled_from(["auto", "tiled", "rows"]))
    )
    writes.of(expected)[...] = reads.of(source)
    assert result.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", dtypes.HALVES)
def test_16_bit_floats_convert_as_in_numpy(dtype):
    halves = np.arange(2**16, dtype=np.uint16).view(dtypes.named(dtype))
    singles = np.zeros(2**16, np.float32)
    ps.multi_tensor_apply(lambda x, y: {"y": x}, [halves], [singles])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(singles, halves.astype(np.float32))
        # Each value, each tie between neighbours, and the floats on both sides of those.
        ties = singles[:-1] / 2 + singles[1:] / 2
        values = np.concatenate(
            [singles, ties, random_bytes(2**16, "float32", 0), np.float32([65520])]
        )
        values = np.concatenate([values, *(np.nextafter(values, end) for end in (-np.inf, np.inf))])
        rounded = np.zeros(len(values), halves.dtype)
        ps.multi_tensor_apply(lambda x, y: {"y": x}, [values], [rounded])
        np.testing.assert_array_equal(
            rounded.astype(np.float32), values.astype(halves.dtype).astype(np.float32)
        )


def train(seed=0, kind="Lamb"):
    rng = np.random.default_rng(seed)
    params, grads = (
        [rng.normal(size=n).astype("float32") for n in (300_001, 7, 70_000)] for _ in range(2)
    )
    with ps.use_backend("cpu"):
        getattr(ps.optim, kind)(params, max_grad_norm=1, chunk_size=4096).step(grads)
        return [*params, ps.contiguous(params[2].reshape(70, 1000).T).numpy(), ps.l2_norms(params)]


def test_results_do_not_depend_on_the_thread_count():
    ps.set_num_threads(1)
    expected = train()
    for count in (2, 7):
        ps.set_num_threads(count)
        ps.validate(train(), expected, exact=True)


def test_exact_arithmetic_is_bit_for_bit_the_stepwise_executors():
    def step(backend):
        param, grad = np.random.default_rng(0).normal(size=(2, 5000)).astype("float32")
        with ps.use_backend(backend):
            ps.optim.AdamW([param], amsgrad=True).step([grad])
        return param

    ps.validate(step("cpu"), step("stepwise"), exact=True)


@pytest.mark.parametrize(("dtype", "spread"), [("float32", 0), ("float64", 0), ("float64", 300)])
def test_sums_of_squares_are_bit_for_bit_the_stepwise_executors(dtype, spread):
    rng, lengths = np.random.default_rng(0), (1, 31, 33, 500, 512, 600, 2000, 70_001)
    sizes = 10.0 ** np.linspace(-spread, spread, len(lengths))
    xs = [(rng.normal(size=n) * size).astype(dtype) for n, size in zip(lengths, sizes, strict=True)]
    compiled = ps.l2_norms(xs, chunk_size=2**17)
    with ps.use_backend("stepwise"):
        ps.validate(compiled, ps.l2_norms(xs, chunk_size=2**17), exact=True)


def test_several_python_threads_call_at_once():
    ps.set_num_threads(2)
    expected = [train(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        for found, wanted in zip(pool.map(train, [*range(4)] * 5), itertools.cycle(expected)):
            ps.validate(found, wanted, exact=True)


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_child_carries_on():
    ps.set_num_threads(2)
    expected = train()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        ps.validate(pool.apply_async(train).get(timeout=60), expected, exact=True)


def test_observing_names_the_thread_of_every_block():
    ps.set_num_threads(2)
    x = np.ones(2**23, "float32")
    with ps.record(observe=True) as trace:
        assert ps.l2_norms([x])[0] == np.sqrt(np.float32(2**23))
    (event,) = trace.of(ps.events.Apply)
    worker, start, end = np.frombuffer(event.observed, "<i8").reshape(-1, 3).T
    assert (event.backend, len(worker)) == ("cpu", 128)
    assert set(worker.tolist()) <= {0, 1}
    assert (end > start).all()
    for each in (0, 1):
        # A thread does its own half in order, and then helps with the other.
        blocks = np.roll(np.arange(128), -64 * each)
        own = blocks[worker[blocks] == each]
        assert (start[own][1:] >= end[own][:-1]).all()


@pytest.mark.slow
@pytest.mark.large
def test_more_than_two_to_the_31_elements():
    side = 46_400
    src = np.zeros((side, side), "uint8")
    src[-1, :3], src[1, -1] = (3, 4, 12), 84
    result = ps.contiguous(src.T).numpy()
    assert result.size > 2**31
    assert (result[:3, -1].tolist(), result[-1, 1], np.count_nonzero(result)) == ([3, 4, 12], 84, 4)
    assert ps.l2_norms([result]).tolist() == [85]
    ps.multi_tensor_apply(lambda x: {"x": x + 1}, [result])
    assert (result[-1, :3].tolist(), result[-1, -1], result.min()) == ([1, 85, 1], 1, 1)

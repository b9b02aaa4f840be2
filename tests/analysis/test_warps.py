"""The model of memory traffic, against a log of what the real .cu files touch."""

from collections import Counter, defaultdict

import numpy as np
import pytest

import phisim as ps
from phisim.analysis.warps import ListUse, launch_traffic, walk_traffic
from phisim.mechanisms.dense_tensor import calc_strides
from phisim.memory import cuda
from phisim.plans.traffic import Access, Buffer, Traffic
from phisim.plans.walk import make_walk

SHARED, GLOBAL = Buffer("shared", 0, 0, 1, True), Buffer("global", 0, 0, 1)


def access(addresses, width=4, buffer=GLOBAL):
    return Access(0, 0, buffer, False, width, tuple(addresses))


@pytest.mark.parametrize(
    ("first", "stride", "sectors", "used"),
    [(0, 4, 4, 128), (4, 4, 5, 128), (0, 8, 8, 128), (0, 32, 32, 128), (64, 0, 1, 4)],
)
def test_sectors_as_in_nvidias_best_practices_guide(first, stride, sectors, used):
    warp = access(first + stride * lane for lane in range(32))
    assert (len(warp.sectors()), warp.bytes_used()) == (sectors, used)


@pytest.mark.parametrize(
    ("width", "stride", "conflicts"),
    [
        *[(4, 4, 0), (4, 8, 1), (4, 12, 0), (4, 128, 31), (4, 132, 0), (4, 0, 0), (1, 1, 0)],
        *[(8, 8, 0), (8, 16, 2), (16, 16, 0), (16, 128, 28)],
    ],
)
def test_bank_conflicts(width, stride, conflicts):
    assert access([stride * lane for lane in range(32)], width, SHARED).conflicts() == conflicts


def logged(device, call, tensors):
    """The last call's launches: each kernel's accesses to shared memory and to these tensors."""
    device.synchronize()
    launches = cuda.card(0).accesses = []
    with ps.record() as trace:
        call()
    device.synchronize()
    cuda.card(0).accesses = None
    for number, (name, rows) in enumerate(launches):
        is_wanted = rows["is_shared"] == 1
        for holder in {x.holder for x in tensors}:
            is_wanted |= (rows["address"] >= holder.address) & (
                rows["address"] < holder.address + holder.size
            )
        launches[number] = name, rows[is_wanted]
    return trace, launches


def by_thread_in_log(rows):
    threads = defaultdict(list)
    for block, thread, _, *what in rows.tolist():
        threads[block, thread].append(tuple(what))
    return threads


def by_thread_in_model(traffic):
    threads = defaultdict(list)
    for each in traffic.accesses:
        for lane, address in enumerate(each.addresses):
            if address is not None:
                what = each.buffer.is_shared, each.is_write, address, each.width
                threads[each.block, 32 * each.warp + lane].append(what)
    return threads


def traffic_in_log(rows):
    """A warp's threads make the n-th pass of one instruction together, if none skips a pass."""
    passes, warps = Counter(), defaultdict(lambda: [None] * 32)
    for block, thread, instruction, is_shared, is_write, address, width in rows.tolist():
        passes[block, thread, instruction] += 1
        buffer, warp = SHARED if is_shared else GLOBAL, (block, thread // 32)
        key = *warp, buffer, is_write, width, instruction, passes[block, thread, instruction]
        warps[key][thread % 32] = address
    accesses = [Access(*key[:5], tuple(lanes)) for key, lanes in warps.items()]
    return Traffic("logged", 0, 0, tuple(accesses))


def figures(traffic):
    return len(traffic.accesses), traffic.sectors, traffic.bytes_used, traffic.conflicts


def copied(device, shape, dtype, view, strategy="auto"):
    """The model of a copy, and its log."""
    array = np.random.default_rng(0).integers(0, 250, shape).astype(dtype)
    src = view(ps.tensor(array, device))
    dst = ps.empty(src.shape, dtype, device)
    trace, [(name, rows)] = logged(device, lambda: ps.copy(dst, src, strategy), [src, dst])
    ps.validate(dst, view(array), exact=True)
    model = walk_traffic(trace.plans[0], dst.address, src.address, range(rows["block"].max() + 1))
    assert (model.kernel, model.blocks_listed) == (name, model.grid)
    assert by_thread_in_model(model) == by_thread_in_log(rows)
    return model, rows


def axes(*order):
    return lambda x: x.transpose(order)


def rotated(image):
    return image[:, ::-1].transpose((1, 0, 2))


@pytest.mark.parametrize(
    ("shape", "dtype", "view"),
    [
        ((128, 256), "uint8", axes(1, 0)),
        ((128, 128), "float16", axes(1, 0)),
        ((128, 192), "float32", axes(1, 0)),
        ((64, 96), "float64", axes(1, 0)),
        ((64, 64), "complex128", axes(1, 0)),
        ((2, 64, 8, 16), "float32", axes(0, 2, 3, 1)),
        ((64, 128, 3), "uint8", axes(2, 0, 1)),
        ((3, 42, 64), "float32", axes(1, 2, 0)),
        ((2688, 6), "float32", axes(1, 0)),
        ((32, 16, 16), "float32", axes(1, 0, 2)),
        ((8, 8, 8, 8, 8), "float32", axes(4, 2, 0, 3, 1)),
    ],
)
def test_a_transposition_wastes_no_sector_and_has_no_conflict(emulated, shape, dtype, view):
    model, rows = copied(emulated, shape, dtype, view)
    real = traffic_in_log(rows)
    assert (model.kernel, figures(model)) == ("copy_tiles", figures(real))
    assert (real.efficiency >= 0.9, real.conflicts) == (True, 0)


def test_without_tiles_most_of_each_sector_is_wasted(emulated):
    model, rows = copied(emulated, (64, 96), "float32", axes(1, 0), "merged")
    assert figures(model) == figures(traffic_in_log(rows))
    assert model.efficiency == pytest.approx(2 / (8 + 1))


@pytest.mark.parametrize(
    ("shape", "dtype", "view"),
    [
        ((131, 77), "float32", lambda x: x[1:, ::-1].T),
        ((70, 90, 3), "uint8", axes(1, 0, 2)),
        ((70, 67, 3), "uint8", rotated),
        ((2, 1001, 3), "float32", axes(0, 2, 1)),
        ((5, 7, 30, 41), "float32", axes(3, 1, 0, 2)),
        ((40, 100), "float32", lambda x: x[3:, 4:68]),
        ((5000,), "int16", lambda x: x[::-3]),
    ],
)
def test_the_model_is_exact_at_ragged_edges_and_odd_addresses(emulated, shape, dtype, view):
    copied(emulated, shape, dtype, view)


def test_a_tile_touches_no_sector_twice(emulated):
    """So what is still wasted is in the sectors that it shares with its neighbours."""
    model, _ = copied(emulated, (171, 203), "uint8", axes(1, 0))
    touched = Counter(
        (each.block, sector)
        for each in model.accesses
        if not each.buffer.is_shared
        for sector in each.sectors()
    )
    assert (max(touched.values()), model.conflicts) == (1, 0)


def test_real_models_transpositions_hold_the_same_figures():
    """Too large to emulate, so by the model alone."""
    shapes = {s for name in ("gpt2", "bert-base-uncased") for s in ps.model_shapes(name).values()}
    matrices = [shape for shape in shapes if len(shape) == 2 and min(shape) > 2]
    assert (768, 3072) in matrices
    for rows, columns in matrices:
        for itemsize in 2, 4:
            walk = make_walk((columns, rows), (1, columns), (rows, 1), itemsize, "auto", True)
            traffic = walk_traffic(walk)
            assert (traffic.efficiency >= 0.9, traffic.conflicts) == (True, 0), (walk, traffic)


@pytest.mark.parametrize(
    ("shape", "dtype", "view", "least"),
    [
        ((3001, 2999), "float32", axes(1, 0), 0.9),
        ((1501, 1111), "float64", axes(1, 0), 0.92),
        ((768, 50257), "float16", axes(1, 0), 0.93),
        ((1080, 1920, 3), "uint8", rotated, 0.93),
        ((9, 299, 299, 3), "uint8", axes(0, 3, 1, 2), 0.99),
        # Odd both ways, small elements would need a larger tile for 90%: see docs/gpu.md.
        ((2001, 3001), "float16", axes(1, 0), 0.84),
        ((1081, 1921, 3), "uint8", rotated, 0.85),
        ((2047, 4099), "uint8", axes(1, 0), 0.79),
    ],
)
def test_lines_that_start_inside_a_sector(shape, dtype, view, least):
    src = view(np.empty(shape, dtype))
    strides = tuple(stride // src.itemsize for stride in src.strides)
    walk = make_walk(src.shape, strides, calc_strides(src.shape), src.itemsize, "auto", True)
    first = src.ctypes.data - src.base.ctypes.data
    traffic = walk_traffic(walk, 0, first, [0, 77, 158])
    assert (traffic.efficiency >= least, traffic.conflicts) == (True, 0), traffic


LENGTHS = [4096 + 1030, 0, 3, 2048]


@pytest.mark.parametrize("offset", [0, 1])
def test_the_model_of_a_launch_is_exact(emulated, offset):
    xs = [ps.tensor(np.ones(n + offset, "float16"), emulated)[offset:] for n in LENGTHS]
    ys = [ps.tensor(np.ones(n, "float32"), emulated) for n in LENGTHS]
    tensors = [x for x in xs + ys if x.numel]

    def call():
        ps.multi_tensor_apply(lambda x, y: {"y": x + y}, xs, ys, chunk_size=4096)

    trace, [(_, rows)] = logged(emulated, call, tensors)
    lists = [
        ListUse("x", 2, True, False, [x.address for x in xs]),
        ListUse("y", 4, True, True, [y.address for y in ys]),
    ]
    model = launch_traffic(trace.plans[0], lists)
    assert by_thread_in_model(model) == by_thread_in_log(rows)
    assert figures(model) == figures(traffic_in_log(rows))
    assert (model.efficiency > 0.99) == (offset == 0)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("kind", [ps.optim.AdamW, ps.optim.Lamb])
def test_an_optimizers_kernels_waste_no_sector_and_have_no_conflict(emulated, kind, dtype):
    params, grads = ([ps.tensor(np.ones(n), emulated, dtype) for n in LENGTHS] for _ in range(2))
    optimizer = kind(params, max_grad_norm=1.0)
    optimizer.step(grads)
    state = [x for each in optimizer._state.tensors for x in each.values()]
    tensors = [x for x in params + grads + state if x.numel]
    _, launches = logged(emulated, lambda: optimizer.step(grads), tensors)
    kernels = [traffic_in_log(rows) for name, rows in launches if name == "multi_tensor"]
    assert len(kernels) == (3 if kind is ps.optim.Lamb else 2)
    assert any(each.buffer.is_shared for each in kernels[0].accesses)
    for traffic in kernels:
        assert traffic.bytes_used >= 2 * sum(LENGTHS)
        assert (traffic.efficiency >= 0.9, traffic.conflicts) == (True, 0)

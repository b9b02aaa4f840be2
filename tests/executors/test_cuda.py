"""What is particular to the CUDA executor. Every test that takes `target` runs on it as well."""

import sys
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phisim as ps
from phisim.calls import launches
from phisim.executors.cuda import applying, sources, walk_launches
from phisim.memory import cuda, gpu_stream
from phisim.plans.grids import plan_grid
from phisim.plans.walk import make_walk
from phisim.tensors import dlpack
from tests.layouts import random_bytes


@ps.functor
def axpy(x, y, *, a):
    return {"y": a * x + y}


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32", "float64", "complex128"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [((130, 201), (1, 0)), ((3, 70, 9, 11), (0, 3, 2, 1)), ((9, 10, 11, 12), (3, 2, 1, 0))],
)
def test_tiles_with_ragged_edges(gpu, dtype, shape, axes):
    array = random_bytes(int(np.prod(shape)), dtype, 0).reshape(shape)
    x = ps.tensor(array, gpu).transpose(axes)
    result = ps.empty(x.shape, dtype, gpu)
    with ps.record() as trace:
        ps.copy(result, x, "tiled")
    assert (trace.of(ps.events.Copy)[0].backend, bool(trace.plans[0].tile)) == ("cuda", True)
    ps.validate(result, array.transpose(axes), exact=True)


@pytest.mark.parametrize("strategy", ["merged", "tiled"])
def test_64_bit_indices_work(gpu, strategy):
    far = ps.empty(2**31 + 2**17, "uint8", gpu).as_strided((2, 150, 200), (2**31 + 4, 200, 1))
    array = random_bytes(60_000, "uint8", 0).reshape(2, 200, 150).transpose(0, 2, 1)
    with ps.record() as trace:
        ps.copy(far, ps.tensor(array.transpose(0, 2, 1), gpu).transpose((0, 2, 1)), strategy)
    assert plan_grid(trace.plans[-1], 0, 0).variant.is_huge
    ps.validate([far[0], far[1]], list(array), exact=True)


def test_every_tile_fits_in_a_blocks_shared_memory():
    """The emulator has no such limit."""
    for run, short, address in product(range(1, 256, 3), (2, 3, 4, 8, 32, 5000), (0, 1)):
        shape, strides = (short, 5000, run), (run, short * run, 1)
        walk = make_walk(shape, strides, (5000 * run, run, 1), 1, "tiled", True)
        variant = plan_grid(walk, 0, address).variant
        assert variant.tile.room * variant.unit <= 48 * 1024, walk


@given(st.sampled_from([32, 64]), st.data())
def test_a_divisor_divides_exactly(bits, data):
    value, number = (data.draw(st.integers(low, 2 ** (bits - 1) - 1)) for low in (1, 0))
    _, magic, shift = sources.divisor(value, bits)
    assert 0 <= magic < 2**bits
    for each in number, max(number // value * value - 1, 0), number // value * value:
        assert ((each * magic >> bits) + each) >> shift == each // value


@pytest.mark.parametrize(("dtype", "skip"), [("uint8", 3), ("float32", 0), ("complex128", 1)])
def test_a_fill_writes_only_its_view(gpu, dtype, skip):
    array, value = np.zeros((40, 144), dtype), np.array(7 + 2j if skip == 1 else 7, dtype)
    x = ps.tensor(array, gpu)
    for index in np.s_[::2, skip:96], np.s_[1::2, :96:-5]:
        ps.fill(x[index], value)
        array[index] = value
    ps.validate(x, array, exact=True)


def test_a_fill_of_elements_that_are_wider_than_their_alignment(gpu):
    raw = ps.tensor(np.zeros(12, "float32"), gpu)
    x = ps.DenseTensor.of(raw.holder, 4, ps.empty(5, "complex64", gpu).meta, None)
    ps.fill(x, 1 + 2j)
    assert raw.numpy().tolist() == [0, *[1, 2] * 5, 0]


def test_walks_of_every_kind_share_a_call(gpu):
    shapes = [(70, 90), (3, 5), (80, 100), (1, 1), (64, 64), (9, 1000)]
    arrays = [random_bytes(rows * n, "float16", n).reshape(rows, n) for rows, n in shapes]
    views = [lambda x: x, lambda x: x.T, lambda x: x[::-1, ::2], lambda x: x[:, -1:]]
    tensors = [ps.tensor(array, gpu) for array in arrays]
    fused, slots = ps.coalesce([view(x) for x in tensors for view in views])
    expected = [view(array) for array in arrays for view in views]
    ps.validate(slots, expected, exact=True)
    assert np.count_nonzero(fused.numpy().view("u2")) == sum(
        np.count_nonzero(each.view("u2")) for each in expected
    )


def test_tiles_that_read_backwards_share_a_launch(gpu):
    arrays = [random_bytes(n * 77, "float32", n).reshape(n, 77) for n in (131, 67)]
    _, slots = ps.coalesce([ps.tensor(array, gpu)[:, ::-1].T for array in arrays])
    ps.validate(slots, [array[:, ::-1].T for array in arrays], exact=True)


def test_offsets_beyond_two_to_the_31(gpu):
    far = ps.empty(2**31 + 4096, "uint8", gpu).as_strided((2, 70), (2**31 + 7, 3))
    array = np.arange(140, dtype="uint8").reshape(2, 70)
    ps.copy(far, ps.tensor(array, gpu))
    ps.multi_tensor_apply(axpy, [far], [far], a=1)
    ps.validate([ps.contiguous(far.T), far], [2 * array.T, 2 * array], exact=True)


def test_every_block_reports_itself_and_is_checked_against_the_plan(gpu):
    xs = [ps.tensor(np.ones(n, "float32"), gpu) for n in (21, 0, 5, 40)]
    with ps.record(observe=True) as trace:
        ps.multi_tensor_apply(axpy, xs, xs, a=1, chunk_size=8, max_chunks=4)
    (event,) = trace.of(ps.events.Apply)
    sm, start, end = np.frombuffer(event.observed, "<i8").reshape(-1, 3).T
    assert (len(sm), sm.min() >= 0, (end >= start).all()) == (9, True, True)
    assert b"Which SM ran each block" in ps.show(trace, "launches").picture("svg")


def test_a_block_that_disagrees_with_the_plan_is_caught(emulated, monkeypatch):
    honest = applying._table

    def swapped(*arguments):
        table = honest(*arguments)
        table["chunk_ids"][0, :2] = 1, 0
        return table

    monkeypatch.setattr(applying, "_table", swapped)
    monkeypatch.setattr(launches, "_route", launches._route.__wrapped__)  # Nothing is kept.
    with ps.record(observe=True), pytest.raises(ps.PreconditionNotMet, match="Block 0 reports"):
        ps.l2_norms([ps.tensor(np.ones(16), emulated)], chunk_size=8)


def test_a_table_over_4_kb_is_refused_and_a_wide_one_under_it_works(gpu):
    xs = [ps.tensor([1.0], gpu) for _ in range(255)]
    with pytest.raises(ps.InvalidArgument, match="4,096"):
        ps.multi_tensor_apply(axpy, xs, xs, a=1, max_chunks=2000)
    ps.multi_tensor_apply(axpy, xs, xs, a=1, max_tensors=255, max_chunks=300)
    assert ps.concat(xs).numpy().tolist() == [2] * 255


def test_export_describes_device_memory_in_place(gpu):
    x = ps.tensor(np.arange(12.0).reshape(3, 4), gpu)[::-1, 1:]
    capsule = x.__dlpack__(max_version=(1, 0))
    described = dlpack.contents(capsule)[0]
    assert (described.device_type, described.data, described.strides[:2]) == (
        dlpack.CUDA,
        x.address,
        [-4, 1],
    )
    assert x.__cuda_array_interface__["data"] == (x.address, False)
    assert x[:0].__cuda_array_interface__["data"] == (0, False)
    assert not hasattr(ps.empty(1), "__cuda_array_interface__")

    class Foreign:
        __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    ps.fill(Foreign(), 5)
    assert (x.numpy() == 5).all()


def test_out_of_memory(gpu):
    with pytest.raises(ps.ResourceExhausted, match="Out of memory on gpu"):
        ps.empty(2**50, "uint8", gpu)


def test_the_emulator_notices_a_missing_barrier(emulated, monkeypatch):
    def broken(card, variant, is_for_many):
        source = sources.walk_source(variant, is_for_many)
        assert source.count("__syncthreads();") == 1
        return card.compile(source.replace("__syncthreads();", ""), variant.kernel)

    array = np.arange(128 * 128, dtype="float32").reshape(128, 128)
    x = ps.tensor(array, emulated)
    monkeypatch.setattr(walk_launches, "_compiled", broken)
    with pytest.raises(ps.Mismatch):
        ps.validate(ps.contiguous(x.T), array.T)


def test_with_no_cupy_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ps.Unavailable, match=r"cuda12 or cuda13.*'sim'"):
        cuda.Card(0)


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy", reason="CuPy is not installed")


def test_with_no_driver_or_too_few_cards_the_error_says_so(cupy, monkeypatch):
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 2)
    with pytest.raises(ps.Unavailable, match="no gpu:2"):
        cuda.Card(2)

    def no_driver():
        raise cupy.cuda.runtime.CUDARuntimeError(35)

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", no_driver)
    with pytest.raises(ps.Unavailable, match="driver"):
        cuda.Card(0)


def test_a_card_with_no_compiler_is_not_the_default(cupy, monkeypatch):
    def no_compiler(*_):
        raise RuntimeError("Failure finding libnvrtc.so")

    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: 0)
    monkeypatch.setattr(cupy.cuda.compiler, "compile_using_nvrtc", no_compiler)
    monkeypatch.setattr(cuda, "card", cuda.Card)
    monkeypatch.delenv("PHISIM_DEFAULT_GPU")
    assert ps.default_gpu().kind == "sim"
    with pytest.raises(ps.Unavailable, match=r"libnvrtc.*'sim'"):
        ps.device("gpu")


@pytest.fixture
def card_with_no_device(cupy, monkeypatch):
    monkeypatch.setattr(cupy.cuda.runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setattr(cupy.cuda.runtime, "getDevice", lambda: 0)
    monkeypatch.setattr(cuda.Card, "compile", lambda *_: None)
    return cuda.Card(0)


def test_scratch_empties_phisims_pools_and_leaves_the_users_stream_chosen(
    card_with_no_device, cupy, monkeypatch
):
    class Stream:
        def use(self):
            current[0] = self

    def alloc(size):
        if pool.reserved:
            raise cupy.cuda.memory.OutOfMemoryError(size, 0)
        return SimpleNamespace(ptr=4096, stream=current[0])

    users, mine, pool = Stream(), Stream(), ps.AutoGrowthPool()
    current = [users]
    pool.free(pool.allocate(1000))
    card_with_no_device.pools.add(pool)
    monkeypatch.setattr(cupy.cuda, "get_current_stream", lambda: current[0])
    monkeypatch.setattr(cupy.cuda, "alloc", alloc)
    address, memory = card_with_no_device.scratch(8, mine)
    assert (address, memory.stream, current[0]) == (4096, mine, users)


def test_a_chunk_that_does_not_fit_empties_cupys_pool(card_with_no_device, cupy, monkeypatch):
    def memory(size):
        if size + sum(cached) > 100:
            raise cupy.cuda.runtime.CUDARuntimeError(2)
        return SimpleNamespace(ptr=4096)

    cached = [60]
    monkeypatch.setattr(cupy.cuda, "Memory", memory)
    theirs = SimpleNamespace(free_all_blocks=cached.clear)
    monkeypatch.setattr(cupy, "get_default_memory_pool", lambda: theirs)
    assert (card_with_no_device.reserve(30, 256)[0], cached) == (4096, [60])
    assert (card_with_no_device.reserve(70, 256)[0], cached) == (4096, [])
    with pytest.raises(ps.ResourceExhausted):
        card_with_no_device.reserve(101, 256)


def test_cupy_is_given_a_structure_as_its_plain_bytes(card_with_no_device):
    call, given = np.array([tuple(range(6))], sources.CALL), []
    card_with_no_device.launch(lambda *all_of: given.extend(all_of), 3, 32, (call, 7), "stream")
    grid, block, (plain, address), shared_bytes, stream = given
    assert (grid, block, address, shared_bytes, stream) == ((3,), (32,), 7, 0, "stream")
    assert (plain.size, plain.dtype.names, plain.tobytes()) == (1, None, call.tobytes())


@pytest.fixture
def real_gpu():
    try:
        return ps.device("gpu")
    except ps.Unavailable as error:
        pytest.skip(str(error))


@pytest.mark.gpu
def test_a_compile_error_is_reported(real_gpu):
    with pytest.raises(ps.Unavailable, match="could not compile"):
        cuda.card(0).compile("this is not C", "kernel")


@pytest.mark.gpu
def test_cupy_arrays_in_place_on_their_own_stream(real_gpu, cupy):
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros((4096, 4096), "float32")
        for _ in range(20):
            x += 1
        ps.multi_tensor_apply(axpy, [x[::-1]], [x[::-1]], a=1)
        assert float(x.min()) == 40
        assert cupy.from_dlpack(ps.wrap(x[1:])).data.ptr == x[1:].data.ptr
    assert ps.wrap(x[1:]).holder is ps.wrap(x).holder


@pytest.mark.gpu
def test_pytorch_tensors_in_place_on_their_own_stream(real_gpu, torch):
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(4096, 4096, device="cuda", dtype=torch.bfloat16)
        for _ in range(20):
            x += 1
        ps.multi_tensor_apply(axpy, [x.T], [x.T], a=1)
        assert x.min().item() == 40
        assert torch.from_dlpack(ps.wrap(x)).data_ptr() == x.data_ptr()


@pytest.mark.gpu
def test_a_stream_that_the_user_chose_stays_chosen(real_gpu, cupy):
    theirs = cupy.cuda.Stream(non_blocking=True)
    theirs.use()
    try:
        assert ps.l2_norms([cupy.ones(16, "float32")]) == 4
        assert cupy.cuda.get_current_stream().ptr == theirs.ptr
    finally:
        cupy.cuda.Stream.null.use()


@pytest.mark.gpu
def test_each_pool_gives_way_to_the_other(real_gpu, cupy):
    most = cupy.cuda.runtime.memGetInfo()[0] * 2 // 3
    cupy.cuda.alloc(most)  # It is let go at once, and CuPy's pool keeps it.
    ps.empty(most, "uint8", real_gpu)
    assert (real_gpu.stats.reserved >= most, real_gpu.stats.allocated) == (True, 0)
    card = cuda.card(0)
    card.scratch(most, card.default_stream)
    cupy.get_default_memory_pool().free_all_blocks()
    assert real_gpu.stats.reserved == 0


@pytest.mark.gpu
def test_a_stream_runs_beside_the_default_one(real_gpu, cupy, monkeypatch):
    monkeypatch.setattr(gpu_stream, "other_libraries", {})
    spin = "for (long long end = clock64() + 2000000000; clock64() < end;);"
    busy = cupy.RawKernel(f'extern "C" __global__ void spin() {{ {spin} }}', "spin")
    x, side = ps.empty(1000, place=real_gpu), real_gpu.stream()
    ps.fill(x, 1)
    real_gpu.synchronize()
    busy((1,), (1,), ())
    with side:
        ps.fill(x, 2)
    side.synchronize()
    assert not cupy.cuda.Stream.null.done
    real_gpu.synchronize()

"""What is particular to the CUDA executor. Every test that takes `target` runs on it as well."""

import sys

import numpy as np
import pytest

import phisim as ps
from phisim.calls import launches
from phisim.executors.cuda import applying, copying, sources
from phisim.memory import cuda, gpu_stream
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
def test_blocks_take_several_turns_and_64_bit_indices_work(gpu, monkeypatch, strategy):
    monkeypatch.setattr(copying, "MOST_BLOCKS", 3)
    compiled = copying._compiled
    monkeypatch.setattr(copying, "_compiled", lambda *variant: compiled(*variant[:-1], True))
    array = np.arange(150 * 200, dtype="float32").reshape(150, 200)
    result = ps.empty((200, 150), place=gpu)
    ps.copy(result, ps.tensor(array, gpu).T, strategy)
    ps.validate(result, array.T, exact=True)


def test_offsets_beyond_two_to_the_31(gpu):
    far = ps.empty(2**31 + 4096, "uint8", gpu).as_strided((2, 70), (2**31 + 7, 3))
    array = np.arange(140, dtype="uint8").reshape(2, 70)
    ps.copy(far, ps.tensor(array, gpu))
    ps.multi_tensor_apply(axpy, [far], [far], a=1)
    ps.validate([ps.contiguous(far.T), far], [2 * array.T, 2 * array], exact=True)
    assert copying.launch_for(ps.plan_copy((2**16, 2**16), (1, 2**16), strategy="merged"), 16)[0][
        -1
    ]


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
    monkeypatch.setattr(launches, "_prepare", launches._prepare.__wrapped__)  # Nothing is kept.
    with ps.record(observe=True), pytest.raises(ps.PreconditionNotMet, match="Block 0 reports"):
        ps.l2_norms([ps.tensor(np.ones(16), emulated)], chunk_size=8)


def test_a_table_over_4_kb_is_refused_and_a_wide_one_under_it_works(gpu):
    xs = [ps.tensor([1.0], gpu) for _ in range(255)]
    with pytest.raises(ps.InvalidArgument, match="4,096"):
        ps.multi_tensor_apply(axpy, xs, xs, a=1, max_chunks=2000)
    ps.multi_tensor_apply(axpy, xs, xs, a=1, max_tensors=255, max_chunks=300)
    assert ps.concat(xs).numpy().tolist() == [2] * 255


def test_paddles_walk_is_a_memcpy_for_each_row_and_the_tuned_one_a_single_launch(emulated):
    src, dst = ps.empty((50, 64), place=emulated)[:, :40], ps.empty((50, 40), place=emulated)
    log = cuda.card(0).log
    ps.copy(dst, src, "rows")
    assert log == [("memcpy", 0)] * 50
    log.clear()
    ps.copy(dst, src)
    assert log == [("copy_runs", 0)]


def test_a_host_transposition_crosses_in_one_memcpy(emulated):
    array = np.arange(200 * 300.0).reshape(200, 300)
    x = ps.tensor(array.T, emulated)
    assert cuda.card(0).log == [("memcpy", 0), ("copy_tiles", 0)]
    ps.validate(x, array.T, exact=True)


def test_between_two_cards(emulated):
    array = np.arange(24.0).reshape(4, 6)
    there = ps.tensor(np.zeros((6, 8)), "gpu:1")
    ps.copy(there[:, ::2], ps.tensor(array, emulated).T)
    ps.validate([there[:, ::2], there[:, 1::2]], [array.T, np.zeros((6, 4))], exact=True)


def test_work_goes_to_the_current_stream_in_order_with_other_libraries(emulated, monkeypatch):
    monkeypatch.setitem(gpu_stream.other_libraries, "theirs", lambda index: 77)
    x, y = (ps.empty((4, 4), place=emulated) for _ in range(2))
    log = cuda.card(0).log
    with emulated.stream():
        ps.copy(x, y.T)
        mine = log[1][1]
        assert log == [("order", 77, mine), ("copy_runs", mine), ("order", mine, 77)]
        assert mine not in (0, 77)
        log.clear()
        x.__dlpack__(stream=55)
        assert log == [("order", mine, 55)]


def test_a_free_waits_for_a_real_event(gpu):
    x, side = ps.empty(4, place=gpu), gpu.stream()
    address = x.address
    with side:
        ps.fill(x, 1)
    x.holder.record_stream(side)
    del x
    gpu.synchronize()
    assert ps.empty(4, place=gpu).address == address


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
    assert not hasattr(ps.empty(1), "__cuda_array_interface__")

    class Foreign:
        __dlpack__, __dlpack_device__ = x.__dlpack__, x.__dlpack_device__

    ps.fill(Foreign(), 5)
    assert (x.numpy() == 5).all()


def test_out_of_memory(gpu):
    with pytest.raises(ps.ResourceExhausted, match="Out of memory on gpu"):
        ps.empty(2**50, "uint8", gpu)


def test_the_emulator_notices_a_missing_barrier(emulated):
    source = sources.copy_source("copy_tiles", 4, 64, False)
    array = np.arange(128 * 128, dtype="float32").reshape(128, 128)
    assert ps.plan_copy(array.shape, (1, 128), strategy="auto").tile  # Or another kernel is due.
    before, _, after = source.partition(
        "walk.src + offset);\n            }\n        }\n        __syncthreads();"
    )
    broken = cuda.card(0).compile(before + "walk.src + offset); } }" + after, "copy_tiles")
    x = ps.tensor(array, emulated)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(copying, "_compiled", lambda *variant: broken)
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

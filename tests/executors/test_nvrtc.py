"""Every CUDA kernel compiles for real cards. This needs NVRTC, but no GPU and no driver."""

import re
from contextlib import nullcontext
from unittest.mock import Mock

import pytest

import phisim as ps
from phisim import dtypes
from phisim.calls import launches
from phisim.executors.cuda import sources
from phisim.memory.cuda import COMPILE_OPTIONS, Card
from phisim.plans.launches import MAX_CHUNKS, MAX_TENSORS
from phisim.plans.tiling import gpu_tile_side
from tests import expressions

pytestmark = [pytest.mark.nvrtc, pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])]


def compiled(source, architecture):
    """The PTX, once the assembler has been seen to need no stack and no spills."""
    nvrtc = pytest.importorskip("cupy", reason="CuPy is not installed").cuda.nvrtc
    program = nvrtc.createProgram(source, "kernel.cu", [], [])
    options = [
        *COMPILE_OPTIONS,
        f"-arch={architecture}",
        "--ptxas-options=-v",
        "--no-cache",
    ]
    try:
        nvrtc.compileProgram(program, options)
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    log, ptx = nvrtc.getProgramLog(program), nvrtc.getPTX(program).decode()
    nvrtc.destroyProgram(program)
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}, log
    return ptx, log


def parameter_sizes(ptx):
    return [int(size) for size in re.findall(r"\.param .*_param_\d+\[(\d+)\]", ptx)]


@pytest.mark.parametrize("kernel", ["copy_runs", "copy_tiles"])
def test_copies(architecture, kernel):
    for unit in (1, 2, 4, 8, 16):
        for is_huge in (False, True):
            ptx, log = compiled(
                sources.copy_source(kernel, unit, gpu_tile_side(unit), is_huge), architecture
            )
            assert parameter_sizes(ptx) == [sources.WALK.itemsize]
            assert " 0 bytes stack frame" in log
            assert re.search(r"ld\.global.*\.v[24]\.", ptx) or unit < 16


def built_in_programs(dtype, monkeypatch):
    """The programs that phisim's own calls really make."""
    programs, prepare = {}, launches._prepare

    def note(kernel, program, *rest):
        programs[program] = None
        return prepare(kernel, program, *rest)

    monkeypatch.setattr(launches, "_prepare", note)
    x, g = ([ps.tensor([1], dtype=dtype)] for _ in range(2))
    ps.l2_norms(x)
    ps.multi_tensor_apply(lambda x, y: {"y": 3 * x + y}, x, g)
    if dtype in dtypes.FLOATS:
        for optimizer in (
            *(ps.optim.SGD(x), ps.optim.SGD(x, momentum=0.9, nesterov=True, weight_decay=0.1)),
            *(
                ps.optim.Adam(x, weight_decay=0.1),
                ps.optim.AdamW(x),
                ps.optim.AdamW(x, amsgrad=True),
                ps.optim.Lamb(x),
            ),
        ):
            optimizer.step(g)
    return list(programs)


@pytest.mark.parametrize("dtype", dtypes.FLOATS + dtypes.INTEGERS)
def test_functors_norms_and_optimizers(architecture, dtype, monkeypatch):
    programs = built_in_programs(dtype, monkeypatch)
    assert len(programs) == (9 if dtype in dtypes.FLOATS else 2)
    for program in programs:
        ptx, _ = compiled(sources.functor_source(program, MAX_TENSORS, MAX_CHUNKS), architecture)
        sizes = [sources.table_dtype(MAX_TENSORS, MAX_CHUNKS).itemsize, sources.CALL.itemsize]
        assert parameter_sizes(ptx) == sizes
        assert sum(sizes) <= 4096
        assert re.search(r"\bld\S*\.(v4\.[bfu]32|v2\.[bfu]64)", ptx), "no 16-byte access"
        assert not re.search(r"\b(atom|red)\.", ptx)
        if dtypes.widened(dtype) == "float32":
            assert ".f64" not in ptx


@pytest.mark.parametrize("dtype", dtypes.FLOATS + dtypes.INTEGERS)
def test_every_operation_has_a_cuda_form(architecture, dtype):
    forms = expressions.EXACT + expressions.TRANSCENDENTAL
    texts = [
        *expressions.single_operations(dtype, forms, numbers=[]),
        *expressions.random_expressions(0, dtype, forms, 40),
    ]
    everything = expressions.one_functor_for(texts, dtype)
    nvrtc = pytest.importorskip("cupy", reason="CuPy is not installed").cuda.nvrtc
    program = nvrtc.createProgram(
        ps.functor(everything).cuda_source(dtype, whole=True, which=0), "kernel.cu", [], []
    )
    try:
        nvrtc.compileProgram(
            program, [*COMPILE_OPTIONS, f"-arch={architecture.replace('sm', 'compute')}"]
        )
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert b"multi_tensor" in nvrtc.getPTX(program)


def test_a_card_compiles_without_flushing_denormals(architecture, monkeypatch):
    cuda = pytest.importorskip("cupy", reason="CuPy is not installed").cuda
    # With no device, CuPy is told which to compile for, and the loader only keeps what it is given.
    target = f"-arch={architecture.replace('sm', 'compute')}", "ptx"
    monkeypatch.setattr(cuda.compiler, "_get_arch_for_options_for_nvrtc", lambda _: target)
    monkeypatch.setattr(cuda.runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setattr(cuda, "Module", Mock(return_value=Mock(spec=cuda.Module)))
    monkeypatch.setattr(Card, "_current", lambda _: nullcontext())

    source = ps.functor(lambda x: {"x": x * x}).cuda_source(whole=True)
    Card(0).compile(source, "multi_tensor")
    (ptx,) = cuda.Module().load.call_args.args
    assert b"mul.rn.f32" in ptx
    assert b".ftz" not in ptx
    with pytest.raises(ps.Unavailable, match="could not compile"):
        Card(0).compile("this is not C", "kernel")

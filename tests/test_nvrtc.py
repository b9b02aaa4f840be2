"""Every CUDA kernel compiles for real cards. This needs NVRTC, but no GPU and no driver."""

import re

import numpy as np
import pytest

import phisim as ps
from phisim import dtypes
from phisim.backends.cuda import sources
from phisim.kernels import launching
from phisim.kernels.symbols import UFUNCS
from phisim.memory.cuda import COMPILE_OPTIONS
from phisim.plans.launches import MAX_CHUNKS, MAX_TENSORS
from phisim.plans.tiling import gpu_tile_side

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
        "-ftz=true",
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
    programs, for_job = {}, launching.backends.for_job
    monkeypatch.setattr(
        launching.backends,
        "for_job",
        lambda place, job: (programs.setdefault(job.program), for_job(place, job))[1],
    )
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


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint64"])
def test_every_operation_has_a_cuda_form(architecture, dtype):
    def everything(x, y):
        total = x
        for name in sorted(UFUNCS):
            ufunc = getattr(np, name)
            is_bitwise = name == "invert" or name.startswith("bitwise")
            operands = (x > y, x < y) if is_bitwise and "float" in dtype else (x, y)
            if name != "power" or "float" in dtype:
                total = total + ufunc(*operands[: ufunc.nin]).astype(dtype)
        return {"y": total}

    nvrtc = pytest.importorskip("cupy", reason="CuPy is not installed").cuda.nvrtc
    program = nvrtc.createProgram(
        ps.functor(everything).cuda_source(dtype, whole=True), "kernel.cu", [], []
    )
    try:
        nvrtc.compileProgram(
            program, [*COMPILE_OPTIONS, f"-arch={architecture.replace('sm', 'compute')}"]
        )
    except nvrtc.NVRTCError:
        pytest.fail(nvrtc.getProgramLog(program))
    assert b"multi_tensor" in nvrtc.getPTX(program)

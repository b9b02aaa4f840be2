"""Every CUDA kernel compiles for real cards. This needs NVRTC, but no GPU and no driver."""

import re
from unittest.mock import Mock

import pytest

import phisim as ps
from phisim import dtypes
from phisim.calls import launches
from phisim.executors.cuda import sources
from phisim.memory.cuda import COMPILE_OPTIONS, Card
from phisim.plans.grids import plan_grid
from phisim.plans.launches import MAX_CHUNKS, MAX_TENSORS
from phisim.plans.program import Step
from phisim.plans.walk import make_walk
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


def divisions(ptx):
    return re.findall(r"\b(?:div|rem)\.[su](?:16|32|64)", ptx)


def loads_in_flight(ptx):
    """The most loads of global memory that are asked for before anything is stored."""
    between_stores = re.split(r"\bst\.(?:global|shared)", ptx)
    return max(len(re.findall(r"\bld\.global", part)) for part in between_stores)


@pytest.mark.parametrize("kernel", ["copy_runs", "copy_tiles", "fill_runs"])
def test_copies(architecture, kernel):
    for unit, is_huge, is_for_many in [
        *((unit, False, False) for unit in (1, 2, 4, 8, 16)),
        *((4, True, False), (16, False, True), (1, True, True)),
    ]:
        strategy, row = "tiled" if kernel == "copy_tiles" else "merged", 2**31 if is_huge else 999
        walk = make_walk((300, 300), (1, 300), (row, 1), unit, strategy, True)
        variant = plan_grid(walk, 0, None if kernel == "fill_runs" else 0).variant
        variant = variant._replace(unit=unit)  # A fill would choose a wider one.
        assert (variant.kernel, variant.is_huge) == (kernel, is_huge)
        ptx, log = compiled(sources.walk_source(variant, is_for_many), architecture)
        assert is_for_many or parameter_sizes(ptx)[0] == sources.walk_dtype(is_huge).itemsize
        assert " 0 bytes stack frame" in log
        assert re.search(r"st\.global.*\.v[24]\.", ptx) or unit < 16
        assert divisions(ptx) == []
        assert kernel == "fill_runs" or is_for_many or loads_in_flight(ptx) >= 4


def test_the_checks_on_ptx_can_fail(architecture):
    ptx, _ = compiled(
        'extern "C" __global__ void k(int* x, long long n) {'
        " for (int i = 0; i < 16; ++i) x[x[i] / n] = 0; }",
        architecture,
    )
    assert (bool(divisions(ptx)), loads_in_flight(ptx)) == (True, 1)


def test_the_small_kernels_of_a_clipped_step(architecture):
    for partial in "float32", "float64":
        assert "finish_norms" in compiled(sources.finish_source(partial, 2), architecture)[0]
    steps = [Step("load", (1, 1), "float64"), Step("scalar", (2,), "float64")]
    steps += [Step(op, (0, 1), "float64") for op in ("power", "minimum", "hypot", "greater")]
    steps += [Step("isfinite", (0,), "float64"), Step("where", (6, 2, 3), "float64")]
    stores = ((0, 7, dtypes.named("float32"), True), (3, 4, dtypes.named("float64"), False))
    assert "work_out" in compiled(sources.work_out_source(tuple(steps), stores), architecture)[0]


def built_in_programs(dtype, monkeypatch):
    """The programs that phisim's own calls really make."""
    programs, prepare = {}, launches._route

    def note(kernel, program, *rest):
        programs[program] = None
        return prepare(kernel, program, *rest)

    monkeypatch.setattr(launches, "_route", note)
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
        assert divisions(ptx) == []
        wide_loads = re.sub(r"\bld\.global(?!\S*\.v[24]\.)", "", ptx)  # Not those of tables.
        assert loads_in_flight(wide_loads) >= 4 or dtype in dtypes.INTEGERS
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
    # What could fail here is the source. Optimizing hundreds of operations takes ten times as long.
    options = [f"-arch={architecture.replace('sm', 'compute')}", "--Ofast-compile=max"]
    try:
        nvrtc.compileProgram(program, [*COMPILE_OPTIONS, *options])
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
    monkeypatch.setattr(cuda.runtime, "getDevice", lambda: 0)

    source = ps.functor(lambda x: {"x": x * x}).cuda_source(whole=True)
    Card(0).compile(source, "multi_tensor")
    (ptx,) = cuda.Module().load.call_args.args
    assert b"mul.rn.f32" in ptx
    assert b".ftz" not in ptx
    with pytest.raises(ps.Unavailable, match="could not compile"):
        Card(0).compile("this is not C", "kernel")

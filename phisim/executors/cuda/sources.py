"""The CUDA C of each kernel: a few definitions, the .cu files, and for a functor its arithmetic."""

from functools import cache
from importlib import resources

import numpy as np

from phisim import dtypes
from phisim.errors import InvalidArgument
from phisim.executors import norms
from phisim.executors.formulas import formula, from_memory, to_memory
from phisim.plans.geometry import MAX_RANK
from phisim.plans.grids import THREADS, WIDEST_ACCESS, Variant, plan_sweep
from phisim.plans.launches import BLOCK_DIM
from phisim.plans.program import Program, Step
from phisim.plans.tile_layout import Side

SMALL_BLOCK = 128  # For the kernels that work on a few numbers.
# Of `work_out_source`: a slot, the step that goes there, its dtype, and whether it is one of many.
Stores = tuple[tuple[int, int, dtypes.DType, bool], ...]

# The structures in the .cu files. CuPy checks no argument, so each source asserts their sizes.
CALL = np.dtype(
    [(name, "i8") for name in ("tensors", "scalars", "squares", "observed", "chunk_size", "go")]
)
LAYOUT = np.dtype([("rank", "i8"), ("axes", [("size", "u8", 3), ("stride", "i8")], MAX_RANK)])
ELEMENT = np.dtype([("bytes", "u1", WIDEST_ACCESS)])


@cache
def walk_dtype(is_huge: bool) -> dtypes.DType:
    index = "u8" if is_huge else "u4"
    loop = [("trips", index, 3), ("src_step", index), ("dst_step", index)]
    counts = ("loop_count", "total", "first_row", "first_column", "rows", "columns")
    divisors = [(name, index, 3) for name in ("bands", "strips")]
    return np.dtype([("loops", loop, MAX_RANK + 1), *((name, index) for name in counts), *divisors])


def entry_dtype(is_huge: bool) -> dtypes.DType:
    return np.dtype([("walk", walk_dtype(is_huge)), ("first_block", "i8"), ("dst_offset", "i8")])


def divisor(value: int, bits: int) -> tuple[int, int, int]:
    """The `Divisor` of divide.cu, by the method of Granlund and Montgomery (1994).

    Dividing is multiplying by 2 ** (bits + shift) / value, rounded up, and dropping that many bits.
    The factor is one bit too wide, so `magic` leaves its top bit out and the kernel adds that back.

    >>> _, magic, shift = divisor(7, 32)
    >>> ((1000 * magic >> 32) + 1000) >> shift
    142
    """
    value = max(value, 1)
    shift = (value - 1).bit_length()
    return value, 2 ** (bits + shift) // value + 1 - 2**bits, shift


def table_dtype(max_tensors: int, max_chunks: int) -> dtypes.DType:
    starts = [(name, "i8") for name in ("start_tensor_id", "start_chunk_id", "start_block")]
    blocks = [("chunk_ids", "u2", (max_chunks,)), ("tensor_ids", "u1", (max_chunks,))]
    return np.dtype([("offsets", "i8", (max_tensors + 1,)), *starts, *blocks], align=True)


def read(name: str) -> str:
    return (resources.files(__package__) / f"{name}.cu").read_text(encoding="utf-8")


def _defines(**values: object) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in values.items())


def _same_size(**structures: dtypes.DType) -> str:
    return "".join(
        f"static_assert(sizeof({name}) == {kind.itemsize});\n" for name, kind in structures.items()
    )


def _typedefs(**types: str) -> str:
    return "".join(f"typedef {kind} {name};\n" for name, kind in types.items())


def _side(name: str, side: Side, unit: int) -> str:
    numbers = {"is_source": name == "Reads", **side._asdict()}
    constants = ", ".join(f"{key.upper()} = {int(value)}" for key, value in numbers.items())
    members = [f"typedef {_BITS[unit * side.pack]} Pack", f"static constexpr unsigned {constants}"]
    return f"struct {name} {{\n{_statements(members, 1)}}};\n"


def walk_source(variant: Variant, is_for_many: bool) -> str:
    kernel, unit, in_flight, is_huge, tile = variant
    offset = "long long" if is_huge else "int"
    head = _defines(KERNEL=kernel, MANY=int(is_for_many), THREADS=THREADS, IN_FLIGHT=in_flight)
    head += _typedefs(Index=f"unsigned {offset}", Offset=offset, Unit=_BITS[unit])
    if tile:
        *numbers, (_, reads), (_, writes) = tile._asdict().items()
        head += _defines(**{name.upper(): int(value) for name, value in numbers})
        head += _side("Reads", reads, unit) + _side("Writes", writes, unit)
    sizes = {"Entry": entry_dtype(is_huge)} if is_for_many else {"Walk": walk_dtype(is_huge)}
    files = map(read, ("divide", "walk", *["tile"] * bool(tile), kernel, "launch_walks"))
    return "\n".join([head, *files, _same_size(**sizes)])


def norm_dtype(program: Program) -> str:
    is_double = any(program.steps[step].dtype == "float64" for step in program.norms)
    return "float64" if is_double else "float32"


def functor_source(program: Program, max_tensors: int, max_chunks: int) -> str:
    itemsizes = [dtypes.named(dtype).itemsize for dtype in program.list_dtypes]
    edge, scale = (f"((Real){value.hex()})" for value in norms.RANGES[norm_dtype(program)])
    sweep = plan_sweep(itemsizes, len(program.lists_read()))
    head = _defines(
        THREADS=BLOCK_DIM,
        MAX_TENSORS=max_tensors,
        MAX_CHUNKS=max_chunks,
        LISTS=len(itemsizes),
        ITEMSIZES="{" + ", ".join(map(str, itemsizes)) + "}",
        **{name.upper(): value for name, value in sweep._asdict().items()},
        NORMS=len(program.norms),
        NORM_EDGE=edge,
        NORM_SCALE=scale,
    )
    head += _typedefs(Real=_C_TYPES[norm_dtype(program)], Index="unsigned long long")
    library = ["platform", "divide", "scalars", "elements", *["block_sum"] * bool(program.norms)]
    sizes = _same_size(Table=table_dtype(max_tensors, max_chunks), Call=CALL, Layout=LAYOUT)
    parts = [head, *map(read, library), functor_struct(program), read("multi_tensor"), sizes]
    return "\n".join(parts)


def finish_source(partial: str, norm_count: int) -> str:
    head = _defines(
        THREADS=SMALL_BLOCK, NORMS=norm_count, NORM_SCALE=norms.RANGES[partial][1].hex()
    )
    head += _typedefs(Real="double", Partial=_C_TYPES[partial])
    return "\n".join([head, read("block_sum"), read("finish_norms")])


_WORK_OUT = """\
// A thread for each tensor does the arithmetic that the host noted down, and fills in the scalars.
extern "C" __global__ void work_out(const long long* scalars, long long count) {{
    const long long tensor_id = (long long)blockIdx.x * {threads} + threadIdx.x;
    if (tensor_id >= count) return;
{lines}}}
"""


def work_out_source(steps: tuple[Step, ...], stores: Stores) -> str:
    lines = []
    for number, step in enumerate(steps):
        if step.op == "load":
            slot, stride = step.operands
            value = f"scalar<const double*>(scalars, {slot}, 0)[tensor_id * {stride}]"
        elif step.op == "scalar":
            value = f"scalar<{_C_TYPES[step.dtype]}>(scalars, {step.operands[0]}, tensor_id)"
        else:
            value = formula(step, _CALLS.get(step.op, f"{step.op}({{}})"), "{}")
        lines.append(f"const auto v{number} = {value}")
    for slot, number, dtype, is_one_of_many in stores:
        target = f"scalar<{_C_TYPES[dtype.name]}>(scalars, {slot}, tensor_id)"
        lines.append("if (tensor_id == 0) " * (not is_one_of_many) + f"{target} = v{number}")
    return read("scalars") + _WORK_OUT.format(threads=SMALL_BLOCK, lines=_statements(lines, 1))


def _statements(lines: list[str], depth: int) -> str:
    return "".join(f"{'    ' * depth}{line};\n" for line in lines)


_BITS = {1: "unsigned char", 2: "unsigned short", 4: "unsigned", 8: "uint2", 16: "uint4"}
_C_TYPES = {
    **{"bool": "bool", "float32": "float", "float64": "double"},
    **{"int8": "signed char", "int16": "short", "int32": "int", "int64": "long long"},
    **{"uint8": "unsigned char", "uint32": "unsigned", "uint64": "unsigned long long"},
    **dict.fromkeys(("uint16", *dtypes.HALVES), "unsigned short"),
}
_CALLS = {
    "where": "{} ? {} : {}",
    "logical_not": "!{}",
    "absolute": "fabs({})",
    "power": "pow({}, {})",
    # Only a Later has these. A functor's tracer spells them out.
    **{"positive": "{}", "minimum": "fmin({}, {})", "hypot": "hypot({}, {})"},
}

_STRUCT = """\
// The functor, generated from its Python function.
struct Functor {{
{members}
    __device__ Functor(const long long* scalars, long long tensor_id) {{
{scalars}    }}

    template <int N>
    struct Elements {{
{packs}    }};

    template <int N>
    __device__ void read(Elements<N>& x, const Tensor* tensors, long long element) {{
{reads}    }}

    template <int N>
    __device__ void run(Elements<N>& x, const Tensor* tensors, long long element) {{
#pragma unroll
        for (int i = 0; i < N; ++i) {{
{arithmetic}        }}
{writes}    }}
}};
"""


def functor_struct(program: Program) -> str:
    read_lists, written = program.lists_read(), [list_id for list_id, _ in program.stores]
    members, scalars, packs, reads, arithmetic, writes = [], [], [], [], [], []
    for k in sorted({*read_lists, *written}):
        kind = _C_TYPES[program.list_dtypes[k]]
        in_memory = f"pack_at<{kind}, N>(tensors[{k}], element)"
        packs.append(f"Pack<{kind}, N> list{k}")
        reads += [f"x.list{k} = {in_memory}"] * (k in read_lists)
        writes += [f"{in_memory} = x.list{k}"] * (k in written)

    for number in program.steps_needed():
        step = program.steps[number]
        if step.dtype in dtypes.COMPLEX:
            raise InvalidArgument("On a GPU, a functor cannot make complex numbers from real ones.")
        kind = _C_TYPES[dtypes.widened(step.dtype)]
        if step.op == "scalar":
            members.append(f"{kind} v{number}")
            scalars.append(f"v{number} = scalar<{kind}>(scalars, {step.operands[0]}, tensor_id)")
        else:
            arithmetic.append(f"const {kind} v{number} = {_expression(step, program)}")
    for k, number in program.stores:
        arithmetic.append(f"x.list{k}.at[i] = {to_memory(f'v{number}', program.list_dtypes[k])}")
    arithmetic += [f"squares[{k}].add(v{number})" for k, number in enumerate(program.norms)]
    members += ["Squares squares[NORMS] = {}"] * bool(program.norms)

    return _STRUCT.format(
        members=_statements(members, 1),
        scalars=_statements(scalars, 2),
        packs=_statements(packs, 2),
        reads=_statements(reads, 2),
        arithmetic=_statements(arithmetic, 3),
        writes=_statements(writes, 2),
    )


def _expression(step: Step, program: Program) -> str:
    if step.op == "load":
        k = step.operands[0]
        return from_memory(f"x.list{k}.at[i]", program.list_dtypes[k])
    return formula(step, _CALLS.get(step.op, f"{step.op}({{}})"), "(unsigned long long){}")

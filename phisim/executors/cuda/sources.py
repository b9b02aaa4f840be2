"""The CUDA C of each kernel: a few definitions, the .cu files, and for a functor its arithmetic."""

from importlib import resources

import numpy as np

from phisim import dtypes
from phisim.errors import InvalidArgument
from phisim.executors import norms
from phisim.executors.formulas import formula, from_memory, to_memory
from phisim.plans.launches import BLOCK_DIM
from phisim.plans.program import Program, Step

COPY_THREADS, UNITS_A_THREAD = 256, 4

# The structures in the .cu files. CuPy checks no argument, so each source asserts their sizes.
WALK = np.dtype(
    [
        *(("dst", "u8"), ("src", "u8")),
        *((name, "i8", 10) for name in ("trips", "src_step", "dst_step")),
        *((name, "i4") for name in ("loop_count", "first_row", "first_column")),
        *((name, "i8") for name in ("total", "rows", "columns")),
    ],
    align=True,
)
CALL = np.dtype(
    [(name, "i8") for name in ("tensors", "scalars", "squares", "observed", "chunk_size")]
)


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


def copy_source(kernel: str, unit_bytes: int, side: int, is_huge: bool) -> str:
    index = f"typedef unsigned{' long long' * is_huge} Index;\n"
    defines = _defines(
        UNIT_BYTES=unit_bytes, THREADS=COPY_THREADS, UNITS_A_THREAD=UNITS_A_THREAD, SIDE=side
    )
    return "\n".join([defines + index, read("walk"), read(kernel), _same_size(Walk=WALK)])


def norm_dtype(program: Program) -> str:
    is_double = any(program.steps[step].dtype == "float64" for step in program.norms)
    return "float64" if is_double else "float32"


def functor_source(program: Program, max_tensors: int, max_chunks: int) -> str:
    itemsizes = [dtypes.named(dtype).itemsize for dtype in program.list_dtypes]
    edge, scale = (f"((Real){value.hex()})" for value in norms.RANGES[norm_dtype(program)])
    defines = _defines(
        THREADS=BLOCK_DIM,
        MAX_TENSORS=max_tensors,
        MAX_CHUNKS=max_chunks,
        LISTS=len(itemsizes),
        ITEMSIZES="{" + ", ".join(map(str, itemsizes)) + "}",
        PACK=16 // min(itemsizes),
        NORMS=len(program.norms),
        NORM_EDGE=edge,
        NORM_SCALE=scale,
    )
    real = f"typedef {_C_TYPES[norm_dtype(program)]} Real;\n"
    library = [read("platform"), read("elements"), *[read("block_sum")] * bool(program.norms)]
    sizes = _same_size(Table=table_dtype(max_tensors, max_chunks), Call=CALL)
    return "\n".join(
        [defines + real, *library, functor_struct(program), read("multi_tensor"), sizes]
    )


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
}

_STRUCT = """\
// The functor, generated from its Python function.
struct Functor {{
{members}
    __device__ Functor(const long long* scalars, long long tensor_id) {{
{scalars}    }}

    template <int N>
    __device__ void run(const Tensor* tensors, long long element) {{
{reads}#pragma unroll
        for (int i = 0; i < N; ++i) {{
{arithmetic}        }}
{writes}    }}
}};
"""


def functor_struct(program: Program) -> str:
    read_lists, written = program.lists_read(), [list_id for list_id, _ in program.stores]
    members, scalars, reads, arithmetic, writes = [], [], [], [], []
    for k in sorted({*read_lists, *written}):
        kind = _C_TYPES[program.list_dtypes[k]]
        in_memory = f"pack_at<{kind}, N>(tensors[{k}], element)"
        reads.append(f"Pack<{kind}, N> list{k}" + f" = {in_memory}" * (k in read_lists))
        writes += [f"{in_memory} = list{k}"] * (k in written)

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
        arithmetic.append(f"list{k}.at[i] = {to_memory(f'v{number}', program.list_dtypes[k])}")
    arithmetic += [f"squares[{k}].add(v{number})" for k, number in enumerate(program.norms)]
    members += ["Squares squares[NORMS] = {}"] * bool(program.norms)

    def statements(lines: list[str], depth: int) -> str:
        return "".join(f"{'    ' * depth}{line};\n" for line in lines)

    return _STRUCT.format(
        members=statements(members, 1),
        scalars=statements(scalars, 2),
        reads=statements(reads, 2),
        arithmetic=statements(arithmetic, 3),
        writes=statements(writes, 2),
    )


def _expression(step: Step, program: Program) -> str:
    if step.op == "load":
        k = step.operands[0]
        return from_memory(f"list{k}.at[i]", program.list_dtypes[k])
    return formula(step, _CALLS.get(step.op, f"{step.op}({{}})"), "(unsigned long long){}")

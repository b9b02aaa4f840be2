"""A functor's program, printed as the Python source of a Numba kernel."""

from phisim import dtypes
from phisim.plans.program import Program, Step

SIGNATURE = (
    "void(int64[::1], int64, Array(int64, 2, 'C', True), int64, int64, int64, int64[:, ::1], "
    "int64[:, ::1], int64[:, ::1], Array(int64, 1, 'C', True), float64[:, ::1])"
)
# A strided tensor goes through a buffer of this many elements, which stays in the cache.
BUFFERED = 1024

_SOURCE = """\
import numpy as np

from phisim.backends.cpu import sharing
from phisim.backends.cpu.elements import *
from phisim.backends.cpu.intrinsics import pointer_to, stack_space

{pointers}
buffer_space = stack_space({buffer_bytes})


def kernel(progress, worker, blocks, first_block, total, chunk_size, addresses,
           layout_of, layouts, scalars, norms):
    if not sharing.join(progress, worker):
        return
    buffers, finished = buffer_space(), 0
    while True:
        first, end_of_claim = sharing.claim(progress, worker, total)
        if first == end_of_claim:
            break
        for block in range(first_block + first, first_block + end_of_claim):
            tensor, start = blocks[block, 0], blocks[block, 1] * chunk_size
            end = start + blocks[block, 3]
            {each_block}
            while start < end:
                size = min(end - start, {buffered}) if layout_of[{lists}, tensor] else end - start
                {before}
                for i in range(size):
                    {each_element}
                {after}
                start += size
            {results}
            finished += 1
    sharing.leave(progress, worker, finished, total)
"""
_OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "less": "<", "greater": ">"},
    **{"less_equal": "<=", "greater_equal": ">=", "equal": "==", "not_equal": "!="},
}


def source_of(program: Program) -> str:
    """`scalars` holds where each scalar is and its stride by tensor, and then their bytes."""
    stored_as = ["uint16" if dtype in dtypes.HALVES else dtype for dtype in program.list_dtypes]
    read, written = program.lists_read(), {list_id for list_id, _ in program.stores}
    each_block, before, each_element, after, results = [], [], [], [], []

    for k in sorted(read | written):
        itemsize = dtypes.named(stored_as[k]).itemsize
        buffer = f"buffers + {k * BUFFERED * 8}"
        exchange = (
            f"exchange(layouts[layout_of[{k}, tensor]], addresses[{k}, tensor], {buffer}, start,"
            f" size, {itemsize}"
        )
        in_place = f"addresses[{k}, tensor] + start * {itemsize}"
        before.append(
            f"list{k} = {stored_as[k]}_at({buffer} if layout_of[{k}, tensor] else {in_place})"
        )
        before += [f"if layout_of[{k}, tensor]: {exchange}, True)"] * (k in read)
        after += [f"if layout_of[{k}, tensor]: {exchange}, False)"] * (k in written)

    for number in program.steps_needed():
        step = program.steps[number]
        if step.op == "scalar":
            k = 2 * step.operands[0]
            address = f"scalars.ctypes.data + scalars[{k}] + scalars[{k + 1}] * tensor"
            each_block.append(f"v{number} = {step.dtype}_at({address})[0]")
        else:
            each_element.append(f"v{number} = {_expression(step, program)}")
    for k, number in program.stores:
        is_half = program.list_dtypes[k] in dtypes.HALVES
        each_element.append(
            f"list{k}[i] = "
            + (f"to_{program.list_dtypes[k]}(v{number})" if is_half else f"v{number}")
        )
    for k, number in enumerate(program.norms):
        each_block.append(f"sums{k} = (0.0, 0.0, 0.0)")
        each_element.append(
            f"sums{k} = add_square_{program.steps[number].dtype}(sums{k}, v{number})"
        )
        results.append(f"norms[{k}, block] = norm_from(sums{k})")

    kinds = sorted({*stored_as, *(step.dtype for step in program.steps)})
    return _SOURCE.format(
        pointers="\n".join(f"{kind}_at = pointer_to({kind!r})" for kind in kinds),
        buffer_bytes=len(stored_as) * BUFFERED * 8,
        buffered=BUFFERED,
        lists=len(stored_as),
        each_block=_indented(each_block, 3),
        before=_indented(before, 4),
        each_element=_indented(each_element, 5),
        after=_indented(after, 4),
        results=_indented(results, 3),
    )


def _expression(step: Step, program: Program) -> str:
    values = [f"v{number}" for number in step.operands]
    if step.op == "load":
        dtype, element = program.list_dtypes[step.operands[0]], f"list{step.operands[0]}[i]"
        return f"from_{dtype}({element})" if dtype in dtypes.HALVES else element
    if step.op in dtypes.HALVES:
        return f"from_{step.op}(to_{step.op}({values[0]}))"
    if step.op == "where":
        return f"{values[1]} if {values[0]} else {values[2]}"
    if step.op in _OPERATORS:
        result = f" {_OPERATORS[step.op]} ".join(values)
    else:
        result = values[0] if step.op == "cast" else f"np.{step.op}({', '.join(values)})"
    # Numba widens small integers as C does, so every result is put back into its own dtype.
    return f"np.{'bool_' if step.dtype == 'bool' else step.dtype}({result})"


def _indented(lines: list[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)

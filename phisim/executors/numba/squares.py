"""Sums of squares in compiled kernels, in the order that norms.py lays down.

`sums` is the address of three rows of lanes: for the huge, the ordinary and the tiny values. No
float32 is huge or tiny.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from phisim.executors.norms import EDGE, LANES, SCALE
from phisim.executors.numba.intrinsics import I64, fetch, instruction, load, pointer_to, store
from phisim.executors.numba.jit import helper

_HUGE, _ORDINARY, _TINY = range(0, 3 * LANES, LANES)
_BYTES_AHEAD = 4096


@helper
def _doubles(address: int) -> Any:
    return pointer_to(np.float64, address)  # type: ignore[call-arg]


@instruction(types.void, types.int64, types.CPointer(types.float32), types.int64)
def _add_rows(builder: Any, lanes: Any, values: Any, row_count: Any) -> None:
    """The lanes are one vector, which stays in registers from the first row to the last.

    A float32's square is exact in float64, so fusing the multiply and the add changes no bit.
    """
    singles, doubles = (ir.VectorType(kind, LANES) for kind in (ir.FloatType(), ir.DoubleType()))
    total = cgutils.alloca_once_value(builder, load(builder, lanes, doubles))
    with cgutils.for_range(builder, row_count) as loop:
        row = builder.add(builder.ptrtoint(values, I64), builder.mul(loop.index, I64(4 * LANES)))
        for line in range(0, 4 * LANES, 64):
            fetch(builder, builder.add(row, I64(_BYTES_AHEAD + line)))
        wide = builder.fpext(load(builder, row, singles), doubles)
        square = builder.fmul(wide, wide, flags=["contract"])
        builder.store(builder.fadd(builder.load(total), square, flags=["contract"]), total)
    store(builder, lanes, builder.load(total))


@helper
def add_squares_float32(sums: int, values: Any, count: int) -> None:
    whole = count - count % LANES
    _add_rows(sums + 8 * _ORDINARY, values, whole // LANES)
    for lane in range(count - whole):
        _doubles(sums)[_ORDINARY + lane] += np.square(np.float64(values[whole + lane]))


@helper
def add_squares_float64(sums: int, values: Any, count: int) -> None:
    lanes = _doubles(sums)
    for row in range(0, count, LANES):
        for lane in range(min(count - row, LANES)):
            value = values[row + lane]
            is_huge, is_tiny = abs(value) > EDGE, abs(value) < 1 / EDGE
            lanes[_HUGE + lane] += np.square((value if is_huge else 0.0) / SCALE)
            lanes[_ORDINARY + lane] += np.square(0.0 if is_huge | is_tiny else value)
            lanes[_TINY + lane] += np.square((value if is_tiny else 0.0) * SCALE)


@helper
def clear_sums(sums: int) -> None:
    for lane in range(3 * LANES):
        _doubles(sums)[lane] = 0.0


@helper
def total_sums(sums: int, out: int) -> None:
    for row in range(3):
        lanes, half = _doubles(sums + 8 * LANES * row), LANES // 2
        while half:
            for lane in range(half):
                lanes[lane] += lanes[half + lane]
            half //= 2
        _doubles(out)[row] = lanes[0]

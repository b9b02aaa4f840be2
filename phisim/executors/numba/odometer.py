"""Where the planes, rows and columns of a walk are. `walk` is a record of walk_table.py."""

from typing import Any

from phisim.executors.numba.intrinsics import int64_at
from phisim.executors.numba.jit import helper, shared_helper
from phisim.executors.numba.walk_table import DST_STEP, SRC_STEP, TRIPS
from phisim.plans.tiling import MOST_TILE_SIDE

Span = tuple[int, int]  # From one of a walk's loops up to another.
# Each thread's scratch space holds three lists of offsets; the rows and columns they are for; and
# a stage for rows on their way out, with their offsets. A tile may overhang by a block each side.
_SIDE = MOST_TILE_SIDE + 192
ROW_DST, ROW_SRC, COLUMN_SRC, _LISTED = (8 * _SIDE * k for k in range(4))
STAGED_ROWS, STAGE = _LISTED + 64, _LISTED + 256
STAGE_BYTES = 16 * _SIDE
SCRATCH_BYTES = STAGE + STAGE_BYTES


@helper
def loops_of(walk: Any) -> tuple[Span, Span, Span]:
    """Which loops count planes, which rows and which columns."""
    row, column = walk.first_row, walk.first_column
    return (0, row), (row, column), (column, walk.loop_count)


@helper
def offset_of(walk: Any, loops: Span, number: int, side: int) -> int:
    """Read `number` as an odometer with a wheel for each loop, and add up one side's steps."""
    (first, end), offset = loops, 0
    for loop in range(end - 1, first, -1):
        trips = walk.loops[loop, TRIPS]
        offset += number % trips * walk.loops[loop, side]
        number //= trips
    return offset + number * walk.loops[first, side] if end > first else 0


@shared_helper
def list_offsets(walk: Any, loops: Span, start: int, stop: int, side: int, out: int) -> None:
    """`offset_of` from `start` to `stop`. Division is slow, so the two fastest wheels just turn."""
    fastest, number = loops[1] - 1, start
    trips, step = walk.loops[fastest, TRIPS], walk.loops[fastest, side]
    turns, carry = 1, 0
    if fastest > loops[0]:
        turns, carry = walk.loops[fastest - 1, TRIPS], walk.loops[fastest - 1, side]
    while number < stop:
        wheel = number % trips
        offset = offset_of(walk, loops, number - wheel, side)
        for _ in range(number // trips % turns, turns):
            count = min(trips - wheel, stop - number)
            for k in range(count):
                int64_at(out)[number - start + k] = offset + (wheel + k) * step
            number, wheel, offset = number + count, 0, offset + carry
            if number == stop:
                break


@helper
def steps_of(walk: Any, loop: int) -> tuple[int, int]:
    return walk.loops[loop, SRC_STEP], walk.loops[loop, DST_STEP]


@helper
def list_rows(walk: Any, top: int, bottom: int, scratch: int) -> None:
    """The tiles of one band share their rows, so these are listed only when the band changes."""
    listed = int64_at(scratch + _LISTED)
    if listed[0] != top or listed[1] != bottom:
        row_loops = loops_of(walk)[1]
        list_offsets(walk, row_loops, top, bottom, DST_STEP, scratch + ROW_DST)
        list_offsets(walk, row_loops, top, bottom, SRC_STEP, scratch + ROW_SRC)
        listed[0], listed[1] = top, bottom


@helper
def list_columns(walk: Any, left: int, right: int, scratch: int) -> None:
    """Likewise, a tile that spans its matrix has the same columns in every plane."""
    listed = int64_at(scratch + _LISTED)
    if listed[2] != left or listed[3] != right:
        list_offsets(walk, loops_of(walk)[2], left, right, SRC_STEP, scratch + COLUMN_SRC)
        listed[2], listed[3] = left, right


@helper
def forget_lists(scratch: int) -> None:
    listed = int64_at(scratch + _LISTED)
    listed[1] = listed[3] = -1

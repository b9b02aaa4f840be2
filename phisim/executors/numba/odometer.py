"""Where the rows and columns of a tile are. `walk` is a row of walk_table.py."""

from typing import Any

from phisim.executors.numba import walk_table as table
from phisim.executors.numba.intrinsics import pointer_to
from phisim.executors.numba.jit import helper, shared_helper
from phisim.executors.numba.walk_table import LOOPS
from phisim.plans.tiling import MOST_TILE_SIDE

SRC_STEP, DST_STEP = 1, 2
# Each thread's scratch space holds three lists of offsets; which rows the first two are for; and 16
# rows of a tile on their way out, with their offsets. A tile may overhang by a block on each side.
_SIDE = MOST_TILE_SIDE + 192
ROW_DST, ROW_SRC, COLUMN_SRC, _LISTED = (8 * _SIDE * k for k in range(4))
STAGED_ROWS, STAGE = _LISTED + 64, _LISTED + 256
SCRATCH_BYTES = STAGE + 16 * _SIDE

int64_at = pointer_to("int64")


@helper
def offset_of(walk: Any, first: int, end: int, number: int, side: int) -> int:
    """Read `number` as an odometer over loops `first` to `end`, and add up one side's steps."""
    offset = 0
    for loop in range(end - 1, first, -1):
        trips = walk[LOOPS + 3 * loop]
        offset += number % trips * walk[LOOPS + 3 * loop + side]
        number //= trips
    return offset + number * walk[LOOPS + 3 * first + side] if end > first else 0


@shared_helper
def list_offsets(
    walk: Any, first: int, end: int, start: int, stop: int, side: int, out: int
) -> None:
    """`offset_of` from `start` to `stop`, dividing only when a wheel comes round."""
    offsets, trips, step = (
        int64_at(out),
        walk[LOOPS + 3 * (end - 1)],
        walk[LOOPS + 3 * (end - 1) + side],
    )
    number = start
    while number < stop:
        offset, count = (
            offset_of(walk, first, end, number, side),
            min(trips - number % trips, stop - number),
        )
        for k in range(count):
            offsets[number - start + k] = offset + k * step
        number += count


@helper
def list_rows(walk: Any, top: int, bottom: int, scratch: int) -> None:
    """The tiles of one band share their rows, so these are listed only when the band changes."""
    listed = int64_at(scratch + _LISTED)
    if listed[0] != top or listed[1] != bottom:
        first, end = walk[table.FIRST_ROW_LOOP], walk[table.FIRST_COLUMN_LOOP]
        list_offsets(walk, first, end, top, bottom, DST_STEP, scratch + ROW_DST)
        list_offsets(walk, first, end, top, bottom, SRC_STEP, scratch + ROW_SRC)
        listed[0], listed[1] = top, bottom


@helper
def forget_rows(scratch: int) -> None:
    int64_at(scratch + _LISTED)[1] = -1


@helper
def list_columns(walk: Any, left: int, right: int, scratch: int) -> None:
    first, end = walk[table.FIRST_COLUMN_LOOP], walk[table.LOOP_COUNT]
    list_offsets(walk, first, end, left, right, SRC_STEP, scratch + COLUMN_SRC)


@helper
def steps_of(walk: Any, loop: int) -> tuple[int, int]:
    return walk[LOOPS + 3 * loop + SRC_STEP], walk[LOOPS + 3 * loop + DST_STEP]

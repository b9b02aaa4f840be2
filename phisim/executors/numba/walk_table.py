"""A walk as one row of int64, for a compiled kernel to read, and which copier suits it.

Every walk is given the same form here: planes of a matrix that is cut into tiles. A walk with no
tiles gets ones that keep its order and are a fair piece of work for a thread.
"""

import math
from typing import Any

from phisim.mechanisms.strided_memcpy import Loop
from phisim.plans.geometry import ceil_div
from phisim.plans.tiling import CACHE_LINE, Tile
from phisim.plans.walk import Walk

# A row holds these, and then (trips, src_step, dst_step) for each loop.
DST, SRC, RUN, STREAMS, TILES, TILES_A_PIECE, ROWS, COLUMNS, HEIGHT, WIDTH = range(10)
FIRST_ROW_LOOP, FIRST_COLUMN_LOOP, LOOP_COUNT, LOOPS = range(10, 14)
MOST_LOOPS = 11
ROW_LENGTH = LOOPS + 3 * MOST_LOOPS

PIECE_BYTES = 2**17
# A destination this large would only push everything else out of the cache.
STREAMING_BYTES = 20 * 2**20
_WORTH_A_COPIER = 2**13
_MOST_CHANNELS = _LONGEST_STRIDE = 8
_ONCE = Loop(1, 0, 0)

Copier = tuple[Any, ...]  # A function of tile_copiers.py, by name, and its arguments.


def describe(walk: Walk, streams: bool) -> tuple[Copier, tuple[int, ...]]:
    loops, run = (_ONCE, _ONCE, *walk.loops)[-max(len(walk.loops), 2) :], walk.run_bytes
    if run > PIECE_BYTES:  # Threads share a very long run, as columns of one byte.
        copier: Copier = ("stretches",)
        loops, run, tile = (
            (*(walk.loops or (_ONCE,)), Loop(run, 1, 1)),
            1,
            Tile(1, PIECE_BYTES, 1, 1),
        )
        if walk.tile:
            copier, loops, run, tile = ("runs",), walk.loops, walk.run_bytes, walk.tile
    else:
        width = min(loops[-1].trips, max(PIECE_BYTES // run, 1))
        tile = walk.tile or Tile(min(loops[-2].trips, PIECE_BYTES // (run * width)), width, 1, 1)
        copier = (
            _copier_for(loops, run, tile, bool(walk.tile), streams)
            if walk.nbytes >= _WORTH_A_COPIER
            else ("runs",)
        )

    first_column = len(loops) - tile.column_loops
    first_row = first_column - tile.row_loops
    rows, columns = tile.matrix(loops)
    height, width = tile.rows, tile.columns
    if copier[0] == "interleaved":  # Its tiles span all columns, so taller ones keep the order.
        height = max(height, PIECE_BYTES // (run * width))
    planes = math.prod(loop.trips for loop in loops[:first_row])
    tiles = planes * ceil_div(rows, height) * ceil_div(columns, width)
    tiles_a_piece = max(PIECE_BYTES // (min(height, rows) * width * run), 1)
    starts = reversed(walk.first_run(0, 0))
    header = (*starts, run, streams, tiles, tiles_a_piece, rows, columns, height, width)
    steps = [number for loop in loops for number in loop]
    row = (*header, first_row, first_column, len(loops), *steps)
    return copier, row + (0,) * (ROW_LENGTH - len(row))


def _copier_for(
    loops: tuple[Loop, ...], run: int, tile: Tile, is_tiled: bool, streams: bool
) -> Copier:
    row, column = loops[-tile.column_loops - 1], loops[-1]
    is_short = (
        run < (CACHE_LINE if streams else 4 * CACHE_LINE + 1)
        and tile.row_loops == tile.column_loops == 1
    )
    one_by_one = ("short_runs", run) if is_short else ("runs",)
    if run not in (1, 2, 4, 8) or column.dst_step != run:
        return one_by_one
    rows, columns = tile.matrix(loops)
    lanes = CACHE_LINE // run

    def short_stride(loop: Loop) -> bool:
        return loop.src_step % run == 0 and abs(loop.src_step) <= _LONGEST_STRIDE * run

    if tile.column_loops == 1:
        is_packed = (
            row.dst_step == columns * run and tile.row_loops == 1 and tile.columns == columns
        )
        if columns <= _MOST_CHANNELS and is_packed and short_stride(row) and rows >= lanes:
            return ("interleaved", run, lanes, row.src_step // run, columns)
        if short_stride(column) and columns >= lanes:
            return ("stepped", run, lanes, column.src_step // run)
    if is_tiled and abs(row.src_step) == run and min(tile.rows, tile.columns) >= 4:
        block_columns = min(_power_of_two_in(tile.columns), lanes)
        block_rows = min(_power_of_two_in(tile.rows), block_columns, 16)
        return ("transposed", run, block_rows, block_columns, row.src_step < 0)
    return one_by_one


def _power_of_two_in(number: int) -> int:
    return 1 << number.bit_length() - 1

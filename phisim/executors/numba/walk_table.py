"""A walk as one record, for a compiled kernel to read, and which copier suits it.

Every walk is given the same form here: planes of a matrix that is cut into tiles. A walk with no
tiles gets ones that keep its order and are a fair piece of work for a thread.
"""

import math
from itertools import chain
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.mechanisms.strided_memcpy import Loop
from phisim.plans.geometry import ceil_div
from phisim.plans.tiling import CACHE_LINE, MOST_TILE_SIDE, Tile
from phisim.plans.walk import Walk

_MOST_LOOPS = 11
WALK = np.dtype(
    [
        *((name, "i8") for name in ("source", "first_piece", "end_piece")),
        *((name, "i8") for name in ("src", "dst", "run", "streams", "tiles", "tiles_a_piece")),
        *((name, "i8") for name in ("rows", "columns", "height", "width")),
        # Loops before first_row count planes, and those from first_column on count columns.
        *((name, "i8") for name in ("first_row", "first_column", "loop_count")),
        ("loops", "i8", (_MOST_LOOPS, 3)),
    ],
    align=True,
)
TRIPS, SRC_STEP, DST_STEP = range(3)

_SMALLEST_PIECE, PIECE_BYTES = 2**15, 2**17
# A destination this large would only push everything else out of the cache.
STREAMING_BYTES = 20 * 2**20
_WORTH_A_COPIER, _MANY_RUNS = 2**13, 2**10
_MOST_CHANNELS = _LONGEST_STRIDE = 8
_LONGEST_ROW_STRIDE = 4  # In a transposition, which reads every element in between as well.
_LONG_LOOP, _SMALL_MATRIX = 256, 1024
_ONCE = Loop(1, 0, 0)

Loops = tuple[Loop, ...]
Copier = tuple[Any, ...]  # A function of tile_copiers.py, by name, and its arguments.


def table_of(records: dict[int, tuple[int, ...]]) -> tuple[Array, int]:
    """The records, which are given by their sources' positions, and their total of pieces."""
    rows = [(position, 0, 0, *record) for position, record in records.items()]
    table = np.array(rows, np.int64).view(WALK).ravel()
    pieces = -(-table["tiles"] // table["tiles_a_piece"])
    table["end_piece"] = pieces.cumsum()
    table["first_piece"] = table["end_piece"] - pieces
    return table, int(pieces.sum())


def describe(walk: Walk, whole_job: int) -> tuple[Copier, tuple[int, ...]]:
    """The copier for one walk of a job of so many bytes, and the numbers in its record."""
    streams = whole_job >= STREAMING_BYTES
    # A mid-sized job still needs several pieces for each thread.
    piece_bytes = min(max(1 << whole_job.bit_length() >> 4, _SMALLEST_PIECE), PIECE_BYTES)
    loops, run, tile = (_ONCE,) * (2 - len(walk.loops)) + walk.loops, walk.run_bytes, walk.tile
    if tile and run >= CACHE_LINE and not streams:
        # Such runs waste little of a line, so within the cache it is best to write straight on.
        loops, tile = _in_writing_order(loops), None
    if run > piece_bytes and tile is None:  # Threads share a very long run, as columns of one byte.
        copier: Copier = ("stretches",)
        loops, run, tile = (*loops, Loop(run, 1, 1)), 1, Tile(1, piece_bytes, 1, 1)
    else:
        if tile is None:
            width = min(loops[-1].trips, piece_bytes // run)
            tile = Tile(min(loops[-2].trips, piece_bytes // (run * width)), width, 1, 1)
            if len(loops) > 2 and walk.nbytes >= _WORTH_A_COPIER:
                loops, tile = _without_tiny_planes(loops, tile, run)
        elif walk.nbytes >= _WORTH_A_COPIER:
            loops, tile = _regrouped(loops, tile, run)
        copier = _copier_for(walk, loops, tile, streams)

    first_column = len(loops) - tile.column_loops
    first_row = first_column - tile.row_loops
    rows, columns = tile.matrix(loops)
    height, width = tile.rows, tile.columns
    if copier[0] == "interleaved":  # Its tiles span all columns, so taller ones keep the order.
        height = max(height, piece_bytes // (run * width))
    planes = math.prod(loop.trips for loop in loops[:first_row])
    tiles = planes * ceil_div(rows, height) * ceil_div(columns, width)
    tiles_a_piece = max(piece_bytes // (min(height, rows) * width * run), 1)
    header = (*walk.first_run(0, 0), run, streams, tiles, tiles_a_piece)
    matrix = (rows, columns, height, width, first_row, first_column, len(loops))
    unused = (0, 0, 0) * (_MOST_LOOPS - len(loops))
    return copier, (*header, *matrix, *chain(*loops), *unused)


def _regrouped(loops: Loops, tile: Tile, run: int) -> tuple[Loops, Tile]:
    """Another matrix over the same loops, where the plan's is too thin or too small to be fast."""
    planes, rows, columns = tile.parts_of(loops)
    height, width = tile.matrix(loops)
    # A few channels are shuffled as vectors, but only along a single long loop.
    if width <= _MOST_CHANNELS and len(columns) == 1:
        along = rows[-1]
        thin = tile._replace(rows=min(tile.rows, along.trips), row_loops=1)
        if along.trips >= _LONG_LOOP:
            return loops, thin
        if along.dst_step == width * run and along.trips * run >= CACHE_LINE:
            return (*_in_writing_order((*planes, *rows[:-1])), along, *columns), thin
    if height < 4 and columns[-1].trips >= _LONG_LOOP:
        tile = tile._replace(columns=min(tile.columns, columns[-1].trips), column_loops=1)
        return (*planes, *columns[:-1], *rows, columns[-1]), tile
    if height * run < CACHE_LINE and width <= MOST_TILE_SIDE:
        tile = tile._replace(columns=width)  # Then all planes share one list of columns.
    return _without_tiny_planes(loops, tile, run)


def _without_tiny_planes(loops: Loops, tile: Tile, run: int) -> tuple[Loops, Tile]:
    """Finding a tiny plane takes longer than copying it, so its columns take in further loops."""
    if math.prod(tile.matrix(loops)) * run >= _SMALL_MATRIX:
        return loops, tile
    loops, count, width = _in_writing_order(loops), 0, 1
    for loop in reversed(loops[1:]):
        if loop.dst_step != width * loops[-1].dst_step or width * loop.trips > MOST_TILE_SIDE:
            break
        count, width = count + 1, width * loop.trips
    height = min(loops[-count - 1].trips, max(PIECE_BYTES // (width * run), 1), MOST_TILE_SIDE)
    return loops, Tile(height, width, 1, count)


def _in_writing_order(loops: Loops) -> Loops:
    return tuple(sorted(loops, key=lambda loop: -loop.dst_step))


def _copier_for(walk: Walk, loops: Loops, tile: Tile, streams: bool) -> Copier:
    if walk.nbytes < _WORTH_A_COPIER and len(walk) < _MANY_RUNS:
        return ("runs",)
    run, row, column = walk.run_bytes, loops[-tile.column_loops - 1], loops[-1]
    longest_short_run = CACHE_LINE - 1 if streams else 4 * CACHE_LINE
    is_listed = run <= longest_short_run and tile.row_loops + tile.column_loops > 2
    one_by_one = ("listed_runs", run) if is_listed else ("runs",)
    if run not in (1, 2, 4, 8) or column.dst_step != run:
        return one_by_one
    rows, columns = tile.matrix(loops)
    lanes = CACHE_LINE // run

    def short_stride(loop: Loop, longest: int = _LONGEST_STRIDE) -> bool:
        return loop.src_step % run == 0 and abs(loop.src_step) <= longest * run

    if tile.column_loops == 1:
        has_whole_rows = tile.row_loops == 1 and tile.columns == columns
        is_packed = has_whole_rows and row.dst_step == columns * run
        if columns <= _MOST_CHANNELS and is_packed and short_stride(row) and rows >= lanes:
            return ("interleaved", run, lanes, row.src_step // run, columns)
        is_few = columns < _MOST_CHANNELS and tile.columns == columns and rows >= 16
        if is_few and walk.tile and short_stride(row):
            return ("scattered", run, min(lanes, 16), row.src_step // run, columns)
        if short_stride(column) and columns >= lanes:
            return ("stepped", run, lanes, column.src_step // run)
    if (
        walk.tile
        and short_stride(row, _LONGEST_ROW_STRIDE)
        and tile.rows >= 2
        and tile.columns >= 4
    ):
        block_columns = min(_power_of_two_in(tile.columns), lanes)
        block_rows = min(_power_of_two_in(tile.rows), block_columns, 16)
        return ("transposed", run, block_rows, block_columns, row.src_step // run)
    if tile.row_loops == tile.column_loops == 1 and short_stride(column) and tile.columns >= 4:
        return ("stepped", run, min(_power_of_two_in(tile.columns), lanes), column.src_step // run)
    return one_by_one


def _power_of_two_in(number: int) -> int:
    return 1 << number.bit_length() - 1

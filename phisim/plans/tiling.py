"""Choosing tiles for `walk_tiles` in mechanisms/strided_memcpy.py, and jumping about in them.

A tiled walk sees a copy as planes of a matrix. Down its rows the source is adjacent, and along its
columns the destination is.
"""

import math
from typing import NamedTuple

import numpy as np

from phisim.dtypes import Array
from phisim.mechanisms.strided_memcpy import Loop
from phisim.plans.traffic import SECTOR_BYTES

CACHE_LINE = 64
# Memory is fastest in long stretches, so short loops are chained until they make one.
_STRETCH = 2**14
# A copy this small stays in the cache in any order, and a run this long is a stretch of its own.
_WORTH_TILING, _LONG_RUN = 2**14, 2**11
MOST_TILE_SIDE = 4096
_GPU_TILE_BYTES, GPU_LONG_RUN = 2**14, 256


class Tile(NamedTuple):
    """Its size in runs, and how many of the innermost loops count its rows and its columns."""

    rows: int
    columns: int
    row_loops: int
    column_loops: int

    def parts_of(self, loops: tuple[Loop, ...]) -> tuple[tuple[Loop, ...], ...]:
        """The loops that count planes, rows and columns."""
        rows, columns = -self.row_loops - self.column_loops, -self.column_loops
        return loops[:rows], loops[rows:columns], loops[columns:]

    def matrix(self, loops: tuple[Loop, ...]) -> tuple[int, ...]:
        """How many rows and columns there are to be tiled."""
        return tuple(math.prod(loop.trips for loop in part) for part in self.parts_of(loops)[1:])


def choose_tiles(
    loops: tuple[Loop, ...], run_bytes: int, only_if_it_pays: bool
) -> tuple[tuple[Loop, ...], Tile | None]:
    """The loops in the tiled order, and the tile; None if none would help."""
    nbytes = run_bytes * math.prod(loop.trips for loop in loops)
    if len(loops) < 2 or nbytes == 0:
        return loops, None
    *outer, writes_neighbours = loops
    reads_neighbours = min(outer, key=lambda loop: abs(loop.src_step) or math.inf)
    if not 0 < abs(reads_neighbours.src_step) < abs(writes_neighbours.src_step):
        return loops, None
    if only_if_it_pays and (nbytes <= _WORTH_TILING or run_bytes >= _LONG_RUN):
        return loops, None
    outer.remove(reads_neighbours)
    rows, columns = _chains(reads_neighbours, writes_neighbours, outer, run_bytes)
    outer.sort(key=lambda loop: -abs(loop.src_step))

    row_count, column_count = (math.prod(loop.trips for loop in each) for each in (rows, columns))
    height, width = _tile_size(run_bytes, nbytes, row_count, column_count)
    tile = Tile(min(height, row_count), min(width, column_count), len(rows), len(columns))
    return (*outer, *rows, *columns), tile


def gpu_tile_shape(
    run_bytes: int, row_loops: tuple[Loop, ...], column_loops: tuple[Loop, ...]
) -> tuple[int, int]:
    """The rows and columns that one block takes of the matrix that these loops count.

    It is about square. If one side of the matrix is shorter than that, the tile takes all of it,
    and grows the other way by whole warps.
    """
    rows, columns = (math.prod(loop.trips for loop in each) for each in (row_loops, column_loops))
    cells = _GPU_TILE_BYTES // run_bytes
    height = 2 ** ((cells.bit_length() - 1) // 2)
    width = 2 ** (cells.bit_length() - 1) // height
    short = min(rows, columns)
    if short >= height:
        # A line that starts inside a sector touches one more, which a long line feels less.
        src_is_off = column_loops[-1].src_step % SECTOR_BYTES != 0
        dst_is_off = row_loops[-1].dst_step % SECTOR_BYTES != 0
        is_tall = src_is_off and not dst_is_off and rows >= width
        return (width, height) if is_tall else (height, width)
    long = min(cells // short // height * height, MOST_TILE_SIDE)
    return (rows, long) if rows <= columns else (long, columns)


def choose_gpu_tiles(
    loops: tuple[Loop, ...], run_bytes: int, only_if_it_pays: bool
) -> tuple[tuple[Loop, ...], Tile | None]:
    """A GPU's tile fits a block's shared memory. Long runs and tiny matrices need none, because
    neighbouring threads already reach nearby bytes."""
    tiled, tile = choose_tiles(loops, run_bytes, only_if_it_pays)
    if tile is None or run_bytes >= GPU_LONG_RUN:
        return loops, None
    rows, columns = tile.matrix(tiled)
    if only_if_it_pays and rows * columns * run_bytes < _GPU_TILE_BYTES // 8:
        return loops, None
    height, width = gpu_tile_shape(run_bytes, *tile.parts_of(tiled)[1:])
    return tiled, tile._replace(rows=min(rows, height), columns=min(columns, width))


def _chains(
    row: Loop, column: Loop, rest: list[Loop], run_bytes: int
) -> tuple[list[Loop], list[Loop]]:
    """Take from `rest` the loops that carry on where the rows' reads or the columns' writes end."""
    chains = {"src_step": [row], "dst_step": [column]}
    growing = list(chains)
    while growing:
        length = {side: math.prod(loop.trips for loop in chains[side]) for side in growing}
        # The shorter grows first. Writes are favoured, because short ones cost more.
        side = min(growing, key=lambda side: length[side] * (4 if side == "src_step" else 1))
        end = chains[side][0].trips * getattr(chains[side][0], side)
        following = next((loop for loop in rest if getattr(loop, side) == end), None)
        if following and length[side] * run_bytes < _STRETCH:
            rest.remove(following)
            chains[side].insert(0, following)
        else:
            growing.remove(side)
    return chains["src_step"], chains["dst_step"]


def _tile_size(run_bytes: int, nbytes: int, rows: int, columns: int) -> tuple[int, int]:
    """Rows and columns. The sizes for large copies are those that measured best."""
    if nbytes <= _WORTH_TILING:  # The textbook tile: one cache line each way.
        return (max(CACHE_LINE // run_bytes, 2),) * 2
    if rows * run_bytes < CACHE_LINE:  # A few channels, of which many columns fit in the cache.
        return rows, MOST_TILE_SIDE // run_bytes
    # Tall and narrow: a few long streams of reads, which can be fetched ahead.
    if run_bytes > 16:
        return max(2 * _STRETCH // run_bytes, 2), 16
    height = min(_STRETCH // run_bytes, MOST_TILE_SIDE)
    if columns * run_bytes <= 8 * CACHE_LINE:  # Cutting short rows would split their cache lines.
        return height, columns
    return height, 2 * CACHE_LINE // run_bytes * max(1024 // (rows * run_bytes), 1)


def position_in_tiles(numbers: Array, loops: tuple[Loop, ...], tile: Tile) -> Array:
    """For the n-th run of a tiled walk, the number that it would have without tiles."""
    (rows, columns), tile_rows, tile_columns = tile.matrix(loops), tile.rows, tile.columns
    plane, number = np.divmod(numbers, rows * columns)
    # A band is one row of tiles. The last band, and each band's last tile, may be cut short.
    band, number = np.divmod(number, tile_rows * columns)
    height = np.minimum(tile_rows, rows - band * tile_rows)
    tile_in_band, number = np.divmod(number, height * tile_columns)
    width = np.minimum(tile_columns, columns - tile_in_band * tile_columns)
    row, column = np.divmod(number, width)
    row += plane * rows + band * tile_rows
    result: Array = row * columns + tile_in_band * tile_columns + column
    return result

"""Tiles: an order of runs that is kind to the cache on both sides of a copy.

A merged walk writes in address order, so in a transposition every read lands on another cache
line, which is evicted before its other elements are wanted. A tiled walk takes the loop that
reads neighbours and the loop that writes neighbours, and finishes a small rectangle of the two
before it moves on.
"""

import numpy as np

from phisim.dtypes import Array
from phisim.plans.loops import Loop

CACHE_LINE = 64


def choose_tiles(
    loops: tuple[Loop, ...], run_bytes: int, only_if_it_pays: bool
) -> tuple[tuple[Loop, ...], tuple[int, int] | None]:
    """The loops with the two tiled ones innermost, and the tile; None if none would help."""
    if len(loops) < 2 or run_bytes == 0:
        return loops, None
    *outer, writes_neighbours = loops
    reads_neighbours = min(outer, key=lambda loop: abs(loop.src_step) or float("inf"))
    if not 0 < abs(reads_neighbours.src_step) < abs(writes_neighbours.src_step):
        return loops, None
    side = max(CACHE_LINE // run_bytes, 2)
    if only_if_it_pays and max(reads_neighbours.trips, writes_neighbours.trips) <= side:
        return loops, None
    outer.remove(reads_neighbours)
    tile = (min(side, reads_neighbours.trips), min(side, writes_neighbours.trips))
    return (*outer, reads_neighbours, writes_neighbours), tile


def position_in_tiles(numbers: Array, rows: int, columns: int, tile: tuple[int, int]) -> Array:
    """For the n-th run of a tiled walk, the number that it would have without tiles."""
    tile_rows, tile_columns = tile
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


def number_in_tiles(positions: Array, rows: int, columns: int, tile: tuple[int, int]) -> Array:
    """The inverse of `position_in_tiles`."""
    plane, position = np.divmod(positions, rows * columns)
    row, column = np.divmod(position, columns)
    top, left = row - row % tile[0], column - column % tile[1]
    height, width = np.minimum(tile[0], rows - top), np.minimum(tile[1], columns - left)
    before_tile = (plane * rows + top) * columns + left * height
    result: Array = before_tile + (row - top) * width + (column - left)
    return result

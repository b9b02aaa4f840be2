"""The compiled copy kernel: threads take pieces of the walks, and a copier copies each tile."""

from typing import Any

from phisim.executors.numba.intrinsics import record_reader, stack_space
from phisim.executors.numba.jit import helper, layer
from phisim.executors.numba.odometer import SCRATCH_BYTES, forget_lists, loops_of, offset_of
from phisim.executors.numba.walk_table import DST_STEP, SRC_STEP, WALK

scratch_space, walk_at, _WALK_BYTES = stack_space(SCRATCH_BYTES), record_reader(WALK), WALK.itemsize


@helper
def corner_of(walk: Any, plane: int, top: int, left: int) -> Any:
    """Where a tile's source starts. Only a copy too large for the cache needs to know."""
    if not walk.streams:
        return 0
    plane_loops, row_loops, column_loops = loops_of(walk)
    in_plane = offset_of(walk, row_loops, top, SRC_STEP) + offset_of(
        walk, column_loops, left, SRC_STEP
    )
    return offset_of(walk, plane_loops, plane, SRC_STEP) + in_plane


def with_copier(copier: Any) -> Any:
    @layer
    def copy_piece(walk: Any, piece: int, dst: int, src: int, scratch: int) -> None:
        rows, columns, height, width = walk.rows, walk.columns, walk.height, walk.width
        bands, strips, plane_loops = -(-rows // height), -(-columns // width), loops_of(walk)[0]
        first = piece * walk.tiles_a_piece
        band, left = first // strips, first % strips * width
        plane, top = band // bands, band % bands * height
        corner = corner_of(walk, plane, top, left)
        for _ in range(min(walk.tiles_a_piece, walk.tiles - first)):
            bottom, right = min(top + height, rows), min(left + width, columns)
            tile = top, bottom, left, right
            plane_dst = dst + offset_of(walk, plane_loops, plane, DST_STEP)
            plane_src = src + offset_of(walk, plane_loops, plane, SRC_STEP)
            # Move on first, so that the copier can fetch from the next tile.
            top, left = (top, right) if right < columns else (bottom, 0)
            if top == rows:
                plane, top = plane + 1, 0
            next_corner = corner_of(walk, plane, top, left)
            copier(walk, plane_dst, plane_src, tile, next_corner - corner, scratch)
            corner = next_corner

    @layer
    def copy_walks(arguments: Any, share: Any) -> None:
        """The arguments are the table, its length, the destination, and then all the sources."""
        table, dst, first, end = arguments[0], arguments[2], share[0], share[1]
        number, scratch = _walk_with(first, table, arguments[1]), scratch_space()
        while first < end:
            walk = walk_at(table + number * _WALK_BYTES)
            src, stop = arguments[3 + walk.source] + walk.src, min(walk.end_piece, end)
            forget_lists(scratch)
            for piece in range(first, stop):
                copy_piece(walk, piece - walk.first_piece, dst + walk.dst, src, scratch)
            number, first = number + 1, stop

    return copy_walks


@helper
def _walk_with(piece: int, table: int, count: int) -> int:
    """Which walk has this piece, by binary search."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        is_later = walk_at(table + middle * _WALK_BYTES).end_piece <= piece
        low, high = (middle + 1, high) if is_later else (low, middle)
    return low

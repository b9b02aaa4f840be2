"""The compiled copy kernel: threads take pieces of the walks, and a copier copies each tile."""

from typing import Any

from phisim.executors.numba import odometer, work_stealing
from phisim.executors.numba import walk_table as table
from phisim.executors.numba.intrinsics import stack_space
from phisim.executors.numba.jit import helper
from phisim.executors.numba.odometer import DST_STEP, SRC_STEP, forget_rows, offset_of

SIGNATURE = "void(int64[::1], int64, int64[:, ::1], int64[::1], int64, int64[::1])"
SOURCE = """\
from phisim.executors.numba import copying, tile_copiers

copy_walks = copying.with_copier(tile_copiers.{name}({arguments}))


def kernel(progress, worker, walks, first_piece, dst, sources):
    copy_walks(progress, worker, walks, first_piece, dst, sources)
"""
scratch_space = stack_space(odometer.SCRATCH_BYTES)


@helper
def corner_of(walk: Any, top: int, left: int) -> Any:
    """Where in its plane a tile's source starts. Only a copy too large for the cache needs it."""
    if not walk[table.STREAMS]:
        return 0
    first_row, first_column = walk[table.FIRST_ROW_LOOP], walk[table.FIRST_COLUMN_LOOP]
    down = offset_of(walk, first_row, first_column, top, SRC_STEP)
    return down + offset_of(walk, first_column, walk[table.LOOP_COUNT], left, SRC_STEP)


def with_copier(copier: Any) -> Any:
    @helper
    def copy_piece(walk: Any, piece: int, dst: int, src: int, scratch: int) -> None:
        rows, columns = walk[table.ROWS], walk[table.COLUMNS]
        height, width = walk[table.HEIGHT], walk[table.WIDTH]
        bands, strips = -(-rows // height), -(-columns // width)
        tile = piece * walk[table.TILES_A_PIECE]
        tiles_left = min(walk[table.TILES_A_PIECE], walk[table.TILES] - tile)
        plane, top, left = (
            tile // (bands * strips),
            tile // strips % bands * height,
            tile % strips * width,
        )
        first_row = walk[table.FIRST_ROW_LOOP]
        plane_dst = offset_of(walk, 0, first_row, plane, DST_STEP)
        plane_src = offset_of(walk, 0, first_row, plane, SRC_STEP)
        corner = plane_src + corner_of(walk, top, left)
        for _ in range(tiles_left):
            here_dst, here_src, here_top, here_left, here_corner = (
                plane_dst,
                plane_src,
                top,
                left,
                corner,
            )
            bottom, right = min(top + height, rows), min(left + width, columns)
            top, left = (top, right) if right < columns else (bottom, 0)
            if top == rows:
                plane, top = plane + 1, 0
                plane_dst = offset_of(walk, 0, first_row, plane, DST_STEP)
                plane_src = offset_of(walk, 0, first_row, plane, SRC_STEP)
            corner = plane_src + corner_of(walk, top, left)
            copier(
                walk,
                dst + here_dst,
                src + here_src,
                (here_top, bottom, here_left, right),
                corner - here_corner,
                scratch,
            )

    @helper
    def copy_walks(
        progress: Any, worker: int, walks: Any, first_piece: Any, dst: int, sources: Any
    ) -> None:
        if not work_stealing.join(progress, worker):
            return
        scratch, total = scratch_space(), first_piece[len(walks)]
        forget_rows(scratch)
        number = finished = 0
        while True:
            first, end = work_stealing.claim(progress, worker, total)
            if first == end:
                break
            if first < first_piece[number]:
                number = 0
                forget_rows(scratch)
            for piece in range(first, end):
                while piece >= first_piece[number + 1]:
                    number += 1
                    forget_rows(scratch)
                walk = walks[number]
                start = sources[number] + walk[table.SRC]
                copy_piece(walk, piece - first_piece[number], dst + walk[table.DST], start, scratch)
                finished += 1
        work_stealing.leave(progress, worker, finished, total)

    return copy_walks

"""Tile copiers: each copies one tile of a walk, in the way that suits one kind of layout.

`copier(walk, dst, src, tile, ahead, scratch)` copies a tile, given as (top, bottom, left, right),
of the plane that starts at `dst` and `src`. `ahead` is how far the next tile's source is from this
one's. A copy that is too large for the cache *streams*: it fetches its source early, and writes
whole lines round the cache.
"""

from typing import Any

from phisim.executors.numba import shuffles
from phisim.executors.numba.intrinsics import int64_at, memcpy, prefetch
from phisim.executors.numba.jit import helper, layer
from phisim.executors.numba.memcpy import copy_bytes, copy_runs
from phisim.executors.numba.odometer import (
    COLUMN_SRC,
    ROW_DST,
    ROW_SRC,
    STAGE,
    STAGE_BYTES,
    STAGED_ROWS,
    list_columns,
    list_rows,
    loops_of,
    offset_of,
    steps_of,
)
from phisim.executors.numba.walk_table import DST_STEP, SRC_STEP

# How far ahead reads are fetched: in all, and down each column of a transposition.
_BYTES_AHEAD, _BYTES_AHEAD_IN_A_COLUMN = 8192, 256
_WRITES_AHEAD = 2048  # A write must first read its line.
_ROWS_AT_ONCE = 256
_ROWS_AHEAD = 4  # For writes that jump from row to row, which the processor does not foresee.


@helper
def fetch_lines(start: int, nbytes: int) -> None:
    for line in range(0, nbytes + 63, 64):
        prefetch(start + line)


def runs() -> Any:
    """Any layout at all, one run at a time."""

    @layer
    def copier(walk: Any, dst: int, src: int, tile: Any, ahead: int, scratch: int) -> None:
        top, bottom, left, right = tile
        run, height, width = walk.run, bottom - top, right - left
        src_step, dst_step = steps_of(walk, walk.loop_count - 1)
        # Streaming needs whole lines: long runs, or short ones that follow each other.
        streams = walk.streams != 0 and (run * width if dst_step == run else run) >= 512
        dst += left * dst_step
        if walk.loop_count - walk.first_row == 2 and (run <= 256 or width > 64):
            row_src, row_dst = steps_of(walk, walk.first_row)
            if width < 4 and run < 64 and height > width:  # Such short rows are not worth a call.
                for row in range(top, bottom, _ROWS_AT_ONCE):
                    count = min(bottom - row, _ROWS_AT_ONCE)
                    for column in range(width):
                        start = src + row * row_src + (left + column) * src_step
                        to = dst + row * row_dst + column * dst_step
                        copy_runs(to, start, count, row_dst, row_src, run, False)
                return
            is_scattered = dst_step == run and abs(row_dst) > run * width + 64
            for row in range(top, bottom):
                start = src + row * row_src + left * src_step
                if is_scattered and not streams:
                    fetch_lines(dst + (row + _ROWS_AHEAD) * row_dst, min(run * width, 512))
                if abs(row_src) < 64 <= abs(src_step) and row * row_src & 63 < abs(row_src):
                    for column in range(width):
                        prefetch(start + column * src_step + (128 if row_src > 0 else -128))
                copy_runs(dst + row * row_dst, start, width, dst_step, src_step, run, streams)
            return

        list_rows(walk, top, bottom, scratch)
        list_columns(walk, left, right, scratch)
        row_dsts, row_srcs = int64_at(scratch + ROW_DST), int64_at(scratch + ROW_SRC)
        column_srcs = int64_at(scratch + COLUMN_SRC)
        lookahead = min(max(_BYTES_AHEAD // (run * width), 1), height)
        fetched = min(run, 4096) if walk.streams else 0
        for row in range(height):
            later = row + lookahead
            later = src + (row_srcs[later] if later < height else ahead + row_srcs[later - height])
            for column in range(width):
                for line in range(0, fetched, 64):
                    prefetch(later + column_srcs[column] + line)
                start = src + row_srcs[row] + column_srcs[column]
                copy_bytes(dst + row_dsts[row] + column * dst_step, start, run, streams)

    return copier


def listed_runs(run: int) -> Any:
    """Short runs of a known length, where several loops count the rows or the columns."""

    @layer
    def copier(walk: Any, dst: int, src: int, tile: Any, ahead: int, scratch: int) -> None:
        top, bottom, left, right = tile
        list_rows(walk, top, bottom, scratch)
        list_columns(walk, left, right, scratch)
        dst_step, column_srcs = (
            steps_of(walk, walk.loop_count - 1)[1],
            int64_at(scratch + COLUMN_SRC),
        )
        for row in range(bottom - top):
            to = dst + int64_at(scratch + ROW_DST)[row] + left * dst_step
            start = src + int64_at(scratch + ROW_SRC)[row]
            for column in range(right - left):
                memcpy(to + column * dst_step, start + column_srcs[column], run)

    return copier


def stretches() -> Any:
    """Parts of very long runs. A column is a byte."""

    @layer
    def copier(walk: Any, dst: int, src: int, tile: Any, ahead: int, scratch: int) -> None:
        top, _, left, right = tile
        row_src, row_dst = steps_of(walk, walk.first_row)
        streams = walk.streams != 0
        copy_bytes(dst + top * row_dst + left, src + top * row_src + left, right - left, streams)

    return copier


def _gathering(itemsize: int, lanes: int, stride: int, channels: int) -> Any:
    fills_lines = channels == 1 and itemsize * lanes == 64
    gather = shuffles.gather(itemsize, lanes, stride, channels, streaming=False)
    streaming = shuffles.gather(itemsize, lanes, stride, channels, streaming=fills_lines)

    @helper
    def gather_all(walk: Any, dst: int, src: int, start: int, stop: int, channel_step: int) -> None:
        # Vectors at the two ends overlap the others, so that those in between fill whole lines.
        last = stop - lanes
        skew = (dst // itemsize + start) % lanes if fills_lines else 0
        for k in (min(start, last), last):
            gather(dst + k * channels * itemsize, src + k * stride * itemsize, channel_step)
        is_long = last - start >= 16 * lanes
        streams = fills_lines and walk.streams != 0 and is_long and dst % itemsize == 0
        for k in range(start + lanes - skew, last, lanes):
            to, first = dst + k * channels * itemsize, src + k * stride * itemsize
            if streams:
                streaming(to, first, channel_step)
                continue
            for line in range(0, lanes * channels * itemsize, 64):
                prefetch(to + line + _WRITES_AHEAD)
            gather(to, first, channel_step)

    return gather_all


def stepped(itemsize: int, lanes: int, stride: int) -> Any:
    """Each row reads every few elements: a step, a reversal, a broadcast, or one channel."""
    gather_all = _gathering(itemsize, lanes, stride, 1)

    @layer
    def copier(walk: Any, dst: int, src: int, tile: Any, ahead: int, scratch: int) -> None:
        top, bottom, left, right = tile
        row_loops = loops_of(walk)[1]
        if walk.first_column - walk.first_row == 1:
            src_step, dst_step = steps_of(walk, walk.first_row)
            for row in range(top, bottom):
                gather_all(walk, dst + row * dst_step, src + row * src_step, left, right, 0)
            return
        for row in range(top, bottom):
            row_dst = dst + offset_of(walk, row_loops, row, DST_STEP)
            row_src = src + offset_of(walk, row_loops, row, SRC_STEP)
            gather_all(walk, row_dst, row_src, left, right, 0)

    return copier


def interleaved(itemsize: int, lanes: int, stride: int, channels: int) -> Any:
    """The columns are a few channels, and the destination holds them row after row."""
    gather_all = _gathering(itemsize, lanes, stride, channels)

    @layer
    def copier(walk: Any, dst: int, src: int, tile: Any, ahead: int, scratch: int) -> None:
        gather_all(walk, dst, src, tile[0], tile[1], walk.loops[walk.first_column, SRC_STEP])

    return copier


def scattered(itemsize: int, lanes: int, stride: int, channels: int) -> Any:
    """A few channels again, but the rows lie apart. They are interleaved in the cache first."""
    gather = shuffles.gather(itemsize, lanes, stride, channels, streaming=False)
    row_bytes = channels * itemsize

    @layer
    def copier(walk: Any, dst: int, src: int, tile: Any, ahead: int, scratch: int) -> None:
        top, bottom = min(tile[0], tile[1] - lanes), tile[1]
        channel_step, stage = walk.loops[walk.first_column, SRC_STEP], scratch + STAGE
        list_rows(walk, top, bottom, scratch)
        for row in range(0, bottom - top, lanes):
            row = min(row, bottom - top - lanes)
            gather(stage, src + (top + row) * stride * itemsize, channel_step)
            row_dsts = int64_at(scratch + ROW_DST + 8 * row)
            for k in range(lanes):
                memcpy(dst + row_dsts[k], stage + k * row_bytes, row_bytes)

    return copier


def transposed(itemsize: int, rows: int, columns: int, stride: int) -> Any:
    """A transposition, in blocks of `rows` x `columns` that are turned in registers.

    A block that would cross an edge is moved back inside, and writes some elements a second time.
    """
    fills_a_line = columns * itemsize == 64
    plain = shuffles.transpose(itemsize, rows, columns, stride, streaming=False)
    streaming = shuffles.transpose(itemsize, rows, columns, stride, streaming=fills_a_line)
    row_step = stride * itemsize

    @helper
    def rows_start_alike(walk: Any, dst: int) -> bool:
        """Whether all rows start alike within a cache line, so that blocks can fill lines."""
        steps = 0
        for loop in range(walk.first_row, walk.first_column):
            steps |= walk.loops[loop, DST_STEP]
        return fills_a_line and steps & 63 == 0 and dst % itemsize == 0

    @layer
    def copier(walk: Any, dst: int, src: int, tile: Any, ahead: int, scratch: int) -> None:
        top, bottom, left, right = tile
        total, streams = walk.columns, walk.streams != 0
        is_regular = rows_start_alike(walk, dst)
        is_a_strip = right - left < total and total >= 8 * columns
        slides = is_regular and is_a_strip
        if slides:  # Every tile moves left by a few columns, to start where a line does.
            slide = (dst & 63) // itemsize
            left, right = left - slide, right if right == total else right - slide
        is_direct = is_regular and (slides or dst & 63 == 0)
        # Blocks that straddle lines cannot stream. They are staged in the cache, and their rows do.
        # A ragged end would wait for its line to be read, so rows must join up or end with a line.
        row_bytes = (right - left) * itemsize
        row_dst = walk.loops[walk.first_column - 1, DST_STEP]
        rows_join = row_dst == row_bytes and (dst | row_bytes) & 15 == 0
        may_stage = streams and not is_direct and rows * (row_bytes + 128) <= STAGE_BYTES
        overhangs = may_stage and is_a_strip and fills_a_line and walk.width * itemsize <= 1024
        is_staged = overhangs or (may_stage and rows_join and row_bytes >= 128)
        if overhangs:  # With one block more, each row can run on to the end of its own line.
            right = min(right + columns, total)

        top, last = min(top, bottom - rows), (total if slides else right) - columns
        leftmost, height = min(max(left, 0), last), bottom - top
        list_rows(walk, top, bottom, scratch)
        list_columns(walk, leftmost, min(right + columns, total), scratch)
        pitch = (right - leftmost) * itemsize
        lookahead = min(_BYTES_AHEAD_IN_A_COLUMN // abs(row_step), height)
        for k in range(rows if is_staged else 0):
            int64_at(scratch + STAGED_ROWS)[k] = k * pitch - leftmost * itemsize

        for row in range(0, height, rows):
            starts_a_line = row * abs(row_step) % 64 < rows * abs(row_step)
            row = min(row, height - rows)
            row_offsets, start = scratch + ROW_DST + 8 * row, src + (top + row) * row_step
            target_rows = scratch + STAGED_ROWS if is_staged else row_offsets
            later = start + lookahead * row_step
            if row + lookahead >= height:
                later += ahead - height * row_step
            for column in range(left, right, columns):
                column = min(max(column, 0), last)
                column_offsets = scratch + COLUMN_SRC + 8 * (column - leftmost)
                target = dst + column * itemsize
                if streams and starts_a_line:
                    for k in range(columns):
                        prefetch(later + int64_at(column_offsets)[k])
                if streams and is_direct and target & 63 == 0:
                    streaming(target, row_offsets, start, column_offsets)
                    continue
                if is_staged:
                    target = scratch + STAGE + column * itemsize
                elif row + 2 * rows <= height:
                    for k in range(rows, 2 * rows):
                        prefetch(target + int64_at(row_offsets)[k] + columns * itemsize - 1)
                plain(target, target_rows, start, column_offsets)
            for k in range(rows if is_staged else 0):
                target = dst + int64_at(row_offsets)[k]
                first, end = left * itemsize, tile[3] * itemsize
                if overhangs:
                    first += -(target + first) & 63 if left else 0
                    end = min(end + (-(target + end) & 63), total * itemsize)
                staged = scratch + STAGE + int64_at(scratch + STAGED_ROWS)[k]
                copy_bytes(target + first, staged + first, max(end - first, 0), True)

    return copier

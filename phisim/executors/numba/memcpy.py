"""Copying runs of any length, through the cache or round it."""

from typing import Any

from phisim.executors.numba.intrinsics import memcpy, prefetch, streaming_move
from phisim.executors.numba.jit import helper, shared_helper

stream_16, stream_64 = streaming_move(16), streaming_move(64)
_RUNS_AHEAD, _BYTES_AHEAD = 8, 2048


@helper
def copy_bytes(dst: int, src: int, nbytes: int, streams: bool) -> None:
    if streams and nbytes >= 64 and (dst | nbytes) & 15 == 0:
        # The processor gathers streaming stores into whole lines, even across runs.
        at = 0
        while (dst + at) & 63:
            stream_16(dst + at, src + at)
            at += 16
        while at + 64 <= nbytes:
            stream_64(dst + at, src + at)
            at += 64
        while at < nbytes:
            stream_16(dst + at, src + at)
            at += 16
    elif streams and nbytes >= 1024:  # Only the lines between the ragged ends can stream.
        memcpy(dst, src, 64)
        for at in range(-dst & 63, nbytes - 63, 64):
            stream_64(dst + at, src + at)
        memcpy(dst + nbytes - 64, src + nbytes - 64, 64)
    else:
        memcpy(dst, src, nbytes)


@helper
def copy_short_runs(dst: int, src: int, count: int, steps: Any, run: int, move: int) -> None:
    """Each run is one move of a constant size, or two that overlap. That needs no call."""
    dst_step, src_step = steps
    if move == 64:  # The processor does not foresee jumps as long as these.
        for k in range(count):
            for at in (0, run - move):
                prefetch(src + (k + _RUNS_AHEAD) * src_step + at + 63)
                prefetch(dst + (k + _RUNS_AHEAD) * dst_step + at + 63)
                memcpy(dst + k * dst_step + at, src + k * src_step + at, move)
    elif run == move:
        for k in range(count):
            memcpy(dst + k * dst_step, src + k * src_step, move)
    else:
        for k in range(count):
            memcpy(dst + k * dst_step, src + k * src_step, move)
            memcpy(dst + k * dst_step + run - move, src + k * src_step + run - move, move)


@helper
def copy_runs_by_lines(dst: int, src: int, count: int, steps: Any, run: int) -> None:
    """With each line that it moves, it fetches the same line of a later run, on both sides."""
    (dst_step, src_step), later = steps, 1 + _BYTES_AHEAD // run
    for k in range(count):
        to, start = dst + k * dst_step, src + k * src_step
        memcpy(to, start, 64)
        for at in range(64 - (to & 63), run - 64, 64):
            prefetch(start + later * src_step + at)
            prefetch(to + later * dst_step + at)
            memcpy(to + at, start + at, 64)
        memcpy(to + run - 64, start + run - 64, 64)


@shared_helper
def copy_runs(
    dst: int, src: int, count: int, dst_step: int, src_step: int, run: int, streams: bool
) -> None:
    steps = dst_step, src_step
    if run < 2:
        copy_short_runs(dst, src, count, steps, 1, 1)
    elif run < 4:
        copy_short_runs(dst, src, count, steps, run, 2)
    elif run < 8:
        copy_short_runs(dst, src, count, steps, run, 4)
    elif run < 16:
        copy_short_runs(dst, src, count, steps, run, 8)
    elif run < 32:
        copy_short_runs(dst, src, count, steps, run, 16)
    elif run < 64:
        copy_short_runs(dst, src, count, steps, run, 32)
    elif run <= 128 and not streams:
        copy_short_runs(dst, src, count, steps, run, 64)
    elif run <= _BYTES_AHEAD and not streams:
        copy_runs_by_lines(dst, src, count, steps, run)
    else:
        for k in range(count):
            if run > 256 or not streams:  # Start on a later run before this one ends.
                for line in range(0, min(run, 1024 if streams else 256), 64):
                    prefetch(src + (k + 1 + 4096 // run) * src_step + line)
            copy_bytes(dst + k * dst_step, src + k * src_step, run, streams)

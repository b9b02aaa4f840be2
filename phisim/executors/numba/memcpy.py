"""Copying runs of any length, through the cache or round it."""

from phisim.executors.numba.intrinsics import memcpy, prefetch, streaming_move
from phisim.executors.numba.jit import helper, shared_helper

stream_16, stream_64 = streaming_move(16), streaming_move(64)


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
def copy_short_runs(dst: int, src: int, count: int, dst_step: int, src_step: int, run: int) -> None:
    """If `run` is a constant, each memcpy compiles to a few moves, with no call and no test."""
    for k in range(count):
        memcpy(dst + k * dst_step, src + k * src_step, run)


@shared_helper
def copy_runs(
    dst: int, src: int, count: int, dst_step: int, src_step: int, run: int, streams: bool
) -> None:
    if run == 4:
        copy_short_runs(dst, src, count, dst_step, src_step, 4)
    elif run == 8:
        copy_short_runs(dst, src, count, dst_step, src_step, 8)
    elif run == 2:
        copy_short_runs(dst, src, count, dst_step, src_step, 2)
    elif run == 1:
        copy_short_runs(dst, src, count, dst_step, src_step, 1)
    else:
        for k in range(count):
            if streams and run > 256:  # Start on a later run before this one ends.
                for line in range(0, min(run, 1024), 64):
                    prefetch(src + (k + 1 + 4096 // run) * src_step + line)
            copy_bytes(dst + k * dst_step, src + k * src_step, run, streams)

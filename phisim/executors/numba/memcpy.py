"""memcpy, for runs of any length, compiled into its callers."""

from typing import Any

from phisim.executors.numba.intrinsics import move, prefetch
from phisim.executors.numba.jit import helper, shared_helper

move_1, move_2, move_4, move_8, move_16, move_32, move_64 = (move(2**k) for k in range(7))
stream_16, stream_64 = move(16, streaming=True), move(64, streaming=True)


@helper
def copy_bytes(dst: int, src: int, nbytes: int, streams: bool) -> None:
    """memcpy. An odd length is covered by moves that overlap, so that it needs no loop of bytes."""
    if nbytes >= 64:
        if streams and (dst | nbytes) & 15 == 0:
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
            return
        move_64(dst, src)
        if streams and nbytes >= 1024:
            for at in range(-dst & 63, nbytes - 63, 64):
                stream_64(dst + at, src + at)
        else:
            for at in range(64 - (dst & 63), nbytes - 64, 64):
                move_64(dst + at, src + at)
        move_64(dst + nbytes - 64, src + nbytes - 64)
    elif nbytes >= 16:
        if nbytes >= 32:
            move_32(dst, src)
            move_32(dst + nbytes - 32, src + nbytes - 32)
        else:
            move_16(dst, src)
            move_16(dst + nbytes - 16, src + nbytes - 16)
    elif nbytes >= 8:
        move_8(dst, src)
        move_8(dst + nbytes - 8, src + nbytes - 8)
    elif nbytes >= 4:
        move_4(dst, src)
        move_4(dst + nbytes - 4, src + nbytes - 4)
    elif nbytes >= 2:
        move_2(dst, src)
        move_2(dst + nbytes - 2, src + nbytes - 2)
    else:
        move_1(dst, src)


def _each_element(move_one: Any) -> Any:
    @helper
    def each_element(dst: int, src: int, count: int, dst_step: int, src_step: int) -> None:
        for k in range(count):
            move_one(dst + k * dst_step, src + k * src_step)

    return each_element


each_1, each_2, each_4, each_8 = map(_each_element, (move_1, move_2, move_4, move_8))


@shared_helper
def copy_runs(
    dst: int, src: int, count: int, dst_step: int, src_step: int, run: int, streams: bool
) -> None:
    if run == 4:
        each_4(dst, src, count, dst_step, src_step)
    elif run == 8:
        each_8(dst, src, count, dst_step, src_step)
    elif run == 2:
        each_2(dst, src, count, dst_step, src_step)
    elif run == 1:
        each_1(dst, src, count, dst_step, src_step)
    else:
        for k in range(count):
            if streams and run > 256:  # Start on a later run before this one ends.
                for line in range(0, min(run, 1024), 64):
                    prefetch(src + (k + 1 + 4096 // run) * src_step + line)
            copy_bytes(dst + k * dst_step, src + k * src_step, run, streams)

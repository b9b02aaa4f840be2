"""How the threads of one job share out its pieces. `progress` comes from executors/threads.py."""

from typing import Any

from phisim.executors.numba.intrinsics import atomic_add, atomic_read
from phisim.executors.numba.jit import helper

# Its first cache line holds these. Then each part has a line, for its count of claimed pieces.
_STARTED, _FINISHED, _THREADS, _JOB_COUNTER = 0, 8, 16, 24
_LINGER = 1_000_000  # Turns of a loop: a few tenths of a millisecond.


@helper
def join(progress: Any, worker: int) -> bool:
    """Whether to work. A helper waits for the caller: after a Ctrl-C, the memory may be gone."""
    if worker == 0:
        counter = atomic_read(progress.ctypes.data + _JOB_COUNTER)
        is_shared = atomic_read(progress.ctypes.data + _THREADS) > 1
        atomic_add(progress.ctypes.data + _STARTED, atomic_add(counter, is_shared) + 2)
    for _ in range(100_000):  # noqa: SIM110
        if atomic_read(progress.ctypes.data + _STARTED):
            return True
    return False


@helper
def claim(progress: Any, worker: int, total: int) -> tuple[int, int]:
    """A range of pieces that are now this thread's; an empty one when none is left.

    Each thread has a part of its own, the same in every call, whose data may still be in its cache.
    When that is done, it helps with the others'.
    """
    threads = atomic_read(progress.ctypes.data + _THREADS)
    for turn in range(threads):
        part = (worker + turn) % threads
        start, end = total * part // threads, total * (part + 1) // threads
        claimed = progress.ctypes.data + 64 * (part + 1)
        left = end - start - atomic_read(claimed)
        if left > 0:
            count = max(left // 8, 1)  # Few at the end, so that all finish together.
            first = start + atomic_add(claimed, count)
            if first < end:
                return first, min(first + count, end)
    return 0, 0


@helper
def leave(progress: Any, worker: int, finished: int, total: int) -> None:
    """The caller leaves when every piece is in memory.

    A helper lingers until the next job starts, or for a moment. Waking from sleep would take longer
    than a mid-sized job, and asking for the GIL just now would hold the caller up.
    """
    atomic_add(progress.ctypes.data + _FINISHED, finished)
    while worker == 0 and atomic_read(progress.ctypes.data + _FINISHED) < total:
        pass
    counter = atomic_read(progress.ctypes.data + _JOB_COUNTER)
    this_job = atomic_read(progress.ctypes.data + _STARTED) - 1
    for _ in range(_LINGER if worker else 0):
        if atomic_read(counter) != this_job:
            break

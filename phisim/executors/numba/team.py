"""How threads share out the pieces of a job, through the board of executors/threads.py.

The caller pins its job to the board. Helpers watch that without the GIL, so they are at work within
a microsecond. A kernel knows nothing of this: it is told which pieces to do.
"""

from typing import Any

import numpy as np

from phisim.executors.numba.intrinsics import (
    address_of,
    atomic_add,
    atomic_read,
    call_kernel,
    int64_at,
    pointer_to,
    stack_space,
)
from phisim.executors.numba.jit import helper, layer, shared_helper
from phisim.executors.threads import MOST_THREADS

# The board after the helpers' own bytes. What different threads write is in different cache lines.
# The job's number is odd while it is open. Each thread's part has a count of claimed pieces.
_JOB, _KERNEL, _ARGUMENTS, _PIECES, _THREADS = range(0, 40, 8)
_CALLERS, _HELPERS_INSIDE, _CLAIMED = 64, 128, 192
_PATIENCE = 1_000_000  # Turns of a loop: a few tenths of a millisecond.
share_space = stack_space(24)


@layer
def lead_or_help(arguments: Any, job: Any) -> None:
    board, worker, kernel, pieces, threads = job[0], job[1], job[2], job[3], job[4]
    shared, share = board + MOST_THREADS + 63 & -64, share_space()
    if worker:
        is_awake: Any = pointer_to(np.uint8, board)  # type: ignore[call-arg]
        is_awake[worker] = 1
        _help(shared, worker, share)
        is_awake[worker] = 0
    elif atomic_add(shared + _CALLERS, 1):  # Another thread's job has the board.
        atomic_add(shared + _CALLERS, -1)
        _run(kernel, address_of(arguments), 0, pieces, 0, share)
    else:
        _lead(shared, kernel, address_of(arguments), pieces, threads, share)
        atomic_add(shared + _CALLERS, -1)


@helper
def _lead(board: int, kernel: int, arguments: int, pieces: int, threads: int, share: int) -> None:
    """It returns only when no helper can touch the job again, for its memory may then be freed."""
    for part in range(threads):
        int64_at(board + _CLAIMED + 64 * part)[0] = 0
    int64_at(board + _KERNEL)[0], int64_at(board + _ARGUMENTS)[0] = kernel, arguments
    int64_at(board + _PIECES)[0], int64_at(board + _THREADS)[0] = pieces, threads
    atomic_add(board + _JOB, 1)
    _work(board, 0, share)
    atomic_add(board + _JOB, 1)
    while atomic_read(board + _HELPERS_INSIDE):
        pass


@helper
def _help(board: int, worker: int, share: int) -> None:
    """Linger after each job, because waking from sleep takes longer than a mid-sized one."""
    last = idle = 0
    while idle < _PATIENCE:
        job, idle = atomic_read(board + _JOB), idle + 1
        if job & 1 and job != last:
            atomic_add(board + _HELPERS_INSIDE, 1)
            if atomic_read(board + _JOB) == job and worker < atomic_read(board + _THREADS):
                _work(board, worker, share)
                idle = 0
            atomic_add(board + _HELPERS_INSIDE, -1)
            last = job


@shared_helper
def _work(board: int, worker: int, share: int) -> None:
    """Each thread has a part of its own, the same in every call, which may still be in its cache.

    When that is done, it helps with the others'.
    """
    kernel, arguments = atomic_read(board + _KERNEL), atomic_read(board + _ARGUMENTS)
    pieces, threads = atomic_read(board + _PIECES), atomic_read(board + _THREADS)
    for turn in range(threads):
        part = (worker + turn) % threads
        start, end = pieces * part // threads, pieces * (part + 1) // threads
        claimed = board + _CLAIMED + 64 * part
        while True:
            left = end - start - atomic_read(claimed)
            count = max(left // 4, 1)  # Few at the end, so that all finish together.
            first = start + atomic_add(claimed, count) if left > 0 else end
            if first >= end:
                break
            _run(kernel, arguments, first, min(first + count, end), worker, share)


@helper
def _run(kernel: int, arguments: int, first: int, end: int, worker: int, share: int) -> None:
    int64_at(share)[0], int64_at(share)[1], int64_at(share)[2] = first, end, worker
    call_kernel(kernel, arguments, share)

"""Helper threads for the compiled kernels.

The caller starts on a job at once, and helpers join in when they see it. Each takes the next piece
from a shared counter, so a helper that is late delays nothing. These are plain Python threads:
unlike OpenMP's, they survive a fork. numba/team.py has the compiled half.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from queue import SimpleQueue

from phisim._support.arguments import integer

MOST_THREADS = 1024
# What the threads share. It starts with a byte for each helper that says whether it is awake.
board = bytearray(MOST_THREADS + 64 * (MOST_THREADS + 4))
BOARD = ctypes.addressof(ctypes.c_char.from_buffer(board))
_alarms: dict[int, SimpleQueue[Callable[[int], None]]] = {}
_wanted: int | None = None


def get_num_threads() -> int:
    """How many threads a compiled kernel may use: by default, NUMBA_NUM_THREADS or one per core.

    >>> ps.get_num_threads() >= 1
    True
    """
    return _wanted or _default()


@cache
def _default() -> int:
    asked = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min((asked.isdecimal() and int(asked)) or cores or 1, MOST_THREADS)


def set_num_threads(count: int | None) -> None:
    """Set that number, or with None go back to the default. Results never depend on it.

    >>> ps.set_num_threads(1)
    >>> ps.set_num_threads(None)
    """
    global _wanted
    _wanted = None if count is None else integer(count, "The number of threads", 1, MOST_THREADS)


@contextmanager
def at_most(count: int) -> Iterator[None]:
    global _wanted
    before = _wanted
    try:
        _wanted = min(get_num_threads(), count)
        yield
    finally:
        _wanted = before


def wake_helpers(count: int, serve: Callable[[int], None]) -> None:
    """Have each of workers 1 to `count` - 1 call `serve(worker)`, unless it is in there already."""
    for worker in range(1, count):
        if board[worker]:
            continue
        fresh: SimpleQueue[Callable[[int], None]] = SimpleQueue()
        alarm = _alarms.setdefault(worker, fresh)
        if alarm is fresh:
            arguments = worker, alarm, board  # It keeps the board alive, even while Python exits.
            threading.Thread(target=_help, args=arguments, name="phisim", daemon=True).start()
        if alarm.empty():
            alarm.put(serve)


def _help(worker: int, alarm: "SimpleQueue[Callable[[int], None]]", _board: bytearray) -> None:
    while True:
        alarm.get()(worker)


def _start_afresh() -> None:
    board[:] = bytes(len(board))
    _alarms.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)

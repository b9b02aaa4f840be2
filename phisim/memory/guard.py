"""Mutual exclusion for pools, in a language where memory can be freed at any moment.

A tensor's finalizer runs on whichever thread drops it, and the garbage collector may run it in the
middle of an allocation on that same thread. A lock alone would then deadlock or be walked through.
So work that arrives while a pool is being changed waits in a queue until that change is complete.
Ctrl-C waits too.
"""

import operator
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from phisim.errors import PreconditionNotMet
from phisim.interrupts import uninterrupted
from phisim.locks import fork_safe_lock

T = TypeVar("T")

# One lock serves all pools: with one each, two threads' finalizers could wait for each other.
_lock = fork_safe_lock()
_waiting: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
_busy = False


def run_now(action: Callable[..., T], *arguments: Any) -> T:
    with uninterrupted(), _lock:
        if _busy:
            raise PreconditionNotMet(
                "A finalizer or signal handler cannot use a pool that is busy."
            )
        return _run_alone(action, arguments)


def run_soon(action: Callable[..., object], *arguments: Any) -> None:
    """Run the action now if that is safe, and otherwise as soon as it is."""
    with uninterrupted(), _lock:
        if _busy:
            _waiting.append((action, arguments))
        else:
            _run_alone(action, arguments)


def _run_alone(action: Callable[..., T], arguments: tuple[Any, ...]) -> T:
    global _busy
    try:
        _busy = True
        return action(*arguments)
    finally:
        try:
            run_waiting()
        finally:
            _busy = False


def run_waiting() -> None:
    while _waiting:
        action, arguments = _waiting.popleft()
        action(*arguments)


class Unguarded:
    """The same calls, for a scratch pool that no tensor or other thread can reach."""

    run_now: Any = operator.call
    run_soon: Any = operator.call

    @staticmethod
    def run_waiting() -> None:
        """Nothing ever waits for such a pool."""

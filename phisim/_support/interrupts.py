"""Holding back signals, Ctrl-C among them, while some tensors are half updated."""

import _signal  # type: ignore[import-not-found]  # `signal` without its enums, which cost 20x more.
import ctypes
import os
import signal
import threading
from itertools import compress
from types import FrameType
from typing import Any

_SIGNALS = sorted(map(int, signal.valid_signals()))
_sigaction = ctypes.CDLL(None).sigaction if os.name == "posix" else lambda *_: 0
_SavedAction = ctypes.c_uint64 * 64  # Room for any system's `struct sigaction`.


class uninterrupted:  # noqa: N801
    """Inside this block a signal is only noted. Its Python handler runs when the block ends.

    So a handler that saves a checkpoint, or raises, finds the work either not begun or whole.
    Enter it before taking a lock. In Python 3.14 an interrupt can land between `with lock:` and its
    body, and the lock then stays taken (CPython issue 148874).
    """

    def __enter__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._received: dict[int, FrameType | None] = {}
        if threading.current_thread() is not threading.main_thread():
            return  # Handlers run only there.
        try:
            for number in compress(_SIGNALS, map(callable, map(_signal.getsignal, _SIGNALS))):
                self._handlers[number] = _signal.getsignal(number)
                _set_handler(number, self._note)
        except BaseException:  # From a handler that was not held back yet.
            self.__exit__()
            raise

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._received[number] = frame

    def __exit__(self, *exception: object) -> None:
        try:
            for number, handler in self._handlers.items():
                if _signal.getsignal(number) == self._note:
                    _set_handler(number, handler)
            for number in list(self._received):
                self._handlers[number](number, self._received.pop(number))
        except BaseException:  # One handler has raised, and the others must not be lost.
            self.__exit__()
            raise


def _set_handler(number: int, handler: Any) -> None:
    """Change what Python calls, and keep what C code, such as faulthandler, has put before it."""
    action = _SavedAction()
    _sigaction(number, None, action)
    try:
        _signal.signal(number, handler)
    finally:
        _sigaction(number, action, None)

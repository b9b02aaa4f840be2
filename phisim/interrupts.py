"""Holding back Ctrl-C while a pool or some tensors are half updated."""

import _signal  # type: ignore[import-not-found]  # `signal` without its enums, which cost 10x more.
import signal
from typing import Any


class uninterrupted:  # noqa: N801
    """Inside this block Ctrl-C is only noted. It is delivered when the block ends.

    Enter it before taking a lock. In Python 3.14 an interrupt can land between `with lock:` and its
    body, and the lock then stays taken (CPython issue 148874).
    """

    __slots__ = ("_handler", "_received")

    def __enter__(self) -> None:
        self._received: Any = None
        self._handler = _signal.getsignal(signal.SIGINT)
        if isinstance(getattr(self._handler, "__self__", None), uninterrupted):
            self._handler = None  # An outer block holds it back already.
        try:
            if callable(self._handler):
                _signal.signal(signal.SIGINT, self._note)
        except ValueError:  # Only the main thread may set a handler, and only it is interrupted.
            self._handler = None

    def _note(self, *received: Any) -> None:
        self._received = received

    def __exit__(self, *exception: object) -> None:
        if callable(self._handler):
            _signal.signal(signal.SIGINT, self._handler)
            received, self._received = self._received, None  # Its frame must not outlive the block.
            if received:
                self._handler(*received)

"""Holding back Ctrl-C while a pool or some tensors are half updated."""

import _signal  # type: ignore[import-not-found]  # `signal` without its enums, which cost 10x more.
import signal
from typing import Any

_is_held = False


class uninterrupted:  # noqa: N801
    """Inside this block Ctrl-C is only noted. It is delivered when the block ends.

    Enter it before taking a lock. In Python 3.14 an interrupt can land between `with lock:` and its
    body, and the lock then stays taken (CPython issue 148874).

    The outermost block costs two system calls, and those inside it almost nothing.
    """

    _handler: Any = None  # The usual one, if this block has put it aside.
    _received: Any = None

    def __enter__(self) -> None:
        global _is_held
        if not _is_held and callable(handler := _signal.getsignal(signal.SIGINT)):
            try:
                _signal.signal(signal.SIGINT, self._note)
            except ValueError:  # Only the main thread may set a handler, or is interrupted.
                return
            self._handler, _is_held = handler, True

    def _note(self, *received: Any) -> None:
        self._received = received

    def __exit__(self, *exception: object) -> None:
        global _is_held
        if self._handler:
            _is_held = False
            _signal.signal(signal.SIGINT, self._handler)
            received, self._received = self._received, None  # Its frame must not outlive the block.
            if received:
                self._handler(*received)

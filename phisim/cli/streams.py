"""Standard output and error, whose reader may go away, as `head` does.

Typer and Rich would both exit with 1. Here the rest of the text is dropped instead, so that the
command still writes its files and its status still means what it says.
"""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from phisim.errors import Unavailable

_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # The second is what Windows reports.


class _Guarded:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._attempt(lambda: self._stream.write(text))
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[[], object]) -> None:
        try:
            action()
        except OSError as error:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())
            if error.errno not in _CLOSED_PIPE:
                raise Unavailable(f"Cannot write the output: {error.strerror}.") from None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def guarded() -> Iterator[None]:
    originals = sys.stdout, sys.stderr
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may be in any script.
    sys.stdout, sys.stderr = (stream and _Guarded(stream) for stream in originals)
    try:
        yield
    finally:
        sys.stdout, sys.stderr = originals

"""phisim's errors. Each has Paddle's category as its name and is also the matching built-in."""

import sys
import traceback
from types import TracebackType
from typing import Any


class Error(Exception):
    """Base of every error that phisim raises on purpose.

    `evidence` is the plain data behind the message, if any, and `ps.show(error)` draws it.

    >>> try:
    ...     ps.empty(-1)
    ... except ps.Error as error:
    ...     print(type(error).__name__)
    InvalidArgument
    """

    def __init__(self, message: str, evidence: object = None) -> None:
        super().__init__(message)
        self.evidence = evidence
        self._is_drawn = False

    def _render_traceback_(self) -> Any:
        """In IPython: draw the evidence, and show the user's own frames without phisim's."""
        ipython = sys.modules["IPython"]
        shell = ipython.get_ipython()
        if self.evidence is not None and hasattr(shell, "kernel") and not self._is_drawn:
            self._is_drawn = True  # IPython asks twice: for the screen, and for its history.
            ipython.display.display(self.evidence)
        shown = None
        for frame, line in reversed(list(traceback.walk_tb(self.__traceback__))):
            if not str(frame.f_globals.get("__name__")).startswith(("phisim.", "IPython.")):
                shown = TracebackType(shown, frame, frame.f_lasti, line)
        return shell.InteractiveTB.structured_traceback(type(self), self, shown, tb_offset=0)


class InvalidArgument(Error, ValueError):
    """An argument has the wrong type, dtype, shape, place or value.

    >>> ps.empty(-1)
    Traceback (most recent call last):
    phisim.errors.InvalidArgument: each entry of shape must be at least 0, not -1.
    """


class OutOfRange(Error, IndexError):
    """An index or a byte range lies outside what it refers to.

    >>> ps.empty(3, name="x")[3]
    Traceback (most recent call last):
    phisim.errors.OutOfRange: Index 3 is outside axis 0 of 'x', of size 3.
    """


class PreconditionNotMet(Error, RuntimeError):
    """A tensor is not in a state that allows the call: it has no memory, say.

    >>> ps.DenseTensor(name="x").numpy()
    Traceback (most recent call last):
    phisim.errors.PreconditionNotMet: 'x' has no holder yet. Call mutable_data(place).
    """


class NotFound(Error, LookupError):
    """No kernel, model or file matches the name or key.

    >>> ps.load("gone")
    Traceback (most recent call last):
    phisim.errors.NotFound: Cannot read gone: No such file or directory.
    """


class ResourceExhausted(Error, MemoryError):
    """A pool is out of memory, or a disk is out of space.

    For a pool, `report` has the figures: `requested`, `free_total`, `largest_hole` and `pins`.

    >>> ps.device("sim", capacity=0).allocate(1)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    phisim.errors.ResourceExhausted: Out of memory on sim: a request needs 1 B, ...
    """

    report: Any = None


class Unavailable(Error, RuntimeError):
    """A device, a library or a file cannot be used on this machine.

    >>> ps.device("gpu:999")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    phisim.errors.Unavailable: ... Use 'sim', which behaves like a GPU on any machine.
    """


class Mismatch(Error, AssertionError):
    """`ps.validate` found a result that differs from the expected one.

    >>> ps.validate(np.ones(2), np.ones(3))
    Traceback (most recent call last):
    phisim.errors.Mismatch: The result is float64[2], but float64[3] was expected.
    """

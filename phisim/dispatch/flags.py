"""What changes dispatch inside a `with` block: Paddle's FLAGS, and the choice of executor."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from phisim._support import optional
from phisim._support.arguments import flag, one_of
from phisim.errors import Unavailable


class Flags(NamedTuple):
    use_stride_kernel: bool = True
    enable_api_kernel_fallback: bool = True
    pinned_memory_as_cpu_backend: bool = False
    executor: str = "auto"


_DEFAULTS = Flags()
_flags = ContextVar("dispatch_flags", default=_DEFAULTS)
current_flags = _flags.get


def flags(**changes: bool) -> AbstractContextManager[None]:
    """Change dispatch flags inside a `with` block.

    >>> with ps.dispatch.flags(pinned_memory_as_cpu_backend=True):
    ...     ps.dispatch.backend_of("pinned")
    'CPU'
    """
    names = Flags._fields[:-1]
    return _changed({one_of(name, "A flag", names): flag(on, name) for name, on in changes.items()})


def use_backend(name: str) -> AbstractContextManager[None]:
    """Run every kernel on host memory, inside a `with` block, "stepwise" or compiled for the "cpu".

    The default, "auto", compiles all but small jobs.

    >>> with ps.use_backend("stepwise"), ps.record() as trace:
    ...     x = ps.tensor(np.zeros((1000, 1000)))
    >>> trace.of(ps.events.Copy)[0].backend
    'stepwise'
    """
    one_of(name, "The back end", ("auto", "stepwise", "cpu"))
    if name == "cpu" and not optional.has("numba"):
        raise Unavailable("The 'cpu' back end needs Numba, which is not installed.")
    return _changed({"executor": "numba" if name == "cpu" else name})


@contextmanager
def _changed(changes: dict[str, Any]) -> Iterator[None]:
    before = _flags.get()
    try:
        _flags.set(before._replace(**changes))
        yield
    finally:
        _flags.set(before)

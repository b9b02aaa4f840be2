"""Paddle's FLAGS that change dispatch."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from phisim.arguments import flag, one_of


class Flags(NamedTuple):
    use_stride_kernel: bool = True
    enable_api_kernel_fallback: bool = True
    pinned_memory_as_cpu_backend: bool = False


_DEFAULTS = Flags()
_flags = ContextVar("dispatch_flags", default=_DEFAULTS)
current_flags = _flags.get


@contextmanager
def flags(**changes: bool) -> Iterator[None]:
    """Change dispatch flags inside a `with` block.

    >>> with ps.dispatch.flags(pinned_memory_as_cpu_backend=True):
    ...     ps.dispatch.backend_of("pinned")
    'CPU'
    """
    checked = {
        one_of(name, "A flag", Flags._fields): flag(on, name) for name, on in changes.items()
    }
    before = _flags.get()
    try:
        _flags.set(before._replace(**checked))
        yield
    finally:
        _flags.set(before)

"""Back ends: each runs the same plans on raw addresses. All checks have been made by then."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from phisim.arguments import one_of
from phisim.backends.base import Backend
from phisim.backends.stepwise import Stepwise

_STEPWISE = Stepwise()
_choice = ContextVar("backend", default="auto")


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run every kernel in a `with` block on one back end.

    >>> with ps.use_backend("stepwise"), ps.record() as trace:
    ...     x = ps.tensor(np.zeros((1000, 1000)))
    >>> trace.of(ps.events.Copy)[0].backend
    'stepwise'
    """
    token = _choice.set(one_of(name, "The back end", ("auto", "stepwise")))
    try:
        yield
    finally:
        _choice.reset(token)


def choose(place: str) -> Backend:
    return _STEPWISE

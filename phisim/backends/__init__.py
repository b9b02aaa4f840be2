"""Back ends: each runs the same plans on raw addresses. All checks have been made by then."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from importlib.util import find_spec

from phisim.arguments import one_of
from phisim.backends.base import Backend, Job
from phisim.backends.stepwise import Stepwise
from phisim.errors import Unavailable
from phisim.plans.program import Program
from phisim.plans.walk import Walk

# Stepwise, a job of this size takes about a millisecond. Compiling takes a second.
_SMALL_BYTES, _SMALL_RUNS, _SMALL_ELEMENTS, _SMALL_BLOCKS = 2**20, 2**13, 2**16, 64
# A small job that is repeated this often is worth compiling after all.
_MANY_REPEATS = 2000
# The back ends may differ in the last bit of these, so a repeated job that has one stays put.
_ROUNDED_DIFFERENTLY = frozenset(("power", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos"))

_STEPWISE = Stepwise()
_choice = ContextVar("backend", default="auto")


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Run every kernel on host memory, inside a `with` block, "stepwise" or compiled for the "cpu".

    The default, "auto", compiles all but small jobs.

    >>> with ps.use_backend("stepwise"), ps.record() as trace:
    ...     x = ps.tensor(np.zeros((1000, 1000)))
    >>> trace.of(ps.events.Copy)[0].backend
    'stepwise'
    """
    if (
        one_of(name, "The back end", ("auto", "stepwise", "cpu")) == "cpu"
        and _compiled() is _STEPWISE
    ):
        raise Unavailable("The 'cpu' back end needs Numba, which is not installed.")
    before = _choice.get()
    try:
        _choice.set(name)
        yield
    finally:
        _choice.set(before)


@cache
def _compiled() -> Backend:
    if find_spec("numba") is None:  # As in a browser.
        return _STEPWISE
    from phisim.backends.cpu import Compiled

    return Compiled()


class _Policy:
    """Counts how often one job has run, to tell when it should be compiled."""

    def __init__(self, is_small: bool, may_switch: bool = True) -> None:
        self.runs_until_compiled = _MANY_REPEATS if is_small else 0
        self.may_switch = may_switch

    def backend(self) -> Backend:
        choice = _choice.get()
        if choice == "auto" and self.runs_until_compiled > 0:
            self.runs_until_compiled -= self.may_switch
            return _STEPWISE
        return _STEPWISE if choice == "stepwise" else _compiled()


def for_walks(dst_place: str, src_place: str, walks: tuple[Walk, ...]) -> Backend:
    if dst_place.startswith("gpu") or src_place.startswith("gpu"):
        return _cuda(dst_place, src_place)
    return _walks_policy(walks).backend()


def _cuda(dst_place: str, src_place: str) -> Backend:
    from phisim.backends.cuda import Cuda

    def on_host(walk: Walk, dst: int, src: int) -> None:
        for_walks("cpu", "cpu", (walk,)).copy((walk,), dst, (src,))

    return Cuda(dst_place, src_place, on_host)


@lru_cache(maxsize=512)
def _walks_policy(walks: tuple[Walk, ...]) -> _Policy:
    nbytes, runs = sum(walk.nbytes for walk in walks), sum(map(len, walks))
    return _Policy(nbytes < _SMALL_BYTES and runs < _SMALL_RUNS and len(walks) < _SMALL_BLOCKS)


def for_job(place: str, job: Job) -> Backend:
    if place.startswith("gpu"):
        return _cuda(place, place)
    plan = job.arrangement.plan
    is_small = plan.offsets[-1] < _SMALL_ELEMENTS and plan.block_count < _SMALL_BLOCKS
    policy = _program_policy(job.program, bool(is_small))
    return _STEPWISE if policy is None else policy.backend()


@lru_cache(maxsize=512)
def _program_policy(program: Program, is_small: bool) -> _Policy | None:
    """None for complex numbers, whose arithmetic only NumPy does in full."""
    if any(step.dtype.startswith("complex") for step in program.steps):
        return None
    is_exact = not program.norms and _ROUNDED_DIFFERENTLY.isdisjoint(
        step.op for step in program.steps
    )
    return _Policy(is_small, may_switch=is_exact)

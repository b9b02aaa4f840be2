"""Back ends: each runs the same plans on raw addresses. All checks have been made by then."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from importlib.util import find_spec

import numpy as np

from phisim import dtypes
from phisim.arguments import one_of
from phisim.backends.base import Backend, Job
from phisim.backends.stepwise import Stepwise
from phisim.errors import Unavailable
from phisim.plans.program import TRANSCENDENTAL, Program, Step
from phisim.plans.walk import Walk

# Stepwise, a job of this size takes about a millisecond. Compiling takes a second.
_SMALL_BYTES, _SMALL_RUNS, _SMALL_ELEMENTS, _SMALL_BLOCKS = 2**20, 2**13, 2**16, 64
# A small job that is repeated this often is worth compiling after all.
_MANY_REPEATS = 2000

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

    def __init__(self, is_small: bool) -> None:
        self.runs_until_compiled = _MANY_REPEATS if is_small else 0

    def backend(self) -> Backend:
        choice = _choice.get()
        if choice == "auto" and self.runs_until_compiled > 0:
            self.runs_until_compiled -= 1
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
    """None for a program that cannot be compiled."""
    return None if any(map(_is_stepwise_only, program.steps)) else _Policy(is_small)


def _is_stepwise_only(step: Step) -> bool:
    if step.op in TRANSCENDENTAL:
        # A kernel borrows NumPy's loop for these. The loops for bfloat16 may need the GIL.
        can_borrow = hasattr(np.ufunc, "_get_strided_loop") and step.dtype != "bfloat16"
        if not can_borrow:
            return True
    return step.dtype in dtypes.COMPLEX  # Only NumPy does their arithmetic in full.

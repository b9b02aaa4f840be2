"""Timings that a lesson takes on the reader's own machine."""

import timeit
from collections.abc import Callable, Mapping

from phisim._support import optional

_NO_COMPILER = (
    "There is no compiler here, so NumPy stands in for phisim's kernels, and these times do not "
    "show what they gain."
)


def print_timings(jobs: Mapping[str, Callable[[], object]], rounds: int = 5) -> None:
    """Print each job's best time. The jobs take turns, so that a busy moment hits them alike.

    The best leaves out the first round's compiling.

    >>> print_timings({"sum": lambda: sum(range(100))})  # doctest: +ELLIPSIS
    sum  ... ms
    """
    times = [[timeit.timeit(job, number=1) for job in jobs.values()] for _ in range(rounds)]
    width = max(map(len, jobs))
    for name, best in zip(jobs, map(min, zip(*times, strict=True)), strict=True):
        print(f"{name:<{width}}  {best * 1000:.2f} ms")
    if not optional.has("numba"):
        print(_NO_COMPILER)

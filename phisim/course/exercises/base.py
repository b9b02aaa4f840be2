"""What an exercise is made of.

The decorated function has the exercise's name and gives the right answer. Wherever it can, it asks
phisim or NumPy, so that a student is checked against the real mechanism.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from hypothesis import strategies as st

Case = dict[str, Any]
Function = Callable[..., Any]


@dataclass(frozen=True)
class Exercise:
    name: str
    truth: Function
    cases: st.SearchStrategy[Case]
    hint: str
    writes: str | None

    def call_for(self, case: Case) -> inspect.BoundArguments:
        """By position where possible, so that a student may rename a parameter."""
        return inspect.signature(self.truth).bind(**case)

    def result_of(self, function: Function, case: Case) -> Any:
        """What the function returns or, if it works in place, the argument that it wrote."""
        call = self.call_for(case)
        returned = function(*call.args, **call.kwargs)
        return case[self.writes] if self.writes else returned


EXERCISES: dict[str, Exercise] = {}


def exercise(
    hint: str, cases: Any = None, writes: str | None = None, **independent: Any
) -> Callable[[Function], Function]:
    """Give one strategy for whole `cases`, or one for each argument if they are independent."""

    def register(truth: Function) -> Function:
        strategy = st.fixed_dictionaries(independent) if cases is None else cases
        EXERCISES[truth.__name__] = Exercise(truth.__name__, truth, strategy, hint, writes)
        return truth

    return register


def ints(low: int, high: int, fewest: int = 0, most: int = 5) -> st.SearchStrategy[list[int]]:
    return st.lists(st.integers(low, high), min_size=fewest, max_size=most)


ITEMSIZES = st.sampled_from([4, 2, 8, 1])
ALIGNMENTS = st.sampled_from([64, 256, 4096])

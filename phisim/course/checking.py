"""Checking a student's function: search for an input on which it is wrong, then shrink it."""

import contextlib
import copy
import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from phisim._support.arguments import brief, one_of
from phisim._support.display import show
from phisim.errors import InvalidArgument
from phisim.plans.difference import Difference, describe_difference

_CASES = 400


@dataclass(frozen=True, repr=False)
class Verdict:
    """What `check` found. A notebook shows the message, and a picture where one fits."""

    passed: bool
    message: str
    difference: Difference | None = None

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.message

    def _ipython_display_(self) -> None:
        from IPython.display import display

        print(self.message)
        if self.difference is not None:
            display(show(self.difference))  # type: ignore[no-untyped-call]


def check(answer: Callable[..., Any], raises: bool = False) -> Verdict:
    """Check the answer to the exercise that has the function's name.

    With `raises=True`, a wrong or missing answer is an AssertionError, for nbgrader and pytest.

    >>> def round_up(nbytes, alignment):
    ...     return (nbytes // alignment + 1) * alignment
    >>> print(check(round_up).message.split("Hint")[0].strip())
    Not yet. The smallest input that shows it:
      round_up(nbytes=0, alignment=64)
      yours: 64
      right: 0
    """
    # Only here, so that the demo and the tour do not wait for Hypothesis to load.
    from phisim.course.exercises import EXERCISES

    if not callable(answer):
        raise InvalidArgument(
            f"check takes the function itself, with no () after it, and got {brief(answer)}."
        )
    name = one_of(getattr(answer, "__name__", ""), "An exercise's name", tuple(EXERCISES))
    verdict = _judge(EXERCISES[name], answer)
    if raises and not verdict:
        raise AssertionError(verdict.message)
    return verdict


def _judge(exercise: Any, answer: Callable[..., Any]) -> Verdict:
    from hypothesis import find, settings
    from hypothesis.errors import NoSuchExample

    def outcomes(case: dict[str, Any]) -> tuple[Any, Any]:
        right = exercise.result_of(exercise.truth, copy.deepcopy(case))
        try:
            return _plain(exercise.result_of(answer, copy.deepcopy(case))), _plain(right)
        except Exception as error:
            return error, _plain(right)

    last_failure = None

    def fails(case: dict[str, Any]) -> bool:
        nonlocal last_failure
        if _same(*(found := outcomes(case))):
            return False
        last_failure = case, found
        return True

    search = settings(max_examples=_CASES, derandomize=True, database=None, deadline=None)
    try:
        # The student's own prints would otherwise appear hundreds of times.
        with contextlib.redirect_stdout(io.StringIO()):
            case = find(exercise.cases, fails, settings=search)
        yours, right = outcomes(case)
    except NoSuchExample:
        return Verdict(True, f"{exercise.name} is right on every input that was tried.")
    except Exception:
        if last_failure is None:
            raise
        # Hypothesis gives up on an answer that remembers earlier calls. It is wrong all the same.
        case, (yours, right) = last_failure

    if isinstance(yours, NotImplementedError):
        return Verdict(False, f"{exercise.name} is not answered yet.")
    given = exercise.call_for(case).arguments
    arguments = ", ".join(f"{key}={value!r}" for key, value in given.items())
    shown = f"{type(yours).__name__}: {yours}" if isinstance(yours, Exception) else repr(yours)
    if yours is None and right is not None:
        shown += " (is a return missing?)"
    message = (
        f"Not yet. The smallest input that shows it:\n  {exercise.name}({arguments})\n"
        f"  yours: {shown}\n  right: {right!r}\nHint: {exercise.hint}"
    )
    return Verdict(False, message, _difference(yours, right))


def _plain(value: Any) -> Any:
    """Nested lists of Python numbers, so that a tuple, an array and a list are equally right."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, list | tuple | range | Iterator):
        return [_plain(each) for each in value]
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return value


def _same(yours: Any, right: Any) -> bool:
    if isinstance(right, list):
        return (
            isinstance(yours, list) and len(yours) == len(right) and all(map(_same, yours, right))
        )
    if isinstance(right, dict):
        return (
            isinstance(yours, dict)
            and yours.keys() == right.keys()
            and all(_same(yours[key], right[key]) for key in right)
        )
    # NumPy's sum of nothing is the float 0.0, which is as right as 0. False is not the index 0.
    if {type(yours), type(right)} <= {int, float}:
        return math.isclose(yours, right, rel_tol=1e-9 if type(right) is float else 0)
    return type(yours) is type(right) and bool(yours == right)


def _difference(yours: Any, right: Any) -> Difference | None:
    """Both answers side by side, if they are tables of numbers of one shape."""
    try:
        found, wanted = np.array(yours), np.array(right)
    except ValueError:  # Ragged.
        return None
    are_numbers = {found.dtype.kind, wanted.dtype.kind} <= set("iuf")
    if not are_numbers or found.shape != wanted.shape or wanted.size < 2 or (found == wanted).all():
        return None
    return replace(
        describe_difference("", found, wanted, found != wanted, ""),
        message="Your answer is on the left, and the right answer beside it.",
        sides=("Yours", "Right"),
    )

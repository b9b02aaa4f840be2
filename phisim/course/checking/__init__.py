"""Checking a student's function: look for a simple input on which it is wrong, and say how."""

import copy
from collections.abc import Callable
from typing import Any

from phisim._support.arguments import brief, suggestion
from phisim.course.checking import feedback, guard, kernels
from phisim.course.checking.search import examine
from phisim.course.checking.verdict import Counterexample, Verdict
from phisim.course.exercises import EXERCISES
from phisim.course.exercises.base import Exercise
from phisim.course.exercises.threads import KERNEL_EXERCISES, KernelExercise
from phisim.errors import InvalidArgument

__all__ = ["Verdict", "check"]


def check(
    answer: Callable[..., Any], raises: bool = False, *, exercise: str | None = None
) -> Verdict:
    """Check the answer to an exercise: the one named, or else the one with the function's name.

    With `raises=True`, a wrong or missing answer is an AssertionError, for nbgrader and pytest.
    An answer that runs without end is stopped. A wrong result's picture is the verdict's `view`.
    An answer that is phisim's own function, or that has phisim do its work, does not count.

    >>> def mine(nbytes, alignment):
    ...     return (nbytes // alignment + 1) * alignment
    >>> check(mine, exercise="round_up")
    Not yet. The simplest input that shows it:
      round_up(nbytes=128, alignment=64)
      yours: 192
      right: 128
    Hint: A multiple stays as it is, and that includes 0.
    """
    if not callable(answer):
        raise InvalidArgument(
            f"check takes the function itself, with no () after it, and got {brief(answer)}."
        )
    if isinstance(raises, str):
        raise InvalidArgument(f"Name the exercise by keyword: check(f, exercise={brief(raises)}).")
    name = getattr(answer, "__name__", "") if exercise is None else exercise
    verdict = _judge(_exercise_named(name), answer)
    if raises and not verdict:
        raise AssertionError(verdict.message)
    return verdict


def _exercise_named(name: Any) -> Exercise | KernelExercise:
    known = EXERCISES | KERNEL_EXERCISES
    if isinstance(name, str) and name in known:
        return known[name]
    advice = suggestion(str(name), known) or f" They are {', '.join(known)}."
    raise InvalidArgument(
        f"No exercise is called {brief(name)}.{advice} Give the function the exercise's name, or "
        'say which it is, as in check(f, exercise="round_up").'
    )


def _judge(exercise: Exercise | KernelExercise, answer: Callable[..., Any]) -> Verdict:
    if refusal := guard.about_answer(exercise.name, answer):
        return Verdict(False, refusal)
    if isinstance(exercise, KernelExercise):
        return kernels.judge(exercise, answer)
    findings = examine(exercise, answer)
    if findings.refusal:
        return Verdict(False, findings.refusal)
    if findings.wrong is None:
        return Verdict(True, feedback.praise(exercise, findings))
    message = feedback.complaint(findings.wrong, answer, findings.rerun)
    question, run = findings.wrong.question, findings.wrong.run
    if run.error:
        return Verdict(False, message)
    case, right = copy.deepcopy((question.plain_case, question.right))  # Later checks reuse them.
    return Verdict(False, message, Counterexample(exercise.name, case, run.result, right))

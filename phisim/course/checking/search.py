"""Trying an answer on an exercise's inputs, from the plainest to the most extreme."""

import copy
import inspect
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import phisim as ps
from phisim.course.checking import guard, pacing
from phisim.course.checking.answers import first_mismatch, numbers_in, plain
from phisim.course.checking.limits import Run, Stopped, run_within_limits
from phisim.course.exercises import EXERCISES
from phisim.course.exercises.base import Case, Exercise, Function

# An ordinary input makes the best counterexample. The edges are all tried, however long that takes.
GROUPS = ("ordinary", "edges", "unusual", "huge")
MOST_STEPS = 5_000_000
# A huge input is given up early: an answer either works it out at once or counts for days.
MOST_STEPS_IF_HUGE = 10_000
# After this long on one group of drawn inputs, a slow answer is spared the rest of it.
SECONDS_FOR_A_GROUP = 5.0
# So many new inputs tell an answer from a table of the usual inputs' results.
FRESH_INPUTS = 12


@dataclass
class Question:
    """One input, and its right answer."""

    exercise: Exercise
    case: Case

    @cached_property
    def right(self) -> Any:
        return _result_of(self.exercise, self.exercise.truth, copy.deepcopy(self.case))

    @cached_property
    def plain_case(self) -> Case:
        case: Case = plain(self.case)
        return case

    @cached_property
    def is_huge(self) -> bool:
        whole = (each for each in numbers_in(self.plain_case) if isinstance(each, int))
        return any(abs(number) > self.exercise.small_up_to for number in whole)


@dataclass
class Attempt:
    """What an answer did with one input."""

    question: Question
    run: Run
    arguments: Case  # As the answer left them.
    is_kernel: bool = False  # Whether it was run through ps.functor.

    @cached_property
    def changed(self) -> list[str]:
        before = self.question.plain_case
        return [name for name in before if _differs(self.arguments[name], before[name])]

    @property
    def is_right(self) -> bool:
        if self.run.error or first_mismatch(self.run.result, self.question.right):
            return False
        # Only an exercise that works in place says what must stay untouched.
        writes = self.question.exercise.writes
        return not writes or set(self.changed) <= {writes}

    @property
    def is_only_slow(self) -> bool:
        ran_out = isinstance(self.run.error, Stopped | MemoryError | RecursionError)
        return ran_out and self.question.is_huge


@dataclass
class Findings:
    right: int = 0
    too_slow: list[Attempt] = field(default_factory=list)
    wrong: Attempt | None = None
    rerun: Attempt | None = None  # With another itemsize, to tell whether that is to blame.
    refusal: str = ""  # Why the answer does not count, even if its results are right.


def examine(exercise: Exercise, answer: Function) -> Findings:
    """Stop at the first wrong result. The order of the inputs makes that a simple one."""
    findings, namespace = Findings(), getattr(inspect.unwrap(answer), "__globals__", {})
    with pacing.stand_ins(namespace):
        for attempt in _attempts(exercise, answer, namespace):
            if refusal := guard.about_run(exercise, attempt.run):
                return Findings(refusal=refusal)
            if attempt.is_right:
                findings.right += 1
            elif attempt.is_only_slow:
                findings.too_slow.append(attempt)
            else:
                findings.wrong = attempt
                findings.rerun = _with_another_itemsize(attempt, answer, namespace)
                return findings
        findings.refusal = _about_fresh_inputs(exercise, answer, namespace)
    return findings


def _with_another_itemsize(
    wrong: Attempt, answer: Function, namespace: dict[str, Any]
) -> Attempt | None:
    itemsize = wrong.question.case.get("itemsize")
    if itemsize is None or wrong.run.error:
        return None
    for question in questions(wrong.question.exercise.name, "ordinary"):
        if question.case["itemsize"] not in (1, itemsize) and any(numbers_in(question.right)):
            return _attempt(question, answer, namespace)
    return None


def _about_fresh_inputs(exercise: Exercise, answer: Function, namespace: dict[str, Any]) -> str:
    """Only a failure on most of them counts, so that luck never decides an honest verdict."""
    usual = {repr(each.case) for group in GROUPS for each in questions(exercise.name, group)}
    fresh = [case for case in exercise.fresh_cases() if repr(case) not in usual]
    failures = 0
    for case in fresh[:FRESH_INPUTS]:
        attempt = _attempt(Question(exercise, case), answer, namespace)
        if refusal := guard.about_run(exercise, attempt.run):
            return refusal
        failures += not (attempt.is_right or attempt.is_only_slow)
    return guard.about_table(exercise.name) if failures > FRESH_INPUTS // 2 else ""


@cache
def questions(name: str, group: Any) -> list[Question]:
    exercise = EXERCISES[name]
    cases = exercise.edge_cases() if group == "edges" else exercise.drawn_cases(group)
    return [Question(exercise, case) for case in cases]


def _attempts(exercise: Exercise, answer: Function, namespace: dict[str, Any]) -> Iterator[Attempt]:
    for group in GROUPS:
        asked = questions(exercise.name, group)
        deadline = time.monotonic() + SECONDS_FOR_A_GROUP
        for question in asked:
            yield _attempt(question, answer, namespace)
            if group != "edges" and time.monotonic() > deadline:
                break
    if exercise.is_functor:
        for question in questions(exercise.name, "edges"):
            attempt = _attempt(question, partial(_as_kernel, answer, question), namespace)
            attempt.is_kernel = True
            yield attempt


def _attempt(question: Question, answer: Function, namespace: dict[str, Any]) -> Attempt:
    arguments = copy.deepcopy(question.case)
    job = partial(_result_of, question.exercise, answer, arguments)
    most_steps = MOST_STEPS_IF_HUGE if question.is_huge else MOST_STEPS
    return Attempt(question, run_within_limits(job, namespace, most_steps), arguments)


def _result_of(exercise: Exercise, function: Function, arguments: Case) -> Any:
    returned = exercise.call(function, arguments)
    return plain(arguments[exercise.writes] if exercise.writes else returned)


def _as_kernel(body: Function, question: Question, *arrays: Any, **keywords: Any) -> Case:
    """What a functor's body writes when it really runs. This back end has nothing to compile."""
    with ps.use_backend("stepwise"):
        ps.multi_tensor_apply(ps.functor(body), *([array] for array in arrays), **keywords)
    by_name = dict(zip(question.case, arrays, strict=False))
    return {name: by_name[name] for name in question.right}


def _differs(argument: Any, before: Any) -> bool:
    try:
        return first_mismatch(plain(argument), before) is not None
    except Stopped:  # It has grown without bound, or holds itself.
        return True

"""The words of a verdict: what went wrong on one input, as exactly as can be told."""

import inspect
from typing import Any

from phisim._support import words
from phisim.course.checking.answers import Mismatch, first_mismatch, is_number, numbers_in
from phisim.course.checking.limits import Line, Run, Stopped
from phisim.course.checking.search import Attempt, Findings, Question
from phisim.course.exercises.base import Exercise, Function

_MOST_PRINTS = 5


def praise(exercise: Exercise, findings: Findings) -> str:
    message = f"{exercise.name} is right on every input that was tried."
    if not findings.too_slow:
        return message
    return (
        f"{exercise.name} is right on every input that it finished. It needs too much time or "
        f"memory for huge ones, such as\n  {_call(findings.too_slow[0].question)}\n"
        "That is allowed. Can you get there by arithmetic?"
    )


def complaint(attempt: Attempt, answer: Function, rerun: Attempt | None) -> str:
    question, run = attempt.question, attempt.run
    exercise = question.exercise
    if message := unanswered(exercise.name, run, answer):
        return message
    if attempt.is_kernel and run.error:
        return (
            f"Not yet. {exercise.name} is right on arrays, but ps.functor cannot make a kernel of "
            f"it:\n  {outcome(run)}"
        )

    label = f"{exercise.writes} afterwards: " if exercise.writes else ""
    lines = [
        "Not yet. The simplest input that shows it:",
        f"  {_call(question)}",
        f"  yours: {outcome(run) if run.error else label + _shown(run.result)}",
        f"  right: {label}{_shown(question.right)}",
    ]
    mismatch = None if run.error else first_mismatch(run.result, question.right)
    lines += about_error(exercise.name, run) if run.error else _about_result(attempt, mismatch)
    if rerun and (way := _off_by_itemsize(attempt)) and way == _off_by_itemsize(rerun):
        lines.append(
            f"It is too {way} by a factor of itemsize, {question.case['itemsize']}."
            " Which numbers count elements, and which bytes?"
        )
    lines += prints(run.printed)
    # The hint is about the mechanism, and would only distract from a slip of the pen.
    is_about_form = mismatch is not None and _is_wrong_type(mismatch)
    if not is_about_form and not isinstance(run.error, NameError | Stopped):
        lines.append(f"Hint: {exercise.hint}")
    return "\n".join(lines)


def _call(question: Question) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in question.case.items())
    return f"{question.exercise.name}({' '.join(arguments.split())})"


def _shown(value: Any) -> str:
    return words.one_line(f"bytes({list(value)})" if isinstance(value, bytes) else repr(value))


def outcome(run: Run) -> str:
    error = run.error
    if isinstance(error, Stopped):
        return f"stopped, because {error}"
    return words.one_line(f"{type(error).__name__}: {error}".removesuffix(": "))


def unanswered(name: str, run: Run, answer: Function) -> str:
    if isinstance(run.error, NotImplementedError) and run.steps == 1 and run.line:
        return f"{name} is not answered yet.{_unreached_code(answer, run.line)}"
    return ""


def _unreached_code(answer: Function, line: Line) -> str:
    try:
        source, first = inspect.getsourcelines(answer)
    except (OSError, TypeError):
        return ""
    below = [text.strip() for text in source[line.number - first + 1 :]]
    if all(not text or text.startswith("#") for text in below):
        return ""
    return f" Delete the `raise` on line {line.number}, so that the code below it runs."


def about_error(name: str, run: Run) -> list[str]:
    error, line = run.error, run.line
    said = []
    if line:
        where = f"line {line.number}"
        if line.function != name:
            where += f", in {line.function}"
        verb = "was stopped at" if isinstance(error, Stopped) else "failed at"
        said.append(f"It {verb} {where}" + (f": {words.one_line(line.text)}" if line.text else "."))
    if isinstance(error, NotImplementedError):
        said.append("This input reaches a `raise NotImplementedError`: no `return` comes first.")
    elif isinstance(error, Stopped | RecursionError):
        said.append("Does every loop, and every recursion, get nearer to its end on this input?")
    return said


def _about_result(attempt: Attempt, mismatch: Mismatch | None) -> list[str]:
    exercise, yours = attempt.question.exercise, attempt.run.result
    said = []
    if exercise.writes and exercise.writes not in attempt.changed and mismatch:
        name = exercise.writes
        said.append(f"{name} has not changed. Write into it, as in {name}[i] = ...")
    elif mismatch:
        said += [_about_mismatch(mismatch), *_about_pattern(yours, attempt.question)]
    others = [name for name in attempt.changed if name != exercise.writes]
    if others and exercise.writes:
        said.append(f"It changed {words.listing(others)}, which must stay as it was.")
    elif others:
        said.append(f"It also changed {words.listing(others)}, but only what it returns counts.")
    return [sentence for sentence in said if sentence]


def _kind(value: Any) -> str:
    if is_number(value):
        return "a number"
    names = {bool: "True or False", str: "a string", list: "a list or a tuple", bytes: "bytes"}
    name = type(value).__name__
    return names.get(type(value), f"{'an' if name[0] in 'aeiou' else 'a'} {name}")


def _is_wrong_type(mismatch: Mismatch) -> bool:
    """Some exercises take None or "error" as the answer that there is none."""
    pair = mismatch.yours, mismatch.right
    if any(each is None or (isinstance(each, str) and each == "error") for each in pair):
        return False
    return _kind(mismatch.yours) != _kind(mismatch.right)


def _about_mismatch(mismatch: Mismatch) -> str:
    path, yours, right = mismatch
    position = "".join(f"[{part!r}]" for part in path)
    subject = f"At {position}, yours" if path else "Yours"
    if yours is None and not path:
        return "It returned None. Is a `return` missing, or does it give up too soon?"
    if _is_wrong_type(mismatch):
        if isinstance(right, bool) and is_number(yours):
            return f"{subject} is the number {yours}, and should be True or False. Try bool(...)."
        return f"{subject} is {_kind(yours)}, and should be {_kind(right)}."
    if isinstance(yours, dict) and isinstance(right, dict):
        return f"{subject} has the keys {_shown(list(yours))}, and should have {list(right)}."
    if type(yours) is type(right) and isinstance(right, list | bytes):
        noun = "byte" if isinstance(right, bytes) else "item"
        lengths = f"{subject} has {words.count(len(yours), noun)}, and should have {len(right):,}."
        return lengths + _about_common_part(yours, right, position)
    if isinstance(yours, float) and type(right) is int and not yours.is_integer():
        return f"{subject} is {yours}, and should be a whole number. Does a / need to be //?"
    if path:
        return f"The first difference is at {position}: {_shown(yours)} should be {_shown(right)}."
    return ""


def _about_common_part(yours: Any, right: Any, position: str) -> str:
    for index, pair in enumerate(zip(yours, right, strict=False)):
        if first_mismatch(*pair):
            return f" The first difference is at {position}[{index}]."
    return " Until one of them ends, they agree." if yours and right else ""


def _about_pattern(yours: Any, question: Question) -> list[str]:
    """One cause that would explain the whole result."""
    right = question.right
    are_lists = isinstance(yours, list) and isinstance(right, list)
    if (
        are_lists
        and not question.exercise.writes
        and sorted(map(repr, yours)) == sorted(map(repr, right))
    ):
        return ["The items are right, but their order is not."]
    found, wanted = list(numbers_in(yours)), list(numbers_in(right))
    if len(found) != len(wanted) or found == wanted:
        return []
    for slip, direction in ((1, "large"), (-1, "small")):
        if [number + slip for number in wanted] == found:
            return [f"{'Each number' if len(found) > 1 else 'It'} is too {direction} by 1."]
    return []


def _off_by_itemsize(attempt: Attempt) -> str:
    """Whether the result is too "small" or too "large" by just that factor; or else ""."""
    itemsize = attempt.question.case["itemsize"]
    found, wanted = list(numbers_in(attempt.run.result)), list(numbers_in(attempt.question.right))
    if found == wanted:
        return ""
    if [number * itemsize for number in found] == wanted:
        return "small"
    return "large" if [number * itemsize for number in wanted] == found else ""


def prints(printed: str) -> list[str]:
    lines = printed.splitlines()
    if not lines:
        return []
    heading = "It printed:" if len(lines) <= _MOST_PRINTS else "Its first prints:"
    return [heading, *(f"  {words.one_line(line)}" for line in lines[:_MOST_PRINTS])]

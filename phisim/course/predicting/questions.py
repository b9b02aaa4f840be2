"""What a question is made of, and how a typed answer is read."""

import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from phisim._support.arguments import brief
from phisim.course.notebooks import LESSONS, parts_of
from phisim.errors import InvalidArgument

Answer = str | float | tuple[float, ...]

_NUMBER = re.compile(r"-?(?:0x[0-9a-f]{1,20}|\d{0,30}\.\d{1,30}|\d{1,30})")
_THOUSANDS = re.compile(r"(?<=\d)[,_ ](?=\d{3}\b)")
_TIMES = re.compile(r"(?<=\d) ?(?:x|\N{MULTIPLICATION SIGN}|times)$")
_LONGEST = 200


@dataclass(frozen=True)
class Question:
    """A question for `predict`. The outcome decides whether it takes a number, a list or a choice.

    `why` explains the outcome `answer`. `wrong` has a word on each likely mistake, and `usual` one
    for any other. A number counts as right within the share `within` of the outcome. With
    `says_how_many`, a list of another length than the outcome is refused, and reveals nothing.

    >>> from phisim.course import predict
    >>> question = Question("How many blocks?", why="A part of a chunk needs a whole block.")
    >>> predict(question, ps.plan_launches([5], chunk_size=4).block_count, guess=2).is_right
    True
    """

    ask: str
    why: str = ""
    answer: Any = None
    choices: Sequence[str] = ()
    unit: str = ""
    within: float = 0
    wrong: Mapping[Any, str] = field(default_factory=dict)
    usual: str = ""
    says_how_many: bool = False

    def read(self, typed: Any, outcome: Answer) -> Answer:
        """An answer as a student typed it, in the same form as the outcome."""
        text = spelled(as_answer(typed)).strip().lower().replace("\N{MINUS SIGN}", "-")
        if isinstance(outcome, str):
            choices = {choice.lower(): choice for choice in self.choices_for(outcome)}
            if text not in choices:
                raise InvalidArgument(f"Choose one of these: {'; '.join(choices.values())}.")
            return choices[text]
        if isinstance(outcome, tuple):
            numbers = _numbers_in(text, around=r"[\s,;()\[\]]|and")
            if not numbers:
                raise InvalidArgument("Type the numbers with commas between them, such as 7, 8.")
            if self.says_how_many and len(numbers) != len(outcome):
                raise InvalidArgument(f"Type {len(outcome)} numbers, with commas between them.")
            return numbers
        unit = re.escape(self.unit.lower().removesuffix("s"))
        around = rf"\s|{unit}s?$" + "|b$" * (self.unit == "bytes")
        numbers = _numbers_in(_THOUSANDS.sub("", _TIMES.sub("", text)), around)
        if len(parts := _numbers_in(text, r"\s|/")) == 2 == len(text.split("/")) and parts[1]:
            return round(parts[0] / parts[1], 4)
        if len(numbers) != 1:
            raise InvalidArgument(f"Type one number{f', in {self.unit}' * bool(self.unit)}.")
        return numbers[0]

    def choices_for(self, outcome: Answer) -> list[str]:
        if not isinstance(outcome, str):
            return []
        choices = list(self.choices or ("yes", "no"))
        return choices if outcome in choices else [*choices, outcome]

    def agrees(self, guess: Answer, outcome: Answer) -> bool:
        if isinstance(guess, str | tuple) or isinstance(outcome, str | tuple):
            return guess == outcome
        return math.isclose(guess, outcome, abs_tol=self.within * abs(outcome))

    def word_on(self, guess: Answer, outcome: Answer) -> str:
        """What someone who gave this wrong answer probably had in mind."""
        for mistake, word in self.wrong.items():
            if self.agrees(guess, replace(self, says_how_many=False).read(mistake, outcome)):
                return word
        return self.usual


def _numbers_in(text: str, around: str) -> tuple[float, ...]:
    """None at all, if the text holds anything else than numbers and what may stand around them."""
    if len(text) > _LONGEST or re.sub(around, "", _NUMBER.sub("", text)):
        return ()
    found = _NUMBER.findall(text)
    return tuple(float(n) if "." in n else int(n, 16 if "x" in n else 10) for n in found)


def as_answer(value: Any) -> Answer:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple) and all(np.isreal(n) and np.isscalar(n) for n in value):
        return tuple(np.array(value).tolist())
    raise InvalidArgument(
        f"An answer is a number, a list of numbers, a bool or a string, not {brief(value)}."
    )


def spelled(answer: Answer) -> str:
    if isinstance(answer, tuple):
        return ", ".join(spelled(number).replace(",", "") for number in answer)
    return answer if isinstance(answer, str) else f"{answer:,}".removesuffix(".0")


@cache
def lessons_questions() -> dict[str, Question]:
    questions = {}
    for lesson in sorted(LESSONS.glob("*.md")):
        for language, text in parts_of(lesson):
            if language == "toml":
                fields = tomllib.loads(text)
                name = fields.pop("name")
                questions[name] = Question(**fields)
    return questions

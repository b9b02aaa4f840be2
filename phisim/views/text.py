"""Text for many marks or steps at once.

A million captions are a few templates and some columns of numbers, and only the one on show is
ever spelled out. player/text.js reads the same templates. Names from users go in as columns, never
as templates, so no name can be mistaken for markup.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from phisim._support import words
from phisim._support.words import printable
from phisim.dtypes import Array
from phisim.views import names

_FIELD = re.compile(r"\{(\w+)(?::([\w -]+))?\}")
Label = str | tuple[str, ...]  # Or its forms for less and less room. The last may be "".


class Lookup(NamedTuple):
    """A column of strings: `strings[positions[i]]`."""

    strings: Sequence[str]
    positions: Any
    # By position in `strings`, what to show where there is less room. By default, names shorten.
    shorter: dict[int, list[str]] | None = None

    def shorter_forms(self) -> dict[int, list[str]]:
        return names.shorter_forms(self.strings) if self.shorter is None else self.shorter


@dataclass(eq=False)
class Via:
    """A column of numbers, `values[positions[i]]`, that reuses another. Position -1 gives 0."""

    values: Any
    positions: Any

    def __getitem__(self, i: Any) -> Any:
        position = self.positions[i]
        return self.values[position] if position >= 0 else 0

    def pick(self, items: Array) -> Array:
        """Many items at once, if `values` is an array."""
        return np.asarray(np.append(self.values, 0)[self.positions[items]])


class Text:
    """`templates[which[i]]`, with each {field} filled from that column.

    A number is spelled with commas; as {n:size} in bytes; as {n:hex}; or as {n:noun} with the noun.

    >>> Text("{n:chunk} of {name}", n=np.array([1, 2000]), name=Lookup(["w", "b"], range(2)))[1]
    '2,000 chunks of b'
    """

    def __init__(self, templates: str | Sequence[str], which: Any = 0, **columns: Any) -> None:
        self.templates = [templates] if isinstance(templates, str) else list(templates)
        self.which = which
        self.columns = columns
        # From this item on, the text is taken from this list instead.
        self.tail: tuple[int, Sequence[str]] | None = None

    @classmethod
    def of(cls, strings: str | Sequence[str]) -> Self:
        if isinstance(strings, str):
            return cls("{text}", text=Lookup([strings], 0))
        return cls("{text}", text=numbered(strings))

    @classmethod
    def of_forms(cls, full: Sequence[str], *shorter: Sequence[str]) -> Self:
        """Each item's text, and then its text for less and less room."""
        forms = {i: list(each) for i, each in enumerate(zip(*shorter, strict=True))}
        return cls("{text}", text=Lookup(full, range(len(full)), forms))

    @classmethod
    def of_labels(cls, labels: Sequence[Label]) -> Self:
        """Names shorten of their own accord. Other words bring their shorter forms with them.

        >>> Text.of_labels(["w", ("Out of memory", "Full")]).at(1, level=1)
        'Full'
        """
        distinct: dict[Label, int] = {}
        positions = np.array([distinct.setdefault(each, len(distinct)) for each in labels])
        full = [each if isinstance(each, str) else each[0] for each in distinct]
        given = {k: list(each[1:]) for each, k in distinct.items() if not isinstance(each, str)}
        return cls("{text}", text=Lookup(full, positions, names.shorter_forms(full) | given))

    @cached_property
    def shorter(self) -> dict[str, dict[int, list[str]]]:
        """The shorter forms of each column of strings."""
        lookups = {name: c for name, c in self.columns.items() if isinstance(c, Lookup)}
        return {name: column.shorter_forms() for name, column in lookups.items()}

    @cached_property
    def forms(self) -> int:
        """The most shorter forms that any item has."""
        return max((len(f) for each in self.shorter.values() for f in each.values()), default=0)

    def followed_by(self, length: int, strings: Sequence[str]) -> Self:
        self.tail = (length, strings)
        return self

    def __getitem__(self, i: int) -> str:
        return self.at(i, level=0)

    def at(self, i: int, level: int) -> str:
        """Item i in full, or at a higher level in a shorter form."""
        if self.tail and i >= self.tail[0]:
            return printable(self.tail[1][i - self.tail[0]])

        def field(match: re.Match[str]) -> str:
            column = self.columns[match[1]]
            if isinstance(column, Lookup):
                position = int(at(column.positions, i))
                forms = self.shorter[match[1]].get(position, [])[:level] if level else []
                return printable(forms[-1] if forms else column.strings[position])
            return spell(int(at(column, i)), match[2])

        return _FIELD.sub(field, self.templates[int(at(self.which, i))])


def at(column: Any, i: int) -> Any:
    """A column is an array, a range, or one number that stands for every item."""
    return column[i] if isinstance(column, np.ndarray | range | list | Via) else column


def either(full: str, brief: str) -> Lookup:
    """A column that is the same for every item, and is brief where there is little room."""
    return Lookup([full], 0, {0: [brief]})


def spell(number: int, style: str | None) -> str:
    if style == "size":
        return words.size(number)
    if style == "hex":
        return f"{number:#x}"
    return words.count(number, style) if style else f"{number:,}"


def numbered(strings: Sequence[str]) -> Lookup:
    """The strings as a column, with each different one stored once."""
    numbers: dict[str, int] = {}
    index = [numbers.setdefault(string, len(numbers)) for string in strings]
    return Lookup(list(numbers), np.array(index, np.int64))

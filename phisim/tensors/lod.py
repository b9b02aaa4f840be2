"""Levels of detail: how the rows of one tensor group into sequences of different lengths.

Each level is a list of cumulative offsets into the level below it, and the last points at rows.
"""

from itertools import accumulate, pairwise
from typing import Any

from phisim._support.arguments import brief, integer, integers
from phisim.errors import InvalidArgument

LoD = tuple[tuple[int, ...], ...]


def as_lod(levels: Any) -> LoD:
    """Any lists of offsets. As in Paddle, they are not checked until they are used."""
    if not isinstance(levels, list | tuple) or not all(hasattr(x, "__len__") for x in levels):
        raise InvalidArgument(
            "A LoD is a list of levels, each a list of offsets, such as [[0, 2, 5]], not"
            f" {brief(levels)}."
        )
    return tuple(integers(level, "a LoD level", 0) for level in levels)


def lod_from_lengths(lengths: Any) -> list[list[int]]:
    """The LoD for sequences of these lengths, one list for each level.

    >>> ps.lod_from_lengths([[5, 5, 4]])
    [[0, 5, 10, 14]]
    """
    return [list(accumulate(level, initial=0)) for level in as_lod(lengths)]


def sequence_lengths(lod: LoD) -> list[list[int]]:
    return [[end - start for start, end in pairwise(level)] for level in lod]


def check(lod: LoD, rows: int | None, who: str) -> None:
    fault = first_fault(lod, rows)
    if fault:
        as_offsets = lod_from_lengths(lod)
        hint = ""
        if not first_fault(as_lod(as_offsets), rows):
            shown = brief(as_offsets) if sum(map(len, lod)) < 12 else "ps.lod_from_lengths(lengths)"
            hint = f" These look like lengths, but a LoD holds offsets: try {shown}."
        raise InvalidArgument(f"The LoD of {who} is not valid: {fault}.{hint}")


def first_fault(lod: LoD, rows: int | None) -> str | None:
    for depth, level in enumerate(lod):
        if not level or level[0] != 0:
            return f"level {depth} must start at 0, but " + (
                f"starts at {level[0]}" if level else "is empty"
            )
        for start, end in pairwise(level):
            if end < start:
                return f"level {depth} goes down from {start} to {end}"
    for depth, (level, below) in enumerate(pairwise(lod)):
        if level[-1] != len(below) - 1:
            return (
                f"level {depth} ends at {level[-1]}, "
                f"but level {depth + 1} has {len(below) - 1} sequences"
            )
    if lod and rows is not None and lod[-1][-1] != rows:
        return f"its last level ends at {lod[-1][-1]}, but the tensor has {rows} rows"
    return None


def checked_level(lod: LoD, level: Any, who: str) -> tuple[int, ...]:
    if not 0 <= integer(level, "level") < len(lod):
        raise InvalidArgument(f"{who} has {len(lod)} LoD levels, so there is no level {level}.")
    return lod[level]

"""Knowing a list of NumPy arrays again, without asking each array for its shape and strides.

All that phisim reads of an array follows from a few words, which NumPy's C interface lays down: the
array's struct, and the dims and strides that this points to. If they are the same, so is the rest.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.memory.raw import WORD, ids_of, word_numbers, words

# The struct's words from the object's type on: type, data, rank, dims, strides, base, dtype, flags.
_TYPE, _STRUCT_WORDS = object.__basicsize__ - WORD, 8
_DIMS, _STRIDES = 3, 4


class SeenList:
    """It keeps no array alive. It is only asked about live arrays that have the same ids."""

    def __init__(self, ids: bytes) -> None:
        self._last: Any = None
        self._watch: tuple[Any, ...] | None = None

    def if_unchanged(self) -> Any:
        """What was remembered, or None."""
        if watch := self._watch:
            structs, as_were, pointed_to, as_was, found, _ = watch
            # Only once the structs are the same is it safe to read what they pointed to.
            if words[structs].tobytes() == as_were and words[pointed_to].tobytes() == as_was:
                return found
        return None

    def remember(self, arrays: list[Array], bases: list[Any], found: Any) -> None:
        """Watching takes time to set up, so it waits until a list has been found twice alike."""
        self._watch = _watch_on(arrays, bases, found) if found == self._last else None
        self._last = found


_by_ids = lru_cache(maxsize=64)(SeenList)


def seen_before(arrays: list[Array]) -> SeenList:
    return _by_ids(ids_of(tuple(arrays)))


def _watch_on(arrays: list[Array], bases: list[Any], found: Any) -> tuple[Any, ...]:
    structs = word_numbers([id(array) + _TYPE for array in arrays], [_STRUCT_WORDS] * len(arrays))
    fields, ranks = words[structs].reshape(-1, _STRUCT_WORDS), [array.ndim for array in arrays]
    bases = list({id(base): base for base in bases}.values())
    starts = [*fields[:, _DIMS], *fields[:, _STRIDES], *(id(base) + _TYPE for base in bases)]
    counts = [*ranks, *ranks, *(_STRUCT_WORDS if isinstance(b, np.ndarray) else 1 for b in bases)]
    pointed_to = word_numbers(starts, counts)
    # While these are kept, no other dtype or type can come to have one of their addresses.
    kept = [array.dtype for array in arrays], set(map(type, bases))
    return structs, fields.tobytes(), pointed_to, words[pointed_to].tobytes(), found, kept

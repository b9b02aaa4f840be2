"""Knowing a list of NumPy arrays again, without asking each array for its shape and strides.

All that phisim reads of an array follows from a few bytes, which NumPy's C interface lays down: the
array's struct, and the dims and strides that this points to. If they are the same, so is the rest.
"""

import struct
from functools import lru_cache
from typing import Any

from phisim.dtypes import Array
from phisim.memory.sources import bytes_at

# From the object's type on: its data, rank, dims, strides, base, dtype and flags.
_TYPE_FIELD, _FIELDS = object.__basicsize__ - 8, struct.Struct("PPiPPPPi")


class SeenList:
    """It keeps no array alive. It is only asked about live arrays that have the same ids."""

    def __init__(self, ids: tuple[int, ...]) -> None:
        self._last: Any = None
        self._watch: tuple[Any, ...] | None = None

    def if_unchanged(self) -> Any:
        """What was remembered, or None."""
        if watch := self._watch:
            structs, as_were, pointed_to, as_was, found, _ = watch
            # Only once the structs are the same is it safe to read what they pointed to.
            if b"".join(structs) == as_were and b"".join(pointed_to) == as_was:
                return found
        return None

    def remember(self, arrays: list[Array], bases: list[Any], found: Any) -> None:
        """Watching takes time to set up, so it waits until a list has been found twice alike."""
        self._watch = _watch_on(arrays, bases, found) if found == self._last else None
        self._last = found


seen_before = lru_cache(maxsize=64)(SeenList)


def _watch_on(arrays: list[Array], bases: list[Any], found: Any) -> tuple[Any, ...]:
    structs = [bytes_at(id(array) + _TYPE_FIELD, _FIELDS.size) for array in arrays]
    pointed_to = []
    for _, _, rank, dims, strides, *_ in map(_FIELDS.unpack, structs):
        if strides == dims + 8 * rank:
            pointed_to.append(bytes_at(dims, 16 * rank))
        else:
            pointed_to += bytes_at(dims, 8 * rank), bytes_at(strides, 8 * rank)
    for base in {id(base): base for base in bases}.values():
        is_array = isinstance(base, type(arrays[0]))
        pointed_to.append(bytes_at(id(base) + _TYPE_FIELD, _FIELDS.size if is_array else 8))
    # While these are kept, no other dtype or type can come to have one of their addresses.
    kept = [array.dtype for array in arrays], set(map(type, bases))
    return structs, b"".join(structs), pointed_to, b"".join(pointed_to), found, kept

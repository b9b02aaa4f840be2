"""Knowing a list of another library's arrays again, without asking each array about itself.

All that phisim reads of an array follows from a few words of its library's own structs. If those
words are the same, so is the rest, and NumPy compares thousands of them in a few microseconds.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from phisim.dtypes import Array
from phisim.memory.raw import ids_of, words

# Word numbers, in stages, each of which points to the next. Then whatever must stay alive so that
# nothing else can come to have one of the addresses that those words hold.
type Words = tuple[Sequence[Array], object]


class Watch:
    """It keeps no array alive. It is only asked about live arrays that have the same ids."""

    def __init__(self, *key: object) -> None:
        self._last: Any = None
        self._watched: tuple[list[tuple[Array, bytes]], Any, object] = [], None, None

    def if_unchanged(self) -> Any:
        """What was remembered, or None."""
        stages, found, _ = self._watched
        # Only once a stage is the same is it safe to read what it pointed to.
        for numbers, as_were in stages:
            if words[numbers].tobytes() != as_were:
                return None
        return found

    def remember(self, found: Any, words_of: Callable[[], Words | None]) -> None:
        """Watching takes time to set up, so it waits until a list has been found twice alike."""
        if found == self._last and (chosen := words_of()):
            stages, kept = chosen
            self._watched = [(each, words[each].tobytes()) for each in stages], found, kept
        else:
            self._watched = [], None, None
        self._last = found


_by_ids = lru_cache(maxsize=64)(Watch)


def watch_on(library: str, arrays: list[Any]) -> Watch:
    return _by_ids(library, ids_of(tuple(arrays)))

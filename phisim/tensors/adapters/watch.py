"""Knowing a list of another library's arrays again, without asking each array about itself.

All that phisim reads of an array follows from a few words of its library's own structs. If those
words are the same, so is the rest, and NumPy compares thousands of them in a few microseconds.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from phisim.dtypes import Array
from phisim.memory.raw import ids_of, words

type Test = Callable[[list[Any]], bool]  # Whether these arrays are as they were.


class Watch:
    """What was last found out about a list, and a quick test that it still holds."""

    def __init__(self, *key: object) -> None:
        self._last: Any = None
        self._watched: tuple[Test | None, Any] = None, None

    def if_unchanged(self, arrays: list[Any]) -> Any:
        """What was remembered, or None."""
        test, found = self._watched
        return found if test and test(arrays) else None

    def remember(self, found: Any, make_test: Callable[[], Test | None]) -> None:
        """A test takes time to make, so that waits until a list has been found twice alike."""
        self._watched = make_test() if found == self._last else None, found
        self._last = found


_by_ids = lru_cache(maxsize=64)(Watch)


def watch_on(library: str, arrays: list[Any]) -> Watch:
    """It keeps no array alive. It is only asked about live arrays that have the same ids."""
    return _by_ids(library, ids_of(tuple(arrays)))


def same_words(stages: Sequence[Array], kept: object = None) -> Test:
    """Each stage has the numbers of some words, which point to those of the next.

    `kept` stays alive, so that nothing else can come to have an address that those words hold.
    """
    before = [(numbers, words[numbers].tobytes()) for numbers in stages]

    def test(_: list[Any], kept: object = kept) -> bool:
        # Only once a stage is the same is it safe to read what it pointed to.
        for numbers, as_were in before:  # noqa: SIM110 (all() is slower)
            if words[numbers].tobytes() != as_were:
                return False
        return True

    return test

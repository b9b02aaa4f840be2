"""A tuple for use as a cache key on every call."""

from functools import cached_property, lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


class Hashed(tuple[T, ...]):
    """It remembers its hash. A plain tuple of 2,000 items visits them all at every lookup."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()


@lru_cache(maxsize=256)
def interned(items: tuple[Any, ...]) -> Hashed[Any]:
    """One object for equal tuples, so that each later lookup compares a single pointer."""
    return Hashed(items)

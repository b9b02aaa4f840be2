"""A tuple for use as a cache key on every call."""

from functools import cached_property
from typing import TypeVar

T = TypeVar("T")


class HashedTuple(tuple[T, ...]):
    """It remembers its hash. A plain tuple of 2,000 items visits them all at every lookup."""

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> None:
        """The hash is left behind, since another process hashes text differently."""

    @cached_property
    def _hash(self) -> int:
        return super().__hash__()

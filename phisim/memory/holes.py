"""The free parts of a pool's chunks, kept so that the best fit is one binary search."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, NamedTuple

# A plain list is the fastest way to keep holes sorted, until each insertion has this many to shift.
_MANY_HOLES = 100_000


@dataclass(eq=False, slots=True)
class Chunk:
    """One piece of memory that a pool took from the device."""

    number: int
    address: int
    size: int
    stream: int
    rank: int  # Between equal holes, the one in the chunk of lower rank is taken.
    free_list: "FreeList" = field(repr=False)


class Hole(NamedTuple):
    """A free block. Holes sort by size and then by position, which is the order of best fit."""

    size: int
    rank: int
    offset: int


class FreeList:
    """Holes by size, to find one, and by their two ends, to merge them."""

    def __init__(self) -> None:
        self.by_size: Any = _ShortSortedList()
        self.idle: dict[int, Chunk] = {}  # The chunks that are one single hole, by rank.
        self._starting_at: dict[tuple[int, int], Hole] = {}
        self._ending_at: dict[tuple[int, int], Hole] = {}

    def best_fit(self, size: int) -> Hole | None:
        """The smallest hole of at least this size; of equal ones, the lowest."""
        return next(self.by_size.irange((size,)), None)

    def add(self, chunk: Chunk, offset: int, size: int) -> Hole:
        """Mark a range as free. It merges with holes on both sides, but never across chunks."""
        if below := self._ending_at.get((chunk.rank, offset)):
            self.remove(below)
            offset, size = below.offset, below.size + size
        if above := self._starting_at.get((chunk.rank, offset + size)):
            self.remove(above)
            size += above.size
        hole = Hole(size, chunk.rank, offset)
        self._starting_at[chunk.rank, offset] = self._ending_at[chunk.rank, offset + size] = hole
        self.by_size.add(hole)
        if len(self._starting_at) == _MANY_HOLES and isinstance(self.by_size, list):
            self.by_size = import_module("sortedcontainers").SortedList(self.by_size)
        if size == chunk.size:
            self.idle[chunk.rank] = chunk
        return hole

    def remove(self, hole: Hole) -> None:
        self.by_size.discard(hole)
        del self._starting_at[hole.rank, hole.offset]
        del self._ending_at[hole.rank, hole.offset + hole.size]
        self.idle.pop(hole.rank, None)


class _ShortSortedList(list[Hole]):
    """The three calls of sortedcontainers.SortedList that a free list needs."""

    def add(self, hole: Hole) -> None:
        insort(self, hole)

    def discard(self, hole: Hole) -> None:
        del self[bisect_left(self, hole)]

    def irange(self, minimum: tuple[int]) -> Iterator[Hole]:
        return map(self.__getitem__, range(bisect_left(self, minimum), len(self)))

"""Counting in-place writes, so that autograd can tell that a saved tensor has changed."""

import itertools
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from phisim.trace import events, recorder

_WRAPS_AT = 2**32
ids = itertools.count()  # For tensors and for their counters.
_name, _id = attrgetter("_name"), attrgetter("id")


class VersionCounter:
    __slots__ = ("id", "writes")

    def __init__(self) -> None:
        self.id, self.writes = next(ids), 0

    @property
    def version(self) -> int:
        return self.writes % _WRAPS_AT


def count_write(tensors: Sequence[Any]) -> None:
    """Tensors that share a counter are one write to it, so that each version goes up by one."""
    for counter in {tensor._counter for tensor in tensors}:
        counter.writes += 1
    if recorder.active:
        by_counter = {tensor._counter: tensor for tensor in tensors}
        names, counter_ids = tuple(map(_name, by_counter.values())), tuple(map(_id, by_counter))
        versions = tuple([counter.writes % _WRAPS_AT for counter in by_counter])
        recorder.emit(events.VersionChange, names, counter_ids, versions)

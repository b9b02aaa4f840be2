"""A trace's events as columns, so that a million of them can be sorted out without a loop."""

import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.plans.decision import Decision
from phisim.trace.events import Apply, Dispatch, Event
from phisim.trace.trace import summary_of

# A million objects lie far apart, so a visit costs more than a read. This many stay in the cache
# while one field after another is read from them.
_BATCH = 1024


def column(items: Iterable[Any], field: Any) -> Array:
    """One integer from each item: an attribute by its name, or whatever a function gives."""
    return np.fromiter(map(attrgetter(field) if isinstance(field, str) else field, items), np.int64)


def integers(values: Sequence[int]) -> Array:
    """For a batch. `struct` converts Python's integers faster than NumPy does."""
    return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)


class Numbering(dict[Any, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Any) -> int:
        self[key] = len(self)
        return self[key]

    def of(self, items: Iterable[Any]) -> Array:
        return column(items, self.__getitem__)


def number_distinct(items: Iterable[Any]) -> tuple[list[Any], Array]:
    """The different items in order of appearance, and each item's position among them."""
    numbering = Numbering()
    numbers = numbering.of(items)
    return list(numbering), numbers


def batches(objects: Array) -> Iterator[tuple[slice, list[Any]]]:
    """A few at a time, and where those stand among them all."""
    for first in range(0, len(objects), _BATCH):
        part = slice(first, first + _BATCH)
        yield part, objects[part].tolist()


class EventIndex:
    """An event's number is its *moment*."""

    def __init__(self, events: Sequence[Event]) -> None:
        # An array, so that NumPy can pick from it and the cycle collector does not walk it.
        self.events: Any = np.fromiter(events, object, len(events))
        kinds = Numbering()
        self.kind = np.empty(len(self.events), np.uint8)
        # Events mostly share a few Source objects, so only one of each is hashed.
        identities = np.empty(len(self.events), np.int64)
        for part, batch in batches(self.events):
            self.kind[part] = bytearray(map(kinds.__getitem__, map(type, batch)))
            identities[part] = integers([id(event.source) for event in batch])
        self.kinds = list(kinds)
        self._moments = {kind: np.flatnonzero(self.kind == k) for kind, k in kinds.items()}
        self._pools: dict[type, Array] = {}

        examples, which = _distinct(identities)
        self.sources, numbers = number_distinct(event.source for event in self.at(examples))
        self.source = numbers.astype(np.int32)[which]

    def moments(self, *kinds: type) -> Array:
        return _merged([self._moments[kind] for kind in kinds if kind in self._moments])

    def moments_in_pool(self, pool: int, *kinds: type) -> Array:
        """Each event is asked for its pool once, however many pools there are."""
        for kind in set(kinds) - self._pools.keys():
            self._pools[kind] = column(self.at(self.moments(kind)), "pool")
        return _merged([self.moments(kind)[self._pools[kind] == pool] for kind in kinds])

    @cached_property
    def decisions(self) -> tuple[list[Decision], Array]:
        """The objects that the dispatches share, and which of them each dispatch has."""
        dispatches = self.at(self.moments(Dispatch))
        examples, which = _distinct(column(map(attrgetter("decision"), dispatches), id))
        return [dispatches[k].decision for k in examples.tolist()], which

    def summary(self) -> str:
        """What `Trace.summary` gives, without another visit to each event."""
        counts = Counter({kind: len(moments) for kind, moments in self._moments.items()})
        return summary_of(counts, self.at(self.moments(Apply)))

    def at(self, moments: Array) -> list[Any]:
        found: list[Any] = self.events[moments].tolist()
        return found


def _distinct(identities: Array) -> tuple[Array, Array]:
    """One position at which each identity occurs, and for each position, which of those it has."""
    objects = np.unique(identities)
    which = np.searchsorted(objects, identities)
    examples = np.zeros(len(objects), np.int64)
    examples[which] = np.arange(len(which))
    return examples, which


def _merged(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.sort(np.concatenate([np.empty(0, np.int64), *parts]))

"""DenseTensors, behind the same interface as everyone else's arrays."""

import copy
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from phisim.memory.holder import Holder
from phisim.tensors.adapters.base import Adapter
from phisim.tensors.dense import DenseTensor
from phisim.trace import events, recorder

_counter, _name = attrgetter("_counter"), attrgetter("_name")


class DenseAdapter(Adapter):
    region = staticmethod(DenseTensor.region)  # type: ignore[assignment]

    def holder(self, array: DenseTensor) -> Holder:
        return array._allocated_holder()

    def wrap(self, array: DenseTensor, name: str | None) -> DenseTensor:
        if name is None:
            return array
        twin = copy.copy(array)
        twin.name = name
        return twin

    def note_writes(self, arrays: Sequence[Any]) -> None:
        # Tensors that share a counter are one write to it, so that each version goes up by one.
        counters = dict(zip(map(_counter, arrays), map(_name, arrays), strict=True))
        for counter in counters:
            counter.writes += 1
        for holder in {tensor._meta.holder for tensor in arrays if not tensor._region}:
            if holder:
                holder.note_write()
        if recorder.active:
            ids = tuple([counter.id for counter in counters])
            versions = tuple([counter.writes % 2**32 for counter in counters])
            recorder.emit(events.VersionChange, tuple(counters.values()), ids, versions)

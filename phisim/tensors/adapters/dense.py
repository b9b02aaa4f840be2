"""DenseTensors, behind the same interface as everyone else's arrays."""

import copy
from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from phisim.memory.holder import Holder
from phisim.tensors import host_copies
from phisim.tensors.adapters.base import Adapter, Columns, as_columns
from phisim.tensors.dense import DenseTensor
from phisim.trace import events, recorder

_counter, _name, _region = map(attrgetter, ("_counter", "_name", "_region"))
_id, _writes = attrgetter("id"), attrgetter("writes")


class DenseAdapter(Adapter):
    region = staticmethod(DenseTensor.region)  # type: ignore[assignment]

    def columns(self, arrays: list[Any]) -> Columns:
        regions = list(map(_region, arrays))  # Each keeps its own until it next changes.
        return as_columns(regions) if all(regions) else super().columns(arrays)

    def holder(self, array: DenseTensor) -> Holder:
        return array._allocated_holder()

    def wrap(self, array: DenseTensor, name: str | None) -> DenseTensor:
        if name is None:
            return array
        twin = copy.copy(array)
        twin.name = name
        return twin

    def note_writes(self, arrays: Sequence[Any]) -> None:
        host_copies.note_writes(map(DenseTensor.region, arrays))
        # Tensors that share a counter are one write to it, so that each version goes up by one.
        counters = list(map(_counter, arrays))
        is_distinct = len(counters) == 1 or len(set(counters)) == len(counters)
        for counter in counters if is_distinct else set(counters):
            counter.writes += 1
        if not all(map(_region, arrays)):  # Only a holder that can move has versions of its own.
            for holder in {tensor._holder for tensor in arrays} - {None}:
                holder.note_write()
        if recorder.active:
            if not is_distinct:
                arrays = list(dict(zip(counters, arrays, strict=True)).values())
                counters = list(map(_counter, arrays))
            ids, writes = tuple(map(_id, counters)), tuple(map(_writes, counters))
            versions = writes if max(writes) < 2**32 else tuple(count % 2**32 for count in writes)
            recorder.emit(events.VersionChange, tuple(map(_name, arrays)), ids, versions)

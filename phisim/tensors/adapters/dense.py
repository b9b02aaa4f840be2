"""DenseTensors, behind the same interface as everyone else's arrays."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from phisim.memory.holder import Holder
from phisim.tensors import host_copies
from phisim.tensors.adapters.base import Adapter, Columns, packed
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import metas_of
from phisim.tensors.versions import count_write
from phisim.trace import recorder


@lru_cache(maxsize=64)
def _known_by(stamps: tuple[object, ...]) -> list[Any]:
    """Where to keep the addresses and metas of a list, for as long as none of it changes."""
    return []


class DenseAdapter(Adapter):
    region = staticmethod(DenseTensor.region)  # type: ignore[assignment]

    def columns(self, arrays: list[Any]) -> Columns:
        holders = [x._holder for x in arrays]
        known = _known_by(tuple([x._stamp for x in arrays]))
        if known:
            return known[0], known[1], holders, holders
        regions = [x._region or x.region() for x in arrays]  # Each keeps its own until it changes.
        holders = [region.owner for region in regions]
        addresses = packed([region.address for region in regions])
        metas = metas_of(tuple([region.meta for region in regions]))
        if all(x._region for x in arrays):  # Or some holder can move.
            known += addresses, metas
        return addresses, metas, holders, holders

    def holder(self, array: DenseTensor) -> Holder:
        return array._allocated_holder()

    def wrap(self, array: DenseTensor, name: str | None) -> DenseTensor:
        if name is None:
            return array
        twin = copy.copy(array)
        twin.name = name
        return twin

    def note_write(self, array: DenseTensor) -> None:
        if recorder.active or array._region is None or host_copies.watched():
            self.note_writes((array,))
        else:
            array._counter.writes += 1

    def note_writes(self, arrays: Sequence[Any]) -> None:
        if host_copies.watched():
            host_copies.note_writes(map(DenseTensor.region, arrays))
        count_write(arrays)
        for tensor in arrays:
            if tensor._region is None:  # Only a holder that can move has versions of its own.
                for holder in {each._holder for each in arrays} - {None}:
                    holder.note_write()
                break

"""Catching a kernel that writes to `y.numpy()`, where that is only a copy of `y`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from phisim.dtypes import Array
from phisim.tensors.meta import Region


class HostCopy:
    """An array that a kernel was given, and what the kernel has really written since."""

    def __init__(self, region: Region, array: Array) -> None:
        self.address, self.meta, self.holder = region
        self.array, self.as_given = array, array.tobytes()
        self.written: list[Region] = []

    def has_lost_a_write(self) -> bool:
        """Whether the array has changed in an element that the tensor was not then given."""
        as_now = self.array.tobytes()
        if as_now == self.as_given:
            return False
        regions = [Region(self.address, self.meta, None), *self.written]
        start = min(address + meta.low for address, meta, _ in regions)
        is_lost = np.zeros(max(address + meta.high for address, meta, _ in regions) - start, bool)
        now, before = (np.frombuffer(b, np.uint8) for b in (as_now, self.as_given))
        mine = self.meta.cells_in(is_lost, self.address - start, 1)
        changed = (now != before).reshape(*self.meta.shape, -1)
        mine[...] = changed.any(tuple(a for a, n in enumerate(mine.shape) if n == 1), keepdims=True)
        for address, meta, _ in self.written:
            meta.cells_in(is_lost, address - start, 1)[...] = False
        return bool(is_lost.any())


_copies: ContextVar[list[HostCopy] | None] = ContextVar("host_copies", default=None)
watched = _copies.get


@contextmanager
def watching() -> Iterator[list[HostCopy]]:
    before, copies = _copies.get(), list[HostCopy]()
    try:
        _copies.set(copies)
        yield copies
    finally:
        _copies.set(before)


def note_copy(region: Region, array: Array) -> None:
    copies, meta = _copies.get(), region.meta
    if copies is not None and meta.numel and not meta.read_only:
        copies.append(HostCopy(region, array))


def note_writes(regions: Iterable[Region]) -> None:
    if copies := _copies.get():
        for region in regions:
            for copy in copies:
                if copy.holder is region.owner and region.meta.numel:
                    copy.written.append(region)

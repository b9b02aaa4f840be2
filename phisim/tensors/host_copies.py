"""Catching a kernel that writes to `y.numpy()`, where that is only a copy of `y`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from phisim.dtypes import Array
from phisim.tensors.form import Region, cells_of


class HostCopy:
    """An array that a kernel was given, and what the kernel has really written since."""

    def __init__(self, region: Region, array: Array) -> None:
        self.address, self.form, self.holder = region
        self.array, self.as_given = array, array.tobytes()
        self.written: list[Region] = []

    def has_lost_a_write(self) -> bool:
        """Whether the array has changed in an element that the tensor was not then given."""
        if self.array.tobytes() == self.as_given:
            return False
        regions = [(self.address, self.form, None), *self.written]
        start = min(address + form.low for address, form, _ in regions)
        is_lost = np.zeros(max(address + form.high for address, form, _ in regions) - start, bool)
        now, before = (np.frombuffer(b, np.uint8) for b in (self.array.tobytes(), self.as_given))
        mine = np.ndarray(
            (*self.form.shape, self.form.itemsize),
            bool,
            is_lost,
            self.address - start,
            (*self.form.byte_strides, 1),
        )
        mine[...] = (now != before).reshape(mine.shape)
        for address, form, _ in self.written:
            cells_of(is_lost, address - start, form, 1)[...] = False
        return bool(is_lost.any())


_copies: ContextVar[list[HostCopy] | None] = ContextVar("host_copies", default=None)


@contextmanager
def watching() -> Iterator[list[HostCopy]]:
    before, copies = _copies.get(), list[HostCopy]()
    try:
        _copies.set(copies)
        yield copies
    finally:
        _copies.set(before)


def note_copy(region: Region, array: Array) -> None:
    copies, form = _copies.get(), region[1]
    if copies is not None and form.place != "cpu" and form.numel and not form.read_only:
        copies.append(HostCopy(region, array))


def note_writes(regions: Iterable[Region]) -> None:
    if copies := _copies.get():
        for region in regions:
            for copy in copies:
                if copy.holder is region[2] and region[1].numel:
                    copy.written.append(region)

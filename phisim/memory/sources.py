"""Where a pool's chunks come from."""

import sys
from typing import Protocol

import numpy as np

from phisim.memory.raw import address_of
from phisim.plans.geometry import round_up

_BYTE = np.dtype(np.uint8)


class ChunkSource(Protocol):
    def reserve(self, size: int, alignment: int) -> tuple[int, object]:
        """An address, and an object that keeps the bytes alive. Raises MemoryError to refuse."""


class HostMemory:
    """Real bytes in this process."""

    def reserve(self, size: int, alignment: int) -> tuple[int, object]:
        if size + alignment > sys.maxsize:
            raise MemoryError
        spare = np.empty(size + alignment - 1, _BYTE)
        return round_up(address_of(spare), alignment), spare


class Ledger:
    """Addresses with no bytes behind them, so that an 80 GB run can be replayed on a laptop.

    >>> pool = ps.AutoGrowthPool(source=ps.Ledger())
    >>> pool.allocate(80 * 2**30)
    <Allocation of 80 GiB at chunk 0 + 0x0>
    """

    def __init__(self) -> None:
        self.next_address = 2**32

    def reserve(self, size: int, alignment: int) -> tuple[int, object]:
        address = round_up(self.next_address, alignment)
        if address + size > 2**62:  # Sums of addresses must still fit in int64.
            raise MemoryError
        self.next_address = address + size
        return address, None

"""Paddle's CPU allocator, which is no pool at all.

Every result on "cpu" comes from here, and listing a small one's chunk and block would take several
times as long as computing it. So memory is first only *lent*: it counts in the totals, and its
holder keeps it alive. Loans become chunks and blocks as soon as anything looks at the pool.
"""

import sys
import weakref
from typing import TYPE_CHECKING, Any, Self

from phisim._support.interrupts import uninterrupted
from phisim.memory.holder import Holder
from phisim.memory.pool import Pool
from phisim.trace import recorder

if TYPE_CHECKING:
    from phisim.memory.device import Device

# A loan takes no lock. Where there is a GIL, no thread or signal comes between lines with no call.
_HAS_GIL = getattr(sys, "_is_gil_enabled", lambda: True)()


class LentHolder(Holder):
    memory: object = None  # It keeps the bytes alive.

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if self.memory is None or is_finalizing():
            return
        if recorder.active and self._block is None:
            self._owner._settle()  # The trace must see the block go.
        if self._block:
            super().__del__(is_finalizing)
        else:
            self._owner.end_loan(self.id)

    @property
    def position(self) -> tuple[int | None, int]:
        if self._block is None:
            self._owner._settle()
        return super().position

    def as_read_only(self) -> Self:
        if self._block is None:
            self._owner._settle()
        return super().as_read_only()


class NoPool(Pool):
    """Each request is a chunk of its own, and a free gives it back."""

    policy = "unpooled"
    release_on_free = True
    _loans: dict[int, tuple[int, str | None, weakref.ref[LentHolder]]]  # By holder.

    def _lend(self, device: "Device", nbytes: int, name: str | None) -> Holder | None:
        """None if the request must take the usual way, which can report it or refuse it."""
        if recorder.active or self.capacity is not None or not (nbytes and _HAS_GIL):
            return None
        try:
            address, memory = self.source.reserve(nbytes, self.alignment)
        except MemoryError:
            return None
        holder = LentHolder(device, address, nbytes, self)
        holder.memory, loan = memory, (nbytes, name, weakref.ref(holder))
        holder.unwritten += 0, nbytes
        if self._is_busy or self._is_torn or recorder.active:  # Another thread may have begun.
            return None
        self._loans[holder.id] = loan
        self.allocated = self.reserved = total = self.allocated + nbytes
        if total > self.peak_allocated:
            self.peak_allocated = self.peak_reserved = total
        return holder

    def end_loan(self, holder_id: int) -> None:
        if holder_id in self._loans:
            nbytes = self._loans[holder_id][0]
            del self._loans[holder_id]
            self.allocated -= nbytes
            self.reserved -= nbytes

    def _list_loans(self) -> None:
        with uninterrupted():
            for holder_id, (nbytes, name, reference) in self._loans.copy().items():
                holder = reference()
                self.end_loan(holder_id)
                if holder:  # It is gone only if Ctrl-C stopped its `__del__`.
                    chunk = self._add_chunk(holder.address, nbytes, 0, 0, holder.memory)
                    holder._block = self._add_block(chunk, 0, nbytes, nbytes, name, holder)

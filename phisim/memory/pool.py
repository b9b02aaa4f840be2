"""A best-fit memory pool.

Asking the device for memory is slow, so a pool asks for *chunks*, cuts *blocks* out of them and
keeps freed blocks as *holes* for later requests. A subclass is a policy: it says how requests are
rounded, how large a new chunk is, and which end of a hole the caller gets.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, NoReturn

from phisim import words
from phisim.arguments import brief, integer, optional_name
from phisim.display import Displayable
from phisim.errors import InvalidArgument
from phisim.memory import guard, reports
from phisim.memory.holes import Chunk, FreeList, Hole
from phisim.memory.idle_pages import IdlePages
from phisim.memory.sources import ChunkSource, HostMemory
from phisim.memory.streams import StreamEvent
from phisim.trace import recorder
from phisim.trace.events import BlockInfo, ChunkInfo

_pool_ids = itertools.count()


@dataclass(eq=False, repr=False, slots=True)
class Allocation:
    """A block that is in use. `size` is the request after rounding."""

    address: int
    size: int
    requested: int
    chunk: int | None  # None for zero bytes, which take no memory.
    offset: int
    name: str | None
    stream: int
    # The last use on each other stream. The block is not reused before they have all happened.
    uses: dict[int, StreamEvent] = field(default_factory=dict)
    watch: object = None  # Set while a Lease has it.

    def __repr__(self) -> str:
        where = "" if self.chunk is None else f" at {words.in_chunk(self.chunk, self.offset)}"
        return f"<Allocation of {words.size(self.size)}{where}>"


class Stats(NamedTuple):
    """Bytes in live blocks, bytes held from the device, and the peak of each."""

    allocated: int
    reserved: int
    peak_allocated: int
    peak_reserved: int


class Pool(Displayable):
    """What all policies share.

    >>> pool = ps.AutoGrowthPool(chunk_size=1024)
    >>> block = pool.allocate(1)
    >>> len(pool.chunks), [(each.state, each.size) for each in pool.blocks]
    (1, [('free', 768), ('live', 256)])
    >>> pool.free(block)
    >>> pool.release()
    1024
    >>> pool.reset_peaks()
    >>> pool.stats.peak_reserved
    0
    """

    policy: str
    _guard = guard

    def __init__(self, alignment: int, capacity: int | None, source: ChunkSource | None) -> None:
        self.alignment = integer(alignment, "alignment", 1, 2**30)
        self.capacity = None if capacity is None else integer(capacity, "capacity", 0)
        if source is not None and not hasattr(source, "reserve"):
            raise InvalidArgument(f"source must be None or a ps.Ledger(), not {brief(source)}.")
        self.source = source or HostMemory()
        self.id = next(_pool_ids)
        self.place = "pool"
        self.allocated = self.reserved = self.peak_allocated = self.peak_reserved = 0
        self.may_release = True
        self.release_on_free = False
        self.release_on_miss = False
        self._chunk_numbers = itertools.count()
        self._chunks: dict[int, Chunk] = {}  # By rank.
        self._bytes: dict[int, object] = {}  # By rank: what keeps each chunk's memory alive.
        self._free_lists: dict[Hashable, FreeList] = defaultdict(FreeList)
        self._live: dict[Allocation, Chunk] = {}
        self._pending: dict[Allocation, Chunk] = {}
        self._waiting_for: dict[StreamEvent, list[Allocation]] = defaultdict(list)
        self._idle_pages = IdlePages() if isinstance(self.source, HostMemory) else None
        self._abandoned: dict[Allocation, object] = {}  # See Lease.

    # The policy.

    def _rounded(self, nbytes: int) -> int:
        raise NotImplementedError

    def _chunk_size_for(self, size: int) -> int:
        raise NotImplementedError

    def _cut(self, hole: Hole, size: int) -> tuple[int, int]:
        """The offset and size of the caller's part of the hole."""
        raise NotImplementedError

    def _free_list_for(self, size: int, stream: int) -> FreeList:
        # Reuse within one stream needs no waiting, because a stream does its work in order.
        return self._free_lists[stream]

    def _rank(self, number: int, address: int) -> int:
        # By number, not address, so that a lesson does not depend on where malloc puts chunks.
        return number

    # The public calls.

    def allocate(self, nbytes: int, name: str | None = None, stream: int = 0) -> Allocation:
        """Take a block of at least `nbytes`, or raise ResourceExhausted saying why not."""
        nbytes, name = integer(nbytes, "nbytes", 0), optional_name(name)
        if nbytes == 0:
            return Allocation(0, 0, 0, None, 0, name, stream)
        return self._guard.run_now(self._allocate, nbytes, name, integer(stream, "stream", 0))

    def free(self, allocation: Allocation) -> None:
        """Give a block back. If another stream may still be using it, its reuse waits."""
        if not isinstance(allocation, Allocation):
            raise InvalidArgument(f"free takes what allocate returned, not {brief(allocation)}.")
        if allocation.chunk is not None:
            self._guard.run_soon(self._free, allocation)

    def release(self) -> int:
        """Give every idle chunk back to the device, and return how many bytes that was."""
        return self._guard.run_now(self._release_idle_chunks)

    def reset_peaks(self) -> None:
        """Start both peaks again from the present figures."""
        self.peak_allocated, self.peak_reserved = self.allocated, self.reserved

    @property
    def stats(self) -> Stats:
        """Bytes allocated and reserved, and the peak of each."""
        return Stats(self.allocated, self.reserved, self.peak_allocated, self.peak_reserved)

    @property
    def chunks(self) -> list[ChunkInfo]:
        """What it holds from the device, oldest first."""
        return self._guard.run_now(reports.chunk_infos, self)

    @property
    def blocks(self) -> list[BlockInfo]:
        """Every block of every chunk, holes included, in address order."""
        return self._guard.run_now(reports.block_infos, self)

    def __reduce__(self) -> NoReturn:
        raise InvalidArgument(
            "A pool cannot be copied or pickled: both would hand out the same addresses. Make a"
            " new one, or keep pool.blocks."
        )

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {words.size(self.allocated)} allocated, "
            f"{words.size(self.reserved)} reserved in {words.count(len(self._chunks), 'chunk')}>"
        )

    # The algorithm.

    def _allocate(self, nbytes: int, name: str | None, stream: int) -> Allocation:
        reports.introduce(self)
        if self._pending or self._abandoned:
            self._reclaim()
        size = self._rounded(nbytes)
        free_list = self._free_list_for(size, stream)

        hole = free_list.best_fit(size)
        if hole is None and not self.release_on_miss:
            hole = self._grow(size, stream, free_list)
        if hole is None:  # Idle chunks that are too small may be what fills the device.
            self._release_idle_chunks()
            hole = free_list.best_fit(size) or self._grow(size, stream, free_list)
        if hole is None:
            raise reports.out_of_memory(self, name, nbytes, size, free_list)

        chunk = self._chunks[hole.rank]
        offset, size = self._cut(hole, size)
        free_list.remove(hole)
        if size < hole.size:
            remainder_offset = offset + size if offset == hole.offset else hole.offset
            free_list.add(chunk, remainder_offset, hole.size - size)

        block = self._add_block(chunk, offset, size, nbytes, name)
        if self._idle_pages:
            self._idle_pages.reused(chunk.rank, size)
        if recorder.active:
            reports.allocated(self, block, hole)
        return block

    def _add_block(
        self, chunk: Chunk, offset: int, size: int, requested: int, name: str | None
    ) -> Allocation:
        address = chunk.address + offset
        block = Allocation(address, size, requested, chunk.number, offset, name, chunk.stream)
        self._live[block] = chunk
        self.allocated += size
        self.peak_allocated = max(self.peak_allocated, self.allocated)
        return block

    def _grow(self, size: int, stream: int, free_list: FreeList) -> Hole | None:
        """A new chunk as one hole, or None if the device refuses."""
        size = self._chunk_size_for(size)
        if self.capacity is not None and self.reserved + size > self.capacity:
            return None
        try:
            address, memory = self.source.reserve(size, self.alignment)
        except MemoryError:
            return None
        chunk = self._add_chunk(address, size, stream, free_list, memory)
        reports.reserved(self, chunk)
        return free_list.add(chunk, 0, size)

    def _add_chunk(
        self, address: int, size: int, stream: int, free_list: FreeList, memory: object
    ) -> Chunk:
        number = next(self._chunk_numbers)
        chunk = Chunk(number, address, size, stream, self._rank(number, address), free_list)
        self._chunks[chunk.rank], self._bytes[chunk.rank] = chunk, memory
        self.reserved += size
        self.peak_reserved = max(self.peak_reserved, self.reserved)
        return chunk

    def _free(self, block: Allocation) -> None:
        if block not in self._live:
            raise InvalidArgument(f"{block!r} was freed already, or belongs to another pool.")
        reports.introduce(self)
        chunk = self._live.pop(block)
        self.allocated -= block.size
        if block.uses and self._wait_for_next_use(block):
            self._pending[block] = chunk
            reports.freed(self, block, None)
        else:
            self._make_hole(block, chunk)

    def _free_leased(self, block: Allocation) -> None:
        block.watch = None
        self._abandoned.pop(block, None)
        if block in self._live:
            self._free(block)

    def _reclaim(self) -> None:
        for block in list(self._abandoned):
            self._free_leased(block)
        for use in [use for use in self._waiting_for if use.done]:
            for block in self._waiting_for.pop(use):
                if not self._wait_for_next_use(block):
                    self._make_hole(block, self._pending.pop(block))

    def _wait_for_next_use(self, block: Allocation) -> bool:
        """Queue the block behind one use that has not happened yet. False if there is none."""
        use = next((use for use in block.uses.values() if not use.done), None)
        if use is not None:
            self._waiting_for[use].append(block)
        return use is not None

    def _make_hole(self, block: Allocation, chunk: Chunk) -> None:
        hole = chunk.free_list.add(chunk, block.offset, block.size)
        reports.freed(self, block, hole)
        if self.release_on_free and self.may_release and hole.size == chunk.size:
            self._release(chunk)
        elif self._idle_pages and self._idle_pages.freed(chunk.rank, block.size):
            self._idle_pages.give_back(self._chunks, self._free_lists.values())

    def _release_idle_chunks(self) -> int:
        reports.introduce(self)
        before = self.reserved
        self._guard.run_waiting()
        self._reclaim()
        idle = [chunk for holes in self._free_lists.values() for chunk in holes.idle.values()]
        for chunk in sorted(idle, key=lambda chunk: chunk.number) if self.may_release else ():
            self._release(chunk)
        return before - self.reserved

    def _release(self, chunk: Chunk) -> None:
        chunk.free_list.remove(Hole(chunk.size, chunk.rank, 0))
        del self._chunks[chunk.rank], self._bytes[chunk.rank]
        self.reserved -= chunk.size
        reports.released(self, chunk)

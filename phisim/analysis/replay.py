"""Running a recording's requests through a pool again, to see what would have happened.

The pool makes every decision itself. It is told what the program did (requests, frees and
releases of idle segments) and what the driver did (the address of each new segment). The recorded
address of a block serves only to tell which block a free means, and to keep the score.
"""

import contextvars
import weakref
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from phisim._support import progress
from phisim.errors import ResourceExhausted
from phisim.memory import reports
from phisim.memory.policies import AutoGrowthPool, CachingPool
from phisim.memory.pool import Allocation, Pool
from phisim.memory.sources import Ledger
from phisim.trace import events, recorder
from phisim.trace.events import BlockInfo, ChunkInfo, Event, OutOfMemory, PoolState
from phisim.trace.source import on_behalf_of

POLICIES = ("pytorch", "paddle")


class Settings(NamedTuple):
    policy: str
    chunk_size: int | None  # None for the policy's own.
    capacity: int | None


@dataclass
class Outcome:
    pool: Pool
    completed: int = 0
    same_address: int = 0
    failures_avoided: int = 0
    failures_repeated: int = 0
    stopped_by: OutOfMemory | None = None  # A request that the real run had met.
    is_repacked: bool = False
    peak_allocated: int = 0  # Unlike the pool's own, it leaves out blocks that wait for a stream.


class _Driver(Ledger):
    """Gives a new segment the address that it really got, if that is free, and else a fresh one."""

    def __init__(self, chunks: Sequence[ChunkInfo]) -> None:
        # Fresh addresses lie above all recorded ones, so that none matches by chance.
        self.next_address = max((chunk.address + chunk.size for chunk in chunks), default=2**32)
        self.recorded: ChunkInfo | None = None
        self._handed_out: list[
            tuple[int, int, weakref.ref[_Reservation]]
        ] = []  # Sorted, and disjoint.

    def reserve(self, size: int, alignment: int) -> tuple[int, object]:
        recorded, self.recorded = self.recorded, None
        if recorded and recorded.size == size and (reservation := self.reserve_at(recorded)):
            return recorded.address, reservation
        return super().reserve(size, alignment)

    def reserve_at(self, chunk: ChunkInfo) -> "_Reservation | None":
        """None if the pool still has some of these addresses."""
        start, end = chunk.address, chunk.address + chunk.size
        position = bisect_left(self._handed_out, (end,))
        while position and self._handed_out[position - 1][1] > start:
            position -= 1
            if self._handed_out[position][2]() is not None:
                return None
            del self._handed_out[position]
        reservation = _Reservation()
        self._handed_out.insert(position, (start, end, weakref.ref(reservation)))
        return reservation


class _Reservation:
    """A stretch of addresses is taken for as long as the pool keeps this."""


def without_forced_releases(pool_events: Sequence[Event]) -> list[Event]:
    """A full device makes a request release the idle segments. Another device might not.

    Such releases have the line of the request that follows them, where empty_cache() has its own.
    """
    kept: list[Event] = []
    for event in pool_events:
        if isinstance(event, events.Reserve | OutOfMemory) and event.source.line:
            while type(kept[-1]) is events.Release and kept[-1].source == event.source:
                kept.pop()
        kept.append(event)
    return kept


def run(pool_events: Sequence[Event], settings: Settings) -> Outcome:
    # In a context of its own, so that no later event is put down to the recording's lines.
    return contextvars.copy_context().run(_run, pool_events, settings)


def _run(pool_events: Sequence[Event], settings: Settings) -> Outcome:
    state = pool_events[0]
    assert isinstance(state, PoolState)
    later = [event.chunk for event in pool_events if type(event) is events.Reserve]
    driver = _Driver([*state.chunks, *later])
    on_behalf_of.set(state.source)
    outcome = Outcome(_new_pool(settings, driver, state.place))
    try:
        blocks = None
        # Only with nothing changed are the first segments ones that this pool could have made.
        if settings.chunk_size is None and state.policy != "expandable":
            blocks = _resume(outcome.pool, driver, state)
        if blocks is None:
            outcome.is_repacked = bool(state.blocks)
            blocks = _repack(outcome.pool, state)
        reports.introduce(outcome.pool)
        with progress.tracked(pool_events, "Replaying") as each_event:
            _follow(each_event, outcome, driver, blocks, state)
    except ResourceExhausted as error:
        outcome.stopped_by = error.report
        outcome.peak_allocated = outcome.peak_allocated or outcome.pool.allocated
    return outcome


def _follow(
    each_event: Any,
    outcome: Outcome,
    driver: _Driver,
    blocks: dict[int, Allocation],
    state: PoolState,
) -> None:
    """`blocks` has the simulated block for each recorded address."""
    pool, is_releasing = outcome.pool, False
    stream_of = {chunk.number: chunk.stream for chunk in state.chunks}
    bases = {chunk.number: chunk.address for chunk in state.chunks}
    pending = {bases[b.chunk] + b.offset for b in state.blocks if b.state == "pending"}
    waiting = sum(blocks[address].size for address in pending)
    outcome.peak_allocated = pool.allocated - waiting
    for event in each_event:
        if recorder.active:
            on_behalf_of.set(event.source)
        kind = type(event)
        if kind is events.Allocate:
            request = event.block
            block = pool.allocate(request.requested, request.name, stream_of[request.chunk])
            blocks[event.address] = block
            outcome.completed += 1
            outcome.same_address += block.address == event.address
            outcome.peak_allocated = max(outcome.peak_allocated, pool.allocated - waiting)
        elif kind is events.Free and not event.hole:  # Another stream is still using it.
            pending.add(event.address)
            waiting += blocks[event.address].size
        elif kind is events.Free:
            block = blocks.pop(event.address)
            if event.address in pending:
                pending.remove(event.address)
                waiting -= block.size
            pool.free(block)
        elif kind is events.Reserve:
            driver.recorded, stream_of[event.chunk.number] = event.chunk, event.chunk.stream
        elif kind is events.Release:
            if not is_releasing:  # One empty_cache() shows as a release for each segment.
                pool.release()
        elif kind is events.OutOfMemory:
            # The program went on without this block, if it went on at all.
            try:
                block = pool.allocate(event.requested, event.name, event.stream)
                outcome.peak_allocated = max(outcome.peak_allocated, pool.allocated - waiting)
                pool.free(block)
                outcome.failures_avoided += 1
            except ResourceExhausted:
                outcome.failures_repeated += 1
        is_releasing = kind is events.Release


def _new_pool(settings: Settings, driver: _Driver, place: str) -> Pool:
    policy = CachingPool if settings.policy == "pytorch" else AutoGrowthPool
    sized: Any = {} if settings.chunk_size is None else {"chunk_size": settings.chunk_size}
    pool = policy(capacity=settings.capacity, source=driver, **sized)
    pool.place = place
    return pool


def _resume(pool: Pool, driver: _Driver, state: PoolState) -> dict[int, Allocation] | None:
    """Put the pool in the state in which the recording began; None if that does not fit."""
    if not isinstance(pool, CachingPool):
        return None
    in_chunk: dict[int, list[BlockInfo]] = defaultdict(list)
    for block in state.blocks:
        in_chunk[block.chunk].append(block)
    in_use = [chunk for chunk in state.chunks if chunk.number in in_chunk]
    for chunks in (state.chunks, in_use):
        if pool.capacity is None or sum(chunk.size for chunk in chunks) <= pool.capacity:
            return {
                block.address: block
                for chunk in chunks
                for block in pool.adopt(chunk, in_chunk[chunk.number], driver.reserve_at(chunk))
            }
    return None


def _repack(pool: Pool, state: PoolState) -> dict[int, Allocation]:
    """Allocate the first blocks afresh. The order in which they really came is not recorded."""
    chunks = {chunk.number: chunk for chunk in state.chunks}
    return {
        chunks[block.chunk].address + block.offset: pool.allocate(
            block.requested, block.name, chunks[block.chunk].stream
        )
        for block in state.blocks
    }

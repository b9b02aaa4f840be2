"""Whether a file's records could have come from a run. The views take that for granted.

Text that is only ever shown, such as a name or a place, may be anything.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phisim import dtypes
from phisim._support.arguments import LARGEST
from phisim.mechanisms.kernel_dispatch import LAYOUTS
from phisim.mechanisms.strided_memcpy import Loop
from phisim.plans.decision import Decision, ParsedKey
from phisim.plans.geometry import MAX_RANK, Shape
from phisim.plans.packing import Packing
from phisim.plans.walk import Walk, make_walk
from phisim.trace import events
from phisim.trace.events import BlockInfo, ChunkInfo, TensorInfo

_ADDRESS_SPACE = 2**62


def check(records: Sequence[Any]) -> None:
    """Raises ValueError at the first record that contradicts itself or an earlier one."""
    # Events that were cut out of a longer trace may have no pool to be checked against.
    has_pools = events.PoolState in map(type, records)
    checks = _CHECKS | (_Pools().checks if has_pools else {})
    for number, record in enumerate(records):
        if check_one := checks.get(type(record)):
            try:
                check_one(record)
            except ValueError as error:
                raise ValueError(f"record {number:,} ({type(record).__name__}) {error}") from None


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


# Pools.


class _Pools:
    """The books of every pool. Keys start with the pool's number."""

    def __init__(self) -> None:
        self.policies: dict[int, str] = {}
        self.ever_reserved: Counter[int] = Counter()
        self.chunks: dict[tuple[int, int], ChunkInfo | None] = {}  # None once it is released.
        self.occupants: Counter[tuple[int, int]] = Counter()
        self.blocks: dict[tuple[int, int], BlockInfo] = {}  # By address.
        self.checks: dict[type, Callable[[Any], object]] = {
            events.PoolState: self.begin,
            events.Reserve: lambda event: self.reserve(event.pool, event.chunk),
            events.Release: self.release,
            events.Allocate: self.allocate,
            events.Free: self.free,
            events.OutOfMemory: self.fail,
            events.Synchronize: lambda event: self.require_known(event.pool),
        }

    def require_known(self, pool: int) -> None:
        _require(pool in self.policies, "belongs to a pool that no earlier record describes")

    def begin(self, state: events.PoolState) -> None:
        _require(state.pool not in self.policies, "describes a pool for the second time")
        self.policies[state.pool] = state.policy
        for chunk in state.chunks:
            self.reserve(state.pool, chunk)
        for block in state.blocks:
            _require(block.state in ("live", "pending"), "lists a block that is not in use")
            self.place(state.pool, block)

    def reserve(self, pool: int, chunk: ChunkInfo) -> None:
        self.require_known(pool)
        _require((pool, chunk.number) not in self.chunks, "reserves a chunk for the second time")
        _require(min(chunk) >= 0 < chunk.size, "has an empty chunk, or a negative number")
        self.chunks[pool, chunk.number] = chunk
        self.ever_reserved[pool] += chunk.size
        end = max(chunk.address + chunk.size, self.ever_reserved[pool])
        _require(end <= _ADDRESS_SPACE, "reserves more than a 64-bit address can count")

    def release(self, event: events.Release) -> None:
        key = event.pool, event.chunk.number
        _require(self.chunks.get(key) == event.chunk, "releases a chunk that is not reserved")
        _require(not self.occupants[key], "releases a chunk that is in use")
        self.chunks[key] = None

    def place(self, pool: int, block: BlockInfo) -> int:
        """Returns the block's address."""
        chunk = self.chunks.get((pool, block.chunk))
        if chunk is None:
            raise ValueError("has a block in a chunk that is not reserved")
        # In an expandable segment, a block may reach on into the next chunks.
        is_expandable = self.policies[pool] == "expandable"
        room = self.ever_reserved[pool] if is_expandable else chunk.size - block.offset
        fits = 0 <= block.offset < chunk.size and 0 < block.requested <= block.size <= room
        _require(fits, "has a block that does not fit its request or its chunk")
        address = chunk.address + block.offset
        _require((pool, address) not in self.blocks, "has a block at an address that is in use")
        self.blocks[pool, address] = block
        self.occupants[pool, block.chunk] += 1
        return address

    def allocate(self, event: events.Allocate) -> None:
        address = self.place(event.pool, event.block)
        is_sound = address == event.address and event.block.state == "live" and event.hole > 0
        _require(is_sound, "has an address, a state or a hole that its block cannot have")

    def free(self, event: events.Free) -> None:
        key, block = (event.pool, event.address), event.block
        before = self.blocks.pop(key, None)
        if before is None or before[:4] != block[:4]:
            raise ValueError("frees a block that is not in use")
        if event.hole > 0 and block.state == "free":
            self.occupants[event.pool, block.chunk] -= 1
        else:
            is_deferred = (before.state, block.state, event.hole) == ("live", "pending", 0)
            _require(is_deferred, "has a state or a hole that its block cannot have")
            self.blocks[key] = block

    def fail(self, event: events.OutOfMemory) -> None:
        self.require_known(event.pool)
        is_sound = 0 < event.requested <= event.size and event.largest_hole >= 0
        _require(is_sound, "has sizes that no request can have")


# Tensors and plans.


def _check_layout(shape: Shape, strides: Shape) -> None:
    _require(len(shape) == len(strides) <= MAX_RANK, "has strides that do not match its shape")
    count = math.prod(filter(None, shape))
    span = sum(abs((n - 1) * stride) for n, stride in zip(shape, strides, strict=True))
    # An empty tensor reaches no byte, whatever its strides, and nor does one with a dim of -1.
    is_within = abs(count) <= LARGEST // 16 and (min(shape, default=1) <= 0 or span <= LARGEST // 4)
    _require(is_within, "reaches further than a 64-bit address can count")


def _check_tensors(*tensors: TensorInfo | None) -> None:
    for tensor in filter(None, tensors):
        _require(tensor.itemsize == _itemsize(tensor.dtype), "has a wrong dtype or itemsize")
        _require((tensor.shape is None) == (tensor.strides is None), "has half of a layout")
        _check_layout(tensor.shape or (), tensor.strides or ())
        numbers = (tensor.id, abs(tensor.offset), tensor.holder_address, tensor.holder_size)
        _require(0 <= min(numbers) <= max(numbers) <= LARGEST, "has a number that is out of range")
        if tensor.values:
            shape = tensor.shape or ()
            has_each = min(shape, default=1) > 0 and math.prod(shape) == len(tensor.values)
            _require(has_each, "has values that do not match its shape")


def _itemsize(dtype: str) -> int | None:
    return dtypes.named(dtype).itemsize if dtype in dtypes.ALL else None


def _check_walk(walk: Walk) -> None:
    layouts = (walk.shape, walk.src_strides, walk.dst_strides)
    for strides in layouts[1:]:
        _check_layout(walk.shape, strides)
    is_sized = 1 <= walk.itemsize <= 16 and min(walk.shape, default=0) >= 0
    is_near = max(abs(walk.src_origin), abs(walk.dst_origin)) <= LARGEST
    _require(is_sized and is_near, "has a number that is out of range")
    found = walk.starting_at(0, 0)
    if walk.strategy == "axis":
        _require(_is_along_an_axis(walk), "has loops that do not follow from its shape")
        return
    if walk.strategy == "tiled":
        # Any tile is sound, and any order of loops: the best ones may change between versions.
        if tile := walk.tile:
            has_loops = tile.row_loops + tile.column_loops <= len(walk.loops)
            is_sized = min(tile) > 0 and tile.rows * tile.columns <= 2**32 and all(walk.shape)
            _require(has_loops and is_sized, "has a tile that does not fit")
        found = replace(found, strategy="merged", tile=None)
    planned = make_walk(*layouts, walk.itemsize, "rows" if walk.strategy == "rows" else "merged")
    if walk.tile and sorted(found.loops) == sorted(planned.loops):
        found = replace(found, loops=planned.loops)
    _require(found == planned, "has loops that do not follow from its shape")


def _is_along_an_axis(walk: Walk) -> bool:
    """The axis is not stored, so each is tried."""
    for axis in range(len(walk.shape)):
        run_bytes = math.prod(walk.shape[axis:]) * walk.itemsize
        trips = math.prod(walk.shape[:axis]) if run_bytes else 0
        step = walk.loops[0].dst_step if walk.loops else 0
        if (walk.loops, walk.run_bytes) == ((Loop(trips, run_bytes, step),), run_bytes):
            is_plain = not (walk.tile or walk.src_shift or walk.dst_shift)
            return is_plain and 0 <= trips * step <= LARGEST
    return False


def _check_copy(copy: events.Copy) -> None:
    _require(len(copy.walks) == len(copy.sources), "needs one walk for each source")
    _check_tensors(copy.dst, *copy.sources)


def _check_packing(plan: Packing) -> None:
    _require(len(plan.lengths) == len(plan.slots), "needs one slot for each tensor")
    fits = all(0 <= n <= slot for n, slot in zip(plan.lengths, plan.slots, strict=True))
    is_sized = min(plan.itemsize, plan.alignment) > 0 and plan.nbytes <= LARGEST
    _require(fits and is_sized, "has sizes that no buffer can have")


def _check_packed(event: events.Coalesce | events.ContinuityCheck) -> None:
    count = len(event.inputs)
    _require(0 < count == len(event.plan.slots), "needs one slot for each tensor")
    _check_tensors(*event.inputs)
    if isinstance(event, events.Coalesce):
        _check_tensors(event.fused)
    elif event.failed_at is not None:
        _require(0 < event.failed_at <= count, "fails at an input that it does not have")


def _check_apply(run: events.Apply) -> None:
    count = len(run.plan.lengths)
    has_each = len(run.names) == count and all(len(a) == 8 * count for *_, a in run.lists)
    _require(has_each, "needs a name and an address for each tensor")
    _check_tensors(*run.first_seen)
    if run.observed:
        has_each = len(run.observed) == 24 * run.plan.block_count
        _require(has_each, "needs a worker and two times for each block")
        _require(np.frombuffer(run.observed, "<i8").min() >= 0, "has a negative worker or time")


def _check_exchange(exchange: events.Exchange) -> None:
    plan = exchange.plan
    _require(len(exchange.names) == len(plan.lengths), "needs a name for each tensor")
    _require(0 <= exchange.rank < plan.ranks and exchange.sent >= 0, "has a number out of range")


def _check_versions(change: events.VersionChange) -> None:
    has_each = 0 < len(change.names) == len(change.counter_ids) == len(change.versions)
    _require(has_each, "needs a counter and a version for each name")


def _check_key(key: ParsedKey) -> None:
    bits = key.backend_bits.bit_length()
    is_sound = key.leading_zeros == 32 - bits and max(bits, 1) <= len(key.bit_names) <= 32
    _require(is_sound and key.backend_bits >= 0, "has bits that do not match their names or count")
    for _, traits, its_bits in key.arguments:  # The view works the key out from these again.
        is_known = traits.layout in LAYOUTS and 0 <= its_bits < 2 ** len(key.bit_names)
        _require(is_known, "has an argument of an unknown layout or backend")


def _check_decision(decision: Decision) -> None:
    _require(0 < len(decision.lookups) <= 16, "has no lookup, or more than a ladder has rungs")
    kinds = {transform.kind for transform in decision.transforms}
    _require(kinds <= {"contiguous", "layout", "cast", "place"}, "has an unknown transform")


# A LaunchPlan or a ShardPlan checks itself, and a Source or a Note is only text.
_CHECKS: dict[type, Callable[[Any], object]] = {
    Walk: _check_walk,
    Packing: _check_packing,
    ParsedKey: _check_key,
    Decision: _check_decision,
    events.TensorChange: lambda change: _check_tensors(change.tensor, change.other),
    events.VersionChange: _check_versions,
    events.Copy: _check_copy,
    events.Coalesce: _check_packed,
    events.ContinuityCheck: _check_packed,
    events.Apply: _check_apply,
    events.Exchange: _check_exchange,
}

"""Everything that a trace can hold. These classes are also the schema of the file format."""

from dataclasses import dataclass
from typing import NamedTuple

from phisim._support import words
from phisim.mechanisms.dense_tensor import calc_strides
from phisim.plans.decision import Decision
from phisim.plans.launches import LaunchPlan
from phisim.plans.packing import Packing
from phisim.plans.shards import ShardPlan
from phisim.plans.walk import Walk

MOST_VALUES = 256


@dataclass(frozen=True, slots=True)
class Source:
    """The line of user code behind an event, and the phisim call that it made."""

    call: str
    file: str  # A base name, or "cell" in a notebook.
    line: int
    code: str

    @property
    def is_from_snapshot(self) -> bool:
        """A snapshot does not have the line's text, so its `code` only says where the line is."""
        return self.code.startswith(f"{self.file}:{self.line} ")


class TensorInfo(NamedTuple):
    """A tensor at one moment. The ids tell which tensors, holders and counters are the same."""

    id: int
    name: str | None
    shape: tuple[int, ...] | None
    strides: tuple[int, ...] | None
    dtype: str
    itemsize: int
    offset: int
    lod: tuple[tuple[int, ...], ...]
    counter_id: int
    version: int
    # The rest is unset while the tensor has no holder.
    holder_id: int | None = None
    holder_address: int = 0
    holder_size: int = 0
    place: str | None = None
    # The holder's chunk, and its offset there. None for another library's memory.
    chunk: int | None = None
    chunk_offset: int = 0
    # The elements in row-major order, as text: only for small tensors that were fully written.
    values: tuple[str, ...] | None = None

    @property
    def address(self) -> int:
        return self.holder_address + self.offset

    def where(self, past: int = 0) -> str:
        """The address, or one that many bytes past it, in a form that is the same in every run."""
        if self.chunk is None:
            return f"byte {self.offset + past:,} of its buffer"
        return words.in_chunk(self.chunk, self.chunk_offset + self.offset + past)


class BlockInfo(NamedTuple):
    chunk: int
    offset: int
    size: int
    requested: int
    name: str | None
    state: str  # "live", "pending" (freed, but a stream may still use it) or "free"


class ChunkInfo(NamedTuple):
    number: int
    address: int
    size: int
    stream: int


@dataclass(frozen=True, slots=True)
class Event:
    source: Source


@dataclass(frozen=True, slots=True)
class PoolEvent(Event):
    pool: int


@dataclass(frozen=True, slots=True)
class PoolState(PoolEvent):
    """A pool as the trace first met it."""

    place: str
    policy: str
    alignment: int
    capacity: int | None
    chunks: tuple[ChunkInfo, ...]
    blocks: tuple[BlockInfo, ...]  # Those that are not free.


@dataclass(frozen=True, slots=True)
class Reserve(PoolEvent):
    """The pool took a new chunk from the device."""

    chunk: ChunkInfo


@dataclass(frozen=True, slots=True)
class Release(PoolEvent):
    """The pool gave an idle chunk back."""

    chunk: ChunkInfo


@dataclass(frozen=True, slots=True)
class Allocate(PoolEvent):
    block: BlockInfo
    address: int
    hole: int  # The size of the free block that it was cut from.


@dataclass(frozen=True, slots=True)
class Free(PoolEvent):
    """A block was let go. A block that is left "pending" gets a second event when it is free."""

    block: BlockInfo
    address: int
    hole: int  # The size of the free block that it became part of; 0 while it is pending.


@dataclass(frozen=True, slots=True)
class OutOfMemory(PoolEvent):
    name: str | None
    requested: int
    size: int  # The request, rounded.
    free_total: int  # In holes, and not yet reserved.
    largest_hole: int
    unreserved: int | None  # None if the pool has no capacity and the machine itself refused.
    pins: tuple[BlockInfo, ...]  # The blocks that keep chunks with holes from being released.
    stream: int = 0

    def about_free_space(self) -> str:
        outside = (
            f" ({words.size(self.unreserved)} of it not yet reserved)" if self.unreserved else ""
        )
        return (
            f"{words.size(self.free_total)} is free in total{outside}, and the largest hole is"
            f" {words.size(self.largest_hole)}."
        )

    def about_pins(self, names: str) -> str:
        has_holes = self.free_total > (self.unreserved or 0)
        return f"The holes are pinned by {names}." if has_holes else f"The rest is held by {names}."


@dataclass(frozen=True, slots=True)
class Synchronize(PoolEvent):
    """The work on one stream, or on all of them, has finished."""

    stream: int | None


@dataclass(frozen=True, slots=True)
class TensorChange(Event):
    """A tensor was made, or its holder, layout or version counter changed."""

    action: str  # The name of the member that did it.
    tensor: TensorInfo
    other: TensorInfo | None  # What it is a view of, or now shares something with.
    note: str


@dataclass(frozen=True, slots=True)
class VersionChange(Event):
    """Version counters went up by one."""

    names: tuple[str | None, ...]  # Of the tensors that were written.
    counter_ids: tuple[int, ...]
    versions: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Dispatch(Event):
    decision: Decision


class Execution(NamedTuple):
    """How a plan was really run. If it was neither merged nor reordered, just as it is drawn."""

    executor: str  # "stepwise", "numpy", "numba" or "cuda"
    calls: int  # The memcpys, block calls or kernel launches that it made.
    threads: int  # The most host threads that took part.
    merged: bool  # Whether a call did the work of several runs, or of several launches.
    reordered: bool  # Whether runs or blocks may have gone in another order than the plan's.
    method: str

    @property
    def backend(self) -> str:
        """The executor, as `ps.use_backend` calls it."""
        return "cpu" if self.executor in ("numpy", "numba") else self.executor


@dataclass(frozen=True, slots=True)
class Copy(Event):
    """One walk ran from each source into `dst`. Offsets count from the tensors' addresses."""

    walks: tuple[Walk, ...]
    dst: TensorInfo
    sources: tuple[TensorInfo, ...]
    backend: str
    note: str
    execution: Execution | None = None  # None in a trace of format 1.


@dataclass(frozen=True, slots=True)
class Coalesce(Event):
    plan: Packing
    inputs: tuple[TensorInfo, ...]
    fused: TensorInfo

    @property
    def views(self) -> list[TensorInfo]:
        """Each input's slot in the fused buffer."""
        return [
            self.fused._replace(
                name=x.name, shape=x.shape, strides=calc_strides(x.shape or ()), offset=offset
            )
            for x, offset in zip(self.inputs, self.plan.byte_offsets, strict=True)
        ]


@dataclass(frozen=True, slots=True)
class ContinuityCheck(Event):
    plan: Packing  # Where the tensors would be if they were packed.
    inputs: tuple[TensorInfo, ...]
    failed_at: int | None


class ListInfo(NamedTuple):
    """One list of a multi-tensor call."""

    role: str
    dtype: str
    written: bool
    addresses: bytes  # One little-endian int64 for each tensor.


class StridedInfo(NamedTuple):
    """A tensor whose i-th element is not at position i: it is the i-th in this layout."""

    list_id: int
    tensor_id: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Apply(Event):
    """Every launch of a plan ran one kernel."""

    plan: LaunchPlan
    kernel: str
    names: tuple[str | None, ...]
    lists: tuple[ListInfo, ...]
    strided: tuple[StridedInfo, ...]
    place: str
    backend: str
    note: str
    # Under record(observe=True): little-endian int64 rows of (worker, start, end), one for each
    # block. A worker is a thread or an SM, and times are nanoseconds since the first start.
    observed: bytes | None
    execution: Execution | None = None
    # The DenseTensors of each list that the trace sees for the first time. They may be older than
    # it, and then no other event tells of them.
    first_seen: tuple[TensorInfo, ...] = ()


@dataclass(frozen=True, slots=True)
class Exchange(Event):
    """One rank's part in sending every bucket of a plan."""

    collective: str  # "all-reduce", "reduce-scatter", "all-gather" or "broadcast"
    plan: ShardPlan
    dtype: str
    names: tuple[str | None, ...]
    rank: int
    sent: int  # The bytes that it gave MPI, counted once for each other rank that got them.


@dataclass(frozen=True, slots=True)
class Note(Event):
    """Something that a call decided, such as skipping a step."""

    text: str

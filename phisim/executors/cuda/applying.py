"""Multi-tensor apply on a GPU. The host queues the work, and waits only to observe it."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array, DType
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.executors import Job, Outcome, tables
from phisim.executors.cuda import scalars as sending
from phisim.executors.cuda import sources
from phisim.executors.later import Later, Stored
from phisim.memory.cuda import Card
from phisim.memory.device import current_gpu_queue
from phisim.memory.gpu_stream import GpuQueue, KeptTable, Use
from phisim.plans.launches import MAX_CHUNKS, MAX_TENSORS, Launch, LaunchPlan
from phisim.plans.program import Program
from phisim.trace.events import Execution

PARAMETER_LIMIT = 4096


class Apply:
    def __init__(self, job: Job) -> None:
        self.program, self.plan, self.place = job.program, job.plan, job.place
        self.rows_of = job.rows_of
        self.capacity = capacity_for(job.plan.max_tensors, job.plan.max_chunks)
        kind = sources.table_dtype(*self.capacity)
        self.tables = [_table(launch, kind) for launch in job.plan.launches]
        self.real = np.dtype(sources.norm_dtype(job.program))

        # What no call changes: where each tensor's blocks start, where all do, and the layouts.
        layout_of, layouts = tables.layouts(job)
        bounds = np.append(job.plan.first_block, [0, job.plan.block_count])
        self.constants = bounds.tobytes() + _with_divisors(layouts).tobytes()
        rows = layout_of[:-1]
        self.layout_offsets = np.where(rows, bounds.nbytes + rows * sources.LAYOUT.itemsize, 0)
        self.reach = _reach(job, rows, layouts)
        self.kept_constants, self.kept_tensors, self.kept_scalars = (KeptTable() for _ in range(3))
        self.last: tuple[Any, bytes, Use] = None, b"", Use()

    def execution(self) -> Execution:
        return Execution("cuda", len(self.tables), 1, False, True, "a grid for each table")

    def run(self, addresses: bytes, scalars: Sequence[Any], observe: bool) -> Outcome:
        """After the program's scalars comes one more. If it is false, no element is touched."""
        plan, queue = self.plan, current_gpu_queue(self.place)
        assert queue is not None
        kernel = _compiled(queue.card, self.program, *self.capacity)
        constants = self.kept_constants.on(queue, self.constants)
        pointers, use = self._tensors(self.rows_of(addresses), constants[0])
        tensors = self.kept_tensors.on(queue, pointers)
        sent = sending.send(queue, scalars, len(plan.lengths), self.kept_scalars)

        squares_bytes = plan.block_count * len(self.program.norms) * 3 * self.real.itemsize
        observed_bytes = plan.block_count * 7 * 8 * observe
        squares, observed = (
            queue.scratch(n) if n else (0, None) for n in (squares_bytes, observed_bytes)
        )
        fields = (
            tensors[0],
            sent.address,
            squares[0],
            observed[0],
            plan.chunk_size,
            len(scalars) - 1,
        )
        call = np.array([fields], sources.CALL)
        with queue.in_order(use):
            for launch, table in zip(plan.launches, self.tables, strict=True):
                queue.launch(kernel, launch.grid, plan.block_dim, table, call)

        times = _checked(queue.download(observed[0], observed_bytes), plan) if observe else None
        return Outcome(Norms(self, queue, squares, constants), times)

    def _tensors(self, addresses: Array, constants: int) -> tuple[bytes, Use]:
        """The table of `Tensor`s, and the stretch of memory in which each list lies."""
        key, last = (addresses.tobytes(), constants), self.last
        if last[0] != key:
            layouts = np.where(self.layout_offsets, constants + self.layout_offsets, 0)
            lows, highs = addresses + self.reach
            spans = list(zip(lows.min(axis=1).tolist(), highs.max(axis=1).tolist(), strict=True))
            use = Use(tuple(spans), tuple(spans[k] for k, _ in self.program.stores))
            last = self.last = key, np.stack([addresses.T, layouts.T], axis=-1).tobytes(), use
        return last[1:]


class Norms(NamedTuple):
    """Each block's sums of squares, in device memory. Stage two runs there too."""

    apply: Apply
    queue: GpuQueue
    squares: tuple[int, object]
    bounds: tuple[int, object]

    def by_tensor(self) -> list[Later]:
        count = len(self.apply.plan.lengths)
        return self._finish(self.bounds[0], (count,))

    def together(self) -> list[Later]:
        return self._finish(self.bounds[0] + self.apply.plan.first_block.nbytes, ())

    def _finish(self, bounds: int, shape: tuple[int, ...]) -> list[Later]:
        queue, norm_count, count = self.queue, len(self.apply.program.norms), max(shape, default=1)
        kernel = _finisher(queue.card, self.apply.real, norm_count)
        start, memory = queue.scratch(8 * count * norm_count)
        queue.launch(kernel, count, sources.SMALL_BLOCK, self.squares[0], bounds, start)
        return [Stored(queue, start + 8 * count * k, shape, memory) for k in range(norm_count)]


def capacity_for(max_tensors: int, max_chunks: int) -> tuple[int, int]:
    """The size of table to compile for. Smaller limits share the usual one, and so its kernel."""
    if max_tensors <= MAX_TENSORS and max_chunks <= MAX_CHUNKS:
        return MAX_TENSORS, MAX_CHUNKS
    nbytes = sources.table_dtype(max_tensors, max_chunks).itemsize + sources.CALL.itemsize
    if nbytes > PARAMETER_LIMIT:
        raise InvalidArgument(
            f"A table for {max_tensors} tensors and {max_chunks:,} blocks makes {nbytes:,} bytes of"
            f" kernel parameters, and the limit is {PARAMETER_LIMIT:,}. Lower max_tensors or"
            " max_chunks."
        )
    return max_tensors, max_chunks


def _table(launch: Launch, kind: DType) -> Array:
    table = np.zeros(1, kind)
    for name in ("start_tensor_id", "start_chunk_id", "start_block"):
        table[name] = getattr(launch, name)
    for name in ("offsets", "chunk_ids", "tensor_ids"):
        column = getattr(launch, name)
        table[name][0, : len(column)] = column
    return table


def _with_divisors(layouts: Array) -> Array:
    """The rows of `tables.layouts` as the `Layout`s of elements.cu."""
    result = np.zeros(len(layouts), sources.LAYOUT)
    result["rank"], result["axes"]["stride"] = layouts[:, 0], layouts[:, 2::2]
    sizes, which = np.unique(layouts[:, 1::2], return_inverse=True)
    divisors = np.array([sources.divisor(size, 64) for size in sizes.tolist()], np.uint64)
    result["axes"]["size"] = divisors[which]
    return result


def _reach(job: Job, rows: Array, layouts: Array) -> Array:
    """From each tensor's address to its lowest byte, and to just past its highest."""
    itemsizes = np.array([[dtypes.named(name).itemsize] for name in job.program.list_dtypes])
    ends = (layouts[:, 1::2] - 1) * layouts[:, 2::2]
    lows, highs = ends.clip(max=0).sum(axis=1)[rows], ends.clip(min=0).sum(axis=1)[rows]
    return np.stack([lows, np.where(rows, highs + itemsizes, itemsizes * job.plan.lengths)])


@cache
def _compiled(card: Card, program: Program, max_tensors: int, max_chunks: int) -> Any:
    return card.compile(sources.functor_source(program, max_tensors, max_chunks), "multi_tensor")


@cache
def _finisher(card: Card, real: DType, norm_count: int) -> Any:
    return card.compile(sources.finish_source(real.name, norm_count), "finish_norms")


def _checked(raw: Array, plan: LaunchPlan) -> Array:
    """What the blocks wrote down about themselves, once it is seen to agree with the plan."""
    rows = raw.view(np.int64).reshape(-1, 7)
    for block in np.flatnonzero((rows[:, :4] != plan.blocks).any(axis=1))[:1].tolist():
        raise PreconditionNotMet(
            f"Block {block} reports (tensor, chunk, offset, size) = {rows[block, :4].tolist()}, but"
            f" the plan says {plan.blocks[block].tolist()}. This is a fault in phisim or in the"
            " GPU."
        )
    return rows[:, 4:].copy()

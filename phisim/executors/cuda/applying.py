"""Multi-tensor apply on a GPU."""

from functools import cache
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.executors import Job, Outcome, tables
from phisim.executors.cuda import sources
from phisim.memory.cuda import Card
from phisim.memory.device import current_gpu_queue
from phisim.memory.gpu_stream import GpuQueue
from phisim.plans.launches import MAX_CHUNKS, MAX_TENSORS, LaunchPlan
from phisim.plans.program import Program
from phisim.trace.events import Execution

PARAMETER_LIMIT = 4096


class Apply:
    def __init__(self, job: Job) -> None:
        self.job, self.layouts, self.tables = job, tables.layouts(job), _tables(job.plan)

    def execution(self) -> Execution:
        return Execution(
            "cuda", self.job.plan.launch_count, 1, False, True, "a grid for each table"
        )

    def run(self, addresses: Array, scalars: tuple[Array, ...], observe: bool) -> Outcome:
        queue = current_gpu_queue(self.job.place)
        assert queue is not None
        with queue.in_order():
            return self._run(queue, addresses, tables.packed_scalars(scalars), observe)

    def _run(self, queue: GpuQueue, addresses: Array, scalars: Array, observe: bool) -> Outcome:
        plan, program = self.job.plan, self.job.program
        capacity, launch_tables = self.tables
        real = np.dtype(sources.norm_dtype(program))
        kernel = _compiled(queue.card, program, *capacity)

        # One buffer: what goes up (tensors, layouts, scalars), and room for what comes back.
        layout_of, layouts = self.layouts
        sizes = [
            16 * addresses.size,
            layouts.nbytes,
            scalars.nbytes,
            56 * plan.block_count * observe,
        ]
        sizes.append(plan.block_count * len(program.norms) * 3 * real.itemsize)
        start, _memory = queue.card.scratch(sum(sizes), queue.stream)
        at_tensors, at_layouts, at_scalars, at_observed, at_squares = (
            start + np.cumsum([0, *sizes[:-1]])
        ).tolist()
        layout_addresses = np.where(
            layout_of[:-1], at_layouts + layout_of[:-1] * layouts.strides[0], 0
        )
        tensors = np.stack([addresses.T, layout_addresses.T], axis=-1)
        upload = np.concatenate([tensors.ravel(), layouts.ravel(), scalars])
        # CUDA stages pageable memory in a buffer of its own, so nothing need wait.
        queue.memcpy(start, upload.ctypes.data, upload.nbytes)

        call = np.array(
            [(at_tensors, at_scalars, at_squares, at_observed * observe, plan.chunk_size)],
            sources.CALL,
        )
        for launch, table in zip(plan.launches, launch_tables, strict=True):
            queue.card.launch(kernel, launch.grid, plan.block_dim, (table, call), queue.stream)

        squares = (
            queue.download(at_squares, sizes[-1])
            .view(real)
            .reshape(plan.block_count, len(program.norms), 3)
        )
        observed = _checked(queue.download(at_observed, sizes[-2]), plan) if observe else None
        return Outcome(_norms(squares, sources.NORM_RANGES[real.name][1]), observed)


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


def _tables(plan: LaunchPlan) -> tuple[tuple[int, int], list[Array]]:
    capacity = capacity_for(plan.max_tensors, plan.max_chunks)
    packed = []
    for launch in plan.launches:
        table = np.zeros(1, sources.table_dtype(*capacity))
        for name in ("start_tensor_id", "start_chunk_id", "start_block"):
            table[name] = getattr(launch, name)
        for name in ("offsets", "chunk_ids", "tensor_ids"):
            column = getattr(launch, name)
            table[name][0, : len(column)] = column
        packed.append(table)
    return capacity, packed


@cache
def _compiled(card: Card, program: Program, max_tensors: int, max_chunks: int) -> Any:
    return card.compile(sources.functor_source(program, max_tensors, max_chunks), "multi_tensor")


def _norms(squares: Array, scale: float) -> Array:
    """Each block's norm, from its sums of huge, ordinary and tiny squares."""
    with np.errstate(all="ignore"):
        huge, ordinary, tiny = np.sqrt(squares.astype(np.float64)).T
        return np.where(
            np.isnan(ordinary), np.nan, np.hypot(np.hypot(huge * scale, ordinary), tiny / scale)
        )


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

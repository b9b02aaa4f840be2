"""Multi-tensor apply on a GPU."""

from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np

from phisim.dtypes import Array, DType
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.executors import Job, Outcome, norms, tables
from phisim.executors.cuda import sources
from phisim.memory.cuda import Card
from phisim.memory.device import current_gpu_queue
from phisim.memory.gpu_stream import GpuQueue
from phisim.plans.launches import MAX_CHUNKS, MAX_TENSORS, Launch, LaunchPlan
from phisim.plans.program import Program
from phisim.trace.events import Execution

PARAMETER_LIMIT = 4096


class Apply:
    def __init__(self, job: Job) -> None:
        self.program, self.plan, self.place = job.program, job.plan, job.place
        self.layout_of, self.layouts = tables.layouts(job)
        self.capacity = capacity_for(job.plan.max_tensors, job.plan.max_chunks)
        kind = sources.table_dtype(*self.capacity)
        self.tables = [_table(launch, kind) for launch in job.plan.launches]

    def execution(self) -> Execution:
        return Execution("cuda", len(self.tables), 1, False, True, "a grid for each table")

    def run(self, addresses: Array, scalars: tuple[Array, ...], observe: bool) -> Outcome:
        queue = current_gpu_queue(self.place)
        assert queue is not None
        with queue.in_order():
            return self._run(queue, addresses, tables.packed_scalars(scalars), observe)

    def _run(self, queue: GpuQueue, addresses: Array, scalars: Array, observe: bool) -> Outcome:
        plan, layouts, rows = self.plan, self.layouts, self.layout_of[:-1]
        kernel = _compiled(queue.card, self.program, *self.capacity)
        real, norm_count = np.dtype(sources.norm_dtype(self.program)), len(self.program.norms)
        observed_bytes = plan.block_count * 7 * 8 if observe else 0
        squares_bytes = plan.block_count * norm_count * 3 * real.itemsize

        # One buffer: what goes up (tensors, layouts, scalars), and room for what comes back.
        sizes = 2 * addresses.nbytes, layouts.nbytes, scalars.nbytes, observed_bytes
        start, _memory = queue.card.scratch(sum(sizes) + squares_bytes, queue.stream)
        at_layouts, at_scalars, at_observed, at_squares = (start + n for n in accumulate(sizes))
        layout_addresses = np.where(rows, at_layouts + rows * layouts.strides[0], 0)
        tensors = np.stack([addresses.T, layout_addresses.T], axis=-1)
        upload = np.concatenate([tensors.ravel(), layouts.ravel(), scalars])
        # CUDA stages pageable memory in a buffer of its own, so nothing need wait.
        queue.memcpy(start, upload.ctypes.data, upload.nbytes)

        fields = start, at_scalars, at_squares, at_observed * observe, plan.chunk_size
        call = np.array([fields], sources.CALL)
        for launch, table in zip(plan.launches, self.tables, strict=True):
            queue.card.launch(kernel, launch.grid, plan.block_dim, (table, call), queue.stream)

        squares = queue.download(at_squares, squares_bytes).view(real)
        observed = _checked(queue.download(at_observed, observed_bytes), plan) if observe else None
        return Outcome(norms.by_block(squares.reshape(plan.block_count, norm_count, 3)), observed)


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


@cache
def _compiled(card: Card, program: Program, max_tensors: int, max_chunks: int) -> Any:
    return card.compile(sources.functor_source(program, max_tensors, max_chunks), "multi_tensor")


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

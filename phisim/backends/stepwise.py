"""The back end to read first. It follows a plan run by run and block by block, with NumPy."""

import time
from functools import lru_cache
from typing import Any

import numpy as np

from phisim import dtypes
from phisim.backends import norms
from phisim.backends.base import Addresses, Job, Outcome
from phisim.dtypes import Array
from phisim.memory.sources import array_at, bytes_at
from phisim.plans.program import TRANSCENDENTAL, Step
from phisim.plans.walk import Walk

_RUNS_AT_ONCE = 2**14
_SHORT_RUN = 1024
_ELEMENTS_AT_ONCE = 128 * norms.LANES


class Stepwise:
    name = "stepwise"

    def copy(self, walks: tuple[Walk, ...], dst: int, sources: Addresses) -> None:
        for walk, src in zip(walks, map(int, sources), strict=True):
            if walk.nbytes == 0:
                continue
            copy_runs = (
                _copy_short_runs if walk.loops and walk.run_bytes < _SHORT_RUN else _copy_runs
            )
            for start in range(0, len(walk), _RUNS_AT_ONCE):
                copy_runs(walk, start, dst, src)

    def apply(self, job: Job) -> Outcome:
        plan = job.arrangement.plan
        strided = {(each.list_id, each.tensor_id): each for each in job.arrangement.strided}

        def elements(list_id: int, tensor_id: int) -> Any:
            """A tensor's elements as one row that can be sliced, whatever its strides."""
            address = int(job.addresses[list_id, tensor_id])
            dtype = dtypes.named(job.program.list_dtypes[list_id])
            if layout := strided.get((list_id, tensor_id)):
                byte_strides = tuple(stride * dtype.itemsize for stride in layout.strides)
                return array_at(address, layout.shape, dtype, byte_strides).flat
            return array_at(address, (plan.lengths[tensor_id],), dtype)

        block_norms = np.zeros((len(job.program.norms), plan.block_count))
        observed = np.zeros((plan.block_count, 3), np.int64) if job.observe else None
        with np.errstate(all="ignore"):  # A kernel makes NaN and infinity in silence.
            for launch in plan.launches:
                for block, row in enumerate(launch.blocks.tolist(), launch.start_block):
                    tensor_id, chunk_id, _, size = row
                    started = time.perf_counter_ns()
                    tensors = [elements(i, tensor_id) for i in range(len(job.addresses))]
                    scalars = [s[tensor_id] if s.ndim else s for s in job.scalars]
                    start = chunk_id * plan.chunk_size
                    block_norms[:, block] = _run_block(job, tensors, scalars, start, start + size)
                    if observed is not None:
                        observed[block] = 0, started, time.perf_counter_ns()
        return Outcome(block_norms, observed)


def _copy_runs(walk: Walk, start: int, dst: int, src: int) -> None:
    """One memcpy for each run."""
    for src_offset, dst_offset, nbytes in walk.runs(start, start + _RUNS_AT_ONCE).tolist():
        bytes_at(dst + dst_offset, nbytes)[:] = bytes_at(src + src_offset, nbytes)


def _copy_short_runs(walk: Walk, start: int, dst: int, src: int) -> None:
    """The same runs in the same order, with NumPy doing the loop."""
    (src_low, src_count, src_index), (dst_low, dst_count, dst_index), run = _indices(walk, start)
    # In these arrays, item i is the run that starts at byte i.
    src_runs = array_at(src + src_low, src_count, run, (1,))
    array_at(dst + dst_low, dst_count, run, (1,))[dst_index] = src_runs[src_index]


@lru_cache(maxsize=64)
def _indices(walk: Walk, start: int) -> tuple[Any, Any, dtypes.DType]:
    def side(offsets: Array) -> tuple[int, tuple[int], Array]:
        low = int(offsets.min())
        return low, (int(offsets.max()) - low + 1,), offsets - low

    runs = walk.runs(start, start + _RUNS_AT_ONCE)
    is_word = walk.run_bytes in (1, 2, 4, 8)
    return (
        side(runs[:, 0]),
        side(runs[:, 1]),
        np.dtype(f"{'u' if is_word else 'V'}{walk.run_bytes}"),
    )


def _run_block(
    job: Job, tensors: list[Any], scalars: list[Any], start: int, end: int
) -> list[float]:
    """Run the program on elements `start` to `end` of one tensor of each list."""
    sums = np.zeros((len(job.program.norms), 3, min(end - start, norms.LANES)))
    for first in range(start, end, _ELEMENTS_AT_ONCE):
        part = slice(first, min(first + _ELEMENTS_AT_ONCE, end))
        values: list[Any] = []
        for step in job.program.steps:
            values.append(_evaluate(step, values, tensors, scalars, part))
        for list_id, step_number in job.program.stores:
            tensors[list_id][part] = values[step_number]
        for k, step_number in enumerate(job.program.norms):
            _add_squares(sums[k], values[step_number])
    # Unlike sum, cumsum is sure to add from first to last.
    return [norms.norm_from(*lanes.cumsum(axis=1)[:, -1].tolist()) for lanes in sums]


def _evaluate(
    step: Step, values: list[Any], tensors: list[Any], scalars: list[Any], part: slice
) -> Any:
    if step.op == "load":
        return tensors[step.operands[0]][part].astype(step.dtype)  # A copy: stores come later.
    if step.op == "scalar":
        return scalars[step.operands[0]]
    operands = [values[number] for number in step.operands]
    if step.op == "cast":
        return operands[0].astype(dtypes.named(step.dtype))
    if step.op in TRANSCENDENTAL:  # NumPy may take another path for a scalar.
        operands = [x if x.ndim else np.full(part.stop - part.start, x) for x in operands]
    return getattr(np, step.op)(*operands)


def _add_squares(sums: Array, values: Array) -> None:
    """Add to the lanes of the huge, ordinary and tiny sums. See `norms`."""
    ordinary = values.astype(np.float64)
    if values.dtype == np.float64:  # No float32 is huge or tiny.
        sizes = np.abs(values)
        is_huge, is_tiny = sizes > norms.HUGE, (sizes < norms.TINY) & (sizes > 0)
        for lanes, belongs, scale in (
            (sums[0], is_huge, 1 / norms.SCALE),
            (sums[2], is_tiny, norms.SCALE),
        ):
            if belongs.any():
                _add_to_lanes(lanes, np.square(np.where(belongs, values, 0) * scale))
                ordinary[belongs] = 0
    _add_to_lanes(sums[1], np.square(ordinary, out=ordinary))


def _add_to_lanes(lanes: Array, squares: Array) -> None:
    whole = len(squares) - len(squares) % len(lanes)
    rows = squares[:whole].reshape(-1, len(lanes))
    if whole:
        rows[0] += lanes
        rows.sum(axis=0, out=lanes)  # Along this axis, NumPy adds one row after another.
    lanes[: len(squares) - whole] += squares[whole:]

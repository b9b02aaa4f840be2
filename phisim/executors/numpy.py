"""Small jobs on the CPU: too many runs or blocks to do one at a time, too few to compile for."""

import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array
from phisim.executors import Addresses, Job, Outcome, norms
from phisim.executors.stepwise import evaluate
from phisim.memory.raw import array_at
from phisim.plans.walk import Walk
from phisim.trace.events import Execution


class Copy:
    def __init__(self, walks: Sequence[Walk], *places: str) -> None:
        self.layouts = [(*walk.first_run(0, 0), *_as_arrays(walk)) for walk in walks]

    def run(self, dst: int, sources: Addresses) -> None:
        for layout, src in zip(self.layouts, sources, strict=True):
            src_start, dst_start, shape, dtype, src_steps, dst_steps = layout
            source = array_at(int(src) + src_start, shape, dtype, src_steps)
            array_at(dst + dst_start, shape, dtype, dst_steps)[...] = source

    def execution(self) -> Execution:
        return Execution(
            "numpy", len(self.layouts), 1, True, True, "NumPy's own loop for each walk"
        )


def _as_arrays(walk: Walk) -> tuple[tuple[int, ...], np.dtype, tuple[int, ...], tuple[int, ...]]:
    """Each loop is an axis, and each run is one element."""
    trips, src_steps, dst_steps = zip(*walk.loops, (min(walk.run_bytes, 1), 0, 0), strict=True)
    kind = "u" if walk.run_bytes in (1, 2, 4, 8) else "V"
    return trips, np.dtype(f"{kind}{walk.run_bytes}"), src_steps, dst_steps


class Apply:
    """Each list's flat tensors are joined into one array, so a step is one NumPy call for all."""

    def __init__(self, job: Job) -> None:
        self.program, self.plan, self.rows_of = job.program, job.plan, job.rows_of
        self.lengths = np.array(job.plan.lengths)
        self.tensor_parts = [slice(*ends) for ends in pairwise(job.plan.offsets.tolist())]
        self.block_parts = [slice(at, at + size) for *_, at, size in job.plan.blocks.tolist()]
        self.last_views: tuple[bytes, list[list[Array]]] = b"", []

    def run(self, addresses: bytes, scalars: tuple[Array, ...], observe: bool) -> Outcome:
        program, lists, started = self.program, self._views(addresses), time.perf_counter_ns()
        count = self.tensor_parts[-1].stop
        for_each_element = [each.repeat(self.lengths) if each.ndim else each for each in scalars]
        sums = np.zeros((len(self.block_parts), len(program.norms), 3, norms.LANES))
        with np.errstate(all="ignore"):  # A kernel makes NaN and infinity in silence.
            values = evaluate(program, lambda k: np.concatenate(lists[k]), for_each_element, count)
            for list_id, step in program.stores:
                result = values[step] if values[step].ndim else np.full(count, values[step])
                for tensor, part in zip(lists[list_id], self.tensor_parts, strict=True):
                    tensor[...] = result[part]
            for k, step in enumerate(program.norms):
                for lanes, part in zip(sums[:, k], self.block_parts, strict=True):
                    norms.add_squares(lanes, values[step][part])
            squares = norms.totals(sums) if program.norms else sums[..., 0]
        times = np.full((len(sums), 3), (0, started, time.perf_counter_ns())) if observe else None
        return Outcome(norms.Norms(squares, self.plan), times)

    def _views(self, addresses: bytes) -> list[list[Array]]:
        """They are of raw memory, so keeping them for the next call keeps no tensor alive."""
        last = self.last_views
        if last[0] != addresses:
            kinds, shapes = (
                map(dtypes.named, self.program.list_dtypes),
                self.lengths[:, None].tolist(),
            )
            views = [
                [array_at(address, shape, kind) for address, shape in zip(row, shapes, strict=True)]
                for row, kind in zip(self.rows_of(addresses).tolist(), kinds, strict=True)
            ]
            last = self.last_views = addresses, views
        return last[1]

    def execution(self) -> Execution:
        method = "NumPy's own loops, over all blocks at once"
        return Execution("numpy", 1, 1, len(self.plan.launches) > 1, True, method)

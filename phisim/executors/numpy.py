"""Small copies on the CPU: too many runs to make one at a time, and too few to compile for."""

from collections.abc import Sequence

import numpy as np

from phisim.executors import Addresses
from phisim.memory.sources import array_at
from phisim.plans.walk import Walk
from phisim.trace.events import Execution


class Copy:
    def __init__(self, walks: Sequence[Walk], *places: str) -> None:
        self.walks = walks
        self.layouts = [_as_arrays(walk) for walk in walks]

    def run(self, dst: int, sources: Addresses) -> None:
        for walk, layout, src in zip(self.walks, self.layouts, sources, strict=True):
            shape, dtype, src_steps, dst_steps = layout
            src_start, dst_start = walk.first_run(int(src), dst)
            source = array_at(src_start, shape, dtype, src_steps)
            array_at(dst_start, shape, dtype, dst_steps)[...] = source

    def execution(self) -> Execution:
        return Execution("numpy", len(self.walks), 1, True, True, "NumPy's own loop for each walk")


def _as_arrays(walk: Walk) -> tuple[tuple[int, ...], np.dtype, tuple[int, ...], tuple[int, ...]]:
    """Each loop is an axis, and each run is one element."""
    trips, src_steps, dst_steps = zip(*walk.loops, (min(walk.run_bytes, 1), 0, 0), strict=True)
    kind = "u" if walk.run_bytes in (1, 2, 4, 8) else "V"
    return trips, np.dtype(f"{kind}{walk.run_bytes}"), src_steps, dst_steps

"""The executor to read first. It does just what the pictures show.

A copy is one memcpy for each run. A multi-tensor call is one Python call for each block, which
decodes its entry of the launch's table and has NumPy do the arithmetic on its chunk.
"""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array
from phisim.executors import Addresses, Job, Outcome, norms
from phisim.mechanisms.multi_tensor_apply import Table, decode
from phisim.memory.raw import array_at, memcpy
from phisim.plans.program import TRANSCENDENTAL, Program
from phisim.plans.walk import Walk
from phisim.trace.events import Execution

_ELEMENTS_AT_ONCE = 2048 * norms.LANES  # A larger chunk is done in parts, to need little memory.


class Copy:
    def __init__(self, walks: Sequence[Walk], *places: str) -> None:
        self.walks = walks

    def run(self, dst: int, sources: Addresses) -> None:
        for walk, src in zip(self.walks, sources, strict=True):
            for run_src, run_dst in walk.follow(int(src), dst) if walk.nbytes else ():
                memcpy(run_dst, run_src, walk.run_bytes)

    def execution(self) -> Execution:
        runs = sum(len(walk) for walk in self.walks if walk.nbytes)
        return Execution("stepwise", runs, 1, False, False, "one memcpy for each run")


class Apply:
    def __init__(self, job: Job) -> None:
        self.program, self.plan, self.rows_of = job.program, job.plan, job.rows_of
        self.strided = {(each.list_id, each.tensor_id): each for each in job.strided}

    def run(self, addresses: bytes, scalars: tuple[Array, ...], observe: bool) -> Outcome:
        rows, squares, times = self.rows_of(addresses), [], []
        with np.errstate(all="ignore"):  # A kernel makes NaN and infinity in silence.
            for launch in self.plan.launches:
                for block in range(launch.grid):
                    started = time.perf_counter_ns()
                    squares.append(self.run_block(launch.table, block, rows, scalars))
                    times.append((0, started, time.perf_counter_ns()))
        return Outcome(
            norms.Norms(np.reshape(squares, (len(times), len(self.program.norms), 3)), self.plan),
            np.array(times, np.int64).reshape(-1, 3) if observe else None,
        )

    def run_block(
        self, table: Table, block: int, addresses: Array, scalars: tuple[Array, ...]
    ) -> list[Array]:
        """Run the program on one chunk of each list, and return each norm's sums of squares."""
        program, chunk_size = self.program, self.plan.chunk_size
        tensor_id, chunk_id, _, size = decode(table, block, chunk_size)
        start, end = chunk_id * chunk_size, chunk_id * chunk_size + int(size)
        lists = enumerate(addresses[:, tensor_id].tolist())
        tensors = [self._elements(list_id, tensor_id, address) for list_id, address in lists]
        own_scalars = [scalar[tensor_id] if scalar.ndim else scalar for scalar in scalars]

        sums = [np.zeros((3, norms.LANES)) for _ in program.norms]
        for first in range(start, end, _ELEMENTS_AT_ONCE):
            part = slice(first, min(first + _ELEMENTS_AT_ONCE, end))
            load = partial(_copy_of, tensors, part)
            values = evaluate(program, load, own_scalars, part.stop - part.start)
            for list_id, step_number in program.stores:
                tensors[list_id][part] = values[step_number]
            for k, step_number in enumerate(program.norms):
                norms.add_squares(sums[k], values[step_number])
        return [norms.totals(each) for each in sums]

    def _elements(self, list_id: int, tensor_id: int, address: int) -> Any:
        """A tensor's elements as one row that can be sliced, whatever its strides."""
        dtype = dtypes.named(self.program.list_dtypes[list_id])
        if layout := self.strided.get((list_id, tensor_id)):
            byte_strides = tuple(stride * dtype.itemsize for stride in layout.strides)
            return array_at(address, layout.shape, dtype, byte_strides).flat
        return array_at(address, (self.plan.lengths[tensor_id],), dtype)

    def execution(self) -> Execution:
        blocks = self.plan.block_count
        return Execution("stepwise", blocks, 1, False, False, "one call for each block")


def evaluate(
    program: Program, load: Callable[[int], Array], scalars: Sequence[Any], count: int
) -> list[Any]:
    """Each step's value for `count` elements. `load` gives a copy of those elements of a list."""
    values: list[Any] = []
    for op, operands, dtype in program.steps:
        if op == "load":
            value = load(operands[0]).astype(dtype, copy=False)
        elif op == "scalar":
            value = scalars[operands[0]]
        elif op == "cast":
            value = values[operands[0]].astype(dtypes.named(dtype))
        else:
            inputs = [values[number] for number in operands]
            if op in TRANSCENDENTAL:  # NumPy may take another path for a scalar.
                inputs = [x if x.ndim else np.full(count, x) for x in inputs]
            value = getattr(np, op)(*inputs)
        values.append(value)
    return values


def _copy_of(tensors: list[Any], part: slice, list_id: int) -> Array:
    return np.array(tensors[list_id][part])  # Not a view: the stores come later.

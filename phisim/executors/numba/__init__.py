"""The compiled executor for host memory. It runs the same plans with Numba, on several threads."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from phisim.dtypes import Array
from phisim.executors import Addresses, Job, Outcome, tables, threads
from phisim.executors.numba import copying, elementwise, walk_table
from phisim.executors.numba.intrinsics import CLOCK
from phisim.executors.numba.jit import compile_kernel
from phisim.plans.geometry import ceil_div
from phisim.plans.program import Program
from phisim.plans.walk import Walk
from phisim.trace.events import Execution

# Waking a thread takes about as long as moving this many bytes.
_BYTES_A_THREAD = 2**18
Kernel = Callable[..., None]
_METHODS = {
    "runs": "a compiled loop of memcpys",
    "short_runs": "a compiled loop of short moves",
    "stretches": "long runs cut into pieces",
    "stepped": "vector gathers along each row",
    "interleaved": "vector gathers of whole pixels",
    "transposed": "blocks transposed in registers, which overlap at the edges",
}


class _Batch(NamedTuple):
    """The walks that one kernel runs. `members` is their positions among all the walks."""

    kernel: Kernel
    members: Array
    table: Array
    first_piece: Array
    most_threads: int


class Copy:
    def __init__(self, walks: Sequence[Walk], *places: str) -> None:
        streams = sum(walk.nbytes for walk in walks) >= walk_table.STREAMING_BYTES
        by_copier: dict[walk_table.Copier, dict[int, tuple[int, ...]]] = defaultdict(dict)
        for position, walk in enumerate(walks):
            if walk.nbytes:
                copier, row = walk_table.describe(walk, streams)
                by_copier[copier][position] = row

        self.method = " and ".join(dict.fromkeys(_METHODS[name] for name, *_ in by_copier))
        self.batches = []
        for copier, rows in by_copier.items():
            table = np.array(list(rows.values()), np.int64)
            pieces = map(ceil_div, table[:, walk_table.TILES], table[:, walk_table.TILES_A_PIECE])
            first_piece = np.array(list(accumulate(pieces, initial=0)), np.int64)
            most_threads = sum(walks[position].nbytes for position in rows) // _BYTES_A_THREAD
            kernel, members = _copy_kernel(copier), np.array(list(rows))
            self.batches.append(_Batch(kernel, members, table, first_piece, most_threads))

    def run(self, dst: int, sources: Addresses) -> None:
        addresses = np.array(sources, np.int64)
        for kernel, members, table, first_piece, most_threads in self.batches:
            threads.run(kernel, most_threads, table, first_piece, dst, addresses[members])

    def execution(self) -> Execution:
        count = threads.count_for(max((batch.most_threads for batch in self.batches), default=1))
        return Execution("numba", len(self.batches), count, True, True, self.method)


class Apply:
    """Blocks do not depend on each other, so those of all launches go out together."""

    def __init__(self, job: Job) -> None:
        self.plan, self.norm_count = job.plan, len(job.program.norms)
        self.kernel, self.layouts = _program_kernel(job.program), tables.layouts(job)
        nbytes = int(job.plan.offsets[-1]) * 4 * len(job.program.list_dtypes)
        self.most_threads = min(nbytes // _BYTES_A_THREAD, job.plan.block_count)

    def run(self, addresses: Array, scalars: tuple[Array, ...], observe: bool) -> Outcome:
        blocks = self.plan.blocks
        norms = np.zeros((self.norm_count, len(blocks)))
        times = np.zeros((len(blocks) * observe, 3), np.int64)
        arrays = addresses, *self.layouts, tables.packed_scalars(scalars), norms, times
        clock = CLOCK if observe else 0
        threads.run(self.kernel, self.most_threads, blocks, self.plan.chunk_size, *arrays, clock)
        return Outcome(norms, times if observe else None)

    def execution(self) -> Execution:
        count, merged = threads.count_for(self.most_threads), self.plan.launch_count > 1
        return Execution("numba", 1, count, merged, count > 1, "a compiled loop over the blocks")


@cache
def _copy_kernel(copier: walk_table.Copier) -> Kernel:
    source = copying.SOURCE.format(name=copier[0], arguments=", ".join(map(repr, copier[1:])))
    return compile_kernel(source, copying.SIGNATURE)


@cache
def _program_kernel(program: Program) -> Kernel:
    return compile_kernel(elementwise.source_of(program), elementwise.SIGNATURE)

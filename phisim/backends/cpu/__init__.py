"""The compiled CPU back end. It runs the stepwise back end's plans, with Numba and threads."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from phisim.backends import tables, threads
from phisim.backends.base import Addresses, Job, Outcome
from phisim.backends.cpu import copying, elementwise, walk_table
from phisim.backends.cpu.jit import compile_kernel
from phisim.dtypes import Array
from phisim.plans.geometry import ceil_div
from phisim.plans.program import Program
from phisim.plans.walk import Walk

# Waking a thread takes about as long as moving this many bytes.
_BYTES_A_THREAD = 2**18
Kernel = Callable[..., None]


class Compiled:
    name = "cpu"

    def copy(self, walks: tuple[Walk, ...], dst: int, sources: Addresses) -> None:
        addresses = np.array(sources, np.int64)
        for kernel, members, table, first_piece, most_threads in _batches(walks):
            theirs = addresses if members is None else addresses[members]
            threads.run(kernel, most_threads, table, first_piece, dst, theirs)

    def apply(self, job: Job) -> Outcome:
        plan, kernel = job.arrangement.plan, _program_kernel(job.program)
        norms = np.zeros((len(job.program.norms), plan.block_count))
        arrays = (
            job.addresses,
            *tables.layouts(job.arrangement, job.program.list_dtypes),
            tables.packed_scalars(job.scalars),
            norms,
        )
        nbytes = int(plan.offsets[-1]) * 4 * len(job.addresses)

        def run(first: int, count: int, most_threads: int) -> None:
            threads.run(kernel, most_threads, plan.blocks, first, count, plan.chunk_size, *arrays)

        most_threads = min(nbytes // _BYTES_A_THREAD, plan.block_count)
        if job.observe:
            return Outcome(
                norms,
                _observed(run, plan.block_count, min(most_threads, threads.get_num_threads())),
            )
        # Blocks do not depend on each other, so those of all launches go out together.
        run(0, plan.block_count, most_threads)
        return Outcome(norms, None)


class _Batch(NamedTuple):
    """The walks that one kernel runs. `members` is their positions, or None for all of them."""

    kernel: Kernel
    members: Array | None
    table: Array
    first_piece: Array
    most_threads: int


@lru_cache(maxsize=512)
def _batches(walks: tuple[Walk, ...]) -> list[_Batch]:
    streams = sum(walk.nbytes for walk in walks) >= walk_table.STREAMING_BYTES
    by_mover: dict[walk_table.Mover, dict[int, tuple[int, ...]]] = defaultdict(dict)
    for position, walk in enumerate(walks):
        if walk.nbytes:
            mover, row = walk_table.describe(walk, streams)
            by_mover[mover][position] = row

    batches = []
    for mover, rows in by_mover.items():
        pieces = (
            ceil_div(row[walk_table.TILES], row[walk_table.TILES_A_PIECE]) for row in rows.values()
        )
        first_piece = np.array(list(accumulate(pieces, initial=0)), np.int64)
        members = None if len(rows) == len(walks) else np.array(list(rows))
        most_threads = sum(walks[position].nbytes for position in rows) // _BYTES_A_THREAD
        table = np.array(list(rows.values()), np.int64)
        batches.append(_Batch(_copy_kernel(mover), members, table, first_piece, most_threads))
    return batches


@cache
def _copy_kernel(mover: walk_table.Mover) -> Kernel:
    return compile_kernel(
        copying.SOURCE.format(name=mover[0], arguments=", ".join(map(repr, mover[1:]))),
        copying.SIGNATURE,
    )


@cache
def _program_kernel(program: Program) -> Kernel:
    return compile_kernel(elementwise.source_of(program), elementwise.SIGNATURE)


def _observed(run: Callable[[int, int, int], None], blocks: int, workers: int) -> Array:
    """The same kernel, a block at a time, so that Python can read the clock in between."""
    observed = np.zeros((blocks, 3), np.int64)
    waiting, lock = iter(range(blocks)), threading.Lock()

    def work(worker: int) -> None:
        while True:
            with lock:
                block = next(waiting, None)
            if block is None:
                return
            started = time.perf_counter_ns()
            run(block, 1, 1)
            observed[block] = worker, started, time.perf_counter_ns()

    with ThreadPoolExecutor(max(workers, 1)) as pool:
        list(pool.map(work, range(max(workers, 1))))
    return observed

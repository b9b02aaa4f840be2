"""Walks on a GPU, and between a GPU and any other memory."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.executors import Addresses
from phisim.executors.cuda import sources
from phisim.executors.numpy import Copy as OnHost
from phisim.mechanisms.strided_memcpy import Loop
from phisim.memory.cuda import Card
from phisim.memory.device import current_gpu_queue
from phisim.memory.gpu_stream import GpuQueue
from phisim.plans.geometry import ceil_div, dense_strides_like
from phisim.plans.tiling import gpu_tile_side
from phisim.plans.walk import Walk, make_walk
from phisim.trace.events import Execution

MOST_BLOCKS = 2**30  # Beyond this, each block takes several turns.


class Copy:
    """From memory on `src_place` to memory on `dst_place`, at least one of them a GPU."""

    def __init__(self, walks: Sequence[Walk], dst_place: str, src_place: str) -> None:
        self.walks, self.places = walks, (dst_place, src_place)

    def run(self, dst: int, sources: Addresses) -> None:
        dst_queue, src_queue = map(current_gpu_queue, self.places)
        with ExitStack() as stack:
            for queue in dict.fromkeys(filter(None, (dst_queue, src_queue))):
                stack.enter_context(queue.in_order())
            if dst_queue and src_queue and dst_queue is not src_queue:
                dst_queue.synchronize()  # The copy goes on the other card's stream.
            for walk, src in zip(self.walks, map(int, sources), strict=True):
                if walk.nbytes and dst_queue is src_queue:
                    within(dst_queue, walk, dst, src)
                elif walk.nbytes:
                    across(dst_queue, src_queue, walk, dst, src)

    def execution(self) -> Execution:
        dst_queue, src_queue = map(current_gpu_queue, self.places)
        walks = [walk for walk in self.walks if walk.nbytes]
        merged = [walk for walk in walks if not _is_memcpys(walk)]
        calls = sum(map(len, filter(_is_memcpys, walks))) + len(merged)
        if not merged:
            return Execution("cuda", calls, 1, False, False, "one memcpy for each run")
        if dst_queue is src_queue:
            return Execution("cuda", calls, 1, True, True, "one launch for each walk")
        halves = [half for walk in merged for half in _halves(dst_queue, src_queue, walk)]
        calls += sum(len(half) > 1 for half in halves)
        method = "one memcpy for each walk, with a gather before or a scatter after if needed"
        return Execution("cuda", calls, 1, True, True, method)


def _is_memcpys(walk: Walk) -> bool:
    return walk.strategy == "rows" or len(walk) == 1


def memcpy_each_run(queue: GpuQueue, walk: Walk, dst: int, src: int) -> None:
    """Paddle's way: one asynchronous memcpy for each run, however many there are."""
    for run_src, run_dst in walk.follow(src, dst):
        queue.memcpy(run_dst, run_src, walk.run_bytes)


def within(queue: GpuQueue | None, walk: Walk, dst: int, src: int) -> None:
    """Inside one memory; a queue of None is the host."""
    if queue is None:
        return OnHost([walk]).run(dst, [src])
    if _is_memcpys(walk):
        return memcpy_each_run(queue, walk, dst, src)
    src, dst = walk.first_run(src, dst)
    variant, grid, template = launch_for(walk, math.gcd(dst, src, 16))
    argument = template.copy()
    argument["dst"], argument["src"] = dst, src
    kernel, grid = _compiled(queue.card, *variant), min(grid, MOST_BLOCKS)
    return queue.card.launch(kernel, grid, sources.COPY_THREADS, (argument,), queue.stream)


@lru_cache(maxsize=1024)
def launch_for(walk: Walk, alignment: int) -> tuple[tuple[str, int, int, bool], int, Array]:
    """Which kernel, how many blocks, and its argument but for the two addresses."""
    steps = [step for loop in walk.loops for step in (loop.src_step, loop.dst_step)]
    unit = math.gcd(alignment, walk.run_bytes, *steps)
    argument = np.zeros(1, sources.WALK)
    side = gpu_tile_side(unit)
    if walk.tile and unit == walk.run_bytes:
        name, loops = "copy_tiles", walk.loops
        rows, columns = walk.tile.matrix(loops)
        planes = len(walk) // (rows * columns)
        grid = total = planes * ceil_div(rows, side) * ceil_div(columns, side)
        argument["first_column"] = len(loops) - walk.tile.column_loops
        argument["first_row"] = len(loops) - walk.tile.column_loops - walk.tile.row_loops
        argument["rows"], argument["columns"] = rows, columns
    else:
        name, total = "copy_runs", walk.nbytes // unit
        loops = (*walk.loops, *[Loop(walk.run_bytes // unit, unit, unit)] * (walk.run_bytes > unit))
        grid = ceil_div(total, sources.COPY_THREADS * sources.UNITS_A_THREAD)
    argument["loop_count"], argument["total"] = len(loops), total
    for field, column in zip(Loop._fields, zip(*loops, strict=True), strict=True):
        argument[field][0, : len(loops)] = column
    return (name, unit, side, walk.nbytes // unit >= 2**31), grid, argument


@cache
def _compiled(card: Card, name: str, unit: int, side: int, is_huge: bool) -> Any:
    return card.compile(sources.copy_source(name, unit, side, is_huge), name)


def across(
    dst_queue: GpuQueue | None, src_queue: GpuQueue | None, walk: Walk, dst: int, src: int
) -> None:
    """Between two memories. Only dense bytes can cross quickly.

    So the source is gathered where it is, crosses in one memcpy, and is scattered over there.
    A side that is in the right order already skips its step.
    """
    queue = src_queue or dst_queue
    assert queue is not None
    if _is_memcpys(walk):
        memcpy_each_run(queue, walk, dst, src)
        queue.synchronize()
        return

    gather, scatter = _halves(dst_queue, src_queue, walk)
    leaving = src = src + walk.src_origin
    arriving = dst = dst + walk.dst_origin
    if len(gather) > 1:
        leaving, _src_memory = _scratch(src_queue, gather.nbytes)
        within(src_queue, gather, leaving, src)
    if len(scatter) > 1:
        arriving, _dst_memory = _scratch(dst_queue, gather.nbytes)
    queue.memcpy(arriving, leaving, gather.nbytes)
    queue.synchronize()
    if len(scatter) > 1:
        within(dst_queue, scatter, dst, arriving)


def _halves(dst: GpuQueue | None, src: GpuQueue | None, walk: Walk) -> tuple[Walk, Walk]:
    """The walks into and out of the dense bytes that cross.

    Those are in the host's order, so the GPU does any transposing. A broadcast crosses only once.
    """
    shape = tuple(n if step else 1 for n, step in zip(walk.shape, walk.src_strides, strict=True))
    dense = dense_strides_like(shape, walk.dst_strides if dst is None else walk.src_strides)
    packed = tuple(stride if n > 1 else 0 for n, stride in zip(shape, dense, strict=True))
    return (
        make_walk(shape, walk.src_strides, packed, walk.itemsize, "auto", src is not None),
        make_walk(walk.shape, packed, walk.dst_strides, walk.itemsize, "auto", dst is not None),
    )


def _scratch(queue: GpuQueue | None, nbytes: int) -> tuple[int, object]:
    """An address, and what keeps its memory alive."""
    if queue:
        return queue.card.scratch(nbytes, queue.stream)
    memory = np.empty(nbytes, np.uint8)
    return memory.ctypes.data, memory

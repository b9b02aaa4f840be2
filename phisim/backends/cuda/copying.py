"""Walks on a GPU, and between a GPU and any other memory."""

import math
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np

from phisim.backends.cuda import sources
from phisim.dtypes import Array
from phisim.memory.cuda import Card
from phisim.memory.gpu_stream import GpuQueue
from phisim.plans.geometry import Shape, ceil_div, dense_strides_like
from phisim.plans.loops import Loop
from phisim.plans.tiling import gpu_tile_side
from phisim.plans.walk import Walk, make_walk

MOST_BLOCKS = 2**30  # Beyond this, each block takes several turns.
_RUNS_AT_ONCE = 2**14
# Runs a walk in host memory, from a source address to a destination address.
HostCopy = Callable[[Walk, int, int], None]


def memcpy_each_run(queue: GpuQueue, walk: Walk, dst: int, src: int) -> None:
    """Paddle's way: one asynchronous memcpy for each run, however many there are."""
    for start in range(0, len(walk), _RUNS_AT_ONCE):
        for src_offset, dst_offset, nbytes in walk.runs(start, start + _RUNS_AT_ONCE).tolist():
            queue.memcpy(dst + dst_offset, src + src_offset, nbytes)


def on_one_card(queue: GpuQueue, walk: Walk, dst: int, src: int) -> None:
    if walk.strategy == "rows" or len(walk) == 1:
        return memcpy_each_run(queue, walk, dst, src)
    dst, src = dst + walk.dst_origin + walk.dst_shift, src + walk.src_origin + walk.src_shift
    variant, grid, template = launch_for(walk, math.gcd(dst, src, 16))
    argument = template.copy()
    argument["dst"], argument["src"] = dst, src
    kernel = _compiled(queue.card, *variant)
    return queue.card.launch(
        kernel, min(grid, MOST_BLOCKS), sources.COPY_THREADS, (argument,), queue.stream
    )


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
        grid = total = (
            len(walk) // (rows * columns) * ceil_div(rows, side) * ceil_div(columns, side)
        )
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
    dst_queue: GpuQueue | None,
    src_queue: GpuQueue | None,
    on_host: HostCopy,
    walk: Walk,
    dst: int,
    src: int,
) -> None:
    """Between two memories; a queue of None is the host. Only dense bytes can cross quickly.

    So the source is gathered where it is, crosses in one memcpy, and is scattered over there.
    A side that is in the right order already skips its step.
    """
    queue = src_queue or dst_queue
    assert queue is not None
    if walk.strategy == "rows" or len(walk) == 1:
        memcpy_each_run(queue, walk, dst, src)
        return queue.synchronize()

    # The bytes cross in the host's order, so the GPU does any transposing. Broadcasts stay.
    shape = tuple(
        n if stride else 1 for n, stride in zip(walk.shape, walk.src_strides, strict=True)
    )
    packed = _packed_strides(shape, walk.dst_strides if dst_queue is None else walk.src_strides)
    nbytes = math.prod(shape) * walk.itemsize
    gather = make_walk(
        shape, walk.src_strides, packed, walk.itemsize, "auto", src_queue is not None
    )
    scatter = make_walk(
        walk.shape, packed, walk.dst_strides, walk.itemsize, "auto", dst_queue is not None
    )
    src, dst, buffers = src + walk.src_origin, dst + walk.dst_origin, []

    def staged(side: GpuQueue | None) -> int:
        host = np.empty(0 if side else nbytes, np.uint8)
        address, memory = (
            side.card.scratch(nbytes, side.stream) if side else (host.ctypes.data, host)
        )
        buffers.append(memory)
        return address

    def run(side: GpuQueue | None, half: Walk, to: int, start: int) -> None:
        return on_one_card(side, half, to, start) if side else on_host(half, to, start)

    leaving, arriving = src, dst
    if len(gather) > 1:
        run(src_queue, gather, leaving := staged(src_queue), src)
    if len(scatter) > 1:
        arriving = staged(dst_queue)
    queue.memcpy(arriving, leaving, nbytes)
    queue.synchronize()
    if len(scatter) > 1:
        run(dst_queue, scatter, dst, arriving)
    return None


def _packed_strides(shape: Shape, like: Shape) -> Shape:
    strides = dense_strides_like(shape, like)
    return tuple(stride if n > 1 else 0 for n, stride in zip(shape, strides, strict=True))

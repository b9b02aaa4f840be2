"""How a GPU's threads share out a plan: what the kernels of executors/cuda are compiled for."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from phisim.mechanisms.strided_memcpy import Loop, Position
from phisim.plans.geometry import ceil_div
from phisim.plans.tile_layout import Lines, TileLayout, lay_out
from phisim.plans.tiling import GPU_LONG_RUN, gpu_tile_shape
from phisim.plans.walk import Walk

THREADS, WIDEST_ACCESS = 256, 16
MOST_BLOCKS = 2**31 - 1  # CUDA's limit for a grid.
# What a thread asks for before it uses any of it. Each load holds registers while it waits.
BYTES_IN_FLIGHT, MOST_IN_FLIGHT = 64, 8


class Variant(NamedTuple):
    """What a kernel is compiled for. Walks of one variant can share a launch."""

    kernel: str
    unit: int  # Bytes.
    in_flight: int
    is_huge: bool  # Whether its offsets need 64 bits.
    tile: TileLayout | None = None


class Grid(NamedTuple):
    variant: Variant
    blocks: int
    # With tiles: the loops over planes, rows and columns. Otherwise one group, which counts units.
    loops: tuple[tuple[Loop, ...], ...]
    start: Position = (0, 0)  # Where those loops start, from the walk's first run.


class Sweep(NamedTuple):
    """The constants of multi_tensor.cu: the elements in a wide access, and the turns in flight."""

    pack: int
    wide_turns: int
    narrow_turns: int


def plan_sweep(itemsizes: Sequence[int], lists_read: int) -> Sweep:
    """Each list that is read is one load in flight, so few lists take more turns at once."""
    wide_turns = ceil_div(BYTES_IN_FLIGHT // WIDEST_ACCESS, max(lists_read, 1))
    return Sweep(WIDEST_ACCESS // max(itemsizes), wide_turns, 2 * wide_turns)


def plan_grid(walk: Walk, dst: int, src: int | None) -> Grid:
    """For a walk whose first run is at these addresses. With no `src`, it is a fill."""
    loops, run_bytes = walk.loops, walk.run_bytes
    if src is None and loops and loops[-1].dst_step == run_bytes:  # Neighbours get the same bytes.
        loops, run_bytes = loops[:-1], run_bytes * loops[-1].trips
    steps = [step for loop in loops for step in (loop.src_step, loop.dst_step)]
    unit = math.gcd(WIDEST_ACCESS, dst, src or 0, run_bytes, *steps)
    reach = sum(loop.trips * max(abs(loop.src_step), abs(loop.dst_step)) for loop in loops)
    in_flight = min(BYTES_IN_FLIGHT // unit, MOST_IN_FLIGHT)
    variant = Variant("copy_runs", unit, in_flight, reach + run_bytes >= 2**31)

    if src is None:
        variant = variant._replace(kernel="fill_runs")
    elif walk.tile and run_bytes < GPU_LONG_RUN:
        tiled = _tiled(variant, walk.tile.parts_of(loops), run_bytes, dst, src)
        if tiled.blocks <= MOST_BLOCKS:
            return tiled
    if run_bytes > unit or not loops:
        loops = (*loops, Loop(run_bytes // unit, unit, unit))
    return Grid(variant, ceil_div(count(loops), THREADS * in_flight), (loops,))


def count(loops: tuple[Loop, ...]) -> int:
    return math.prod(loop.trips for loop in loops)


def _tiled(
    variant: Variant, parts: tuple[tuple[Loop, ...], ...], run_bytes: int, dst: int, src: int
) -> Grid:
    planes, rows, columns = parts
    height, width = gpu_tile_shape(run_bytes, rows, columns)
    start = 0, 0
    if rows[-1].src_step < 0:  # Start from the far end, so that the threads read forwards.
        start = (
            sum((loop.trips - 1) * loop.src_step for loop in rows),
            sum((loop.trips - 1) * loop.dst_step for loop in rows),
        )
        rows = tuple(Loop(trips, -src_step, -dst_step) for trips, src_step, dst_step in rows)

    in_src = [(loop.trips, loop.src_step) for loop in reversed(planes + columns)]
    in_dst = [(loop.trips, loop.dst_step) for loop in reversed(planes + rows)]
    reads = Lines(src + start[0], count(rows), rows[-1].src_step, in_src, len(columns) > 1)
    writes = Lines(dst + start[1], count(columns), columns[-1].dst_step, in_dst, len(rows) > 1)
    tile = lay_out(height, width, run_bytes, variant.unit, variant.in_flight, reads, writes)
    blocks = count(planes) * ceil_div(count(rows), height) * ceil_div(count(columns), width)
    variant = variant._replace(kernel="copy_tiles", tile=tile)
    return Grid(variant, blocks, (planes or (Loop(1, 0, 0),), rows, columns), start)

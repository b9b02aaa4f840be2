"""A model of the CUDA kernels' memory traffic: which addresses each warp touches, for any plan.

It follows the .cu files of executors/cuda, with an array over a block's threads in place of
`threadIdx.x`. The tests hold it to a log of what those files really touch. It covers the tensors
and the tile, and leaves out the few words that a block reads from tables or writes for a norm.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from phisim.dtypes import Array
from phisim.mechanisms.strided_memcpy import Loop
from phisim.plans.geometry import ceil_div, round_up
from phisim.plans.grids import THREADS, Grid, count, plan_grid, plan_sweep
from phisim.plans.launches import LaunchPlan
from phisim.plans.traffic import SECTOR_BYTES, WARP_SIZE, Access, Buffer, Traffic
from phisim.plans.walk import Walk, spans_of

SAMPLE_OF_BLOCKS = 16
_SAMPLE_OF_ELEMENTS = 2**20  # So a sample of long chunks has fewer blocks.
MOST_TURNS = 1024  # Of a longer chunk, only the start is modelled.


class ListUse(NamedTuple):
    """One list of a multi-tensor call, whose tensors are each one element after another."""

    name: str
    itemsize: int
    is_read: bool
    is_written: bool
    addresses: Sequence[int]


class _Instruction(NamedTuple):
    """A load or store, with an address for each thread of the block, and which of them make it."""

    buffer: Buffer
    is_write: bool
    width: int
    addresses: Array
    is_active: Array


def walk_traffic(
    walk: Walk, dst: int = 0, src: int = 0, blocks: Sequence[int] | None = None
) -> Traffic:
    """Of the kernel for a walk between these addresses. By default, of a sample of its blocks.

    >>> walk_traffic(ps.plan_copy((64, 64), (1, 64), strategy="merged"))
    <Traffic of copy_runs: 4,608 sectors, 22% used, 0 bank conflicts>
    >>> walk_traffic(ps.plan_copy((64, 64), (1, 64), strategy="tiled"))
    <Traffic of copy_tiles: 1,024 sectors, 100% used, 0 bank conflicts>
    """
    source, target = (
        Buffer(name, address + low, high - low, walk.itemsize)
        for name, address, (low, high) in zip(
            ("src", "dst"), (src, dst), spans_of(walk), strict=True
        )
    )
    src, dst = walk.first_run(src, dst)
    grid = plan_grid(walk, dst, src)
    src, dst = src + grid.start[0], dst + grid.start[1]
    kernel = _copy_tiles if grid.variant.tile else _copy_runs
    accesses = [
        access
        for block in _chosen(blocks, grid.blocks if walk.nbytes else 0)
        for access in _by_warp(block, kernel(grid, block, source, src, target, dst))
    ]
    return Traffic(grid.variant.kernel, grid.blocks, THREADS, tuple(accesses))


def launch_traffic(
    plan: LaunchPlan, lists: Sequence[ListUse] | None = None, blocks: Sequence[int] | None = None
) -> Traffic:
    """Blocks count across launches. By default, one float32 list is read and written in place.

    >>> plan = ps.plan_launches([128])
    >>> [launch_traffic(plan, [ListUse("x", 4, True, True, [at])]).sectors for at in (256, 260)]
    [32, 40]
    """
    if lists is None:
        starts = accumulate((round_up(4 * length, 256) for length in plan.lengths), initial=0)
        lists = [ListUse("x", 4, True, True, list(starts))]
    longest = min(plan.chunk_size, max(plan.lengths, default=0)) or 1
    most = min(ceil_div(_SAMPLE_OF_ELEMENTS, longest), SAMPLE_OF_BLOCKS)
    accesses = [
        access
        for block in _chosen(blocks, plan.block_count, most)
        for access in _by_warp(block, _multi_tensor(plan, block, lists))
    ]
    return Traffic("multi_tensor", plan.block_count, plan.block_dim, tuple(accesses))


def _chosen(
    blocks: Sequence[int] | None, total: int, most: int = SAMPLE_OF_BLOCKS
) -> Sequence[int]:
    if blocks is not None:
        return [range(total)[block] for block in blocks]
    wanted = min(total, most)
    return [k * (total - 1) // max(wanted - 1, 1) for k in range(wanted)]


def _by_warp(block: int, instructions: Iterator[_Instruction]) -> Iterator[Access]:
    for buffer, is_write, width, addresses, is_active in instructions:
        lanes = np.where(is_active, addresses.astype(object), np.array(None)).tolist()
        for warp in sorted(set((np.flatnonzero(is_active) // WARP_SIZE).tolist())):
            own = tuple(lanes[warp * WARP_SIZE : (warp + 1) * WARP_SIZE])
            yield Access(block, warp, buffer, is_write, width, own)


def _odometer(loops: tuple[Loop, ...], numbers: Array | int) -> Array:
    """How far each number takes the source and the destination."""
    outermost, *inner = loops
    offsets = np.zeros((2, np.size(numbers)), np.int64)
    for trips, *steps in reversed(inner):
        numbers, trip = np.divmod(numbers, trips)
        offsets += np.outer(steps, trip)
    return offsets + np.outer(outermost[1:], numbers)


def _copy_runs(
    grid: Grid, block: int, source: Buffer, src: int, target: Buffer, dst: int
) -> Iterator[_Instruction]:
    (loops,), unit, in_flight = grid.loops, grid.variant.unit, grid.variant.in_flight
    turns = np.arange(in_flight * THREADS).reshape(-1, THREADS) + block * in_flight * THREADS
    for side, (buffer, start) in enumerate([(source, src), (target, dst)]):
        for numbers in turns:
            addresses = start + _odometer(loops, numbers)[side]
            yield _Instruction(buffer, buffer is target, unit, addresses, numbers < count(loops))


def _copy_tiles(
    grid: Grid, block: int, source: Buffer, src: int, target: Buffer, dst: int
) -> Iterator[_Instruction]:
    (planes, rows, columns), (_, unit, in_flight, _, tile) = grid.loops, grid.variant
    assert tile is not None
    band, strip = divmod(block, ceil_div(count(columns), tile.columns))
    plane, band = divmod(band, ceil_div(count(rows), tile.rows))
    units = tile.rows * tile.columns * tile.run
    shared = Buffer("tile", 0, tile.room * unit, unit, is_shared=True)
    next_row, next_column = (1, tile.rows) if tile.by_columns else (tile.columns, 1)
    top, left = band * tile.rows, strip * tile.columns
    warp, lane = np.divmod(np.arange(THREADS), WARP_SIZE)

    def nth(numbers: Array, is_write: bool) -> tuple[Array, Array, Array]:
        """The row, column and place in its run of each unit, in the order of that side."""
        cells, within = np.divmod(numbers, tile.run)
        line, cell = np.divmod(cells, tile.columns if is_write else tile.rows)
        return (line, cell, within) if is_write else (cell, line, within)

    def turn(done: int, k: int, is_write: bool) -> tuple[_Instruction, list[_Instruction]]:
        """One access to a tensor, and those to the tile that go with it."""
        pack, stretch, _, skips = tile.writes if is_write else tile.reads
        numbers = done + ((warp * in_flight + k) * WARP_SIZE + lane) * pack
        firsts = numbers - numbers % stretch
        row, column, _ = nth(firsts, is_write)
        offsets = _odometer(planes, plane) + _odometer(rows, top + row)
        offsets += _odometer(columns, left + column)
        buffer, starts = (target, dst + offsets[1]) if is_write else (source, src + offsets[0])
        within = (numbers + skips * (-starts % SECTOR_BYTES // unit)) % stretch

        row, column, in_run = nth(firsts + within, is_write)
        places = (row * next_row + column * next_column) * tile.run + in_run
        places += places // tile.period * tile.gap
        step = next_column if is_write else next_row
        in_tile = [
            _Instruction(shared, not is_write, unit, (places + j * step) * unit, numbers < units)
            for j in range(pack)
        ]
        is_inside = (numbers < units) & (top + row < count(rows)) & (left + column < count(columns))
        addresses = starts + within * unit
        return _Instruction(buffer, is_write, pack * unit, addresses, is_inside), in_tile

    for done in range(0, units, in_flight * THREADS * tile.reads.pack):
        turns = [turn(done, k, False) for k in range(in_flight)]
        yield from (load for load, _ in turns)
        yield from (store for _, stores in turns for store in stores)
    for done in range(0, units, in_flight * THREADS * tile.writes.pack):
        for k in range(in_flight):
            store, loads = turn(done, k, True)
            yield from (*loads, store)


def _multi_tensor(plan: LaunchPlan, block: int, lists: Sequence[ListUse]) -> Iterator[_Instruction]:
    tensor_id = int(np.searchsorted(plan.first_block, block, "right")) - 1
    length = plan.lengths[tensor_id]
    start = (block - int(plan.first_block[tensor_id])) * plan.chunk_size
    end = min(start + plan.chunk_size, length)
    buffers = [
        Buffer(f"{name}[{tensor_id}]", int(addresses[tensor_id]), length * itemsize, itemsize)
        for name, itemsize, _, _, addresses in lists
    ]
    read = [each for each, use in zip(buffers, lists, strict=True) if use.is_read]
    written = [each for each, use in zip(buffers, lists, strict=True) if use.is_written]
    pack, wide_turns, narrow_turns = plan_sweep([each.itemsize for each in buffers], len(read))
    is_aligned = all((b.address + start * b.itemsize) % (pack * b.itemsize) == 0 for b in buffers)
    middle = start + (end - start) // pack * pack * is_aligned

    for n, in_flight, low, high in (
        (pack, wide_turns, start, middle),
        (1, narrow_turns, middle, end),
    ):
        firsts = range(low, high, plan.block_dim * n)[:MOST_TURNS]
        for batch in range(0, len(firsts), in_flight):
            for is_write, used in (False, read), (True, written):
                for first in firsts[batch : batch + in_flight]:
                    elements = first + np.arange(plan.block_dim) * n
                    for each in used:
                        at = each.address + elements * each.itemsize
                        yield _Instruction(each, is_write, n * each.itemsize, at, elements < high)

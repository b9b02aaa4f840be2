"""Walks into one GPU's memory, as a launch for each variant of kernel that they need."""

import ctypes
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.executors.cuda import sources
from phisim.memory.cuda import Card
from phisim.memory.gpu_stream import GpuQueue, KeptTable
from phisim.plans.geometry import ceil_div
from phisim.plans.grids import THREADS, WIDEST_ACCESS, Grid, Variant, count, plan_grid
from phisim.plans.walk import Walk

_ALIGNMENTS_KEPT = 16


def is_fill(walk: Walk) -> bool:
    """Whether it reads just one element."""
    return walk.run_bytes == walk.itemsize and not any(loop.src_step for loop in walk.loops)


class WalkLaunches:
    """With `are_fills`, each source is one element in host memory. Otherwise it is on the GPU."""

    def __init__(self, walks: Sequence[Walk], are_fills: bool) -> None:
        self.walks, self.are_fills = walks, are_fills
        self._by_alignment: dict[tuple[int, ...], list[_OneWalk | _ManyWalks]] = {}
        self.launch_count = 0  # In the last run.

    def run(self, queue: GpuQueue, dst: int, addresses: Sequence[int]) -> None:
        key = dst % WIDEST_ACCESS, *[address % WIDEST_ACCESS for address in addresses]
        launches = self._by_alignment.get(key)
        if launches is None:
            if len(self._by_alignment) >= _ALIGNMENTS_KEPT:
                self._by_alignment.clear()
            launches = self._by_alignment[key] = self._plan(key[0], key[1:])
        for launch in launches:
            launch.run(queue, dst, addresses)
        self.launch_count = len(launches)

    def _plan(self, dst: int, addresses: Sequence[int]) -> "list[_OneWalk | _ManyWalks]":
        groups: dict[Variant, list[tuple[int, Walk, Grid]]] = defaultdict(list)
        for position, (walk, src) in enumerate(zip(self.walks, addresses, strict=True)):
            first_src, first_dst = walk.first_run(src, dst)
            grid = plan_grid(walk, first_dst, None if self.are_fills else first_src)
            groups[grid.variant].append((position, walk, grid))
        return [_ManyWalks(each) if each[1:] else _OneWalk(*each[0]) for each in groups.values()]


class _OneWalk:
    def __init__(self, position: int, walk: Walk, grid: Grid) -> None:
        self.position, self.itemsize, self.grid = position, walk.itemsize, grid
        self.src_offset, self.dst_offset = walk.first_run(*grid.start)
        self.argument = _described([grid])

    def run(self, queue: GpuQueue, dst: int, addresses: Sequence[int]) -> None:
        variant, blocks = self.grid[:2]
        src: Any = addresses[self.position] + self.src_offset
        if variant.kernel == "fill_runs":
            src = np.frombuffer(_repeated_element(src, self.itemsize), sources.ELEMENT)
        kernel = _compiled(queue.card, variant, False)
        queue.launch(kernel, blocks, THREADS, self.argument, dst + self.dst_offset, src)


class _ManyWalks:
    def __init__(self, members: list[tuple[int, Walk, Grid]]) -> None:
        positions, walks, grids = zip(*members, strict=True)
        self.positions, self.itemsize = np.array(positions), walks[0].itemsize
        starts = [walk.first_run(*grid.start) for _, walk, grid in members]
        self.src_offsets, dst_offsets = np.array(starts).T
        blocks = np.array([grid.blocks for grid in grids])
        self.variant, self.blocks = grids[0].variant, int(blocks.sum())

        entries = np.zeros(len(grids), sources.entry_dtype(self.variant.is_huge))
        entries["walk"], entries["dst_offset"] = _described(grids), dst_offsets
        entries["first_block"] = blocks.cumsum() - blocks
        walk_of_block = np.arange(len(grids), dtype=np.int32).repeat(blocks)
        self.entries_bytes, self.tables = (
            entries.nbytes,
            entries.tobytes() + walk_of_block.tobytes(),
        )
        self.kept_tables, self.kept_sources = KeptTable(), KeptTable()

    def run(self, queue: GpuQueue, dst: int, addresses: Sequence[int]) -> None:
        mine = np.array(addresses)[self.positions] + self.src_offsets
        contents = mine.tobytes()
        if self.variant.kernel == "fill_runs":
            elements = {src: _repeated_element(src, self.itemsize) for src in set(mine.tolist())}
            contents = b"".join(map(elements.__getitem__, mine.tolist()))
        tables, _tables = self.kept_tables.on(queue, self.tables)
        src, _sources = self.kept_sources.on(queue, contents)
        kernel = _compiled(queue.card, self.variant, True)
        queue.launch(kernel, self.blocks, THREADS, tables, tables + self.entries_bytes, dst, src)


def _repeated_element(address: int, itemsize: int) -> bytes:
    return ctypes.string_at(address, itemsize) * (WIDEST_ACCESS // itemsize)


def _described(grids: Sequence[Grid]) -> Array:
    """The `Walk` of walk.cu for each grid."""
    is_huge, tile = grids[0].variant.is_huge, grids[0].variant.tile
    bits = 64 if is_huge else 32
    described = np.zeros(len(grids), sources.walk_dtype(is_huge))
    for row, grid in zip(described, grids, strict=True):
        loops = [loop for part in grid.loops for loop in part]
        row["loops"][: len(loops)] = [
            (sources.divisor(trips, bits), src_step % 2**bits, dst_step % 2**bits)
            for trips, src_step, dst_step in loops
        ]
        row["loop_count"], row["total"] = len(loops), count(tuple(loops))
        if tile:
            planes, rows, columns = grid.loops
            row["first_row"], row["first_column"] = len(planes), len(planes) + len(rows)
            row["rows"], row["columns"] = count(rows), count(columns)
            row["bands"] = sources.divisor(ceil_div(count(rows), tile.rows), bits)
            row["strips"] = sources.divisor(ceil_div(count(columns), tile.columns), bits)
    return described


@cache
def _compiled(card: Card, variant: Variant, is_for_many: bool) -> Any:
    return card.compile(sources.walk_source(variant, is_for_many), variant.kernel)

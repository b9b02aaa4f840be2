"""Copying between two layouts is a nest of loops around a memcpy, which copies consecutive bytes.

Each axis is a loop that advances the source and the destination by its own strides. If the last
axis's elements are neighbours on both sides, one memcpy moves its whole row. One memcpy is a *run*.
Paddle's copy is just that: `innermost_as_run`, and then `walk`. phisim can call `merge_loops`
first, to make fewer and longer runs, and can use `walk_tiles`, to make better use of the cache.
Steps and positions here count bytes.

Paddle: paddle/phi/kernels/funcs/strided_memcpy.h. Lesson 4.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

Position = tuple[int, int]  # In the source, and in the destination.


class Loop(NamedTuple):
    """Go round `trips` times, advancing each side by its step. The outermost comes first."""

    trips: int
    src_step: int
    dst_step: int


def innermost_as_run(loops: Sequence[Loop], itemsize: int) -> tuple[tuple[Loop, ...], int]:
    """The loops that are left to walk, and the bytes in each run."""
    if loops:
        row = loops[-1]
        if row.trips <= 1 or row.src_step == row.dst_step == itemsize:
            return tuple(loops[:-1]), row.trips * itemsize
    return tuple(loops), itemsize


def walk(loops: Sequence[Loop], src: int = 0, dst: int = 0) -> Iterator[Position]:
    """Where each run starts. The caller makes one memcpy for each."""
    if not loops:
        yield src, dst
        return
    outer, inner = loops[0], loops[1:]
    for index in range(outer.trips):
        yield from walk(inner, src + index * outer.src_step, dst + index * outer.dst_step)


def merge_loops(loops: Sequence[Loop]) -> tuple[list[Loop], Position]:
    """Fewer loops that make the same copy, in the destination's order, and where they start."""
    # A loop of one trip goes nowhere. One that writes backwards can start at its far end instead.
    forward = []
    src = dst = 0
    for trips, src_step, dst_step in loops:
        if dst_step < 0:
            src += (trips - 1) * src_step
            dst += (trips - 1) * dst_step
            src_step, dst_step = -src_step, -dst_step
        if trips != 1:
            forward.append(Loop(trips, src_step, dst_step))

    # Two loops are one if the outer steps to just where the inner would have gone next.
    merged: list[Loop] = []
    for inner in sorted(forward, key=lambda loop: -loop.dst_step):
        next_stop = (inner.trips * inner.src_step, inner.trips * inner.dst_step)
        if merged and (merged[-1].src_step, merged[-1].dst_step) == next_stop:
            merged[-1] = Loop(merged[-1].trips * inner.trips, inner.src_step, inner.dst_step)
        else:
            merged.append(inner)
    return merged, (src, dst)


def walk_tiles(
    rows: Sequence[Loop], columns: Sequence[Loop], height: int, width: int, src: int, dst: int
) -> Iterator[Position]:
    """The runs of `walk([*rows, *columns])`, finishing `height` x `width` of them at a time.

    Some loops count the rows of a matrix, and others its columns. In a transposition, the next row
    is next in the source, and the next column is next in the destination. Memory is fetched in
    cache lines of many elements, and a small tile uses up its lines while they are still at hand.
    """
    for tile_rows in _batches(walk(rows, src, dst), height):
        for tile_columns in _batches(walk(columns), width):
            for row_src, row_dst in tile_rows:
                for column_src, column_dst in tile_columns:
                    yield row_src + column_src, row_dst + column_dst


def _batches(positions: Iterator[Position], size: int) -> Iterator[list[Position]]:
    while batch := list(islice(positions, size)):
        yield batch

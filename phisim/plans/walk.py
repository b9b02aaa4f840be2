"""The plan of a strided copy: the loops of mechanisms/strided_memcpy.py, for one pair of layouts.

The loops are all that is stored, so a walk over a billion elements is as small as one over ten.
"""

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from phisim._support import words
from phisim._support.arguments import integer, one_of
from phisim._support.display import Displayable
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.mechanisms import strided_memcpy
from phisim.mechanisms.dense_tensor import calc_strides
from phisim.mechanisms.strided_memcpy import Loop, Position, innermost_as_run, merge_loops
from phisim.plans.geometry import Shape, checked_axis, checked_shape, checked_strides
from phisim.plans.tiling import Tile, choose_gpu_tiles, choose_tiles, position_in_tiles

STRATEGIES = ("auto", "rows", "merged", "tiled")
MOST_RUNS_AT_ONCE = 2**27


@dataclass(frozen=True, repr=False)
class Walk(Displayable):
    """The plan of one strided copy. `len(walk)` is its number of runs.

    >>> walk = ps.plan_copy((2, 3), src_strides=(5, 1))
    >>> len(walk), walk.nbytes, walk.runs(1).tolist()
    (2, 24, [[20, 12, 12]])
    """

    # What was asked for. Strides count elements, and an origin is the byte of element (0, 0, ...).
    shape: Shape
    src_strides: Shape
    dst_strides: Shape
    itemsize: int
    strategy: str
    # How it is done. Loops go from the outermost to the innermost.
    loops: tuple[Loop, ...]
    run_bytes: int
    # If set, the innermost loops are walked tile by tile.
    tile: Tile | None = None
    # Bytes from the origin to the first run. Not 0 where a reversed axis is walked forwards.
    src_shift: int = 0
    dst_shift: int = 0
    src_origin: int = 0
    dst_origin: int = 0

    def __len__(self) -> int:
        runs = math.prod(loop.trips for loop in self.loops)
        return integer(runs, "In a 32-bit Python, the number of runs", 0, sys.maxsize)

    @cached_property
    def nbytes(self) -> int:
        """The bytes that it moves."""
        return len(self) * self.run_bytes

    def first_run(self, src: int, dst: int) -> Position:
        return src + self.src_origin + self.src_shift, dst + self.dst_origin + self.dst_shift

    def follow(self, src: int = 0, dst: int = 0) -> Iterator[Position]:
        """Where each run starts, in order, for tensors at these addresses."""
        if self.tile is None:
            yield from strided_memcpy.walk(self.loops, *self.first_run(src, dst))
            return
        planes, rows, columns = self.tile.parts_of(self.loops)
        for plane in strided_memcpy.walk(planes, *self.first_run(src, dst)):
            yield from strided_memcpy.walk_tiles(rows, columns, *self.tile[:2], *plane)

    def runs(self, start: int = 0, stop: int | None = None) -> Array:
        """Runs `start` to `stop`, as int64 rows of (src byte offset, dst byte offset, bytes)."""
        stop = len(self) if stop is None else integer(stop, "stop")
        numbers = range(len(self))[integer(start, "start") : stop]
        if len(numbers) > MOST_RUNS_AT_ONCE:
            raise InvalidArgument(
                f"{len(numbers):,} runs are too many to list at once. "
                f"Ask for at most {MOST_RUNS_AT_ONCE:,} with runs(start, stop)."
            )
        if numbers.start:
            return self.runs_at(np.arange(numbers.start, numbers.stop, dtype=np.int64))
        rows = ((*run, self.run_bytes) for run in islice(self.follow(), len(numbers)))
        return np.fromiter(rows, np.dtype((np.int64, 3)), len(numbers))

    def runs_at(self, numbers: Array) -> Array:
        """Jump to some runs, as a picture of a long walk must. A run's number is an odometer."""
        rows = np.empty((len(numbers), 3), np.int64)
        rows[:] = *self.first_run(0, 0), self.run_bytes
        if self.tile and len(numbers):
            numbers = position_in_tiles(numbers, self.loops, self.tile)
        for loop in reversed(self.loops):
            numbers, wheel = np.divmod(numbers, max(loop.trips, 1))
            rows[:, 0] += wheel * loop.src_step
            rows[:, 1] += wheel * loop.dst_step
        return rows

    def starting_at(self, src_origin: int, dst_origin: int) -> "Walk":
        return replace(self, src_origin=src_origin, dst_origin=dst_origin)

    def __repr__(self) -> str:
        tiles = f", in {self.tile.rows} x {self.tile.columns} tiles" if self.tile else ""
        return (
            f"<Walk {self.strategy!r} over {self.shape}: "
            f"{words.count(len(self), 'run')} of {words.size(self.run_bytes)}{tiles}>"
        )


def spans_of(walk: Walk) -> list[tuple[int, int]]:
    """The bytes that it reaches from the source's address, and from the destination's."""
    spans = []
    for side, first in enumerate(walk.first_run(0, 0)):
        ends = [(trips - 1) * steps[side] for trips, *steps in walk.loops]
        low, high = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
        spans.append((first + low, first + high + walk.run_bytes))
    return spans


def plan_copy(
    shape: Any,
    src_strides: Any = None,
    dst_strides: Any = None,
    itemsize: int = 4,
    strategy: str = "rows",
) -> Walk:
    """Plan a copy between two layouts of one shape. Strides count elements; None is row-major.

    "rows" is Paddle's walk, one run for each innermost row. "merged" joins runs that touch.
    "tiled" also visits them tile by tile, to stay in the cache. "auto" tiles where that pays.

    >>> walk = ps.plan_copy((2, 3), src_strides=(5, 1))
    >>> walk.runs().tolist()
    [[0, 0, 12], [20, 12, 12]]
    >>> len(ps.plan_copy((2, 3), strategy="merged"))
    1
    """
    shape = checked_shape(shape)
    dense = calc_strides(shape)
    return make_walk(
        shape,
        checked_strides(dense if src_strides is None else src_strides, shape, "src_strides"),
        checked_strides(dense if dst_strides is None else dst_strides, shape, "dst_strides"),
        integer(itemsize, "itemsize", 1, 16),
        one_of(strategy, "strategy", STRATEGIES),
    )


def make_walk(
    shape: Shape, src: Shape, dst: Shape, itemsize: int, strategy: str, on_gpu: bool = False
) -> Walk:
    """`plan_copy` for arguments that are known to be sound."""
    request = (shape, src, dst, itemsize)
    loops = [Loop(n, s * itemsize, d * itemsize) for n, s, d in zip(shape, src, dst, strict=True)]
    if strategy == "rows":
        return Walk(*request, "rows", *innermost_as_run(loops, itemsize))

    loops, shifts = ([Loop(0, 0, 0), Loop(1, 0, 0)], (0, 0)) if 0 in shape else merge_loops(loops)
    outer, run_bytes = innermost_as_run(loops, itemsize)
    tile = None
    if strategy != "merged":
        choose = choose_gpu_tiles if on_gpu else choose_tiles
        outer, tile = choose(outer, run_bytes, only_if_it_pays=strategy == "auto")
    if strategy == "auto":
        strategy = "tiled" if tile else "merged"
    return Walk(*request, strategy, outer, run_bytes, tile, *shifts)


def plan_copy_with_axis(src_shape: Any, dst_shape: Any, axis: int, itemsize: int = 4) -> Walk:
    """Paddle's walk for one dense input of concat: one run for each index before `axis`.

    >>> ps.plan_copy_with_axis((2, 3), (2, 5), axis=1).runs().tolist()
    [[0, 0, 12], [12, 20, 12]]
    """
    src, dst = checked_shape(src_shape, "src_shape"), checked_shape(dst_shape, "dst_shape")
    axis, itemsize = checked_axis(axis, len(src)), integer(itemsize, "itemsize", 1, 16)
    same_elsewhere = src[:axis] == dst[:axis] and src[axis + 1 :] == dst[axis + 1 :]
    if len(src) != len(dst) or not same_elsewhere or src[axis] > dst[axis]:
        raise InvalidArgument(
            f"Shape {src} does not fit into {dst} along axis {axis}: every other axis must match."
        )
    run_bytes = math.prod(src[axis:]) * itemsize
    trips = math.prod(src[:axis]) if run_bytes else 0
    loop = Loop(trips, run_bytes, math.prod(dst[axis:]) * itemsize)
    return Walk(src, calc_strides(src), calc_strides(dst), itemsize, "axis", (loop,), run_bytes)

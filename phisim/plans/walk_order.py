"""Questions about a walk that only a picture asks: which run moves an element, and at what cost."""

from collections import OrderedDict

import numpy as np

from phisim.dtypes import Array
from phisim.plans.geometry import memory_order
from phisim.plans.loops import Loop, merge_loops
from phisim.plans.tiling import CACHE_LINE, number_in_tiles, position_in_tiles
from phisim.plans.walk import Walk

_MOST_TOUCHES = 40_000


def axis_order(walk: Walk) -> list[int]:
    """The tensor's axes from the walk's slowest to its fastest, before any tiling."""
    is_merged = walk.strategy in ("merged", "tiled")
    return memory_order(walk.dst_strides) if is_merged else list(range(len(walk.shape)))


def first_indices(walk: Walk, numbers: Array) -> Array:
    """For each run, a row with the index of its first element."""
    if walk.tile:
        numbers = position_in_tiles(numbers, walk.loops[-2].trips, walk.loops[-1].trips, walk.tile)
        trips, moved = [loop.trips for loop in walk.loops], _loop_moved_by_tiling(walk)
        order = [*range(moved), len(trips) - 2, *range(moved, len(trips) - 2), len(trips) - 1]
        numbers = _reordered(numbers, trips, order)
    position = numbers * (walk.run_bytes // walk.itemsize)
    indices = np.empty((len(numbers), len(walk.shape)), np.int64)
    for axis in reversed(axis_order(walk)):
        position, indices[:, axis] = np.divmod(position, walk.shape[axis])
    return _flipped(walk, indices)


def runs_of(walk: Walk, indices: Array) -> Array:
    """For each row of indices, the run that moves that element."""
    indices = _flipped(walk, indices)
    position = np.zeros(len(indices), np.int64)
    for axis in axis_order(walk):
        position = position * walk.shape[axis] + indices[:, axis]
    numbers = position // (walk.run_bytes // walk.itemsize)
    if not walk.tile:
        return numbers
    *outer, rows, columns = (loop.trips for loop in walk.loops)
    moved = _loop_moved_by_tiling(walk)
    trips = [*outer[:moved], rows, *outer[moved:], columns]
    order = [*range(moved), *range(moved + 1, len(trips) - 1), moved, len(trips) - 1]
    return number_in_tiles(_reordered(numbers, trips, order), rows, columns, walk.tile)


def _loop_moved_by_tiling(walk: Walk) -> int:
    axes = zip(walk.shape, walk.src_strides, walk.dst_strides, strict=True)
    merged = merge_loops([Loop(n, s * walk.itemsize, d * walk.itemsize) for n, s, d in axes])[0]
    return merged.index(walk.loops[-2])


def _reordered(numbers: Array, trips: list[int], order: list[int]) -> Array:
    """The same odometer readings, with the wheels in another order."""
    wheels = np.unravel_index(numbers, trips)
    return np.asarray(np.ravel_multi_index([wheels[k] for k in order], [trips[k] for k in order]))


def _flipped(walk: Walk, indices: Array) -> Array:
    is_merged = walk.strategy in ("merged", "tiled")
    backwards = np.array([is_merged and stride < 0 for stride in walk.dst_strides], bool)
    return np.where(backwards, np.array(walk.shape, np.int64) - 1 - indices, indices)


def lines_loaded(walk: Walk, numbers: Array, cache_lines: int) -> tuple[Array, bool]:
    """How many cache lines have been loaded after each of these runs, and whether that is exact.

    The model is a cache that drops the line used longest ago, and buffers that start on a line.
    A long walk is followed for a while, and then assumed to go on as it began.
    """
    lines_a_run = 2 * (walk.run_bytes // CACHE_LINE + 1)
    if lines_a_run > _MOST_TOUCHES:
        return (numbers + 1) * 2 * -(-walk.run_bytes // CACHE_LINE), False
    cache: OrderedDict[int, None] = OrderedDict()
    loaded, totals = 0, []
    for *offsets, nbytes in walk.runs(0, _MOST_TOUCHES // lines_a_run).tolist():
        for side, offset in enumerate(offsets):
            for line in range(offset // CACHE_LINE, (offset + nbytes - 1) // CACHE_LINE + 1):
                if cache.pop(2 * line + side, True):
                    loaded += 1
                cache[2 * line + side] = None
                if len(cache) > cache_lines:
                    cache.popitem(last=False)
        totals.append(loaded)
    followed = np.array(totals)[np.minimum(numbers, len(totals) - 1)]
    estimate = ((numbers + 1) * (loaded / len(totals))).astype(np.int64)
    return np.where(numbers < len(totals), followed, estimate), len(totals) == len(walk)

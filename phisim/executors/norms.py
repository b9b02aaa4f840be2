"""Norms in two stages: each block's own, and then each tensor's blocks together.

The host executors add up a block's squares in one order, so that they agree to the last bit.
Element i of the block is added to lane i % LANES, in float64, and the lanes are then added from
first to last. There are three such sums, for huge, ordinary and tiny values. The huge are divided
by SCALE and the tiny multiplied, so that no square overflows or vanishes.
"""

import math

import numpy as np

from phisim.dtypes import Array
from phisim.plans.launches import LaunchPlan

LANES = 512
HUGE, TINY, SCALE = 1e140, 1e-140, 2.0**600


def norm_from(huge: float, ordinary: float, tiny: float) -> float:
    if huge:
        return math.sqrt(huge + ordinary / SCALE / SCALE) * SCALE
    if ordinary:
        return math.sqrt(ordinary + tiny / SCALE / SCALE)
    return math.sqrt(tiny) / SCALE


def add_squares(sums: Array, values: Array) -> None:
    """Add to the lanes of the huge, ordinary and tiny sums."""
    ordinary = values.astype(np.float64)
    if values.dtype == np.float64:  # No float32 is huge or tiny.
        sizes = np.abs(values)
        is_huge, is_tiny = sizes > HUGE, (sizes < TINY) & (sizes > 0)
        for lanes, belongs, scale in (
            (sums[0], is_huge, 1 / SCALE),
            (sums[2], is_tiny, SCALE),
        ):
            if belongs.any():
                _add_to_lanes(lanes, np.square(np.where(belongs, values, 0) * scale))
                ordinary[belongs] = 0
    _add_to_lanes(sums[1], np.square(ordinary, out=ordinary))


def _add_to_lanes(lanes: Array, squares: Array) -> None:
    whole = len(squares) - len(squares) % len(lanes)
    rows = squares[:whole].reshape(-1, len(lanes))
    if whole:
        rows[0] += lanes
        rows.sum(axis=0, out=lanes)  # Along this axis, NumPy adds one row after another.
    lanes[: len(squares) - whole] += squares[whole:]


def by_tensor(block_norms: Array, plan: LaunchPlan) -> Array:
    """Stage two: combine each tensor's blocks, always in the same order."""
    norms = np.zeros((len(block_norms), len(plan.lengths)))
    if block_norms.size:
        blocks_each = np.diff(plan.first_block)
        norms[:, blocks_each > 0] = combine(block_norms, blocks_each[blocks_each > 0])
    return norms


def combine(norms: Array, group_sizes: Array) -> Array:
    """The norm of each group of consecutive norms, scaled so that no square overflows."""
    starts = np.cumsum(group_sizes) - group_sizes
    with np.errstate(all="ignore"):
        largest = np.maximum.reduceat(norms, starts, axis=-1)
        scale = np.where((largest > 0) & (largest < np.inf), largest, 1.0)
        squares = np.square(norms / np.repeat(scale, group_sizes, axis=-1))
        combined: Array = scale * np.sqrt(np.add.reduceat(squares, starts, axis=-1))
    return combined

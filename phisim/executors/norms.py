"""Norms in two stages: each block's own, and then each tensor's blocks together.

A block makes three sums of squares, for its huge, ordinary and tiny values. The huge are scaled
down and the tiny up, so that no square overflows or vanishes.

The host executors add in one order, so that they agree to the last bit. Element i of the block goes
to lane i % LANES, in float64. Then the upper half of the lanes is added to the lower, and so on
until one is left.
"""

from dataclasses import dataclass

import numpy as np

from phisim.dtypes import Array
from phisim.plans.launches import LaunchPlan

LANES = 32
# For sums in each precision: beyond which size a value is huge, and by how much it is then scaled.
RANGES = {"float32": (2.0**40, 2.0**80), "float64": (2.0**465, 2.0**600)}
EDGE, SCALE = RANGES["float64"]


def add_squares(sums: Array, values: Array) -> None:
    """Add to the lanes of the huge, ordinary and tiny sums."""
    ordinary = values.astype(np.float64)
    if values.dtype == np.float64:  # No float32 is huge or tiny.
        sizes = np.abs(values)
        is_huge, is_tiny = sizes > EDGE, (sizes < 1 / EDGE) & (sizes > 0)
        for lanes, belongs, scale in (sums[0], is_huge, 1 / SCALE), (sums[2], is_tiny, SCALE):
            if np.count_nonzero(belongs):
                _add_to_lanes(lanes, np.square(np.where(belongs, values, 0) * scale))
                ordinary[belongs] = 0
    _add_to_lanes(sums[1], np.square(ordinary, out=ordinary))


def _add_to_lanes(lanes: Array, squares: Array) -> None:
    whole = len(squares) - len(squares) % LANES
    if whole:
        rows = squares[:whole].reshape(-1, LANES)
        rows[0] += lanes
        np.add.reduce(rows, out=lanes)  # Along this axis, NumPy adds one row after another.
    lanes[: len(squares) - whole] += squares[whole:]


def totals(sums: Array) -> Array:
    """Add up the lanes of each sum."""
    while (half := sums.shape[-1] // 2) > 0:
        sums = sums[..., :half] + sums[..., half:]
    return sums[..., 0]


@dataclass(slots=True)
class Norms:
    """Stage two: add up the blocks' sums, always in the same order. They cannot overflow."""

    squares: Array  # Three sums for each block and norm.
    plan: LaunchPlan

    def by_tensor(self) -> Array:
        squares, (has_blocks, firsts) = self.squares, self.plan._tensors_with_blocks
        if len(firsts) < len(squares):
            squares = np.add.reduceat(squares, firsts)
        if len(firsts) < len(has_blocks):
            squares, known = np.zeros((len(has_blocks), *squares.shape[1:])), squares
            squares[has_blocks] = known
        return _roots(squares)

    def together(self) -> list[float]:
        return list(_roots(np.add.reduce(self.squares)).tolist())


def _roots(sums: Array) -> Array:
    """Norms, from the huge, the ordinary and the tiny sums."""
    roots = np.sqrt(sums).T
    ordinary: Array = roots[1]
    # As a rule, all the huge and tiny sums are 0. Bytes show that sooner than NumPy does.
    if (extremes := roots[::2].tobytes()) == bytes(len(extremes)):
        return ordinary
    huge, tiny = roots[::2]
    with np.errstate(all="ignore"):
        norms = np.hypot(np.hypot(huge * SCALE, tiny / SCALE), ordinary)
        return np.where(np.isnan(ordinary), np.nan, norms)  # To hypot, infinity outweighs NaN.

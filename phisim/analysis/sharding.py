"""How a list of tensors is shared out among ranks."""

import math
from collections.abc import Sequence

import numpy as np

from phisim.plans.geometry import Shape
from phisim.plans.shards import plan_shards

SHARDINGS = ("flat", "rows")


class Shares:
    """Each rank gets a stretch of one "flat" buffer, or some "rows" of every tensor.

    >>> shares = Shares([(3, 2), (4,)], ranks=2, sharding="flat")
    >>> shares.lengths(0), shares.lengths(1)
    ((5, 0), (1, 4))
    """

    def __init__(self, shapes: Sequence[Shape], ranks: int, sharding: str) -> None:
        self.ranks = ranks
        self.sizes = np.array([math.prod(shape) for shape in shapes], np.int64)
        self.rows = np.array([shape[0] if shape else 1 for shape in shapes], np.int64)
        self._flat = (
            plan_shards(self.sizes.tolist(), ranks, itemsize=1) if sharding == "flat" else None
        )

    def lengths(self, rank: int) -> tuple[int, ...]:
        """How many of each tensor's elements this rank gets, which may be none."""
        if self._flat:
            return self._flat.lengths_on(rank)
        rows_each = -(-self.rows // self.ranks)
        row_size = self.sizes // self.rows.clip(1)
        lengths = (self.rows - rank * rows_each).clip(0, rows_each) * row_size
        return tuple(lengths.tolist())

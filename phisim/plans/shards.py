"""How ranks share out a list of tensors, and the buckets in which it travels between them.

The tensors lie end to end, and each rank in turn takes an equal share: its shard. Write the shards
one under another, as the rows of a table. A bucket is then a band of that table's columns, so every
bucket brings each rank as much as any other, and all have equal work.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phisim._support import words
from phisim._support.arguments import LARGEST, byte_count, integer, integers
from phisim._support.display import Displayable
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.plans.geometry import ceil_div

BUCKET_BYTES = "25MiB"
# Before version 4, MPI counted in signed 32-bit integers. No bucket comes near their limit.
LARGEST_BUCKET = 2**30
MOST_RANKS = 2**16


@dataclass(frozen=True, repr=False)
class ShardPlan(Displayable):
    """Tensors of one dtype, cut into a shard for each rank and into buckets.

    >>> plan = ps.plan_shards([7, 2, 6], ranks=2, bucket_bytes=24)
    >>> plan.share, plan.lengths_on(0), plan.lengths_on(1), plan.starts_on(1)
    (8, (7, 1, 0), (0, 1, 6), (7, 1, 0))
    >>> plan.width, plan.bucket_count, plan.columns(2), plan.sent_bytes
    (3, 3, range(6, 8), 64)
    """

    lengths: tuple[int, ...]
    ranks: int
    itemsize: int
    bucket_bytes: int

    def __post_init__(self) -> None:
        integer(self.ranks, "ranks", 1, MOST_RANKS)
        integer(self.itemsize, "itemsize", 1)
        integer(self.bucket_bytes, "bucket_bytes", 1)
        if min(self.lengths, default=0) < 0 or sum(self.lengths) * self.itemsize > LARGEST:
            raise InvalidArgument("The lengths must be 0 or more, and fit a 64-bit address.")

    @cached_property
    def _offsets(self) -> Array:
        return np.cumsum([0, *self.lengths], dtype=np.int64)

    @cached_property
    def share(self) -> int:
        """The elements in a shard. Where the tensors run out, padding fills the last shards."""
        return ceil_div(int(self._offsets[-1]), self.ranks)

    @property
    def width(self) -> int:
        """How many elements a full bucket takes from each shard: one at the least."""
        fit = min(self.bucket_bytes, LARGEST_BUCKET) // (self.itemsize * self.ranks)
        return max(min(fit, self.share), 1)

    @property
    def bucket_count(self) -> int:
        """How many buckets it takes."""
        return ceil_div(self.share, self.width)

    @property
    def sent_bytes(self) -> int:
        """What each rank sends in a step: the others' shards, and then its own to each of them."""
        return 2 * (self.ranks - 1) * self.share * self.itemsize

    def columns(self, bucket: int) -> range:
        """Which elements of every shard a bucket holds."""
        first = integer(bucket, "bucket", 0, self.bucket_count - 1) * self.width
        return range(first, min(first + self.width, self.share))

    def cut(self, rank: int, columns: range) -> tuple[Array, Array]:
        """For each tensor, its first element in these columns of a shard, and how many it has."""
        shard = integer(rank, "rank", 0, self.ranks - 1) * self.share
        start, stop = shard + columns.start, shard + columns.stop
        before, inside = self._offsets.clip(0, start), self._offsets.clip(start, stop)
        return np.diff(before), np.diff(inside)

    def starts_on(self, rank: int) -> tuple[int, ...]:
        """How many of each tensor's elements belong to earlier ranks."""
        return tuple(self.cut(rank, range(self.share))[0].tolist())

    def lengths_on(self, rank: int) -> tuple[int, ...]:
        """How many of each tensor's elements this rank gets, which may be none."""
        return tuple(self.cut(rank, range(self.share))[1].tolist())

    def summary(self) -> str:
        return (
            f"{words.count(len(self.lengths), 'tensor')} on {words.count(self.ranks, 'rank')},"
            f" in {words.count(self.bucket_count, 'bucket')}"
        )

    def __repr__(self) -> str:
        return f"<Shards: {self.summary()}; each rank sends {words.size(self.sent_bytes)} a step>"


def plan_shards(
    lengths: Sequence[int], ranks: int, itemsize: int = 4, bucket_bytes: int | str = BUCKET_BYTES
) -> ShardPlan:
    """Plan the shards and buckets of `phisim.distributed`. It needs no MPI and allocates nothing.

    >>> ps.plan_shards([600, 300, 100], ranks=4)
    <Shards: 3 tensors on 4 ranks, in 1 bucket; each rank sends 6,000 B a step>
    """
    numbers = integer(ranks, "ranks"), integer(itemsize, "itemsize")
    return ShardPlan(
        integers(lengths, "lengths", 0), *numbers, byte_count(bucket_bytes, "bucket_bytes")
    )

"""Lesson 13: shards, buckets and norms across ranks."""

import numpy as np

from phisim.course.exercises.base import Arguments, exercise
from phisim.course.exercises.picker import Picker
from phisim.plans.shards import plan_shards


@exercise(
    "Round the shard up first. A rank sends nothing to itself, and there are two collectives.",
    lambda pick: (pick.several(lambda: pick.size(0, 9), 0, 5), pick.itemsize(), pick.count(1, 6)),
    edges=[([], 4, 2), ([0], 4, 3), ([5], 4, 1), ([1], 2, 8), ([4, 4], 4, 4)],
)
def sent_bytes(lengths: list[int], itemsize: int, ranks: int) -> int:
    return plan_shards(lengths, ranks, itemsize).sent_bytes


def _norms_of_pieces(pick: Picker) -> Arguments:
    tensors, scale = pick.count(0, 4), pick.choice([0.25, 1e-7]) if pick.unusually(0.5) else 1
    return (pick.several(lambda: [pick.count(0, 9) * scale for _ in range(tensors)], 1, 4),)


@exercise(
    "Norms add as squares. Add down the ranks, for one tensor at a time.",
    _norms_of_pieces,
    edges=[([[]],), ([[], []],), ([[3, 0]],), ([[0], [0]],), ([[1], [2], [2]],)],
)
def whole_norms(by_rank: list[list[float]]) -> list[float]:
    return [float(norm) for norm in np.linalg.norm(np.array(by_rank, float), axis=0)]


def _bucket(pick: Picker) -> Arguments:
    lengths = pick.shuffled([pick.size(1, 9), *pick.several(lambda: pick.size(0, 9), 0, 4)])
    ranks, width = pick.count(1, 5), pick.count(1, 5)
    count = plan_shards(lengths, ranks, 1, ranks * width).bucket_count
    return lengths, ranks, width, pick.choice([count - 1, pick.randrange(count)])


@exercise(
    "Find the bucket's stretch of each shard, which must stop at that shard's end. Then add up how"
    " much of each tensor those stretches cover.",
    _bucket,
    edges=[([1], 4, 1, 0), ([5], 1, 9, 0), ([3, 0, 3], 2, 2, 1), ([9], 2, 3, 1), ([2, 2], 3, 1, 1)],
)
def bucket_lengths(lengths: list[int], ranks: int, width: int, bucket: int) -> list[int]:
    plan = plan_shards(lengths, ranks, 1, ranks * width)
    by_rank = [plan.cut(rank, plan.columns(bucket))[1] for rank in range(ranks)]
    return [int(length) for length in np.sum(by_rank, axis=0)]

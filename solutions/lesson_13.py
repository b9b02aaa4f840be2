"""Worked answers to the exercises of lesson 13."""

import itertools
import math


def sent_bytes(lengths, itemsize, ranks):
    share = math.ceil(sum(lengths) / ranks)
    return 2 * (ranks - 1) * share * itemsize


def whole_norms(by_rank):
    return [math.hypot(*norms) for norms in zip(*by_rank, strict=True)]


def bucket_lengths(lengths, ranks, width, bucket):
    share = math.ceil(sum(lengths) / ranks)
    first, last = bucket * width, min((bucket + 1) * width, share)
    rows = [(rank * share + first, rank * share + last) for rank in range(ranks)]
    return [
        sum(max(min(end, stop) - max(begin, start), 0) for start, stop in rows)
        for begin, end in itertools.pairwise([0, *itertools.accumulate(lengths)])
    ]

"""Holders, views and ragged batches."""

import math
from itertools import accumulate, pairwise


def bytes_needed(shape, itemsize):
    return math.prod(shape) * itemsize


def reallocates(holder_size, offset, nbytes, same_place):
    return not same_place or offset + nbytes > holder_size


def holder_sizes(requests):
    return list(accumulate(requests, max))


def row_major_strides(shape):
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def address_of(index, strides, itemsize, offset):
    elements = sum(i * stride for i, stride in zip(index, strides, strict=True))
    return offset + elements * itemsize


def chunk_lengths(length, chunks):
    size = math.ceil(length / chunks)
    return [min(size, length - start) for start in range(0, length, size)]


def overlaps(a, b):
    def elements(start, stride, length):
        return set(range(start, start + length * stride, stride))

    return bool(elements(*a) & elements(*b))


def offsets_of(lengths):
    return [0, *accumulate(lengths)]


def sequence_sums(values, offsets):
    return [sum(values[start:end]) for start, end in pairwise(offsets)]


def group_rows(lod, group):
    groups, sequences = lod
    return sequences[groups[group]], sequences[groups[group + 1]]

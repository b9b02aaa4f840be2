"""Arithmetic on shapes and strides. Strides count elements unless a name says bytes."""

import math
from typing import Any

import numpy as np

from phisim._support.arguments import LARGEST, integer, integers
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.mechanisms.dense_tensor import calc_strides

MAX_RANK = 9
Shape = tuple[int, ...]


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def checked_shape(dims: Any, what: str = "shape", low: int = 0) -> Shape:
    shape = integers(dims, what, low)
    if len(shape) > MAX_RANK:
        raise InvalidArgument(f"{what} has rank {len(shape)}, but the limit is {MAX_RANK}.")
    if abs(math.prod(filter(None, shape))) > LARGEST // 16:
        raise InvalidArgument(f"{what} {shape} has more elements than a 64-bit address can count.")
    return shape


def checked_strides(strides: Any, shape: Shape, what: str = "strides") -> Shape:
    result = integers(strides, what)
    if len(result) != len(shape):
        raise InvalidArgument(f"{what} {result} needs one entry for each axis of {shape}.")
    if sum(abs(stride) * max(n, 1) for n, stride in zip(shape, result, strict=True)) > LARGEST // 4:
        raise InvalidArgument(f"{what} {result} reach further than a 64-bit address can count.")
    return result


def checked_axis(axis: Any, rank: int) -> int:
    if rank == 0:
        raise InvalidArgument("A rank-0 tensor has no axis.")
    return integer(axis, f"The axis of a rank-{rank} tensor", -rank, rank - 1) % rank


def is_row_major(shape: Shape, strides: Shape) -> bool:
    """Whether element i lies at position i. An axis of size 1 never moves, so any stride does."""
    wanted = calc_strides(shape)
    return 0 in shape or all(
        n == 1 or s == w for n, s, w in zip(shape, strides, wanted, strict=True)
    )


def memory_order(strides: Shape) -> list[int]:
    """Axes from the slowest-moving in memory to the fastest."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def dense_strides_like(shape: Shape, strides: Shape) -> Shape:
    """Strides with no gap, that keep the axes in the same order in memory."""
    order = memory_order(strides)
    in_order = calc_strides([shape[axis] for axis in order])
    return tuple(in_order[order.index(axis)] for axis in range(len(order)))


def is_dense(shape: Shape, strides: Shape) -> bool:
    """Whether the elements fill their span, in any order, with no gap and no repeat."""
    order = memory_order(strides)
    return is_row_major(tuple(shape[a] for a in order), tuple(abs(strides[a]) for a in order))


def element_offsets(shape: Shape, strides: Shape) -> Array:
    """The position of every element, in row-major order of their indices."""
    offsets = np.zeros(1, np.int64)
    for n, stride in zip(shape, strides, strict=True):
        offsets = (offsets[:, None] + np.arange(n, dtype=np.int64) * stride).ravel()
    return offsets

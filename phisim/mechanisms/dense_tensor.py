"""A tensor is a description of some bytes, and a holder that owns them.

The description is dims, strides, a dtype and an offset. Element (i, j, ...) lies at byte
`offset + (i * strides[0] + j * strides[1] + ...) * itemsize` of the holder. Several tensors can
describe one holder, so a slice copies nothing. Changing a description never allocates. Only the
tensor's `mutable_data` call does, and only if the holder that it has will not do. A holder is on
one *place*, which is the CPU or some GPU.

Paddle: paddle/phi/core/dense_tensor.inl and dense_tensor_impl.cc. Lessons 1 to 3.
"""

import math
from collections.abc import Sequence

Dims = tuple[int, ...]


def calc_strides(dims: Sequence[int]) -> Dims:
    """Row-major strides, in elements. A tensor is *contiguous* if it has exactly these."""
    if math.prod(dims) <= 0:
        return tuple(dims)  # There is no element to find, and this is what Paddle returns.
    return tuple([math.prod(dims[axis + 1 :]) for axis in range(len(dims))])


def reach(dims: Dims, strides: Dims, itemsize: int) -> tuple[int, int]:
    """The bytes [low, high) that the elements span, counted from element (0, 0, ...).

    A tensor is safe to use only if these all lie inside its holder.
    """
    if min(dims, default=1) <= 0:
        return 0, 0
    low, high = 0, itemsize
    for size, stride in zip(dims, strides, strict=True):
        to_last_index = (size - 1) * stride * itemsize
        if stride < 0:
            low += to_last_index
        else:
            high += to_last_index
    return low, high


def memory_size(holder_size: int, offset: int) -> int:
    """The bytes that a tensor may use: all from its offset to the end of its holder."""
    return max(holder_size - offset, 0)


def why_replace_holder(
    holder_place: object, holder_size: int, offset: int, wanted_place: object, wanted_bytes: int
) -> str | None:
    """What `mutable_data` decides. None means that the tensor keeps its holder, however large.

    Otherwise it gets a new one of `wanted_bytes`, at offset 0. Its contents are not copied.
    """
    if holder_place is None:
        return "no holder"
    if holder_place != wanted_place:
        return "another place"
    if holder_size < offset + wanted_bytes:
        return "too small"
    return None


def slice_axis(
    dims: Dims, strides: Dims, offset: int, itemsize: int, axis: int, begin: int, end: int
) -> tuple[Dims, int]:
    """The dims and the offset of indices [begin, end) of one axis. The holder is shared."""
    sliced_dims = (*dims[:axis], end - begin, *dims[axis + 1 :])
    return sliced_dims, offset + begin * strides[axis] * itemsize


def split(size: int, split_size: int) -> list[tuple[int, int]]:
    """The (begin, end) of each slice of an axis. The last may be shorter."""
    if size == 0 or split_size == 0:
        return [(0, size)]
    return [(begin, min(begin + split_size, size)) for begin in range(0, size, split_size)]


def chunk_split_size(size: int, chunks: int) -> int:
    """`x.chunk(chunks)` splits by this size. It rounds up, so there may be fewer pieces."""
    return (size + chunks - 1) // chunks


def sequence_rows(lod: Sequence[Sequence[int]], level: int, sequence: int) -> tuple[int, int]:
    """The rows [begin, end) of one sequence in a batch of sequences of different lengths.

    A LoD (level of detail) is a list of levels. Each lists where its sequences begin in the next
    level, and then where the last one ends. The final level points at the tensor's rows. So with
    [[0, 1, 3], [0, 2, 3, 7]], paragraph 1 is sentences 1 and 2, which are rows 2 to 6.
    """
    begin, end = sequence, sequence + 1
    for offsets in lod[level:]:
        begin, end = offsets[begin], offsets[end]
    return begin, end

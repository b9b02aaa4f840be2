"""Lessons 1 to 3: holders, views and ragged batches."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

import phisim as ps
from phisim.course.exercises.base import ITEMSIZES, Case, exercise, ints


@exercise(
    "Multiply all the dims. No dims at all is one number.", shape=ints(0, 5), itemsize=ITEMSIZES
)
def bytes_needed(shape: list[int], itemsize: int) -> int:
    return np.empty(shape, f"u{itemsize}").nbytes


@exercise(
    "The tensor starts at its offset, and an exact fit is enough. Does the place matter?",
    holder_size=st.integers(1, 8),
    offset=st.integers(0, 4),
    nbytes=st.integers(1, 8),
    same_place=st.booleans(),
)
def reallocates(holder_size: int, offset: int, nbytes: int, same_place: bool) -> bool:
    x = ps.empty(holder_size, "uint8", "cpu").set_offset(offset)
    before = x.holder
    x.mutable_data("cpu" if same_place else "sim", shape=(nbytes,))
    return x.holder is not before


@exercise("A holder never shrinks, and a new one is no larger than asked.", requests=ints(1, 30))
def holder_sizes(requests: list[int]) -> list[int]:
    x, sizes = ps.DenseTensor("uint8"), []
    for nbytes in requests:
        x.mutable_data("cpu", shape=(nbytes,))
        sizes.append(x.memory_size)
    return sizes


@exercise("The last axis has stride 1. Each other skips all the axes after it.", shape=ints(1, 5))
def row_major_strides(shape: list[int]) -> tuple[int, ...]:
    return np.empty(shape, "uint8").strides


@st.composite
def _indexed(draw: st.DrawFn) -> Case:
    rank = draw(st.integers(0, 4))
    return {
        "index": draw(ints(0, 5, rank, rank)),
        "strides": draw(ints(-9, 9, rank, rank)),
        "itemsize": draw(ITEMSIZES),
        "offset": 2048 + 8 * draw(st.integers(0, 9)),
    }


@exercise("Strides count elements and may be negative. The offset is in bytes already.", _indexed())
def address_of(index: list[int], strides: list[int], itemsize: int, offset: int) -> int:
    holder = np.empty(4096, "uint8")
    steps = [stride * itemsize for stride in strides]
    x: Any = np.ndarray([6] * len(index), f"u{itemsize}", holder, offset, steps)
    return int(x[(*index, ...)].ctypes.data - holder.ctypes.data)


@exercise(
    "Every piece but the last has ceil(length / chunks) rows, even if that makes too few pieces.",
    length=st.integers(1, 20),
    chunks=st.integers(1, 7),
)
def chunk_lengths(length: int, chunks: int) -> list[int]:
    return [piece.numel for piece in ps.empty(length).chunk(chunks)]


_VIEWS = st.tuples(st.integers(0, 6), st.integers(1, 3), st.integers(0, 4))


@exercise(
    "Two views can interleave without touching, and an empty one touches nothing.",
    a=_VIEWS,
    b=_VIEWS,
)
def overlaps(a: tuple[int, int, int], b: tuple[int, int, int]) -> bool:
    holder = np.empty(32)
    first, second = (holder[start::stride][:length] for start, stride, length in (a, b))
    return np.shares_memory(first, second)


@exercise("Start at 0. There is one more offset than there are sequences.", lengths=ints(0, 6, 1))
def offsets_of(lengths: list[int]) -> list[int]:
    return ps.lod_from_lengths([lengths])[0]


@st.composite
def _ragged(draw: st.DrawFn) -> Case:
    offsets = offsets_of(draw(ints(0, 3, 1)))
    # Powers of two: no other choice of rows has the same sum.
    return {"values": [2**row for row in range(offsets[-1])], "offsets": offsets}


@exercise("A sequence stops before the next offset. An empty one sums to 0.", _ragged())
def sequence_sums(values: list[int], offsets: list[int]) -> list[int]:
    return [int(piece.sum()) for piece in np.split(np.array(values, int), offsets[1:-1])]


@st.composite
def _two_levels(draw: st.DrawFn) -> Case:
    groups = draw(ints(1, 3, 1, 3))
    lod = ps.lod_from_lengths([groups, draw(ints(1, 4, sum(groups), sum(groups)))])
    return {"lod": lod, "group": draw(st.integers(0, len(groups) - 1))}


@exercise(
    "The first level counts sequences. Look those up in the second to get rows.", _two_levels()
)
def group_rows(lod: list[list[int]], group: int) -> tuple[int, int]:
    rows = ps.tensor(np.arange(lod[1][-1]), lod=lod).sequence(group).numpy()
    return int(rows[0]), int(rows[-1]) + 1

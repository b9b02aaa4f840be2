"""Generated layouts, and buffers with guard bytes around and between their elements."""

from dataclasses import dataclass

import numpy as np
from hypothesis import strategies as st

import phisim as ps
from phisim import dtypes

GUARD = 5  # Elements on each side.


@dataclass
class Layout:
    shape: tuple
    strides: tuple
    start: int
    size: int  # Of the whole buffer, in elements.

    def of(self, buffer):
        """This view of a flat NumPy array or DenseTensor."""
        itemsize = buffer.dtype.itemsize
        if isinstance(buffer, ps.DenseTensor):
            return buffer.as_strided(self.shape, self.strides, self.start * itemsize)
        strides = [stride * itemsize for stride in self.strides]
        raw = buffer.view(np.uint8)
        return np.ndarray(self.shape, buffer.dtype, raw, self.start * itemsize, strides)


def shapes(max_rank=5, max_side=5):
    small = st.lists(st.integers(1, max_side), max_size=max_rank)
    high_rank = st.lists(st.integers(1, 2), min_size=6, max_size=9)
    with_empty_axes = st.lists(st.integers(0, 3), max_size=3)
    return st.one_of(small, small, high_rank, with_empty_axes).map(tuple)


@st.composite
def layouts(draw, shape, may_broadcast=False):
    """Axes in any order, each perhaps padded, stepped, reversed or (for a source) broadcast."""
    strides, extent = [0] * len(shape), 1
    for axis in draw(st.permutations(range(len(shape)))):
        step = draw(st.sampled_from([1, 1, 1, 1, -1, 2, -2] + [0] * may_broadcast))
        strides[axis] = extent * step
        if step:
            extent *= max(shape[axis], 1) * abs(step) + draw(st.sampled_from([0, 0, 0, 1]))
    start = GUARD + sum(max(n - 1, 0) * -s for n, s in zip(shape, strides, strict=True) if s < 0)
    return Layout(shape, tuple(strides), start, extent + 2 * GUARD)


def random_bytes(size, dtype, seed):
    """Every bit pattern, NaNs included, so that a copy has to be a copy of bits."""
    dtype = dtypes.named(dtype)
    raw = np.random.default_rng(seed).integers(0, 256, size * dtype.itemsize, np.uint8)
    return (raw & 1 if dtype.kind == "b" else raw).view(dtype)


def bytes_named_by(copy):
    """The absolute addresses that a Copy event says were read, and those it says were written."""
    read, written = set(), []
    for walk, source in zip(copy.walks, copy.sources, strict=True):
        for src_offset, dst_offset, nbytes in walk.runs().tolist():
            read.update(range(source.address + src_offset, source.address + src_offset + nbytes))
            written += range(copy.dst.address + dst_offset, copy.dst.address + dst_offset + nbytes)
    return read, written

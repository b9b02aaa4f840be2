"""Lesson 4: strided copy."""

import numpy as np
from hypothesis import strategies as st

import phisim as ps
from phisim.course.exercises.base import Case, exercise, ints
from phisim.dtypes import Array


@st.composite
def _boxes(draw: st.DrawFn) -> Case:
    """A box inside a larger row-major array. The padding is often 0, so that rows often touch."""
    shape = draw(ints(2, 3, 1, 3))
    padded = [side + draw(st.sampled_from([0, 0, 1, 2])) for side in shape]
    strides = np.empty(padded, "uint8").strides
    axes = [*draw(st.permutations(range(len(shape) - 1))), -1]  # The rows may come in any order.
    return {"shape": [shape[axis] for axis in axes], "strides": [strides[axis] for axis in axes]}


@exercise(
    "Count through every axis but the last, as an odometer does. Rank 1 is one row.", _boxes()
)
def row_starts(shape: list[int], strides: list[int]) -> Array:
    return ps.plan_copy(shape, strides, itemsize=1).runs()[:, 0]


@exercise("Work outward from the last axis, and stop at the first one that leaves a gap.", _boxes())
def run_length(shape: list[int], strides: list[int]) -> int:
    return ps.plan_copy(shape, strides, itemsize=1, strategy="merged").run_bytes


@st.composite
def _copies(draw: st.DrawFn) -> Case:
    rows, columns = draw(st.integers(0, 3)), draw(st.integers(1, 3))
    src_stride, dst_stride = (columns + draw(st.integers(0, 2)) for _ in range(2))
    # The -1s in the gaps and past the end are guards: a stray write shows.
    return {
        "dst": np.full(rows * dst_stride + 2, -1),
        "src": np.arange(10, 12 + rows * src_stride),
        "box": (rows, columns),
        "src_stride": src_stride,
        "dst_stride": dst_stride,
    }


@exercise(
    "Each side has its own stride, and the gaps in dst must stay as they are.", _copies(), "dst"
)
def copy_box(
    dst: Array, src: Array, box: tuple[int, int], src_stride: int, dst_stride: int
) -> None:
    ps.strided_memcpy(dst, src, box, (src_stride, 1), (dst_stride, 1))


@exercise(
    "Finish a tile row by row before moving right. Tiles at the edges are cut short.",
    rows=st.integers(1, 6),
    columns=st.integers(1, 6),
    side=st.integers(2, 3),
)
def tile_order(rows: int, columns: int, side: int) -> Array:
    row, column = np.indices((rows, columns)).reshape(2, -1)
    return np.stack([row, column], axis=1)[np.lexsort([column // side, row // side])]

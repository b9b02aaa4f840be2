"""A tensor as a kernel sees it: an address, and a form that says all the rest.

Equal forms are one object. Whatever a kernel works out from its arguments' forms, such as checks,
plans and dispatch decisions, can therefore be cached at the cost of comparing pointers.
"""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from phisim import dtypes, words
from phisim.dtypes import Array
from phisim.memory.sources import array_at
from phisim.plans import geometry, overlap
from phisim.plans.decision import Traits
from phisim.plans.geometry import Shape


class Form:
    def __init__(
        self,
        shape: Shape,
        strides: Shape,
        dtype: str,
        place: str,
        read_only: bool,
        layout: str,
        use_gpudnn: bool,
    ) -> None:
        self.shape = shape
        self.strides = strides
        self.dtype = dtype
        self.place = place
        self.is_on_gpu = place.startswith("gpu")  # A real one, whose memory the host cannot read.
        self.read_only = read_only
        self.itemsize = dtypes.named(dtype).itemsize
        self.alignment = dtypes.named(dtype).alignment
        self.numel = math.prod(shape)
        self.nbytes = self.numel * self.itemsize
        # The span of bytes, relative to the address. `low` is negative along a reversed axis.
        self.low, self.high = geometry.reach(shape, strides, self.itemsize)
        self.dense_strides = geometry.calc_strides(shape)
        self.is_row_major = strides == self.dense_strides or geometry.is_row_major(shape, strides)
        self.traits = Traits(
            "dense", place, dtype, layout, use_gpudnn, self.is_row_major, len(shape)
        )

    @cached_property
    def byte_strides(self) -> Shape:
        # An axis that never moves may have any stride at all, and NumPy must not trip over it.
        axes = zip(self.shape, self.strides, strict=True)
        return tuple(stride * self.itemsize if n > 1 else 0 for n, stride in axes)

    @cached_property
    def is_dense(self) -> bool:
        return self.is_row_major or geometry.is_dense(self.shape, self.strides)

    @cached_property
    def overlaps_itself(self) -> bool:
        return not self.is_dense and overlap.overlaps_itself(self.array_at(-self.low + 4096))

    def array_at(self, address: int) -> Array:
        """A NumPy view of raw memory. Making it reads nothing, so any address will do."""
        return array_at(address, self.shape, dtypes.named(self.dtype), self.byte_strides)

    def same_elements_as(self, other: "Form") -> bool:
        """Whether, from one address, both put each index at the same bytes."""
        mine, theirs = (self.shape, self.byte_strides), (other.shape, other.byte_strides)
        return mine == theirs and self.dtype == other.dtype

    def __str__(self) -> str:
        return f"{words.typed_shape(self.dtype, self.shape)} on {self.place}"


_cached_form = lru_cache(maxsize=2**14)(Form)


def form_of(
    shape: Any,
    strides: Any,
    dtype: str,
    place: str,
    read_only: bool = False,
    layout: str = "NCHW",
    use_gpudnn: bool = True,
) -> Form:
    # A cache tells an argument that is left out from its default, so all are spelled out for it.
    return _cached_form(shape, strides, dtype, place, read_only, layout, use_gpudnn)


# An address, a form, and whatever keeps those bytes alive for as long as a kernel needs them.
Region = tuple[int, Form, object]


@lru_cache(maxsize=64)
def spans_of(forms: tuple[Form, ...]) -> Array:
    """A row of lows and a row of highs."""
    return np.array([[form.low for form in forms], [form.high for form in forms]], np.int64)


def regions_overlap(first: Region, second: Region) -> bool:
    """Whether any byte belongs to both."""
    (a, a_form, _), (b, b_form, _) = first, second
    if a + a_form.high <= b + b_form.low or b + b_form.high <= a + a_form.low:
        return False
    return overlap.share_bytes(a_form.array_at(a), b_form.array_at(b))


def cells_of(cells: Array, offset: int, form: Form, grain: int) -> Array:
    """A tensor's part of a map of memory, in which each cell stands for `grain` bytes."""
    axes = [
        (n, step // grain) for n, step in zip(form.shape, form.byte_strides, strict=True) if step
    ]
    shape, strides = zip(*axes, (form.itemsize // grain, 1), strict=True)
    return np.ndarray(shape, bool, cells, offset // grain, strides)

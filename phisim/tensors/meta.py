"""The one description of a tensor: all that a kernel must know about it, except its address.

Equal metas are one object. Whatever follows from a call's metas, such as its checks, its plan and
its dispatch, can therefore be looked up at the cost of comparing pointers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim.dtypes import Array
from phisim.mechanisms.dense_tensor import calc_strides, reach
from phisim.memory.raw import array_at
from phisim.plans import geometry, overlap
from phisim.plans.decision import Traits
from phisim.plans.geometry import Shape


@dataclass(eq=False)
class Meta:
    """Make one with `meta_of`, and never change it."""

    shape: Shape
    strides: Shape  # In elements.
    dtype: str
    place: str  # Empty while the tensor has no holder.
    read_only: bool
    layout: str
    use_gpudnn: bool
    has_dims: bool  # As in Paddle, a new tensor has none.

    def __post_init__(self) -> None:
        dtype = dtypes.named(self.dtype)
        self.itemsize, self.alignment = dtype.itemsize, dtype.alignment
        self.numel = math.prod(self.shape) * self.has_dims
        self.nbytes = self.numel * self.itemsize
        # The span of bytes, relative to the address. `low` is negative along a reversed axis.
        self.low, self.high = reach(self.shape, self.strides, self.itemsize * self.has_dims)
        self.dense_strides = calc_strides(self.shape)
        self.is_contiguous = self.strides == self.dense_strides
        self.is_row_major = self.is_contiguous or geometry.is_row_major(self.shape, self.strides)
        self.is_on_gpu = self.place.startswith("gpu")  # A real one, which the host cannot read.

    def replace(self, **changes: Any) -> "Meta":
        return _interned_meta(*[changes.get(f, getattr(self, f)) for f in self.__match_args__])

    def contiguous(self, shape: Shape) -> "Meta":
        return self.replace(shape=shape, strides=calc_strides(shape), has_dims=True)

    @cached_property
    def of_a_copy(self) -> "Meta":
        """That of a fresh, contiguous copy."""
        return self.replace(strides=self.dense_strides, read_only=False)

    @cached_property
    def broadcast(self) -> "Meta":
        """That of one element on the host, seen in this shape."""
        return meta_of(self.shape, (0,) * len(self.shape), self.dtype, "cpu")

    @cached_property
    def traits(self) -> Traits:
        """What dispatch looks at. The stride of a size-1 axis is never a reason to copy."""
        tags = self.dtype, self.layout, self.use_gpudnn
        return Traits("dense", self.place or None, *tags, self.is_row_major, len(self.shape))

    @cached_property
    def byte_strides(self) -> Shape:
        # An axis that never moves may have any stride at all, and NumPy must not trip over it.
        axes = zip(self.shape, self.strides, strict=True)
        return tuple(stride * self.itemsize if n > 1 else 0 for n, stride in axes)

    @cached_property
    def is_dense(self) -> bool:
        return self.is_row_major or geometry.is_dense(self.shape, self.strides)

    @cached_property
    def why_not_writable(self) -> str | None:
        if self.read_only:
            return "is read-only, so it cannot be written. Pass a writable copy."
        if not self.is_dense and overlap.overlaps_itself(self.array_at(4096 - self.low)):
            return (
                f"overlaps itself: with shape {self.shape} and strides {self.strides}, two indices "
                "lead to the same bytes, so it cannot be written."
            )
        return None

    def array_at(self, address: int) -> Array:
        """A NumPy view of raw memory. Making it reads nothing, so any address will do."""
        return array_at(address, self.shape, dtypes.named(self.dtype), self.byte_strides)

    def cells_in(self, cells: Array, offset: int, grain: int) -> Array:
        """This tensor's part of a map of memory, in which each cell stands for `grain` bytes."""
        strides = (*(stride // grain for stride in self.byte_strides), 1)
        # A broadcast axis reaches nothing new, however long it is.
        shape = (
            *(n if step else 1 for n, step in zip(self.shape, strides, strict=False)),
            self.itemsize // grain,
        )
        return np.ndarray(shape, bool, cells, offset // grain, strides)

    def same_elements_as(self, other: "Meta") -> bool:
        """Whether, from one address, both put each index at the same bytes."""
        mine, theirs = (self.shape, self.byte_strides), (other.shape, other.byte_strides)
        return mine == theirs and self.dtype == other.dtype

    def __str__(self) -> str:
        typed = words.typed_shape(self.dtype, self.shape if self.has_dims else None)
        return f"{typed} on {self.place}" if self.place else f"{typed} with no holder"


_interned_meta = lru_cache(maxsize=2**14)(Meta)


def meta_of(
    shape: Shape, strides: Shape, dtype: str, place: str, read_only: bool = False,
    layout: str = "NCHW", use_gpudnn: bool = True,
) -> Meta:  # fmt: skip
    # A cache tells an argument that is left out from its default, so all are spelled out for it.
    return _interned_meta(shape, strides, dtype, place, read_only, layout, use_gpudnn, True)


@lru_cache(maxsize=2**10)
def dense_meta(shape: Shape, dtype: str, place: str) -> Meta:
    return meta_of(shape, calc_strides(shape), dtype, place)


class Metas(tuple[Meta, ...]):
    """Those of a list, made with `metas_of`. What it is asked about them is worked out once."""

    # Equal ones are one object, and a plain tuple of 2,000 items would visit all at every lookup.
    __hash__, __eq__, __ne__ = object.__hash__, object.__eq__, object.__ne__

    @cached_property
    def spans(self) -> Array:
        """A row of lows and a row of highs."""
        return np.array([[meta.low for meta in self], [meta.high for meta in self]], np.int64)

    @cached_property
    def first_not_writable(self) -> int | None:
        return next((i for i, meta in enumerate(self) if meta.why_not_writable), None)

    @cached_property
    def first_empty(self) -> int | None:
        return next((i for i, meta in enumerate(self) if not meta.numel), None)

    @cached_property
    def first_to_differ(self) -> dict[str, int | None]:
        """For each of the columns, the first tensor that is not like tensor 0."""
        return {
            part: next((i for i, value in enumerate(column) if value != column[0]), None)
            for part, column in self.columns.items()
        }

    @cached_property
    def columns(self) -> dict[str, tuple[Any, ...]]:
        return {part: tuple(map(attrgetter(part), self)) for part in ("place", "shape", "dtype")}


metas_of = lru_cache(maxsize=256)(Metas)


@dataclass(slots=True)
class Region:
    """Where an argument's elements are right now."""

    address: int
    meta: Meta
    owner: object  # A holder, or another library's object. It keeps the bytes alive.

    def __iter__(self) -> Iterator[Any]:
        return iter((self.address, self.meta, self.owner))

    def is_same_view(self, other: "Region") -> bool:
        return self.address == other.address and self.meta.same_elements_as(other.meta)

    def overlaps(self, other: "Region") -> bool:
        """Whether any byte belongs to both."""
        a, mine, b, theirs = self.address, self.meta, other.address, other.meta
        if a + mine.high <= b + theirs.low or b + theirs.high <= a + mine.low:
            return False
        return overlap.share_bytes(mine.array_at(a), theirs.array_at(b))

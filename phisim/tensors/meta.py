"""A tensor's metadata, as one value that is replaced whole."""

import itertools
import math
from typing import NamedTuple

from phisim import dtypes
from phisim.memory.holder import Holder
from phisim.plans.geometry import Shape, calc_strides, reach
from phisim.tensors import lod as lods

LAYOUTS = (
    *("ALL_LAYOUT", "NHWC", "NCHW", "NCDHW", "NDHWC", "ONEDNN"),
    *("SPARSE_COO", "SPARSE_CSR", "PSTRING_UNION", "STRIDED"),
)
ids = itertools.count()  # For tensors and for their counters.


class Meta(NamedTuple):
    holder: Holder | None = None
    offset: int = 0  # In bytes.
    shape: Shape | None = None  # None until it is first set.
    strides: Shape | None = None  # In elements.
    dtype: str = "float32"
    layout: str = "NCHW"
    use_gpudnn: bool = True
    lod: lods.LoD = ()

    @property
    def numel(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return dtypes.named(self.dtype).itemsize

    @property
    def is_contiguous(self) -> bool:
        return self.shape is None or self.strides == calc_strides(self.shape)

    @property
    def span(self) -> tuple[int, int]:
        """The bytes [start, end) of the holder that the elements lie in."""
        if self.shape is None or self.strides is None or min(self.shape, default=1) <= 0:
            return self.offset, self.offset
        low, high = reach(self.shape, self.strides, self.itemsize)
        return self.offset + low, self.offset + high

    def fits_in(self, holder: Holder) -> bool:
        start, end = self.span
        return start >= 0 and end <= holder.size


class VersionCounter:
    """Counts in-place writes, so that autograd can tell that a saved tensor has changed."""

    __slots__ = ("id", "writes")

    def __init__(self) -> None:
        self.id = next(ids)
        self.writes = 0

    @property
    def version(self) -> int:
        return self.writes % 2**32

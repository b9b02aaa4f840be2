"""NumPy arrays."""

import sys
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from phisim import dtypes
from phisim.dtypes import Array, DType
from phisim.errors import InvalidArgument, OutOfRange
from phisim.mechanisms.dense_tensor import calc_strides
from phisim.memory.device import as_device
from phisim.memory.holder import Holder
from phisim.memory.raw import address_of
from phisim.plans.geometry import Shape, checked_shape
from phisim.tensors.adapters.base import Adapter, Columns, packed, shared_holder
from phisim.tensors.adapters.numpy_structs import quick_test
from phisim.tensors.adapters.watch import watch_on
from phisim.tensors.meta import Meta, Region, meta_of, metas_of

_ALIGNED, _WRITEABLE, _WARN_ON_WRITE = 0x100, 0x400, 1 << 31


class NumPyAdapter(Adapter):
    def region(self, array: Array) -> Region:
        if type(array) is not np.ndarray:
            refuse_masked(array)
        meta = _meta(array.shape, array.strides, array.dtype, array.flags.num)
        address, base = address_of(array), array.base
        # NumPy keeps its own views inside their buffer. Only `as_strided` and its like can leave
        # it, and they put a stand-in object into the chain of bases.
        if base is not None and getattr(base, "base", None) is not None and meta.numel:
            holder = self.holder(array)
            start, end = address + meta.low - holder.address, address + meta.high - holder.address
            if start < 0 or end > holder.size:
                raise OutOfRange(
                    f"This array reaches bytes {start:,} to {end:,} of a buffer that has "
                    f"{holder.size:,}. Check the strides that it was made with."
                )
            return Region(address, meta, holder)
        return Region(address, meta, array)

    def columns(self, arrays: list[Any]) -> Columns:
        watch = watch_on("numpy", arrays)
        if known := watch.if_unchanged(arrays):
            return known[0], known[1], arrays, ()
        bases = [array.base for array in arrays if array.base is not None]
        if set(map(type, arrays)) != {np.ndarray} or any(
            getattr(base, "base", None) is not None for base in bases
        ):
            return super().columns(arrays)
        metas = metas_of(tuple([_meta(a.shape, a.strides, a.dtype, a.flags.num) for a in arrays]))
        addresses = packed([address_of(array) for array in arrays])
        watch.remember((addresses, metas), partial(quick_test, arrays, bases))
        return addresses, metas, arrays, ()

    def note_write(self, array: Array) -> None:
        pass  # NumPy keeps no versions.

    def holder(self, array: Array) -> Holder:
        read_only = _is_read_only(array.flags.num)
        root, base = array, array.base
        while base is not None:
            if isinstance(ours := getattr(base, "holder", None), Holder):  # See export.py.
                return ours.as_read_only() if read_only else ours
            if isinstance(base, np.ndarray):
                root = base
            base = base.obj if isinstance(base, memoryview) else getattr(base, "base", None)

        def make() -> Holder:
            start, end = byte_bounds(root) if root.size else (0, 0)
            return Holder(as_device("cpu"), start, end - start, root, read_only)

        return shared_holder((id(root), read_only), make)


def refuse_masked(array: Any) -> None:
    if isinstance(array, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
        raise InvalidArgument("A kernel would ignore this array's mask. Pass array.filled(value).")


def _is_read_only(flags: int) -> bool:
    return not flags & _WRITEABLE or bool(flags & _WARN_ON_WRITE)


@lru_cache(maxsize=2**14)
def _meta(shape: Shape, byte_strides: Shape, dtype: DType, flags: int) -> Meta:
    meta = meta_from_byte_strides(shape, byte_strides, dtype, "cpu", _is_read_only(flags))
    if not flags & _ALIGNED:
        raise InvalidArgument(f"This array's {meta.dtype} elements are misaligned. Pass a copy.")
    return meta


def meta_from_byte_strides(
    shape: Shape, byte_strides: Shape, dtype: DType, place: str, read_only: bool
) -> Meta:
    name = dtypes.name_of(dtype)
    strides = [stride // dtype.itemsize for stride in byte_strides]
    if 0 in shape:
        strides = list(calc_strides(shape))
    elif any(
        n > 1 and stride % dtype.itemsize for n, stride in zip(shape, byte_strides, strict=True)
    ):
        raise InvalidArgument(
            f"The byte strides {byte_strides} are not whole {name} elements, as in a field of a "
            "structured array. Pass a copy."
        )
    return meta_of(checked_shape(shape), tuple(strides), name, place, read_only)

"""Where an array's elements lie, also for an array that no kernel would take.

A kernel needs native, aligned numbers of a dtype that it knows. To say which bytes an array
reaches takes only its address, its strides and the size of an element.
"""

from typing import Any, NamedTuple

import numpy as np

from phisim._support import words
from phisim.analysis.overlaps import byte_ranges
from phisim.errors import Error, InvalidArgument, OutOfRange
from phisim.memory.holder import Holder
from phisim.plans.geometry import Shape
from phisim.tensors.adapters import adapter_for, as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import meta_of
from phisim.trace.events import TensorInfo

NO_COUNTER = -1  # Another library's array, whose versions phisim does not see.


class Layout(NamedTuple):
    info: TensorInfo
    holder: Holder | None  # While it is kept, other views of the buffer get the same one.
    refusal: str | None = None  # Why kernels do not take the array, if they do not.


def layout_of(array: Any, role: str) -> Layout:
    adapter = adapter_for(array, role)
    try:
        tensor = as_dense(array, role)
    except InvalidArgument as refusal:
        try:
            holder, raw = adapter.holder(array), _raw_layout(array)
        except (Error, RuntimeError, AttributeError):  # It has no strided memory at all.
            raise refusal from None
        return Layout(_described(array, role, holder, *raw), holder, str(refusal))
    info = tensor.info()
    return Layout(info if tensor is array else info._replace(counter_id=NO_COUNTER), tensor.holder)


def _raw_layout(array: Any) -> tuple[int, int, Shape]:
    """The address, the size of an element, and the strides in bytes."""
    if isinstance(array, np.ndarray):
        return array.ctypes.data, array.itemsize, array.strides
    itemsize = array.element_size()
    strides = array.stride() if hasattr(array, "untyped_storage") else array.strides
    return array.data_ptr(), itemsize, tuple(stride * itemsize for stride in strides)


def _described(
    array: Any, role: str, holder: Holder, address: int, itemsize: int, strides: Shape
) -> TensorInfo:
    shape = tuple(array.shape)
    dtype = words.one_line(str(array.dtype).removeprefix("torch.").removeprefix("paddle."))
    if not itemsize or any(n > 1 and s % itemsize for n, s in zip(shape, strides, strict=True)):
        # Strides count elements, and those of a field in packed records are not whole ones.
        shape, strides, dtype, itemsize = (*shape, itemsize), (*strides, 1), f"bytes of {dtype}", 1
    info = DenseTensor.of(holder, 0, meta_of((), (), "uint8", "")).info()
    info = info._replace(
        shape=shape,
        strides=tuple(stride // itemsize for stride in strides),
        dtype=dtype,
        itemsize=itemsize,
        offset=0 if 0 in shape else address - holder.address,
        counter_id=NO_COUNTER,
    )
    ranges = byte_ranges(info)[0]
    if len(ranges) and (ranges.min() < 0 or ranges.max() > holder.size):
        raise OutOfRange(f"{role} reaches outside its buffer. Check its strides.")
    return info

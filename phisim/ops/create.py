"""Making tensors."""

from typing import Any

import numpy as np

from phisim import dtypes
from phisim._support.arguments import brief, optional_name
from phisim.calls.walks import allocate, transfer
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.memory.device import as_device
from phisim.plans.geometry import checked_shape
from phisim.tensors import lod as lods
from phisim.tensors.adapters import adapter_for, adapter_of
from phisim.tensors.adapters.numpy import refuse_masked
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import dense_meta


def empty(
    shape: Any, dtype: Any = "float32", place: Any = "cpu", name: str | None = None
) -> DenseTensor:
    """A contiguous tensor whose memory holds whatever was there before.

    >>> ps.empty((2, 3), "float16", "sim", name="x")
    <DenseTensor 'x' float16[2, 3] on sim>
    """
    dtype, shape, device = dtypes.checked_name(dtype), checked_shape(shape), as_device(place)
    return allocate(dense_meta(shape, dtype, device.name), device, optional_name(name))


def tensor(
    array: Any, place: Any = "cpu", name: str | None = None, *, dtype: Any = None, lod: Any = ()
) -> DenseTensor:
    """A contiguous copy of an array, or of nested lists of numbers, on `place`.

    >>> ps.tensor([[1, 2], [3, 4]], "sim", dtype="float32").numpy()
    array([[1., 2.],
           [3., 4.]], dtype=float32)
    """
    device, name, lod = as_device(place), optional_name(name), lods.as_lod(lod)
    source = readable(array, None if dtype is None else dtypes.named(dtypes.checked_name(dtype)))
    region = adapter_for(source, "array").region(source)
    meta = dense_meta(region.meta.shape, region.meta.dtype, device.name)
    result = allocate(meta, device, name, lod)
    transfer("strided_copy", result, result.region(), source, region)
    return result


def readable(array: Any, dtype: dtypes.DType | None) -> Any:
    """Numbers, or an array of any library, as an array that a kernel can read."""
    adapter = adapter_of(array)
    if adapter is None or isinstance(array, np.ndarray):
        return _plain_array(array, dtype)
    if dtype is None or dtype == (tensor := adapter.wrap(array, None)).dtype:
        return array
    return _plain_array(tensor.peek(), dtype)


def _plain_array(values: Any, dtype: dtypes.DType | None) -> Array:
    """The values as a kernel can read them. They are being copied anyway, so any layout does."""
    refuse_masked(values)
    try:
        array = np.asarray(values, dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"Cannot make a tensor from {brief(values)}: {error}") from None
    whole_strides = not any(stride % (array.itemsize or 1) for stride in array.strides)
    if array.dtype.isnative and array.flags.aligned and whole_strides:
        return array
    return array.astype(array.dtype.newbyteorder("="))

"""raw.py for a 32-bit Python, such as a browser's.

There a buffer ends at 2 GiB, but addresses go on to 4 GiB. So no one array can be all of memory,
and each access makes its own, which starts at the lowest byte that it needs.
"""

import ctypes
import math
import sys

import numpy as np

from phisim.dtypes import Array, DType
from phisim.errors import InvalidArgument
from phisim.plans.geometry import Shape

_LongestBuffer = ctypes.c_ubyte * (2**31 - 1)


def _memory_from(address: int) -> memoryview:
    return memoryview(_LongestBuffer.from_address(address)).cast("B")


class _Words:
    def __getitem__(self, numbers: Array) -> Array:
        found = [ctypes.c_uint32.from_address(4 + 4 * number).value for number in numbers.tolist()]
        return np.array(found, np.uintp)


words = _Words()


def address_of(array: Array) -> int:
    return array.ctypes.data


def ids_of(items: tuple[object, ...]) -> bytes:
    return np.array(list(map(id, items)), np.uintp).tobytes()


def array_at(address: int, shape: Shape, dtype: DType, byte_strides: Shape | None = None) -> Array:
    if math.prod(filter(None, shape)) * dtype.itemsize > sys.maxsize:
        raise InvalidArgument(f"In a 32-bit Python, NumPy has no {dtype} array of shape {shape}.")
    if 0 in shape:
        return np.empty(shape, dtype)
    axes = zip(shape, byte_strides or (), strict=False)
    below = sum((1 - length) * stride for length, stride in axes if stride < 0)
    return np.ndarray(shape, dtype, _memory_from(address - below), below, byte_strides)


def memcpy(dst: int, src: int, nbytes: int) -> None:
    if nbytes:
        _memory_from(dst)[:nbytes] = _memory_from(src)[:nbytes]

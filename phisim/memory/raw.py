"""This process's memory, reached by address."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from struct import Struct
from typing import TYPE_CHECKING

import numpy as np

from phisim.dtypes import Array, DType
from phisim.plans.geometry import Shape

# To a kernel, memory is one long array of bytes and an address is an index into it. The array
# starts at address 1, because NumPy takes a null pointer as a request to allocate.
_ALL_MEMORY = memoryview((ctypes.c_ubyte * (sys.maxsize - 1)).from_address(1)).cast("B")
# The same memory in words, each the size of a pointer. Word 0 is at address WORD.
WORD = ctypes.sizeof(ctypes.c_void_p)
_WORDS = _ALL_MEMORY[WORD - 1 : sys.maxsize - WORD].cast("P")
words = np.frombuffer(_WORDS, np.uintp)
# In NumPy's C interface the data pointer follows the object's header.
_DATA_WORD = object.__basicsize__ // WORD - 1


def address_of(array: Array) -> int:
    """`array.ctypes.data` in a twentieth of the time, which matters for small arrays."""
    return _WORDS[id(array) // WORD + _DATA_WORD]


def reader(skip: int, nbytes: int) -> Callable[[int], object]:
    """A function that reads so many bytes from `skip` past an address, for comparing or hashing."""
    return partial(Struct(f"{skip - 1}x{nbytes}s").unpack_from, _ALL_MEMORY)


def ids_of(items: tuple[object, ...]) -> bytes:
    """`id` of each item, packed. That is just what a tuple holds after its header."""
    start = id(items) + tuple.__basicsize__ - 1
    return _ALL_MEMORY[start : start + WORD * len(items)].tobytes()


def word_numbers(addresses: list[int], counts: list[int]) -> Array:
    """The indices into `words` of so many words from each address."""
    firsts = np.array(addresses, np.int64) // WORD - 1 - np.cumsum([0, *counts])[:-1]
    numbers: Array = firsts.repeat(counts) + np.arange(sum(counts))
    return numbers


def array_at(address: int, shape: Shape, dtype: DType, byte_strides: Shape | None = None) -> Array:
    """A NumPy view of raw memory. The caller has checked the range, and keeps the memory alive."""
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, _ALL_MEMORY, address - 1, byte_strides)


def memcpy(dst: int, src: int, nbytes: int) -> None:
    _ALL_MEMORY[dst - 1 : dst - 1 + nbytes] = _ALL_MEMORY[src - 1 : src - 1 + nbytes]


if WORD == 4 and not TYPE_CHECKING:
    from phisim.memory.raw32 import address_of, array_at, ids_of, memcpy, words  # noqa: F401

"""The words that describe a NumPy array, as NumPy's C interface lays them down. See watch.py."""

from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.memory.raw import WORD, word_numbers, words
from phisim.tensors.adapters.watch import Test, same_words

# The struct's words from the object's type on: type, data, rank, dims, strides, base, dtype, flags.
_TYPE, _STRUCT_WORDS = object.__basicsize__ - WORD, 8
_DIMS, _STRIDES = 3, 4


def quick_test(arrays: list[Array], bases: list[Any]) -> Test:
    """It reads each array's struct, and then the dims, strides and base that it points to."""
    structs = word_numbers([id(array) + _TYPE for array in arrays], [_STRUCT_WORDS] * len(arrays))
    fields, ranks = words[structs].reshape(-1, _STRUCT_WORDS), [array.ndim for array in arrays]
    bases = list({id(base): base for base in bases}.values())
    starts = [*fields[:, _DIMS], *fields[:, _STRIDES], *(id(base) + _TYPE for base in bases)]
    counts = [*ranks, *ranks, *(_STRUCT_WORDS if isinstance(b, np.ndarray) else 1 for b in bases)]
    kept = [array.dtype for array in arrays], set(map(type, bases))
    return same_words((structs, word_numbers(starts, counts)), kept)

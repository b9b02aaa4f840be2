"""The element types. A dtype is a NumPy dtype; plain data refers to it by name."""

from functools import cache
from typing import Any

import numpy as np

from phisim._support import optional
from phisim._support.arguments import brief
from phisim.errors import InvalidArgument

type DType = np.dtype[Any]
type Array = np.ndarray[Any, DType]

INTEGERS = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
COMPLEX = ("complex64", "complex128")
NUMBERS = ("bool", *INTEGERS, *FLOATS, *COMPLEX)
# These can be stored and copied, but no functor computes in them.
FLOAT8 = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu")
ALL = (*NUMBERS, *FLOAT8)


def checked_name(spec: Any) -> str:
    """The name of the dtype that a name, a NumPy type or a dtype stands for."""
    try:
        if spec is not None:
            return name_of(named(spec) if isinstance(spec, str) else np.dtype(spec))
    except (TypeError, SyntaxError):
        pass
    raise InvalidArgument(f"{brief(spec)} is not a dtype. phisim has {', '.join(ALL)}.")


@cache
def named(name: str) -> DType:
    if name == "bfloat16" or name in FLOAT8:
        optional.require("ml_dtypes", f"An array of {name}")
        import ml_dtypes  # NumPy has none of these itself.

        extra: DType = np.dtype(getattr(ml_dtypes, name))
        return extra
    return np.dtype(name)


@cache
def name_of(dtype: DType) -> str:
    if dtype.name not in ALL:
        raise InvalidArgument(f"phisim has no dtype {dtype}. It has {', '.join(ALL)}.")
    if not dtype.isnative:
        raise InvalidArgument(
            f"The dtype {dtype.str} is byte-swapped, and kernels read native bytes. "
            f"Convert the array with astype('{dtype.name}')."
        )
    return dtype.name


def widened(name: str) -> str:
    """The dtype that arithmetic happens in: 16-bit floats are only a way to store numbers."""
    return "float32" if name in HALVES else name

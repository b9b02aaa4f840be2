"""Other libraries' arrays, used in place. One adapter for each library."""

import sys
from functools import lru_cache
from typing import Any

import numpy as np

from phisim._support.arguments import optional_name
from phisim.errors import InvalidArgument
from phisim.tensors.adapters.base import Adapter
from phisim.tensors.adapters.cupy import CuPyAdapter
from phisim.tensors.adapters.dense import DenseAdapter
from phisim.tensors.adapters.dlpack import DLPackAdapter
from phisim.tensors.adapters.numpy import NumPyAdapter
from phisim.tensors.adapters.paddle import PaddleAdapter
from phisim.tensors.adapters.torch import TorchAdapter
from phisim.tensors.dense import DenseTensor

DENSE, _CUPY = DenseAdapter(), CuPyAdapter()
_NUMPY, _TORCH, _PADDLE, _DLPACK = NumPyAdapter(), TorchAdapter(), PaddleAdapter(), DLPackAdapter()


@lru_cache(maxsize=256)
def adapter_for_type(kind: type) -> Adapter | None:
    if issubclass(kind, DenseTensor):
        return DENSE
    if issubclass(kind, np.ndarray):
        return _NUMPY
    # A library that nobody has imported cannot have made this array, so phisim never imports one.
    for library, adapter in (("torch", _TORCH), ("paddle", _PADDLE)):
        if issubclass(kind, getattr(sys.modules.get(library), "Tensor", ())):
            return adapter
    if issubclass(kind, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return _CUPY
    return _DLPACK if hasattr(kind, "__dlpack__") else None


def adapter_of(value: Any) -> Adapter | None:
    """None if the value is not an array."""
    return adapter_for_type(type(value))  # type: ignore[arg-type]


def adapter_for(array: Any, role: str) -> Adapter:
    adapter = adapter_for_type(type(array))  # type: ignore[arg-type]
    if adapter is None:
        found = "None" if array is None else f"of type {type(array).__name__}"
        raise InvalidArgument(
            f"{role} must be a DenseTensor or another library's array, but it is {found}. "
            "ps.tensor(values) makes a tensor from numbers."
        )
    return adapter


def as_dense(array: Any, role: str, name: str | None = None) -> DenseTensor:
    """The DenseTensor itself, or a new one over the array's memory, made without any event."""
    return array if isinstance(array, DenseTensor) else adapter_for(array, role).wrap(array, name)


def wrap(array: Any, name: str | None = None) -> DenseTensor:
    """A DenseTensor over the memory of a NumPy, PyTorch, Paddle or DLPack array. Nothing is copied.

    >>> array = np.zeros(6)
    >>> evens, odds = ps.wrap(array[::2]), ps.wrap(array[1::2])
    >>> ps.fill(odds, 1)
    >>> array, evens.holder is odds.holder
    (array([0., 1., 0., 1., 0., 1.]), True)
    """
    tensor = adapter_for(array, "The argument of wrap").wrap(array, optional_name(name))
    if tensor is not array:
        tensor._report("wrap")
    return tensor

"""A list of tensors as people describe one: shapes, records with a shape, or the arrays."""

import math
import re
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from phisim._support import words
from phisim._support.arguments import brief
from phisim.errors import Error, InvalidArgument
from phisim.formats import precision
from phisim.plans.geometry import Shape, ceil_div, checked_shape
from phisim.tensors.adapters import adapter_for

MOST_TENSORS = 1_000_000
# The names of settings. A tensor with such a name would have a list for its shape.
_SETTING = re.compile(
    r"(?i)(?!.*\.)((num|n|d|max)_.*|(.*_)?(size|dims?|layers|heads|channels|depth|width|type|id))"
)


class Tensor(NamedTuple):
    name: str
    shape: Shape
    dtype: str
    is_trained: bool | None = None  # None unless its framework says.
    identity: Hashable = None  # What tied tensors have in common, where that is known.

    @property
    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return ceil_div(self.numel * precision.bits_of(self.dtype), 8)


@dataclass(eq=False, slots=True)
class Stored:
    """A tensor in a checkpoint, which gets its name from where it is found."""

    shape: Shape
    dtype: str | None
    is_trained: bool | None = None
    identity: Hashable = None


def is_array(value: Any) -> bool:
    return getattr(value, "dtype", None) is not None and not isinstance(value, np.generic | type)


def is_entry(value: Any) -> bool:
    """Whether it is meant as one tensor. A checkpoint also holds dicts and other objects."""
    if isinstance(value, Mapping):
        return "shape" in value
    return isinstance(value, list | tuple | int | np.integer | str) or is_array(value)


def listed(items: Any, source: str) -> list[Tensor]:
    if not isinstance(items, Iterable) or isinstance(items, str | bytes) or hasattr(items, "shape"):
        raise InvalidArgument(f"{source} must be a list or dict of shapes, not {brief(items)}.")
    keyed = items.items() if isinstance(items, Mapping) else enumerate(items)
    entries = list(islice(keyed, MOST_TENSORS + 1))  # It keeps each array at its address.
    require_few(entries, source)
    named = [item if _is_named(item) else (key, item) for key, item in entries]
    for key, item in named:
        if isinstance(key, str) and _is_setting(key, item):
            raise InvalidArgument(
                f"{source} is a configuration, with settings such as {brief(key)} and no shapes."
                " Pass the model's checkpoint."
            )
    tensors = []
    for key, item in named:
        try:
            tensors.append(_tensor(key if isinstance(key, str) else f"tensor {key}", item))
        except InvalidArgument as error:
            raise InvalidArgument(f"{source}, entry {brief(key)}: {error}") from None
    return tensors


def require_few(tensors: Any, source: Any) -> None:
    if len(tensors) > MOST_TENSORS:
        raise InvalidArgument(f"{source} has more than the limit of {MOST_TENSORS:,} tensors.")


def _is_named(item: Any) -> bool:
    """As named_parameters() gives them, or as JSON does. But ["n/a", 3] is a faulty shape."""
    if not (isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)):
        return False
    return isinstance(item, tuple) or not isinstance(item[1], int | str)


def _is_setting(key: str, value: Any) -> bool:
    if isinstance(value, Mapping):
        return "shape" not in value and any(_SETTING.fullmatch(str(name)) for name in value)
    if isinstance(value, int | str):
        return isinstance(value, bool) or bool(_SETTING.fullmatch(key))
    return value is None or isinstance(value, float) or key == "architectures"


def _tensor(name: str, item: Any) -> Tensor:
    shape, dtype, is_trained, identity = item, "float32", None, None
    if isinstance(item, Mapping):
        if "shape" not in item:
            raise InvalidArgument('it has no "shape".')
        name, shape, dtype = item.get("name", name), item["shape"], item.get("dtype", dtype)
    elif isinstance(item, list | tuple) and len(item) == 3 and isinstance(item[0], str):
        name, shape, dtype = item
    elif is_array(item):
        try:
            shape, dtype = tuple(item.shape), item.dtype
        except (RuntimeError, TypeError):
            raise InvalidArgument("it has no shape yet. Run the model once first.") from None
        is_trained, identity = _role_of(item)
    if any(type(size) is bool for size in (shape if isinstance(shape, list | tuple) else [shape])):
        raise InvalidArgument("a shape holds integers, not true or false.")
    if not isinstance(shape, list | tuple | int | np.integer):
        raise InvalidArgument(
            f"a shape is a list of integers, such as [768, 3], not {brief(shape)}."
        )
    shape, dtype = checked_shape(shape), precision.dtype_name(str(dtype))
    if dtype == "float4_e2m1fn_x2":  # PyTorch counts pairs, where safetensors counts numbers.
        shape, dtype = (*shape[:-1], 2 * math.prod(shape[-1:])), "float4"
    return Tensor(words.one_line(str(name)), shape, dtype, is_trained, identity)


def _role_of(array: Any) -> tuple[bool | None, Hashable]:
    """Whether it is trained, and what another name for the same tensor would have in common."""
    if isinstance(array, Stored):
        return array.is_trained, array if array.identity is None else array.identity
    if "Parameter" in type(array).__name__ or "ParamBase" in type(array).__name__:
        return bool(getattr(array, "trainable", array.requires_grad)), id(array)
    try:
        if hasattr(array, "untyped_storage"):  # On PyTorch's meta device, all addresses are 0.
            return None, (array.untyped_storage()._cdata, array.storage_offset(), array.stride())
        address, meta, _ = adapter_for(array, "It").region(array)
        return None, (address, meta.place, meta.strides) if meta.numel else id(array)
    except (Error, RuntimeError):  # It has no plain memory.
        return None, id(array)

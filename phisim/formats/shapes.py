"""A list of tensors as people describe one: shapes, records with a shape, or the arrays."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from phisim import words
from phisim.arguments import brief
from phisim.errors import InvalidArgument
from phisim.plans.geometry import Shape, checked_shape

MOST_TENSORS = 1_000_000
# A checkpoint also stores buffers, which no optimizer sees: statistics, frequencies and masks.
_BUFFER = re.compile(r"(^|\.)(running_mean|running_var|inv_freq|masked_bias)$")
_SAFETENSORS_DTYPES = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint", "C": "complex"}


class Tensor(NamedTuple):
    name: str
    shape: Shape
    dtype: str
    is_trained: bool = True

    @property
    def numel(self) -> int:
        return math.prod(self.shape)


def itemsize_of(dtype: str) -> int:
    """Checkpoints have more dtypes than phisim, but each one's name says its bits."""
    return max(int(re.findall(r"\d+", dtype)[0]) // 8, 1)


def listed(items: Any, source: str) -> list[Tensor]:
    if not isinstance(items, Iterable) or isinstance(items, str | bytes) or hasattr(items, "shape"):
        raise InvalidArgument(f"{source} must be a list or dict of shapes, not {brief(items)}.")
    named = items.items() if isinstance(items, Mapping) else enumerate(items)
    pairs = list(islice(named, MOST_TENSORS + 1))
    require_few(pairs, source)
    tensors = []
    for key, item in pairs:
        try:
            tensors.append(_tensor(key if isinstance(key, str) else f"tensor {key}", item))
        except InvalidArgument as error:
            raise InvalidArgument(f"{source}, entry {brief(key)}: {error}") from None
    return tensors


def require_few(tensors: Any, source: Any) -> None:
    if len(tensors) > MOST_TENSORS:
        raise InvalidArgument(f"{source} has more than the limit of {MOST_TENSORS:,} tensors.")


def _tensor(name: str, item: Any) -> Tensor:
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
        name, item = item  # As named_parameters() gives them.
    shape, dtype, is_trained = item, "float32", None
    if isinstance(item, Mapping):
        if "shape" not in item:
            raise InvalidArgument('it has no "shape".')
        name, shape, dtype = item.get("name", name), item["shape"], item.get("dtype", dtype)
    elif hasattr(item, "dtype") and not isinstance(item, np.generic):
        try:
            shape, dtype = tuple(item.shape), item.dtype
        except (RuntimeError, TypeError):
            raise InvalidArgument("it has no shape yet. Run the model once first.") from None
        if "Parameter" in type(item).__name__ or "ParamBase" in type(item).__name__:
            is_trained = getattr(item, "trainable", item.requires_grad)
    if any(isinstance(size, bool) for size in (shape if isinstance(shape, list) else [shape])):
        raise InvalidArgument("a shape holds integers, not true or false.")
    if not isinstance(shape, list | tuple | int | np.integer):
        raise InvalidArgument(
            f"a shape is a list of integers, such as [768, 3], not {brief(shape)}."
        )
    name, shape, dtype = words.one_line(str(name)), checked_shape(shape), _dtype_name(str(dtype))
    if is_trained is None:
        is_mask = name.endswith(".attn.bias") and len(shape) == 4
        is_trained = dtype.startswith(("float", "bfloat", "complex")) and not (
            is_mask or _BUFFER.search(name)
        )
    return Tensor(name, shape, dtype, bool(is_trained))


@lru_cache(maxsize=256)
def _dtype_name(spelled: str) -> str:
    """NumPy's spelling, from safetensors', PyTorch's or Paddle's."""
    name = spelled.removeprefix("torch.").removeprefix("paddle.")
    if match := re.fullmatch(r"(B?F|[IUC])P?(\d\w*)", name.upper()):
        name = _SAFETENSORS_DTYPES[match[1]] + match[2]
    if not re.fullmatch(
        r"bool|(b?float|u?int|complex)(4|6|8|16|32|64|128)(_\w{1,20})?", name.lower()
    ):
        raise InvalidArgument(f"{brief(spelled)} is not a dtype, such as float32 or BF16.")
    return name.lower()

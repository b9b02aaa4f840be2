"""A functor's keywords. With one value for each tensor, each tensor is treated as if alone."""

import marshal
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import brief
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.functors import UnsupportedError
from phisim.functors.functor import Functor, Traced
from phisim.functors.scalars import Batch
from phisim.plans.program import Program

_PLAIN = frozenset((type(None), bool, int, float, complex, str))


def as_key(keywords: dict[str, Any]) -> bytes | None:
    """Unlike ==, it tells 1 from 1.0, and 0.0 from -0.0. None unless all are plain values."""
    return marshal.dumps(keywords, 2) if _PLAIN.issuperset(map(type, keywords.values())) else None


def trace_shares(
    functor: Functor, list_dtypes: Mapping[str, str], keywords: Mapping[str, Any], tensor_count: int
) -> list[tuple[Array, Traced]]:
    """Programs, each after its tensors' positions. Exponents such as `[2, 0.5]` need one each."""
    given = {name: _as_given(value, name, tensor_count) for name, value in keywords.items()}
    columns = {name: value for name, value in given.items() if isinstance(value, list)}
    if not columns:
        return [(np.arange(tensor_count), functor.trace(list_dtypes, given))]
    with suppress(UnsupportedError, InvalidArgument):  # A real mistake will be met again below.
        batches = {name: Batch(numbers) for name, numbers in columns.items()}
        return [(np.arange(tensor_count), functor.trace(list_dtypes, given | batches))]

    traces: dict[str, Traced] = {}
    by_program: dict[Program, dict[int, Traced]] = defaultdict(dict)
    for position, row in enumerate(zip(*columns.values(), strict=True)):
        key = repr(row)  # Unlike ==, it tells 1 from 1.0, and 0.0 from -0.0.
        if key not in traces:
            traces[key] = functor.trace(list_dtypes, given | dict(zip(columns, row, strict=True)))
        by_program[traces[key].program][position] = traces[key]
    return [(np.array([*each]), _stacked([*each.values()])) for each in by_program.values()]


def _stacked(traces: list[Traced]) -> Traced:
    scalars = zip(*(traced.scalars for traced in traces), strict=True)
    return traces[0]._replace(scalars=tuple(map(np.array, scalars)))


def _as_given(value: Any, name: str, tensor_count: int) -> Any:
    """One value, or a list with one for each tensor. NumPy's scalars keep their dtypes."""
    if isinstance(value, list | tuple) and len(value) == tensor_count:
        if set(map(type, value)) <= {bool, int, float}:
            return list(value)
        per_tensor(value, name, tensor_count)
        return [_as_given(each, name, tensor_count) for each in value]
    checked = per_tensor(value, name, tensor_count)
    if isinstance(checked, np.ndarray):
        return checked.tolist()
    return np.asarray(value)[()] if isinstance(value, np.ndarray | np.generic) else checked


def per_tensor(value: Any, name: str, tensor_count: int) -> Any:
    """A setting, checked: itself, or an array with one value for each tensor."""
    if value is None or isinstance(value, str | int | float | complex):
        return value
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        array = np.asarray(None)
    if array.dtype.name not in dtypes.NUMBERS or array.shape not in ((), (tensor_count,)):
        raise InvalidArgument(
            f"{name} must be a number, or one number for each of the "
            f"{words.count(tensor_count, 'tensor')}, not {brief(value)}."
        )
    if array.dtype.name in dtypes.FLOATS:
        array = array.astype(np.float64)
    return array if array.ndim else array.item()

"""The numbers that an element can meet, and the type that NumPy sees in each.

A Python number is weak: it takes the precision of what it meets. A NumPy scalar keeps its own.
"""

import operator
from collections.abc import Callable
from itertools import repeat
from typing import Any, NoReturn, TypeAlias

import numpy as np

from phisim import dtypes
from phisim.functors.tape import UnsupportedError

# The name of a dtype, or for a weak number its Python type.
Type: TypeAlias = str | type
_WEAK_TYPES: dict[str, Type] = {"b": "bool", "i": int, "u": int, "f": float, "c": complex}


def _differs(*_: Any, **__: Any) -> NoReturn:
    raise UnsupportedError("this value differs from tensor to tensor, so use np.where, not `if`")


class PerTensor(np.ndarray[Any, Any]):
    """An optimizer's weak number for each tensor. Any arithmetic on it gives another."""

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        result = super().__array_function__(function, types, arguments, keywords)
        return result.view(PerTensor) if isinstance(result, np.ndarray) else result

    __bool__ = _differs


def _for_each(function: Callable[..., Any], *operands: Any) -> Any:
    """The function on each tensor's numbers. If an element is among them, that takes over."""
    for each in operands:
        if not isinstance(each, Batch | int | float | np.generic):
            is_element = hasattr(each, "__array_ufunc__") and not isinstance(each, np.ndarray)
            return NotImplemented if is_element else _differs()
    columns = [each.numbers if isinstance(each, Batch) else repeat(each) for each in operands]
    return Batch(list(map(function, *columns)))


def _both_ways(op: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda a, b: _for_each(op, a, b), lambda a, b: _for_each(op, b, a)


class Batch:
    """A number for each tensor, all of one type, so that one trace can serve them all.

    It does just what each number would do by itself, or else it raises.
    """

    def __init__(self, numbers: list[Any]) -> None:
        kind, *others = set(map(type, numbers))
        if others or not issubclass(kind, int | float | np.generic):
            _differs()
        if kind is int and max(map(abs, numbers)) > 2**53:
            _differs()  # NumPy's functions do not all round these to the same float.
        self.numbers = numbers

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _both_ways(operator.eq)[0], _both_ways(operator.ne)[0]
    __bool__ = __array__ = __str__ = _differs

    def __neg__(self) -> Any:
        return _for_each(operator.neg, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _for_each(ufunc, *inputs) if method == "__call__" and not options else _differs()

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function not in (np.where, np.clip) or keywords:
            return NotImplemented
        return _for_each(lambda *numbers: np.asarray(function(*numbers))[()], *arguments)


def type_of_number(number: Any) -> Type:
    if type(number) in (float, int, complex):
        return type(number)
    if isinstance(number, Batch):
        return type_of_number(number.numbers[0])
    array = np.asanyarray(number)
    if isinstance(array, PerTensor):
        return _WEAK_TYPES[array.dtype.kind]
    if array.ndim or array.dtype.name not in dtypes.NUMBERS:
        raise UnsupportedError(
            f"an element can meet only numbers and other elements, not a {type(number).__name__}. "
            "Pass tensors as lists, and one value for each tensor as a keyword"
        )
    return str(array.dtype.name)


def for_conversion(number: Any) -> Any:
    """What `np.array` must be given, to refuse only a weak integer that is out of range."""
    if type(number) in (float, int, complex):
        return number
    if isinstance(number, Batch):
        return number.numbers
    is_weak_integer = isinstance(number, PerTensor) and number.dtype.kind in "iu"
    return number.tolist() if is_weak_integer else np.asarray(number)


def require_shared(number: Any) -> None:
    """For a number whose value decides which steps are written."""
    if isinstance(number, Batch | PerTensor):
        raise UnsupportedError("this must be the same number for every tensor")

"""The numbers that an element can meet, and the type that NumPy sees in each.

A Python number is weak: it takes the precision of what it meets. A NumPy scalar keeps its own.
"""

import operator
from collections.abc import Callable, Mapping
from functools import partial
from itertools import repeat
from typing import Any, NoReturn

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array
from phisim.executors.later import Later
from phisim.functors import UnsupportedError

# The name of a dtype, or for a weak number its Python type.
type Type = str | type


def _not_known(*_: Any, **__: Any) -> NoReturn:
    raise UnsupportedError("this stands for many numbers, so use np.where, not `if`")


def _both_ways(op: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return lambda a, b: a._apply(op, a, b), lambda a, b: a._apply(op, b, a)


class ManyNumbers:
    """Stands in for a number, so that one trace can serve many values of it."""

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        """Another of this kind, or NotImplemented if an element among the operands takes over."""
        raise NotImplementedError

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __lt__, __gt__ = _both_ways(operator.lt)
    __le__, __ge__ = _both_ways(operator.le)
    __eq__, __ne__ = _both_ways(operator.eq)[0], _both_ways(operator.ne)[0]
    __bool__ = __array__ = __str__ = _not_known

    def __neg__(self) -> Any:
        return self._apply(operator.neg, self)


class Setting(ManyNumbers):
    """A Python float, or one for each tensor, that comes later. It remembers its arithmetic.

    >>> bias = 1 - 0.5 ** Setting(lambda numbers: numbers["step"])
    >>> bias.formula({"step": 2}), bias.formula({"step": np.arange(2)})
    (0.75, array([0. , 0.5]))
    """

    def __init__(self, formula: Callable[[Mapping[str, Any]], Any]) -> None:
        self.formula = formula

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not all(isinstance(each, Setting | int | float) for each in operands):
            return NotImplemented

        match operands:
            case Setting(formula=first), Setting(formula=second):
                return Setting(lambda numbers: function(first(numbers), second(numbers)))
            case Setting(formula=first), constant:
                return Setting(lambda numbers: function(first(numbers), constant))
            case constant, Setting(formula=second):
                return Setting(lambda numbers: function(constant, second(numbers)))
        return Setting(lambda numbers: function(self.formula(numbers)))


class Batch(ManyNumbers):
    """A number for each tensor, all of one type.

    It does just what each number would do by itself, or else it raises.
    """

    def __init__(self, numbers: list[Any]) -> None:
        kind, *others = set(map(type, numbers))
        if others or not issubclass(kind, int | float | np.generic):
            _not_known()
        if kind is int and max(map(abs, numbers)) > 2**53:
            _not_known()  # NumPy's functions do not all round these to the same float.
        self.numbers = numbers

    def _apply(self, function: Callable[..., Any], *operands: Any) -> Any:
        for each in operands:
            if not isinstance(each, Batch | int | float | np.generic):
                is_element = hasattr(each, "__array_ufunc__") and not isinstance(each, np.ndarray)
                return NotImplemented if is_element else _not_known()
        columns = [each.numbers if isinstance(each, Batch) else repeat(each) for each in operands]
        return Batch(list(map(function, *columns)))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _not_known() if method != "__call__" or options else self._apply(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function not in (np.where, np.clip) or keywords:
            return NotImplemented
        return self._apply(lambda *numbers: np.asarray(function(*numbers))[()], *arguments)


def type_of_number(number: Any) -> Type:
    if type(number) in (float, int, complex):
        return type(number)
    if isinstance(number, Batch):
        return type_of_number(number.numbers[0])
    if isinstance(number, Setting):
        return float
    array = np.asarray(number)
    if array.ndim or array.dtype.name not in dtypes.NUMBERS:
        raise UnsupportedError(
            f"an element can meet only numbers and other elements, not a {type(number).__name__}. "
            "Pass tensors as lists, and one value for each tensor as a keyword"
        )
    return str(array.dtype.name)


def converted(number: Any, dtype: str) -> Array | Setting:
    """As NumPy converts an operand: it refuses only a weak integer that is out of range."""
    kind = dtypes.named(dtype)
    if isinstance(number, Setting):
        return Setting(partial(_worked_out, number.formula, kind))
    if isinstance(number, Batch):
        return np.array(number.numbers, kind)
    return np.array(number if type(number) in (float, int, complex) else np.asarray(number), kind)


def _worked_out(formula: Callable[[Any], Any], kind: dtypes.DType, numbers: Any) -> Array | Later:
    number = formula(numbers)
    return number.astype(kind) if isinstance(number, Later) else np.array(number, kind)


def require_shared(number: Any) -> None:
    """For a number whose value decides which steps are written."""
    if isinstance(number, ManyNumbers):
        raise UnsupportedError("this must be the same number for every tensor")

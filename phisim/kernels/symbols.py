"""Tracing: a functor is called once with symbols in place of elements, and they write it down.

Whatever involves no element, such as `1 - beta`, is computed by Python there and then, in double
precision, and enters the program as a scalar. So a new learning rate never means a new kernel.
"""

from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from phisim import dtypes
from phisim.dtypes import Array
from phisim.plans.program import Step

UFUNCS = frozenset((
    "add", "subtract", "multiply", "divide", "negative", "positive", "absolute", "sign",
    "sqrt", "square", "power", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos",
    "floor", "ceil", "rint", "maximum", "minimum", "isnan", "isinf", "isfinite",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal",
    "logical_and", "logical_or", "logical_not",
    "bitwise_and", "bitwise_or", "bitwise_xor", "invert",
))  # fmt: skip
_WEAK_TYPES = {"b": np.dtype(bool), "i": int, "u": int, "f": float, "c": complex}


class UnsupportedError(Exception):
    """Code that cannot become a kernel. The functor adds the line to the message."""


class PerTensor(np.ndarray[Any, Any]):
    """A keyword with one value for each tensor. Arithmetic on it gives another."""

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        result = super().__array_function__(function, types, arguments, keywords)
        return result.view(PerTensor) if isinstance(result, np.ndarray) else result

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            "this value differs from tensor to tensor, so use np.where, not `if`"
        )


class Tape:
    """The steps and scalars of the program so far."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.scalars: list[Array] = []

    def add(self, op: str, operands: tuple[int, ...], dtype: str) -> "Symbol":
        self.steps.append(Step(op, operands, dtype))
        return Symbol(self, len(self.steps) - 1, dtype)

    def load(self, list_id: int, name: str, dtype: str) -> "Symbol":
        symbol = self.add("load", (list_id,), dtypes.widened(dtype))
        symbol.argument, symbol.stored_as = name, dtype
        return symbol

    def step_for(self, value: Any, dtype: str) -> int:
        """The step that holds a symbol or a number as `dtype`."""
        if isinstance(value, Symbol):
            if value.tape is not self:
                raise UnsupportedError("this element was kept from an earlier call")
            return (
                value.step if value.kind == dtype else self.add("cast", (value.step,), dtype).step
            )
        self.scalars.append(_converted(value, dtype))
        return self.add("scalar", (len(self.scalars) - 1,), dtype).step

    def apply(self, ufunc: np.ufunc, inputs: tuple[Any, ...]) -> "Symbol":
        exponent = inputs[1] if ufunc is np.power and isinstance(inputs[1], int | float) else None
        # As NumPy does: these two are exact, and far cheaper than a general power.
        if exponent == 0.5:
            return self.apply(np.sqrt, inputs[:1])
        if exponent == 2 and (isinstance(exponent, int) or "int" not in inputs[0].kind):
            return self.apply(np.square, inputs[:1])
        *wanted, result = _loop(ufunc, tuple(map(type_of, inputs)))
        operands = tuple([self.step_for(x, dtype) for x, dtype in zip(inputs, wanted, strict=True)])
        return self.add(ufunc.__name__, operands, result)

    def where(self, condition: Any, if_true: Any, if_false: Any) -> "Symbol":
        if isinstance(if_true, Symbol) or isinstance(if_false, Symbol):
            dtype = _loop(np.add, (type_of(if_true), type_of(if_false)))[-1]
        else:  # Two plain numbers take the tensors' own precision, if they fit it.
            dtype = _loop(np.add, (self.steps[0].dtype, type_of(if_true)))[-1]
            dtype = _loop(np.add, (dtype, type_of(if_false)))[-1]
        operands = (
            self.step_for(condition, "bool"),
            *(self.step_for(x, dtype) for x in (if_true, if_false)),
        )
        return self.add("where", operands, dtype)


def type_of(value: Any) -> Any:
    """A symbol's dtype name. A number has only a kind: it takes the precision of what it meets."""
    if isinstance(value, Symbol):
        return value.kind
    if type(value) in (float, int):
        return type(value)
    array = np.asanyarray(value)
    kind = "f" if array.dtype.name == "bfloat16" else array.dtype.kind
    if kind not in _WEAK_TYPES or (array.ndim and not isinstance(array, PerTensor)):
        raise UnsupportedError(
            f"an element can meet only numbers and other elements, not a {type(value).__name__}. "
            "Pass tensors as lists, and one value for each tensor as a keyword"
        )
    return "bool" if kind == "b" else _WEAK_TYPES[kind]


@cache
def _loop(ufunc: np.ufunc, types: tuple[Any, ...]) -> tuple[str, ...]:
    """The dtypes in which NumPy would take the inputs and give the result."""
    given = [np.dtype(each) if isinstance(each, str) else each for each in types]
    loop = tuple(dtypes.widened(dtype.name) for dtype in ufunc.resolve_dtypes((*given, None)))
    if any(each is complex for each in types) and not any(
        "complex" in str(each) for each in types if isinstance(each, str)
    ):
        raise UnsupportedError("real elements cannot meet a complex number")
    if ufunc is np.power and "int" in loop[-1]:
        raise UnsupportedError("an integer can only be squared. Multiply, or make it a float first")
    return loop


def _converted(value: Any, dtype: str) -> Array:
    if isinstance(value, PerTensor) and "int" in dtype:
        value = value.tolist()  # NumPy checks the range of Python integers only.
    elif isinstance(value, np.generic):
        value = value.item()
    return np.array(value, dtype)


class Symbol(NDArrayOperatorsMixin):
    """One element of one tensor, whose value is not known yet."""

    def __init__(self, tape: Tape, step: int, kind: str) -> None:
        self.tape, self.step, self.kind = tape, step, kind
        self.argument: str | None = None  # The functor's parameter, if this is one as it came in.
        self.stored_as = kind

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.named(self.stored_as)

    def astype(self, dtype: Any) -> "Symbol":
        name = dtypes.checked_name(dtype)
        step = self.tape.step_for(self, dtypes.widened(name))
        if name in dtypes.HALVES:
            return self.tape.add(name, (step,), "float32")
        return Symbol(self.tape, step, name)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        if method != "__call__" or options or ufunc.__name__ not in UFUNCS:
            _refuse_function(
                ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
            )
        if out is not None and (not isinstance(out, Symbol) or out.argument):
            refuse_assignment(getattr(out, "argument", "a keyword"))
        result = self.tape.apply(ufunc, inputs)
        if out is None:
            return result
        out.step, out.kind, out.stored_as = result.step, result.kind, result.kind
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.where and len(arguments) == 3:
            return self.tape.where(*arguments)
        if function is np.clip and len(arguments) == 3 and not keywords:
            value, low, high = arguments
            value = value if low is None else np.maximum(value, low)
            return value if high is None else np.minimum(value, high)
        if function in (np.zeros_like, np.ones_like) and len(arguments) == 1 and not keywords:
            return Symbol(
                self.tape, self.tape.step_for(function is np.ones_like, self.kind), self.kind
            )
        return _refuse_function(function.__name__)

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            "`if`, `and`, `or`, `min` and `max` need to know an element's value, but one kernel "
            "serves all elements. Use np.where(condition, a, b), np.minimum or np.maximum"
        )

    def __float__(self) -> NoReturn:
        raise UnsupportedError(
            "an element is not a Python number. Use np.sqrt, not math.sqrt, and so on"
        )

    __int__ = __index__ = __complex__ = __float__

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        refuse_assignment(self.argument or "an element")

    def __getitem__(self, key: Any) -> NoReturn:
        raise UnsupportedError("a functor sees one element at a time, so there is nothing to index")

    def __repr__(self) -> str:
        return f"<one {self.stored_as} element{f' of {self.argument}' if self.argument else ''}>"


class NormOf(NamedTuple):
    """In what a functor returns: report the L2 norm of this value over each tensor."""

    value: Any


def refuse_assignment(name: str) -> NoReturn:
    raise UnsupportedError(
        f"assigning to {name} does not write it. A functor returns what it writes, "
        f"as in `return {{{name!r}: new_value}}`"
    )


def _refuse_function(name: str) -> NoReturn:
    known = ", ".join(sorted({*UFUNCS, "where", "clip"}))
    raise UnsupportedError(
        f"np.{name} is not elementwise arithmetic that phisim knows. It has {known}"
    )

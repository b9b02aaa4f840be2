"""NumPy's functions, in steps that mean the same on every executor.

NumPy itself is asked for every dtype. Where C or LLVM would disagree with it, on NaN, signed zeros,
bools or mixed signs, the function is spelled out here, so that no executor has a rule of its own.
An operand is a `Value` or a number.
"""

import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from phisim import dtypes
from phisim.functors import UnsupportedError
from phisim.functors.casts import cast
from phisim.functors.scalars import Type, require_shared, type_of_number
from phisim.functors.tape import Tape, Value
from phisim.plans.program import COMPARISONS

_SIGNED = frozenset(name for name in dtypes.INTEGERS if name.startswith("int"))


def type_of(operand: Any) -> Type:
    return operand.dtype if isinstance(operand, Value) else type_of_number(operand)


def as_value(tape: Tape, operand: Any, dtype: str) -> Value:
    return cast(operand, dtype) if isinstance(operand, Value) else tape.scalar(operand, dtype)


def call_ufunc(tape: Tape, ufunc: np.ufunc, *operands: Any) -> Value:
    op, loop = ufunc.__name__, _loop(ufunc, _types(tape, operands))
    if op in COMPARISONS and (answer := _foregone(ufunc, operands)) is not None:
        return tape.scalar(answer, "bool")
    if op == "power":
        return _power(as_value(tape, operands[0], loop[0]), operands[1])
    first, *others = [as_value(tape, *each) for each in zip(operands, loop, strict=True)]
    if op in COMPARISONS:
        return _compare(ufunc, first, *others)
    spelled_out = _spellings(first.dtype).get(op)
    return spelled_out(first, *others) if spelled_out else first.apply(op, *others)


def where(tape: Tape, condition: Any, *choices: Any) -> Value:
    dtype = _result_dtype(np.where, ("bool", *_types(tape, choices)))
    type_of(condition)  # Refuses what is neither an element nor a number.
    # Unlike a ufunc, np.where may let an integer that is out of range wrap around.
    zero = np.zeros((), dtypes.named(dtype))
    choices = tuple(np.where(True, each, zero) if type(each) is int else each for each in choices)
    return as_value(tape, condition, "bool").choose(*(as_value(tape, x, dtype) for x in choices))


def clip(tape: Tape, value: Any, low: Any, high: Any) -> Value:
    if not isinstance(value, Value):
        value = np.asarray(value)
    if (given := type_of(value)) in dtypes.INTEGERS:
        limits = np.iinfo(given)
        low = None if type(low) is int and low <= limits.min else low
        high = None if type(high) is int and high >= limits.max else high
    if low is None and high is None:
        return call_ufunc(tape, np.positive, value)
    if low is None:
        return call_ufunc(tape, np.minimum, value, high)
    if high is None:
        return call_ufunc(tape, np.maximum, value, low)

    dtype = _result_dtype(np.clip, _types(tape, (value, low, high)))
    has_fixed_bounds = not isinstance(low, Value) and not isinstance(high, Value)
    x, lowest, highest = (as_value(tape, each, dtype) for each in (value, low, high))
    if dtype in dtypes.COMPLEX:
        return x.apply("clip", lowest, highest)
    if has_fixed_bounds and dtype != "float16":  # NumPy then keeps a zero's own sign.
        return _minimum(highest, _maximum(lowest, x))
    return _minimum(_maximum(x, lowest), highest)


def _types(tape: Tape, operands: Sequence[Any]) -> tuple[Type, ...]:
    types = tuple([type_of(operand) for operand in operands])
    tape.has_mixed_signs |= "uint64" in types and not _SIGNED.isdisjoint(types)
    return types


@cache
def _loop(ufunc: np.ufunc, types: tuple[Type, ...]) -> tuple[str, ...]:
    """The dtypes in which NumPy takes the operands."""
    if ufunc.__name__.startswith("logical"):
        return ("bool",) * ufunc.nin
    given = [dtypes.named(each) if isinstance(each, str) else each for each in types]
    return tuple(dtype.name for dtype in ufunc.resolve_dtypes((*given, None))[:-1])


@cache
def _result_dtype(function: Callable[..., Any], types: tuple[Type, ...]) -> str:
    samples = [np.ones(1, dtypes.named(t)) if isinstance(t, str) else t(1) for t in types]
    return str(function(*samples).dtype.name)


def _foregone(comparison: np.ufunc, operands: Sequence[Any]) -> bool | None:
    """The answer, if a Python integer lies beyond all that the other side's dtype can hold."""
    for number, other in (operands, operands[::-1]):
        if type(number) is int and other.dtype in dtypes.INTEGERS:
            limits = np.iinfo(other.dtype)
            if not limits.min <= number <= limits.max:
                side = 1 if number > 0 else -1
                return bool(comparison(*(side if x is number else 0 for x in operands)))
    return None


def _compare(comparison: np.ufunc, left: Value, right: Value) -> Value:
    op = comparison.__name__
    if left.dtype == "bool":
        return left.cast("uint8").apply(op, right.cast("uint8"))
    if left.dtype == right.dtype:
        return left.apply(op, right)
    # int64 against uint64. A negative number is the smaller, and any other fits uint64.
    signed, if_negative = (
        (left, comparison(-1, 0)) if left.dtype == "int64" else (right, comparison(0, -1))
    )
    as_unsigned = left.cast("uint64").apply(op, right.cast("uint64"))
    return signed.apply("greater_equal", 0).choose(as_unsigned, if_negative)


def _power(base: Value, exponent: Any) -> Value:
    require_shared(exponent)
    value = as_value(base.tape, exponent, base.dtype)
    if base.dtype in dtypes.INTEGERS:
        return _integer_power(base, value, _bits_in(exponent))
    if base.dtype in ("float32", "float64") and not isinstance(exponent, Value):
        shortcut = _POWER_SHORTCUTS.get(float(dtypes.named(base.dtype).type(exponent)))
        if shortcut:
            return shortcut(base)
    return base.apply("power", value)


def _bits_in(exponent: Any) -> int:
    if not isinstance(exponent, Value) and exponent >= 0:
        return int(exponent).bit_length()
    if isinstance(exponent, Value) and exponent.dtype not in _SIGNED:
        return 1 if exponent.dtype == "bool" else 8 * dtypes.named(exponent.dtype).itemsize
    raise UnsupportedError(
        "an integer has no negative powers, so its exponent must be unsigned, or a number that is "
        "at least 0. Or make it a float first"
    )


def _integer_power(base: Value, exponent: Value, bits: int) -> Value:
    """Square and multiply."""
    result = base.like(1)
    for bit in range(bits):
        result = (exponent & 1 << bit).cast("bool").choose(result * base, result)
        base = base * base
    return result


def _extreme(op: str) -> Callable[[Value, Value], Value]:
    """NaN wins. Of two zeros, NumPy on x86-64 takes the second, except in float16."""

    def extreme(first: Value, second: Value) -> Value:
        if first.dtype == "bool":
            return first | second if op == "greater" else first & second
        first_wins = first.apply(f"{op}_equal" if first.dtype == "float16" else op, second)
        if first.dtype in dtypes.FLOATS:
            first_wins |= first.apply("isnan")
        return first_wins.choose(first, second)

    return extreme


def _sign(x: Value) -> Value:
    """NaN stays. So does -0.0 in bfloat16, where NumPy's own floats give 0.0."""
    otherwise = x if x.dtype == "bfloat16" or x.dtype in dtypes.INTEGERS else x + 0
    if x.dtype in _SIGNED or x.dtype in dtypes.FLOATS:
        otherwise = (x < 0).choose(x.like(-1), otherwise)
    return (x > 0).choose(x.like(1), otherwise)


def _same(x: Value) -> Value:
    return x


def _square(x: Value) -> Value:
    return x * x


def _reciprocal(x: Value) -> Value:
    return x.like(1).apply("divide", x)


def _always(answer: bool) -> Callable[[Value], Value]:
    return lambda x: x.tape.scalar(answer, "bool")


_maximum, _minimum = _extreme("greater"), _extreme("less")
_Spellings = dict[str, Callable[..., Value]]
# NumPy has these too. They are exact, and far cheaper than a general power.
_POWER_SHORTCUTS: dict[float, Callable[[Value], Value]] = {
    **{-1: _reciprocal, 0: lambda x: x.like(1), 1: _same, 2: _square},
    0.5: lambda x: x.apply("sqrt"),
}
_FOR_FLOATS: _Spellings = {
    "maximum": _maximum,
    "minimum": _minimum,
    "sign": _sign,
    "positive": _same,
    "square": _square,
    "reciprocal": _reciprocal,
}
_FOR_UNSIGNED: _Spellings = {
    **_FOR_FLOATS,
    **dict.fromkeys(("absolute", "floor", "ceil"), _same),
    **{"isnan": _always(False), "isinf": _always(False), "isfinite": _always(True)},
}
_FOR_SIGNED: _Spellings = {**_FOR_UNSIGNED, "absolute": lambda x: (x < 0).choose(-x, x)}
_FOR_BOOLS: _Spellings = {
    **_FOR_UNSIGNED,
    **dict.fromkeys(("add", "logical_or"), operator.or_),
    **dict.fromkeys(("multiply", "logical_and"), operator.and_),
    "logical_xor": lambda x, y: x.apply("bitwise_xor", y),
    "invert": lambda x: x.apply("logical_not"),
}


def _spellings(dtype: str) -> _Spellings:
    if dtype in dtypes.FLOATS:
        return _FOR_FLOATS
    if dtype in dtypes.INTEGERS:
        return _FOR_SIGNED if dtype in _SIGNED else _FOR_UNSIGNED
    return _FOR_BOOLS if dtype == "bool" else {}

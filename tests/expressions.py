"""Random expressions in x and y, as source text, and what NumPy makes of them."""

import itertools
import random
from functools import cache

import numpy as np

from phisim import dtypes

REAL = ("bool", *dtypes.INTEGERS, *dtypes.FLOATS)
TRANSCENDENTAL = [
    *(f"np.{name}({{}})" for name in ("exp", "expm1", "log", "log1p", "tanh", "sin", "cos")),
    *("({} ** {})", "np.power({}, {})", "in_place('ipow', {}, {})"),
]
_UNARY = "sign sqrt square floor ceil rint isnan isinf isfinite logical_not zeros_like ones_like"
_BINARY = "maximum minimum logical_and logical_or logical_xor"
_OPERATORS = "+ - * / & | ^ < <= > >= == !="
EXACT = [
    *("(-{})", "(+{})", "(~{})", "abs({})", "({} ** 2)"),
    *(f"np.{name}({{}})" for name in _UNARY.split()),
    *(f"np.{name}({{}}, {{}})" for name in _BINARY.split()),
    *(f"({{}} {symbol} {{}})" for symbol in _OPERATORS.split()),
    *(f"in_place('{name}', {{}}, {{}})" for name in ("iadd", "imul", "itruediv", "ior")),
    *("np.where({}, {}, {})", "np.clip({}, {}, {})", "np.clip({}, None, {})"),
    *(f"cast({{}}, '{dtype}')" for dtype in REAL),
]
NUMBERS = [
    *("0", "1", "2", "3", "-1", "100", "255", "300", "-129", "2**31", "2**63", "-2**63", "2**70"),
    *("0.0", "-0.0", "0.1", "0.5", "2.0", "-1.0", "1e-60", "1e30", "np.inf", "np.nan", "True"),
    *("np.int8(-3)", "np.uint8(200)", "np.int64(2)", "np.uint64(2**63)", "np.array(7, 'int32')"),
    *("np.float16(0.1)", "np.float32(0.5)", "np.float64(0.1)", "np.array(2.0)", "np.False_"),
]
_INTEGERS = [0, 1, 2, 3, -1, -2, 10, 127, 128, 200, 255, 2049, 32768, 65520, 2**31, 2**63]
_INTEGERS += [
    2**24 + 1,
    2**30 + 2**22 + 1,
    2**31 - 1,
    2**53 + 1,
    2**62 + 2**54 + 1,
    -(2**62 + 2**54 + 1),
    2**63 - 1,
]
_FLOATS = [0.0, -0.0, 1, -1, 0.1, 0.5, 2, 2.5, -3.75, 300, -300, 65519.999999, 3e9, -3e9, 1e19]
_FLOATS += [1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 3e-8, 1e-40, 3e38, np.inf, -np.inf, np.nan]


def _cast(value, dtype):
    """`astype`. An array goes the long way where NumPy's answer changes with its size."""
    if isinstance(value, np.ndarray) and dtype != "bool":
        value = value.real  # Without NumPy's warning.
    if isinstance(value, np.ndarray) and dtype in dtypes.INTEGERS:
        value = value.astype(dtypes.widened(value.dtype.name))
        if dtype == "uint32" and value.dtype.kind == "f":
            value = value.astype("int64")
    return value.astype(dtypes.named(dtype))


def _in_place(name, left, right):
    temporary = alias = left.astype(left.dtype)
    getattr(temporary, f"__{name}__")(right)
    return alias


@cache
def function_of(text):
    return eval(f"lambda x, y: {text}", {"np": np, "cast": _cast, "in_place": _in_place})


@cache
def edge_values(dtype):
    """x and y, which hold every pair of this dtype's edge values between them."""
    with np.errstate(all="ignore"):
        if dtype in dtypes.INTEGERS:
            values = np.array([n % 2**64 for n in _INTEGERS], "uint64").astype(dtype)
        else:
            values = np.array(_FLOATS).astype(dtypes.named(dtype))
        if dtype in dtypes.COMPLEX:
            values.imag[::2] = values.real[::-2]
    return tuple(each.ravel() for each in np.meshgrid(values, values))


def in_numpy(text, dtype):
    """The result for lists of this dtype, or None if NumPy refuses or no element is involved."""
    x, y = (each.astype(dtypes.widened(dtype)) for each in edge_values(dtype))
    try:
        with np.errstate(all="ignore"):
            result = function_of(text)(x, y)
    except (TypeError, ValueError, OverflowError, AttributeError):
        return None
    return result if np.shape(result) == x.shape and result.dtype.name in dtypes.NUMBERS else None


def _applied(form, operands, dtype):
    """The form with its operands filled in, unless NumPy refuses that or functors are known to."""
    text = form.format(*(f"({each})" for each in operands))
    result = in_numpy(text, dtype)
    if result is not None and "pow" in form.replace("**", "pow") and len(operands) == 2:
        exponent = in_numpy(operands[1], dtype)
        if exponent is not None and exponent.dtype.kind == "i" and result.dtype.kind == "i":
            return None
    return None if result is None else text


def single_operations(dtype, forms, numbers=NUMBERS):
    """Each form on two lists, and on one list and each kind of number."""
    for form in forms:
        count = form.count("{}")
        choices = [("x", "y", "x - y")[:count]]
        if count > 1:
            choices += [("x", number, "y")[:count] for number in numbers]
            choices += [(number, "y", "x")[:count] for number in numbers]
        if count > 2:
            choices += [("x", *pair) for pair in itertools.pairwise(numbers)]
        yield from filter(None, (_applied(form, operands, dtype) for operands in choices))


def random_expressions(seed, dtype, forms, count):
    """Operations come from a shuffled deck, so that a few expressions hold many different ones."""
    chance = random.Random(f"{seed} {dtype}")
    deck = itertools.cycle(chance.sample(forms, len(forms)))

    def grown(depth):
        if depth == 0:
            name = chance.choice("xy")
            return name if chance.random() < 0.6 else f"cast({name}, '{chance.choice(REAL)}')"
        while True:
            form = next(deck)
            operands = [grown(depth - 1)] + [
                chance.choice(NUMBERS) if chance.random() < 0.5 else grown(chance.randrange(depth))
                for _ in range(form.count("{}") - 1)
            ]
            chance.shuffle(operands)
            if text := _applied(form, operands, dtype):
                return text

    return [grown(chance.choice((1, 1, 2, 3))) for _ in range(count)]


def one_functor_for(texts, dtype):
    """Compiling is slow, so one kernel computes them all, and tensor i keeps result i."""

    def functor(x, y, *, which):
        kept = x
        for i, text in enumerate(texts):
            kept = np.where(which == i, function_of(text)(x, y).astype(dtype), kept)
        return {"x": kept}

    return functor

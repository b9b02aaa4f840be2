"""The tape on which a functor's program is written, one step at a time."""

from collections.abc import Callable
from typing import Any

from phisim import dtypes
from phisim.dtypes import Array
from phisim.functors.scalars import Setting, converted
from phisim.plans.program import COMPARISONS, Step

_GIVE_BOOL = COMPARISONS | {"isnan", "isinf", "isfinite"}
_PARTS = {"complex64": "float32", "complex128": "float64"}


class Tape:
    """The steps and scalars of the program so far."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.scalars: list[Array | Setting] = []
        # Whether uint64 has met a signed integer. No integer holds both, so NumPy takes float64.
        self.has_mixed_signs = False

    def add(self, op: str, operands: tuple[int, ...], dtype: str) -> "Value":
        self.steps.append(Step(op, operands, dtype))
        return Value(self, len(self.steps) - 1, dtype)

    def scalar(self, number: Any, dtype: str) -> "Value":
        """A number, or one for each tensor. The kernel is given it anew on every call."""
        scalar = converted(number, dtype)
        if dtype in dtypes.HALVES:
            return self.scalar(scalar, "float32").cast(dtype)
        self.scalars.append(scalar)
        return self.add("scalar", (len(self.scalars) - 1,), dtype)


def _operator(op: str) -> Callable[..., "Value"]:
    return lambda *operands: Value.apply(operands[0], op, *operands[1:])


class Value:
    """The result of a step. Each operator writes exactly one more, and promotes nothing."""

    __slots__ = ("dtype", "step", "tape")

    def __init__(self, tape: Tape, step: int, dtype: str) -> None:
        self.tape, self.step, self.dtype = tape, step, dtype

    def apply(self, op: str, *others: "Value | float") -> "Value":
        operands = (self.step, *[self.like(other).step for other in others])
        dtype = _PARTS.get(self.dtype, self.dtype) if op in ("absolute", "real") else self.dtype
        return self.tape.add(op, operands, "bool" if op in _GIVE_BOOL else dtype)

    def like(self, other: "Value | float") -> "Value":
        """A value as it is, or a number in this value's dtype."""
        return other if isinstance(other, Value) else self.tape.scalar(other, self.dtype)

    def cast(self, dtype: str) -> "Value":
        return self if dtype == self.dtype else self.tape.add("cast", (self.step,), dtype)

    def choose(self, if_true: "Value", if_false: "Value | float") -> "Value":
        operands = (self.step, if_true.step, if_true.like(if_false).step)
        return self.tape.add("where", operands, if_true.dtype)

    __add__, __sub__, __mul__ = _operator("add"), _operator("subtract"), _operator("multiply")
    __lt__, __gt__ = _operator("less"), _operator("greater")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __neg__, __abs__ = _operator("negative"), _operator("absolute")

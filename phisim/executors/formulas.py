"""A program's arithmetic as text, as far as Numba's Python and CUDA's C spell it alike."""

from phisim import dtypes
from phisim.plans.program import Step

_WRAPPING = {"add": "{} + {}", "subtract": "{} - {}", "multiply": "{} * {}", "negative": "-{}"}
_OPERATORS = {
    **_WRAPPING,
    **{"divide": "{} / {}", "cast": "{}", "invert": "~{}"},
    **{"less": "{} < {}", "less_equal": "{} <= {}", "equal": "{} == {}"},
    **{"greater": "{} > {}", "greater_equal": "{} >= {}", "not_equal": "{} != {}"},
    **{"bitwise_and": "{} & {}", "bitwise_or": "{} | {}", "bitwise_xor": "{} ^ {}"},
}


def formula(step: Step, call: str, unsigned: str) -> str:
    """Step n's value is in `vn`. `call` is the form of a step that has no operator of its own."""
    values = [f"v{number}" for number in step.operands]
    if step.op in _WRAPPING and step.dtype in dtypes.INTEGERS:
        # NumPy's integers wrap around. In C and LLVM, only unsigned ones are sure to.
        values = [unsigned.format(value) for value in values]
    result = _OPERATORS.get(step.op, call).format(*values)
    if step.op == "where":
        return result
    return from_memory(to_memory(result, step.dtype), step.dtype)  # Rounded after every step.


def to_memory(value: str, dtype: str) -> str:
    """A 16-bit float is held as a float32, and stored as its bits."""
    return f"to_{dtype}({value})" if dtype in dtypes.HALVES else value


def from_memory(element: str, dtype: str) -> str:
    return f"from_{dtype}({element})" if dtype in dtypes.HALVES else element

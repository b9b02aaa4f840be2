"""A functor as plain data: the straight-line arithmetic that is done on every element."""

from collections.abc import Container, Iterable
from typing import NamedTuple

import numpy as np

COMPARISONS = frozenset(("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"))
# No standard fixes the last bit of these, so each maths library has its own.
TRANSCENDENTAL = frozenset(("power", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos"))


class Step(NamedTuple):
    """One value. Its operands are the numbers of earlier steps, except where noted.

    The operations are NumPy's ufuncs by name, on operands of one dtype; "where"; and:
      load      the element of list operands[0], widened to float32 if it is a 16-bit float
      scalar    scalar number operands[0]
      cast      the operand in this step's dtype

    The tracer writes only steps that mean the same in NumPy, LLVM and C, given that integers wrap
    around. A float that is cast to an integer fits it, and 16-bit floats are cast only to and from
    float32. Steps on complex numbers are the exception: only NumPy runs those.
    """

    op: str
    operands: tuple[int, ...]
    dtype: str

    @property
    def inputs(self) -> tuple[int, ...]:
        """The steps whose values this one uses."""
        return () if self.op in ("load", "scalar") else self.operands


class Program(NamedTuple):
    """What to load, compute and store. All loads come before all stores."""

    list_dtypes: tuple[str, ...]
    steps: tuple[Step, ...]
    # Pairs of (list, step): that step's value is stored in that list.
    stores: tuple[tuple[int, int], ...]
    # Steps whose L2 norm each block reports.
    norms: tuple[int, ...]

    def scalar_count(self) -> int:
        return sum(step.op == "scalar" for step in self.steps)

    def results(self) -> set[int]:
        return {step for _, step in self.stores} | set(self.norms)

    def steps_needed(self) -> list[int]:
        """The steps that a store or a norm depends on, in order."""
        return self.steps_for(self.results())

    def steps_for(self, wanted: Iterable[int], known: Container[int] = ()) -> list[int]:
        """These steps and all that they depend on, in order, going no further than `known` ones."""
        needed = set(wanted)
        for number in reversed(range(len(self.steps))):
            if number in needed and number not in known:
                needed.update(self.steps[number].inputs)
        return sorted(needed)

    def can_be_compiled(self) -> bool:
        """Numba's kernels borrow NumPy's loops for `exp` and its like, if those need no GIL."""
        if any(step.dtype.startswith("complex") for step in self.steps):
            return False  # Only NumPy does their arithmetic in full.
        borrowed = {step.dtype for step in self.steps if step.op in TRANSCENDENTAL}
        return "bfloat16" not in borrowed and (
            not borrowed or hasattr(np.ufunc, "_get_strided_loop")
        )

    def lists_read(self) -> frozenset[int]:
        """The lists whose old values matter. One that is only overwritten is not among them."""
        steps = [self.steps[number] for number in self.steps_needed()]
        return frozenset(step.operands[0] for step in steps if step.op == "load")

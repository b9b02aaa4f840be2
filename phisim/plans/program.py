"""A functor as plain data: the straight-line arithmetic that is done on every element."""

from functools import lru_cache
from typing import NamedTuple


class Step(NamedTuple):
    """One value. Its operands are the numbers of earlier steps, except where noted.

    The operations are NumPy's ufuncs by name, "where", and:
      load      the element of list operands[0], widened to float32 if it is a 16-bit float
      scalar    scalar number operands[0]
      cast      the operand in this step's dtype
      float16   the operand rounded to the nearest float16; likewise bfloat16
    """

    op: str
    operands: tuple[int, ...]
    dtype: str


class Program(NamedTuple):
    """What to load, compute and store. All loads come before all stores."""

    list_dtypes: tuple[str, ...]
    steps: tuple[Step, ...]
    # Pairs of (list, step): that step's value is stored in that list.
    stores: tuple[tuple[int, int], ...]
    # Steps whose L2 norm each block reports.
    norms: tuple[int, ...]

    def steps_needed(self) -> list[int]:
        """The steps that a store or a norm depends on, in order."""
        needed = {step for _, step in self.stores} | set(self.norms)
        for number, step in reversed(list(enumerate(self.steps))):
            if number in needed and step.op not in ("load", "scalar"):
                needed.update(step.operands)
        return sorted(needed)

    def lists_read(self) -> frozenset[int]:
        """The lists whose old values matter. One that is only overwritten is not among them."""
        return _lists_read(self)


@lru_cache(maxsize=256)
def _lists_read(program: Program) -> frozenset[int]:
    steps = [program.steps[number] for number in program.steps_needed()]
    return frozenset(step.operands[0] for step in steps if step.op == "load")

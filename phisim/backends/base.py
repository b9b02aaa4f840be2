"""What a back end is given, and what it must do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias

from phisim.dtypes import Array
from phisim.plans.launches import LaunchPlan
from phisim.plans.program import Program
from phisim.plans.walk import Walk
from phisim.trace.events import StridedInfo

Addresses: TypeAlias = Sequence[int] | Array


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The part of a multi-tensor call that follows from shapes and strides, and can be cached."""

    plan: LaunchPlan
    # The tensors that are not simply one element after another. Usually there are none.
    strided: tuple[StridedInfo, ...]


class Job(NamedTuple):
    """One program, over every block of a plan."""

    program: Program
    arrangement: Arrangement
    addresses: Array  # int64, with a row for each list and a column for each tensor.
    scalars: tuple[Array, ...]  # Each is one value, or one for each tensor.
    observe: bool


class Outcome(NamedTuple):
    # float64, with a row for each of the program's norms and a column for each block.
    block_norms: Array
    # If the job was observed: int64 rows of (worker, start, end), with times in nanoseconds.
    observed: Array | None


class Backend(Protocol):
    name: str

    def copy(self, walks: tuple[Walk, ...], dst: int, sources: Addresses) -> None:
        """Run each walk from its source's address to the destination's."""

    def apply(self, job: Job) -> Outcome: ...

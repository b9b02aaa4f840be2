"""Executors run plans on raw addresses. Every check has been made by then.

Each has a `Copy`, made once for some walks, and an `Apply`, made once for a program and a launch
plan. Read stepwise.py first.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple, Protocol

import numpy as np

from phisim.dtypes import Array
from phisim.plans.launches import LaunchPlan
from phisim.plans.program import Program
from phisim.plans.walk import Walk
from phisim.trace.events import Execution, StridedInfo

type Addresses = Sequence[int]


class Job(NamedTuple):
    """The part of a multi-tensor call that stays the same when it is repeated."""

    program: Program
    plan: LaunchPlan
    # The tensors that are not simply one element after another. Usually there are none.
    strided: tuple[StridedInfo, ...]
    place: str

    def rows_of(self, addresses: bytes) -> Array:
        """A call's addresses, with a row for each list."""
        return np.frombuffer(addresses, np.int64).reshape(len(self.program.list_dtypes), -1)


class Norms(Protocol):
    """Stage two of the program's norms, in float64. From a GPU, each comes as a `Later`."""

    def by_tensor(self) -> Any:
        """For each norm, an array with a value for each tensor."""

    def together(self) -> Sequence[Any]:
        """For each norm, one value for all the tensors as if they were one."""


@dataclass(slots=True)
class Outcome:
    norms: Norms
    # If it was observed: int64 rows of (worker, start, end) for each block, in nanoseconds.
    observed: Array | None


class Copy(Protocol):
    def run(self, dst: int, sources: Addresses) -> None:
        """Run each walk from its source's address to the destination's."""

    def execution(self) -> Execution: ...


class Apply(Protocol):
    def run(self, addresses: bytes, scalars: tuple[Any, ...], observe: bool) -> Outcome:
        """`addresses` are int64s, list by list. A scalar is one value, or one for each tensor."""

    def execution(self) -> Execution: ...


def prepare_copy(executor: str, walks: Sequence[Walk], dst_place: str, src_place: str) -> Copy:
    prepared: Copy = import_module(f"{__name__}.{executor}").Copy(walks, dst_place, src_place)
    return prepared


def prepare_apply(executor: str, job: Job) -> Apply:
    prepared: Apply = import_module(f"{__name__}.{executor}").Apply(job)
    return prepared

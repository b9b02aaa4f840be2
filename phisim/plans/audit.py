"""What Paddle's own launch loop would get wrong, predicted from the lengths alone.

Paddle decides whether to launch only after it has added a chunk. An empty tensor adds none, so
it skips that decision. The loop also counts in 32 bits.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phisim._support import words
from phisim._support.arguments import flag
from phisim._support.display import Displayable
from phisim.plans import launches
from phisim.plans.launches import LaunchPlan, plan_launches

INT32_MAX = 2**31 - 1


@dataclass(frozen=True)
class Problem:
    """One fault: its kind, the tensor that triggers it, and the plan's blocks that suffer."""

    kind: str  # "dropped_work", "table_overrun" or "int32_overflow"
    tensor_id: int
    start_block: int
    end_block: int
    message: str

    def __repr__(self) -> str:
        return f"{self.kind}: {self.message}"


@dataclass(frozen=True, repr=False)
class Audit(Displayable):
    """phisim's plan, and the problems that Paddle would have with the same lengths."""

    plan: LaunchPlan
    problems: list[Problem]

    def __repr__(self) -> str:
        verdict = words.count(len(self.problems), "problem") if self.problems else "no problems"
        lines = [f"Audit of {self.plan.summary()}: {verdict}", *map(repr, self.problems[:10])]
        if len(self.problems) > 10:
            lines.append(f"and {len(self.problems) - 10:,} more")
        return "\n  ".join(lines)


def audit_launches(
    lengths: Any,
    chunk_size: int = launches.CHUNK_SIZE,
    max_tensors: int = launches.MAX_TENSORS,
    max_chunks: int = launches.MAX_CHUNKS,
    block_dim: int = launches.BLOCK_DIM,
    *,
    flat: bool = True,
) -> Audit:
    """Predict the work that Paddle's planner would drop, and the tables that it would overrun.

    `flat=False` audits the planner for pointer lists, which has no running offset to overflow.

    >>> [problem.kind for problem in ps.audit_launches([6, 3, 0]).problems]
    ['dropped_work']
    >>> ps.audit_launches([6, 0, 3]).problems
    []
    """
    plan = plan_launches(lengths, chunk_size, max_tensors, max_chunks, block_dim)
    return audit_of(plan, flag(flat, "flat"))


def audit_of(plan: LaunchPlan, flat: bool) -> Audit:
    skipped = _skipped_decisions(plan) if 0 in plan.lengths else []
    return Audit(plan, _overflows(plan, flat) + skipped)


def _skipped_decisions(plan: LaunchPlan) -> list[Problem]:
    """Follow Paddle's loop a tensor at a time, keeping only its two counters."""
    problems = []
    first_block: list[int] = plan.first_block.tolist()
    last = len(plan.lengths) - 1
    slots = pending = 0
    for tensor in range(last + 1):
        start, end = first_block[tensor], first_block[tensor + 1]
        slots += 1
        if slots == plan.max_tensors + 1:
            message = (
                f"tensor {tensor - 1} is empty and takes the last of {plan.max_tensors} slots, so "
                f"the table is not launched, and tensor {tensor} is written past its end."
            )
            problems.append(Problem("table_overrun", tensor, start - pending, end, message))
        if start == end:
            continue
        filled, pending = divmod(pending + end - start, plan.max_chunks)
        if filled:
            slots = 1 if pending else 0
        if slots == plan.max_tensors or tensor == last:
            slots = pending = 0

    if pending:
        total = plan.block_count
        what = (
            "nothing at all is launched" if pending == total else "the last table is not launched"
        )
        message = (
            f"the last tensor, {last}, is empty, so {what}: "
            f"{pending:,} of {words.count(total, 'block')} never run."
        )
        problems.append(Problem("dropped_work", last, total - pending, total, message))
    return problems


def _overflows(plan: LaunchPlan, flat: bool) -> list[Problem]:
    problems = []
    first_block = plan.first_block
    too_long = np.diff(plan.offsets) + (plan.chunk_size - 1) > INT32_MAX
    for tensor in np.flatnonzero(too_long).tolist():
        message = (
            f"tensor {tensor} has {plan.lengths[tensor]:,} elements, so length + chunk_size - 1 "
            "overflows int32 and its chunks are miscounted."
        )
        start, end = first_block[tensor : tensor + 2].tolist()
        problems.append(Problem("int32_overflow", tensor, start, end, message))

    if flat and plan.offsets[-1] > INT32_MAX:
        tensor = int(np.argmax(plan.offsets > INT32_MAX)) - 1
        message = (
            f"tensor {tensor} ends at element {int(plan.offsets[tensor + 1]):,} of the flat "
            "buffer, which overflows the table's int32 offsets from there on."
        )
        if not too_long[tensor] or tensor < len(plan.lengths) - 1:
            start = int(first_block[tensor])
            problems.append(Problem("int32_overflow", tensor, start, plan.block_count, message))
    return problems

"""Proving that tensors still lie back to back, and viewing them as one."""

from typing import Any

from phisim._support import words
from phisim.calls.lists import TensorList, describe
from phisim.dispatch.built_ins import decide_built_in
from phisim.dispatch.decide import commit
from phisim.dispatch.flags import current_flags
from phisim.errors import InvalidArgument
from phisim.mechanisms.check_memory_continue import first_gap, slot_lengths
from phisim.ops.coalesce import alignment_for
from phisim.plans.packing import Packing
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import meta_of
from phisim.trace import events, recorder
from phisim.trace.source import caller
from phisim.trace.trace import Trace


def check_memory_continue(xs: Any, align_size: int | None = None) -> DenseTensor:
    """Prove that the tensors lie back to back in one holder, and return one flat view of them all.

    Nothing is copied. `align_size` is the one that they were packed with, if not the place's own.

    >>> fused, views = ps.coalesce([ps.empty(3), ps.empty(5)])
    >>> ps.check_memory_continue(views).address == fused.address
    True
    """
    tensors = TensorList.of(xs, "xs").tensors()
    inputs = TensorList.of(tensors, "xs")  # Now each has a holder.
    if not tensors:
        raise InvalidArgument("check_memory_continue needs at least one tensor.")
    inputs.require_uniform()
    for i, meta in enumerate(inputs.metas):
        if not meta.is_row_major:
            raise InvalidArgument(
                f"{inputs.describe(i)} has strides {meta.strides}, so it is not one stretch of"
                " memory."
            )
    alignment, meta = alignment_for(align_size, inputs.device().alignment), inputs.metas[0]
    arguments = (("xs", meta.traits),)
    commit(decide_built_in("check_memory_continue", arguments, "stepwise", current_flags()))

    lengths = tuple([each.numel for each in inputs.metas])
    slots = tuple(slot_lengths(lengths, meta.itemsize, alignment))
    packing = Packing(lengths, slots, meta.itemsize, alignment)
    first, holder = tensors[0], tensors[0]._allocated_holder()
    failed_at = first_gap(list(inputs.addresses), slots, meta.itemsize)
    # Paddle compares only addresses. But a flat view keeps just one holder alive.
    strangers = (i for i, x in enumerate(tensors[:failed_at]) if not first.is_shared_buffer_with(x))
    failed_at = next(strangers, failed_at) if len(set(inputs.owners)) > 1 else failed_at
    message = failed_at and _explain_gap(tensors, failed_at, packing)
    if failed_at is None and first.offset + packing.nbytes > holder.size:
        failed_at = len(tensors)
        message = (
            f"With the last slot padded to {alignment} B, the flat view would end at byte "
            f"{first.offset + packing.nbytes:,} of a holder that has {holder.size:,}."
        )

    if recorder.active or message:
        check = events.ContinuityCheck(
            caller(), packing, tuple([x.info() for x in tensors]), failed_at
        )
        recorder.add(check)
        if message:
            advice = "Pack them with phisim.coalesce, or pass the align_size they were packed with."
            raise InvalidArgument(f"{message} {advice}", Trace([check], "coalescing"))

    if any(each.read_only for each in set(inputs.metas)):
        holder = holder.as_read_only()
    flat_meta = meta_of((), (), meta.dtype, meta.place).contiguous((packing.numel,))
    flat = DenseTensor.of(holder, first.offset, flat_meta, "flat")
    flat._report("check_memory_continue", first)
    return flat


def _first_has_left(tensors: list[DenseTensor]) -> bool:
    """The check trusts the first tensor, so when that one moves, it stops at the second."""
    first, *others = tensors
    return others[0].offset > 0 and not any(map(first.is_shared_buffer_with, others))


def _explain_gap(tensors: list[DenseTensor], i: int, packing: Packing) -> str:
    previous, current = tensors[i - 1].info(), tensors[i].info()
    before = f"input {i - 1}" if previous.name is None else repr(previous.name)
    after = describe(tensors[i], f"input {i}")
    slot = packing.slots[i - 1] * packing.itemsize
    if i == 1 and _first_has_left(tensors):
        first = describe(tensors[0], "input 0")
        after = f"{first} is in a holder that no other input has, and that is why {after}"
    where = current.where()
    if not tensors[i].is_shared_buffer_with(tensors[0]):
        where += ", in another holder"
    return (
        f"{after} does not follow {before}: {before} ends its {words.size(slot)} slot at "
        f"{previous.where(slot)}, but input {i} is at {where}."
    )

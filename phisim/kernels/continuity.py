"""Proving that tensors still lie back to back, and viewing them as one."""

from functools import lru_cache
from typing import Any

from phisim import dtypes, words
from phisim.dispatch.decide import built_in
from phisim.dispatch.registry import register_built_in
from phisim.errors import InvalidArgument
from phisim.kernels import checks
from phisim.kernels.coalesce import alignment_for
from phisim.kernels.lists import TensorList
from phisim.kernels.walking import EVERY_BACKEND
from phisim.plans.geometry import calc_strides
from phisim.plans.packing import Packing, plan_packing
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form
from phisim.tensors.meta import Meta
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
    tensors = [as_dense(x, f"xs[{i}]") for i, x in enumerate(checks.as_list(xs, "xs"))]
    inputs = TensorList.of(tensors, "xs")
    if not tensors:
        raise InvalidArgument("check_memory_continue needs at least one tensor.")
    inputs.require_uniform()
    for i, form in enumerate(inputs.forms):
        if not form.is_row_major:
            raise InvalidArgument(
                f"{inputs.describe(i)} has strides {form.strides}, so it is not one stretch of"
                " memory."
            )
    alignment = alignment_for(align_size, inputs.device().alignment)
    _, function = built_in("check_memory_continue", ("xs",), inputs.forms[:1])
    flat: DenseTensor = function(inputs, alignment)
    return flat


@register_built_in(["check_memory_continue"], EVERY_BACKEND, dtypes.STORABLE, moves_data=True)
def _check_memory_continue_kernel(inputs: TensorList, alignment: int) -> DenseTensor:
    tensors: list[DenseTensor] = inputs.items
    packing = _expected_packing(inputs.forms, alignment)
    first, holder = tensors[0], tensors[0]._allocated_holder()

    failed_at = message = None
    start = inputs.regions[0][0]
    for i, ((address, _, its_holder), offset) in enumerate(
        zip(inputs.regions, packing.byte_offsets, strict=True)
    ):
        if address != start + offset or not (
            its_holder is holder or first.is_shared_buffer_with(tensors[i])
        ):
            failed_at, message = i, _explain_gap(tensors, i, packing)
            break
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

    if any(form.read_only for form in set(inputs.forms)):
        holder = holder.as_read_only()
    shape = (packing.numel,)
    flat = DenseTensor.of(
        Meta(holder, first.offset, shape, calc_strides(shape), first.meta.dtype), "flat"
    )
    flat._report("check_memory_continue", first)
    return flat


@lru_cache(maxsize=64)
def _expected_packing(forms: tuple[Form, ...], alignment: int) -> Packing:
    return plan_packing([form.numel for form in forms], forms[0].itemsize, alignment)


def _explain_gap(tensors: list[DenseTensor], i: int, packing: Packing) -> str:
    previous, current = tensors[i - 1].info(), tensors[i].info()
    before = f"input {i - 1}" if previous.name is None else repr(previous.name)
    after = checks.describe(tensors[i], f"input {i}")
    slot = packing.slots[i - 1] * packing.itemsize
    where = current.where()
    if not tensors[i].is_shared_buffer_with(tensors[0]):
        where += ", in another holder"
    return (
        f"{after} does not follow {before}: {before} ends its {words.size(slot)} slot at "
        f"{previous.where(slot)}, but input {i} is at {where}."
    )

"""Packing tensors into one buffer."""

from functools import lru_cache
from typing import Any

from phisim.arguments import flag, integer, optional_name
from phisim.errors import InvalidArgument
from phisim.hashing import interned
from phisim.interrupts import uninterrupted
from phisim.kernels import checks
from phisim.kernels.copying import as_element, fill_region
from phisim.kernels.create import allocate
from phisim.kernels.lists import TensorList
from phisim.kernels.walking import run_walks
from phisim.memory.device import as_device
from phisim.plans.packing import Packing, plan_packing
from phisim.plans.walk import Walks, make_walk
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form
from phisim.tensors.meta import Meta
from phisim.trace import events, recorder


def coalesce(
    xs: Any,
    rebind: bool = False,
    *,
    align_size: int | None = None,
    size_of_dtype: int | None = None,
    constant: Any = None,
    place: Any = None,
    name: str | None = "fused",
) -> tuple[DenseTensor, list[DenseTensor]]:
    """Copy tensors into one flat buffer. Returns it, and a view of it for each input.

    Each slot is padded with zeros to the place's alignment, or to `align_size` (1 for none).
    `rebind=True` also points the DenseTensors in `xs` at their slots. With a `constant`, the whole
    buffer gets that value instead, and the inputs need only dims.

    >>> fused, views = ps.coalesce([ps.tensor([1.0, 2.0], "sim"), ps.tensor([3.0], "sim")])
    >>> fused.shape, [view.offset for view in views]
    ((64,), [0, 256])
    """
    xs = checks.as_list(xs, "xs")
    inputs = TensorList.of(xs, "xs") if constant is None else TensorList.of_dims(xs, "xs", place)
    _check_inputs(inputs, flag(rebind, "rebind"))
    forms, name = inputs.forms, optional_name(name)
    device = inputs.device() if place is None else as_device(place)
    size = None if size_of_dtype is None else integer(size_of_dtype, "size_of_dtype", 1)
    packing, walks, padding = _plan(forms, alignment_for(align_size, device.alignment), size)
    element = as_element(0 if constant is None else constant, forms[0].dtype)

    fused = allocate((packing.numel,), forms[0].dtype, device, name)
    if constant is None:
        run_walks("coalesce_tensor", walks, fused, inputs, padding)
    else:
        fill_region(fused, fused.region(), element)

    holder = fused.holder
    views = [
        DenseTensor.of(Meta(holder, offset, form.shape, form.dense_strides, form.dtype), view_name)
        for offset, form, view_name in zip(packing.byte_offsets, forms, inputs.names(), strict=True)
    ]
    if recorder.active:
        before = tuple([as_dense(x, "xs").info() for x in xs])
        recorder.emit(events.Coalesce, packing, before, fused.info())
    if rebind:
        del inputs  # It would keep the old holders alive past the moment when they are let go.
        with uninterrupted():
            for x, view in zip(xs, views, strict=True):
                slot = x.meta._replace(holder=holder, offset=view.offset, strides=view.strides)
                x._change("rebind", slot, fused)
    return fused, views


def alignment_for(align_size: Any, default: int) -> int:
    """As in Paddle, 0 and -1 ask for the place's own."""
    given = -1 if align_size is None else integer(align_size, "align_size", -1, 2**30)
    return given if given > 0 else default


def _check_inputs(inputs: TensorList, rebind: bool) -> None:
    if not inputs.forms:
        raise InvalidArgument("coalesce needs at least one tensor.")
    inputs.require_uniform()
    for i, form in enumerate(inputs.forms):
        if form.numel == 0:
            raise InvalidArgument(f"{inputs.describe(i)} has no elements, so it can have no slot.")
    if rebind:
        seen: dict[int, int] = {}
        for i, x in enumerate(inputs.items):
            if not isinstance(x, DenseTensor):
                raise InvalidArgument(f"Only a DenseTensor can be rebound, and xs[{i}] is not one.")
            if seen.setdefault(id(x), i) != i:
                raise InvalidArgument(
                    f"{inputs.describe(i)} is listed twice, but can have one slot."
                )


@lru_cache(maxsize=64)
def _plan(
    forms: tuple[Form, ...], alignment: int, size_of_dtype: int | None
) -> tuple[Packing, Walks, Walks]:
    itemsize = forms[0].itemsize
    packing = plan_packing([form.numel for form in forms], itemsize, alignment, size_of_dtype)
    data, padding = [], []
    for form, offset, slot in zip(forms, packing.byte_offsets, packing.slots, strict=True):
        walk = make_walk(
            form.shape, form.strides, form.dense_strides, itemsize, "auto", form.is_on_gpu
        )
        data.append(walk.starting_at(0, offset))
        if slot > form.numel:
            zeros = make_walk((slot - form.numel,), (0,), (1,), itemsize, "merged")
            padding.append(zeros.starting_at(0, offset + form.nbytes))
    return packing, interned(tuple(data)), interned(tuple(padding))

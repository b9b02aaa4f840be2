"""Packing tensors into one buffer."""

from functools import lru_cache
from itertools import repeat
from typing import Any

from phisim._support.arguments import flag, integer, optional_name
from phisim._support.interrupts import uninterrupted
from phisim.calls.lists import TensorList, as_list, region_of
from phisim.calls.walks import Walks, allocate, fill_region, gather
from phisim.errors import InvalidArgument
from phisim.memory.device import as_device
from phisim.ops.copying import as_element
from phisim.plans.geometry import checked_shape
from phisim.plans.packing import Packing, plan_packing
from phisim.plans.walk import make_walk
from phisim.tensors.adapters import as_dense
from phisim.tensors.adapters.base import as_columns
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, Metas, Region, dense_meta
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
    xs = as_list(xs, "xs")
    inputs = TensorList.of(xs, "xs") if constant is None else _by_dims_alone(xs, place)
    _check_inputs(inputs, flag(rebind, "rebind"))
    metas, name = inputs.metas, optional_name(name)
    device = inputs.device() if place is None else as_device(place)
    size = None if size_of_dtype is None else integer(size_of_dtype, "size_of_dtype", 1)
    alignment = alignment_for(align_size, device.alignment)
    packing, walks, padding, slots = _plan(metas, alignment, size, device.name)
    element = None if constant is None else as_element(constant, metas[0].dtype)

    fused = allocate(dense_meta((packing.numel,), metas[0].dtype, device.name), device, name)
    if element is None:
        gather("coalesce_tensor", walks, fused, inputs, padding)
    else:
        fill_region(fused, fused.region(), element)

    holder = fused.holder
    views = list(map(DenseTensor.of, repeat(holder), packing.byte_offsets, slots, inputs.names))
    if recorder.active:
        before = tuple([as_dense(x, "xs").info() for x in xs])
        recorder.emit(events.Coalesce, packing, before, fused.info())
    if rebind:
        del inputs  # It would keep the old holders alive past the moment when they are let go.
        with uninterrupted():
            for x, view in zip(xs, views, strict=True):
                x._change("rebind", holder, view.offset, x.meta.contiguous(x.meta.shape), fused)
    return fused, views


def _by_dims_alone(xs: list[Any], place: Any) -> TensorList:
    """Their memory will not be read, so a tensor with no holder may be among them."""
    placed = (x.place for x in xs if isinstance(x, DenseTensor) and x.place)
    device, regions = as_device(place or next(placed, "cpu")), []
    for i, x in enumerate(xs):
        if isinstance(x, DenseTensor) and x.holder is None and x.shape is not None:
            meta = x.meta.contiguous(checked_shape(x.shape)).replace(place=device.name)
            regions.append(Region(0, meta, None))
        else:
            regions.append(region_of(x, f"xs[{i}]"))
    return TensorList("xs", xs, as_columns(regions))


def alignment_for(align_size: Any, default: int) -> int:
    """As in Paddle, 0 and -1 ask for the place's own."""
    given = -1 if align_size is None else integer(align_size, "align_size", -1, 2**30)
    return given if given > 0 else default


def _check_inputs(inputs: TensorList, rebind: bool) -> None:
    if not inputs.metas:
        raise InvalidArgument("coalesce needs at least one tensor.")
    inputs.require_uniform()
    if (empty := inputs.metas.first_empty) is not None:
        raise InvalidArgument(f"{inputs.describe(empty)} has no elements, so it can have no slot.")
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
    metas: Metas, alignment: int, size_of_dtype: int | None, place: str
) -> tuple[Packing, Walks, Walks, list[Meta]]:
    """The packing, the walks of the data and of the padding, and each view's meta."""
    itemsize = metas[0].itemsize
    packing = plan_packing([meta.numel for meta in metas], itemsize, alignment, size_of_dtype)
    data, padding = [], []
    for meta, offset, slot in zip(metas, packing.byte_offsets, packing.slots, strict=True):
        walk = make_walk(
            meta.shape, meta.strides, meta.dense_strides, itemsize, "auto", meta.is_on_gpu
        )
        data.append(walk.starting_at(0, offset))
        if slot > meta.numel:
            zeros = make_walk((slot - meta.numel,), (0,), (1,), itemsize, "merged")
            padding.append(zeros.starting_at(0, offset + meta.nbytes))
    slots = [dense_meta(meta.shape, meta.dtype, place) for meta in metas]
    return packing, Walks(data), Walks(padding), slots

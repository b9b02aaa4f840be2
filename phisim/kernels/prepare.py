"""Input preparation: really making the copies that a dispatch decision calls for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phisim import dtypes
from phisim.errors import InvalidArgument
from phisim.kernels import create
from phisim.kernels.copying import gathered
from phisim.kernels.walking import write_back
from phisim.memory.device import Device
from phisim.plans.decision import Transform
from phisim.tensors import values
from phisim.tensors.dense import DenseTensor
from phisim.tensors.kinds import StringTensor, dense_parts, with_parts
from phisim.tensors.meta import VersionCounter

_CHANNEL_LAYOUTS = ({"NCHW", "NHWC"}, {"NCDHW", "NDHWC"})


@dataclass
class Prepared:
    """What the caller passed, and what the kernel gets."""

    original: Any
    value: Any
    # For each dense part: the original, the kernel's, and the axes that turn one into the other.
    parts: list[tuple[DenseTensor, DenseTensor, list[int] | None]] = field(default_factory=list)

    def write_back(self, home: Device) -> None:
        for original, result, axes in self.parts:
            if not result.is_initialized:
                continue
            values.mark(result.region(), written=True)
            if not original.is_initialized:  # An output that the kernel allocated.
                original.share_data_with(moved_to(result, home, "Written back."))
            elif result.region()[:2] != original.region()[:2]:
                target = original if axes is None else original.transpose(axes)
                if (target.shape, target.dtype) != (result.shape, result.dtype):
                    raise InvalidArgument(
                        f"The kernel changed the shape or dtype of {original.label}."
                    )
                write_back(target, result)
            if result.lod != original.lod:
                original.set_lod(result.lod)


def prepare(
    argument: Any, transforms: Sequence[Transform], device: Device, written: bool
) -> Prepared:
    if isinstance(argument, StringTensor):
        return Prepared(
            argument, StringTensor(argument.strings, device) if transforms else argument
        )
    parts = []
    for position, original in enumerate(dense_parts(argument)):
        tensor, axes = original, None
        # A sparse tensor's indices move with its values, but keep their dtype and layout.
        for step in transforms if position == 0 else [t for t in transforms if t.kind == "place"]:
            if step.kind == "layout":
                axes = _axes(tensor, step)
            tensor = _transformed(tensor, step, device, axes)
        only_moved = all(step.kind in ("contiguous", "place") for step in transforms)
        if transforms and only_moved and original.place == "pinned" != tensor.place and not written:
            original.share_data_with(tensor)  # As in Paddle, a pinned input is not uploaded twice.
        parts.append((original, _handle(tensor, written), axes))
    return Prepared(argument, with_parts(argument, [part for _, part, _ in parts]), parts)


def _handle(tensor: DenseTensor, written: bool) -> DenseTensor:
    """The kernel's own tensor object, which cannot write unless the kernel has said that it will.

    It counts writes by itself, so that the caller's version goes up by one however many there are.
    """
    meta = tensor.meta
    if meta.holder and not written:
        meta = meta._replace(holder=meta.holder.as_read_only())
    return DenseTensor.of(meta, tensor.name, VersionCounter())


def _transformed(tensor: DenseTensor, step: Transform, device: Device, axes: Any) -> DenseTensor:
    note = f"Preparing {step.argument}: {step.before} to {step.after}."
    if step.kind == "contiguous":
        return gathered(tensor, tensor.name, note)
    if step.kind == "layout":
        return gathered(tensor.transpose(axes), tensor.name, note).set_layout(step.after)
    if step.kind == "place":
        return moved_to(tensor, device, note)
    array = tensor.peek()
    with np.errstate(all="ignore"):
        cast = (array if step.after.startswith("complex") else array.real).astype(
            dtypes.named(step.after)
        )
    result = create.tensor(cast, tensor.place, tensor.name, lod=tensor.lod)
    values.mark(result.region(), values.is_written(tensor.region()))
    return result.set_layout(tensor.layout)


def moved_to(tensor: DenseTensor, device: Device, note: str) -> DenseTensor:
    return tensor if tensor.place in (device, None) else gathered(tensor, tensor.name, note, device)


def _axes(tensor: DenseTensor, step: Transform) -> list[int]:
    if {step.before, step.after} not in _CHANNEL_LAYOUTS or len(step.before) != len(
        tensor.shape or ()
    ):
        raise InvalidArgument(
            f"{step.argument} has shape {tensor.shape} and layout {step.before}, "
            f"which cannot be turned into {step.after}."
        )
    return [step.before.index(letter) for letter in step.after]

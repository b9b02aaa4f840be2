"""Really making the copies that a dispatch decision calls for. The CPU fallback is one of them."""

from collections.abc import Sequence

import numpy as np

from phisim import dtypes
from phisim.calls.walks import allocate, contiguous_copy, transfer
from phisim.errors import InvalidArgument
from phisim.memory.device import Device
from phisim.plans.decision import Transform
from phisim.tensors import unwritten
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import dense_meta

_CHANNEL_LAYOUTS = ({"NCHW", "NHWC"}, {"NCDHW", "NDHWC"})


class StandIn:
    """The tensor that a kernel gets in place of the caller's, which may be that very one."""

    def __init__(
        self, original: DenseTensor, transforms: Sequence[Transform], device: Device
    ) -> None:
        self.original = self.tensor = original
        self._axes: list[int] | None = None  # Those that turn the original into the kernel's.
        for step in transforms:
            self.tensor = self._transformed(self.tensor, step, device)

    def _transformed(self, tensor: DenseTensor, step: Transform, device: Device) -> DenseTensor:
        note = f"Preparing {step.argument}: {step.before} to {step.after}."
        if step.kind == "contiguous":
            return contiguous_copy(tensor, tensor.name, note)
        if step.kind == "place":
            return moved_to(tensor, device, note)
        if step.kind == "layout":
            self._axes = _axes(tensor, step)
            moved = contiguous_copy(tensor.transpose(self._axes), tensor.name, note)
            return moved.set_layout(step.after)
        return _cast(tensor, step.after)

    def write_back(self) -> None:
        """If the kernel worked on a copy, what it wrote must go back."""
        original, result = self.original, self.tensor
        if (result.address, result.meta) == (original.address, original.meta):
            return
        target = original if self._axes is None else original.transpose(self._axes)
        if (target.shape, target.dtype) != (result.shape, result.dtype):
            raise InvalidArgument(f"The kernel changed the shape or dtype of {original.label}.")
        transfer("strided_copy", target, target.region(), result, result.region(), "Written back.")


def moved_to(tensor: DenseTensor, device: Device, note: str) -> DenseTensor:
    if tensor.place in (device, None):
        return tensor
    return contiguous_copy(tensor, tensor.name, note, device)


def _cast(tensor: DenseTensor, dtype: str) -> DenseTensor:
    array = tensor.peek() if dtype in dtypes.COMPLEX else tensor.peek().real
    with np.errstate(all="ignore"):
        cast = as_dense(array.astype(dtypes.named(dtype)), "The cast")
    device = tensor._allocated_holder().place
    meta = dense_meta(array.shape, dtype, device.name).replace(layout=tensor.layout)
    result = allocate(meta, device, tensor.name, tensor._lod)
    transfer("strided_copy", result, result.region(), cast, cast.region())
    unwritten.mark(result.region(), unwritten.is_written(tensor.region()))
    return result


def _axes(tensor: DenseTensor, step: Transform) -> list[int]:
    has_rank = len(step.before) == len(tensor.meta.shape)
    if {step.before, step.after} not in _CHANNEL_LAYOUTS or not has_rank:
        raise InvalidArgument(
            f"{step.argument} has shape {tensor.shape} and layout {step.before}, "
            f"which cannot be turned into {step.after}."
        )
    return [step.before.index(letter) for letter in step.after]

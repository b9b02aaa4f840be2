"""Handing a tensor's memory to NumPy, and through DLPack to everyone else."""

import sys
from typing import Any

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array
from phisim.errors import Error
from phisim.memory.holder import Holder
from phisim.place import Place
from phisim.tensors import dlpack
from phisim.tensors.form import Region


class NotExportable(Error, BufferError):
    """DLPack asks for a BufferError when a tensor cannot be shared."""


class Loan:
    """The base of an exported array. While the array lives, so does the holder."""

    def __init__(self, region: Region, holder: Holder) -> None:
        address, form, _ = region
        self.holder = holder
        self.__array_interface__ = {
            "version": 3,
            "data": (address, form.read_only),
            "shape": form.shape,
            "strides": tuple(stride * form.itemsize for stride in form.strides),
            "typestr": f"|V{form.itemsize}",  # The interface has no spelling for bfloat16.
        }


def to_numpy(region: Region, holder: Holder) -> Array:
    address, form, _ = region
    if holder.place.kind != "cpu" or form.numel == 0:
        return form.array_at(address).copy()
    holder.pin()
    return np.asarray(Loan(region, holder)).view(dtypes.named(form.dtype))


def to_dlpack(array: Array, options: dict[str, Any]) -> Any:
    consumer = str(sys._getframe(2).f_globals.get("__name__"))
    if consumer.startswith(("torch", "paddle")) and min(array.strides, default=0) < 0:
        # PyTorch does not raise on such a capsule: it aborts the process.
        raise NotExportable("This library has no negative strides. Pass it ps.contiguous(x).")
    if dtypes.name_of(array.dtype) != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view(np.uint16).__dlpack__(**options)
    dlpack.contents(capsule)[0].type_code = dlpack.BFLOAT
    return capsule


def dlpack_device(place: Place) -> tuple[int, int]:
    return (dlpack.CUDA, place.index) if place.kind == "gpu" else (dlpack.CPU, 0)

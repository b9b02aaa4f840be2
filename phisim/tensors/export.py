"""Handing a tensor's memory to NumPy, and through DLPack to everyone else."""

import sys
from typing import Any

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array
from phisim.errors import Error
from phisim.memory.device import current_gpu_queue
from phisim.memory.holder import Holder
from phisim.place import Place
from phisim.plans.walk import make_walk
from phisim.tensors import dlpack
from phisim.tensors.form import Form, Region

# One memcpy call takes about as long as sending this many bytes.
_BYTES_WORTH_A_MEMCPY = 2**17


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


def peek(region: Region) -> Array:
    """The elements, for phisim itself to read at once. It does not keep or pin their memory."""
    address, form, _ = region
    return _downloaded(address, form) if form.is_on_gpu and form.numel else form.array_at(address)


def to_numpy(region: Region, holder: Holder) -> Array:
    form = region[1]
    if holder.place.kind == "cpu" and form.numel:
        return _lent(region, holder)
    return peek(region) if form.is_on_gpu else peek(region).copy()


def _lent(region: Region, holder: Holder) -> Array:
    holder.pin()
    return np.asarray(Loan(region, holder)).view(dtypes.named(region[1].dtype))


def _downloaded(address: int, form: Form) -> Array:
    queue = current_gpu_queue(form.place)
    assert queue is not None
    walk = make_walk(form.shape, form.strides, form.dense_strides, form.itemsize, "merged")
    with queue.in_order():
        if len(walk) > 1 and len(walk) * _BYTES_WORTH_A_MEMCPY > form.high - form.low:
            span = queue.download(address + form.low, form.high - form.low)
            return form.array_at(span.ctypes.data - form.low).copy()
        result = np.empty(form.shape, dtypes.named(form.dtype))
        for src_offset, dst_offset, nbytes in walk.runs().tolist():
            queue.memcpy(result.ctypes.data + dst_offset, address + src_offset, nbytes)
        queue.synchronize()
        return result


def to_dlpack(region: Region, holder: Holder, options: dict[str, Any]) -> Any:
    """NumPy makes the capsule, without reading the memory. What it cannot say is filled in."""
    form = region[1]
    if holder.place.kind not in ("cpu", "gpu"):
        raise NotExportable(f"A tensor on {holder.place} cannot be lent. Copy it with x.numpy().")
    consumer = str(sys._getframe(2).f_globals.get("__name__"))
    if consumer.startswith(("torch", "paddle")) and min(form.strides, default=0) < 0:
        # PyTorch does not raise on such a capsule: it aborts the process.
        raise NotExportable("This library has no negative strides. Pass it ps.contiguous(x).")
    if queue := current_gpu_queue(form.place):
        if options.get("copy") or options.get("dl_device") not in (
            None,
            dlpack_device(holder.place),
        ):
            raise NotExportable(
                "A GPU tensor is lent in place or not at all. Copy it with ps.tensor."
            )
        # The consumer names the stream that must wait: None or 1 for the default, -1 for none.
        if (stream := options.get("stream")) != -1:
            queue.card.order(queue.handle, 0 if stream in (None, 1) else stream)
        options = {"max_version": options.get("max_version")}

    array = _lent(region, holder) if form.numel else form.array_at(0)
    type_code = dlpack.CODES_THAT_NUMPY_LACKS.get(form.dtype)
    capsule = (array.view(f"u{form.itemsize}") if type_code else array).__dlpack__(**options)
    described = dlpack.contents(capsule)[0]
    described.device_type, described.device_id = dlpack_device(holder.place)
    if type_code:
        described.type_code = type_code
    return capsule


def cuda_array_interface(region: Region, holder: Holder) -> dict[str, Any]:
    form = region[1]
    queue = current_gpu_queue(form.place)
    if queue is None or form.dtype in dlpack.CODES_THAT_NUMPY_LACKS:
        raise AttributeError("__cuda_array_interface__")
    described = Loan(region, holder).__array_interface__
    return described | {"typestr": dtypes.named(form.dtype).str, "stream": queue.handle or 1}


def dlpack_device(place: Place) -> tuple[int, int]:
    return (dlpack.CUDA, place.index) if place.kind == "gpu" else (dlpack.CPU, 0)

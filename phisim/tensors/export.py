"""Handing a tensor's memory to NumPy, and through DLPack to everyone else."""

import sys
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from phisim import dtypes
from phisim.dtypes import Array
from phisim.errors import Error
from phisim.memory.device import current_gpu_queue
from phisim.memory.gpu_stream import GpuQueue, Use, other_libraries
from phisim.memory.holder import Holder
from phisim.place import Place
from phisim.plans.walk import make_walk
from phisim.tensors import dlpack, host_copies
from phisim.tensors.meta import Region

# One memcpy call takes about as long as sending this many bytes.
_BYTES_WORTH_A_MEMCPY = 2**17


class NotExportable(Error, BufferError):
    """DLPack asks for a BufferError when a tensor cannot be shared."""


def peek(region: Region) -> Array:
    """The elements, for phisim itself to read at once. It does not keep or pin their memory."""
    address, meta, _ = region
    return _downloaded(region) if meta.is_on_gpu and meta.numel else meta.array_at(address)


def to_numpy(region: Region) -> Array:
    if region.meta.place == "cpu" and region.meta.numel:
        return _shared_array(region)
    array = peek(region) if region.meta.is_on_gpu else peek(region).copy()
    host_copies.note_copy(region, array)
    return array


def _array_interface(region: Region) -> dict[str, Any]:
    address, meta, _ = region
    return {
        "version": 3,
        "data": (address, meta.read_only),
        "shape": meta.shape,
        "strides": tuple(stride * meta.itemsize for stride in meta.strides),
        "typestr": f"|V{meta.itemsize}",  # The interface has no spelling for bfloat16.
    }


def _shared_array(region: Region) -> Array:
    """An array over the same bytes. Its base keeps their holder alive."""
    cast(Holder, region.owner).pin()
    base = SimpleNamespace(holder=region.owner, __array_interface__=_array_interface(region))
    return np.asarray(base).view(dtypes.named(region.meta.dtype))


def _downloaded(region: Region) -> Array:
    address, meta = region.address, region.meta
    queue = current_gpu_queue(meta.place)
    assert queue is not None
    walk = make_walk(meta.shape, meta.strides, meta.dense_strides, meta.itemsize, "merged")
    with queue.in_order(Use(reads=((address + meta.low, address + meta.high),))):
        if len(walk) > 1 and len(walk) * _BYTES_WORTH_A_MEMCPY > meta.high - meta.low:
            span = queue.download(address + meta.low, meta.high - meta.low)
            return meta.array_at(span.ctypes.data - meta.low).copy()
        result = np.empty(meta.shape, dtypes.named(meta.dtype))
        for src, dst in walk.follow(address, result.ctypes.data):
            queue.memcpy(dst, src, walk.run_bytes)
        queue.synchronize()
        return result


def to_dlpack(region: Region, options: dict[str, Any]) -> Any:
    """NumPy makes the capsule, without reading the memory. What it cannot say is filled in."""
    meta, device = region.meta, dlpack_device(Place(region.meta.place))
    if meta.place != "cpu" and not meta.is_on_gpu:
        raise NotExportable(f"A tensor on {meta.place} cannot be lent. Copy it with x.numpy().")
    consumer = str(sys._getframe(2).f_globals.get("__name__"))
    if consumer.startswith(("torch", "paddle")) and min(meta.strides, default=0) < 0:
        # PyTorch does not raise on such a capsule: it aborts the process.
        raise NotExportable("This library has no negative strides. Pass it ps.contiguous(x).")
    if queue := current_gpu_queue(meta.place):
        if options.get("copy") or options.get("dl_device") not in (None, device):
            raise NotExportable(
                "A GPU tensor is lent in place or not at all. Copy it with ps.tensor."
            )
        # The consumer names the stream that must wait: None or 1 for the default, -1 for none.
        _lend(queue, region)
        if (stream := options.get("stream")) != -1:
            queue.card.order(queue.handle, 0 if stream in (None, 1) else stream)
        options = {"max_version": options.get("max_version")}

    array = _shared_array(region) if meta.numel else meta.array_at(0)
    type_code = dlpack.CODES_THAT_NUMPY_LACKS.get(meta.dtype)
    capsule = (array.view(f"u{meta.itemsize}") if type_code else array).__dlpack__(**options)
    described = dlpack.contents(capsule)[0]
    described.device_type, described.device_id = device
    described.type_code = type_code or described.type_code
    return capsule


def cuda_array_interface(region: Region) -> dict[str, Any]:
    dtype, queue = region.meta.dtype, current_gpu_queue(region.meta.place)
    if queue is None or dtype in dlpack.CODES_THAT_NUMPY_LACKS:
        raise AttributeError("__cuda_array_interface__")
    _lend(queue, region)
    on_device: dict[str, Any] = {"typestr": dtypes.named(dtype).str, "stream": queue.handle or 1}
    if not region.meta.numel:  # The interface asks for a null pointer.
        on_device["data"] = 0, region.meta.read_only
    return _array_interface(region) | on_device


def _lend(queue: GpuQueue, region: Region) -> None:
    """The borrower follows this queue, so the queue must follow all that uses the bytes."""
    address, meta, _ = region
    other_libraries["borrowers"] = lambda index: 0  # Unless told otherwise, they use the default.
    with queue.in_order(Use(writes=((address + meta.low, address + meta.high),))):
        pass


def dlpack_device(place: Place) -> tuple[int, int]:
    return (dlpack.CUDA, place.index) if place.kind == "gpu" else (dlpack.CPU, 0)

"""Any other array that speaks DLPack."""

from typing import Any

from phisim import dtypes
from phisim.errors import InvalidArgument
from phisim.mechanisms.dense_tensor import calc_strides
from phisim.memory.device import as_device, current_gpu_queue
from phisim.memory.holder import Holder
from phisim.plans.geometry import checked_shape
from phisim.tensors import dlpack
from phisim.tensors.adapters.base import Adapter
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Region, meta_of


class DLPackAdapter(Adapter):
    def region(self, array: Any) -> Region:
        return self.wrap(array, None).region()

    def wrap(self, array: Any, name: str | None) -> DenseTensor:
        try:
            capsule = _export(array)
            tensor, read_only = dlpack.contents(capsule)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InvalidArgument(
                f"This {type(array).__name__} cannot be shared: {error}"
            ) from None
        if tensor.device_type not in (dlpack.CPU, dlpack.CUDA) or tensor.lanes != 1:
            raise InvalidArgument(
                f"phisim cannot reach this {type(array).__name__}'s device or dtype."
            )
        device = as_device("cpu" if tensor.device_type == dlpack.CPU else f"gpu:{tensor.device_id}")
        dtype = dtypes.checked_name(tensor.dtype)
        shape = checked_shape(tensor.shape[: tensor.ndim] if tensor.ndim else ())
        strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else calc_strides(shape)

        # DLPack does not tell where the root buffer is, so the holder is the array's own span.
        meta = meta_of(shape, strides, dtype, device.name)
        if meta.numel and not tensor.data:
            raise InvalidArgument(f"This {type(array).__name__} has no memory behind it.")
        start = (tensor.data or 0) + tensor.byte_offset + meta.low
        holder = Holder(device, start, meta.high - meta.low, capsule, read_only)
        return DenseTensor.of(holder, -meta.low, meta, name)


def _export(array: Any) -> Any:
    kind, index = (
        array.__dlpack_device__() if hasattr(array, "__dlpack_device__") else (dlpack.CPU, 0)
    )
    queue = current_gpu_queue(f"gpu:{index}") if kind == dlpack.CUDA else None
    # The exporter makes this stream wait for its own work. 1 stands for the default stream.
    options = {"stream": queue.handle or 1} if queue else {}
    try:
        return array.__dlpack__(max_version=(1, 0), **options)
    except TypeError:  # The protocol's way to find out that an exporter predates versions.
        return array.__dlpack__(**options)

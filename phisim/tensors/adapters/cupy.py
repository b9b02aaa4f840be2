"""CuPy arrays."""

import sys
from functools import lru_cache
from typing import Any

from phisim.errors import InvalidArgument, OutOfRange
from phisim.memory.device import as_device
from phisim.memory.gpu_stream import other_libraries
from phisim.memory.holder import Holder
from phisim.tensors.adapters.base import Adapter, shared_holder
from phisim.tensors.adapters.numpy import form_from_byte_strides
from phisim.tensors.form import Form, Region


class CuPyAdapter(Adapter):
    def region(self, array: Any) -> Region:
        form = _form(array.shape, array.strides, array.dtype, array.data.device_id)
        address, memory = array.data.ptr, array.data.mem
        if address % form.alignment:
            raise InvalidArgument(
                f"This array's {form.dtype} elements are misaligned. Pass a copy."
            )
        start, size = self._buffer(array, form)
        if form.numel and (address + form.low < start or address + form.high > start + size):
            raise OutOfRange("This CuPy array reaches outside its buffer. Check its strides.")
        return address, form, memory

    def holder(self, array: Any) -> Holder:
        _, form, memory = self.region(array)
        start, size = self._buffer(array, form)
        return shared_holder(
            (id(memory), start, size),
            lambda: Holder(as_device(form.place), start, size, memory, False),
        )

    def _buffer(self, array: Any, form: Form) -> tuple[int, int]:
        memory = array.data.mem
        # Of memory that CuPy has only borrowed, it knows no more than the array's own span.
        if type(memory).__name__ in ("UnownedMemory", "DLPackMemory"):
            return array.data.ptr + form.low, form.high - form.low
        return memory.ptr, memory.size


def _current_stream(index: int) -> int:
    return int(sys.modules["cupy"].cuda.get_current_stream(index).ptr)


@lru_cache(maxsize=2**14)
def _form(shape: Any, byte_strides: Any, dtype: Any, index: int) -> Form:
    other_libraries["cupy"] = _current_stream
    return form_from_byte_strides(shape, byte_strides, dtype, as_device(f"gpu:{index}").name, False)

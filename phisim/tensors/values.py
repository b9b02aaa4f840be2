"""Which bytes have been written, so that a trace shows values and never leftovers.

Fresh memory holds whatever its last user left there. A holder knows its unwritten ranges, and a
kernel that reads from any passes that on to what it writes.
"""

from phisim.memory.holder import Holder
from phisim.plans.geometry import element_offsets
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form, Region
from phisim.trace.events import MOST_VALUES, TensorInfo


def is_written(region: Region) -> bool:
    address, form, holder = region
    if not isinstance(holder, Holder) or not holder.unwritten:
        return True
    offset = address - holder.address
    if not holder.unwritten.touches(offset + form.low, offset + form.high):
        return True
    ranges = _exact_ranges(offset, form)
    return bool(ranges) and not any(holder.unwritten.touches(start, end) for start, end in ranges)


def mark(region: Region, written: bool) -> None:
    """Note that every element has just been overwritten, with real values or with leftovers."""
    address, form, holder = region
    if not isinstance(holder, Holder) or (written and not holder.unwritten):
        return
    offset = address - holder.address
    if not written:
        holder.unwritten.add(offset + form.low, offset + form.high)
    elif holder.unwritten.touches(offset + form.low, offset + form.high):
        for start, end in _exact_ranges(offset, form):
            holder.unwritten.discard(start, end)


def _exact_ranges(offset: int, form: Form) -> list[tuple[int, int]]:
    """The tensor's bytes and no others. Nothing for a large one with gaps: that errs to hiding."""
    if form.is_dense:
        return [(offset + form.low, offset + form.high)]
    if form.numel > MOST_VALUES:
        return []
    starts = offset + element_offsets(form.shape, form.byte_strides)
    return [(start, start + form.itemsize) for start in starts.tolist()]


def with_values(tensor: DenseTensor) -> TensorInfo:
    """The tensor as plain data, with its values if it is small and all of it has been written."""
    region = tensor.region()
    if region[1].numel > MOST_VALUES or not is_written(region):
        return tensor.info()
    return tensor.info()._replace(values=tuple(map(str, tensor.peek().ravel())))

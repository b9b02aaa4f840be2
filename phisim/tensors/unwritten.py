"""Which bytes have been written, so that a trace shows values and never leftovers.

Fresh memory holds whatever its last user left there. A holder knows its unwritten ranges, and a
kernel that reads from any passes that on to what it writes.
"""

from phisim.memory.holder import Holder
from phisim.plans.geometry import element_offsets
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, Region
from phisim.trace.events import MOST_VALUES, TensorInfo


def is_written(region: Region) -> bool:
    holder = region.owner
    if not isinstance(holder, Holder) or not holder.unwritten:
        return True
    meta, offset = region.meta, region.address - holder.address
    if not holder.unwritten.touches(offset + meta.low, offset + meta.high):
        return True
    ranges = _exact_ranges(offset, meta)
    return bool(ranges) and not any(holder.unwritten.touches(start, end) for start, end in ranges)


def mark(region: Region, written: bool) -> None:
    """Note that every element has just been overwritten, with real values or with leftovers."""
    holder = region.owner
    if not isinstance(holder, Holder) or (written and not holder.unwritten):
        return
    meta, offset = region.meta, region.address - holder.address
    if written and meta.nbytes == holder.size and meta.is_dense:
        holder.unwritten.clear()
    elif not written:
        holder.unwritten.add(offset + meta.low, offset + meta.high)
    elif holder.unwritten.touches(offset + meta.low, offset + meta.high):
        for start, end in _exact_ranges(offset, meta):
            holder.unwritten.discard(start, end)


def pass_on(source: Region, target: Region) -> None:
    """Note that the source has just been copied to the target."""
    if isinstance(target.owner, Holder):
        if getattr(source.owner, "unwritten", None):
            mark(target, is_written(source))
        elif target.owner.unwritten:
            mark(target, True)


def _exact_ranges(offset: int, meta: Meta) -> list[tuple[int, int]]:
    """The tensor's bytes and no others. Nothing for a large one with gaps: that errs to hiding."""
    if meta.is_dense:
        return [(offset + meta.low, offset + meta.high)]
    if meta.numel > MOST_VALUES:
        return []
    starts = offset + element_offsets(meta.shape, meta.byte_strides)
    return [(start, start + meta.itemsize) for start in starts.tolist()]


def info_with_values(tensor: DenseTensor) -> TensorInfo:
    """The tensor as plain data, with its values if it is small and all of it has been written."""
    region = tensor.region()
    if region.meta.numel > MOST_VALUES or not is_written(region):
        return tensor.info()
    return tensor.info()._replace(values=tuple(map(str, tensor.peek().ravel())))

"""Whether some arrays form one flat buffer, and which of them have left it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from phisim._support import words
from phisim.mechanisms.dense_tensor import reach
from phisim.plans.geometry import is_dense, round_up
from phisim.trace.events import TensorInfo

_ALIGNMENTS = [2**power for power in range(13)]


@dataclass(frozen=True)
class FlatBuffer:
    """The buffer that most of the arrays lie side by side in."""

    members: list[TensorInfo]  # In address order.
    left: list[TensorInfo]  # Those in other buffers.
    # Where each of those would be, if the buffer has a gap for it just there.
    vacated: dict[str, int]
    alignment: int | None  # Of the slots. None if they do not follow each other.

    @property
    def is_whole(self) -> bool:
        return self.alignment is not None and not self.left

    def verdict(self) -> str:
        count = words.count(len(self.members), "array")
        if self.is_whole:
            padded = f", in slots padded to {self.alignment} B" * (self.alignment != 1)
            return f"The {count} form one flat buffer{padded}."
        names = words.listing([str(each.name) for each in self.left])
        if self.vacated:
            name, offset = next(iter(self.vacated.items()))
            has = "has" if len(self.left) == 1 else "have"
            return (
                f"{names} {has} left the flat buffer: the slot of {name}, at byte {offset:,}, is"
                " unused."
            )
        if self.alignment is not None:
            return f"{count} form a flat buffer, without {names}."
        return (
            f"{count} lie in one buffer, but not back to back."
            + f" It does not hold {names}." * bool(names)
        )


def nbytes_of(tensor: TensorInfo) -> int:
    return math.prod(tensor.shape or ()) * tensor.itemsize


def start_of(tensor: TensorInfo) -> int:
    return tensor.offset + reach(tensor.shape or (), tensor.strides or (), tensor.itemsize)[0]


def flat_buffer(
    tensors: Sequence[TensorInfo], buffers: Sequence[list[TensorInfo]]
) -> FlatBuffer | None:
    """None if they look nothing like one: each in its own buffer, or overlapping, or strided."""
    tensors = [each for each in tensors if each.holder_id is not None and nbytes_of(each)]
    if len(tensors) < 2:
        return None
    home = max(
        buffers, key=lambda inside: (len(inside), inside[0].holder_size - nbytes_of(inside[0]))
    )
    members = sorted(filter(nbytes_of, home), key=start_of)
    if not members or not all(is_dense(each.shape or (), each.strides or ()) for each in members):
        return None
    if any(start_of(a) + nbytes_of(a) > start_of(b) for a, b in pairwise(members)):
        return None
    holder_id = members[0].holder_id
    left = [each for each in tensors if each.holder_id != holder_id]
    # One array says little. A pool's block has room to spare too, but less than its alignment.
    if (
        len(members) == 1
        and members[0].chunk is not None
        and members[0].holder_size <= round_up(nbytes_of(members[0]), 256)
    ):
        return None

    # Buffers are packed in the arrays' order, or like gradients in the reverse of it.
    packings = [
        (min(slots.values()), alignment, slots)
        for order in ((tensors, tensors[::-1]) if left else ())
        for alignment in _ALIGNMENTS
        if (slots := _slots(order, holder_id, alignment))
    ]
    if packings:  # Of those that explain the gaps, the one that starts nearest the buffer's start.
        _, alignment, slots = min(packings, key=lambda packing: packing[:2])
        return FlatBuffer(members, left, {str(t.name): slots[t.id] for t in left}, alignment)
    if len(members) == 1:
        return None
    fitting = (each for each in _ALIGNMENTS if _slots(members, holder_id, each) is not None)
    return FlatBuffer(members, left, {}, next(fitting, None))


def _slots(
    order: Sequence[TensorInfo], holder_id: int | None, alignment: int
) -> dict[int, int] | None:
    """Each one's offset if all were packed; None if those in the holder are not at theirs."""
    offsets, end, anchor = {}, 0, None
    for tensor in order:
        offsets[tensor.id] = end
        if tensor.holder_id == holder_id:
            anchor = anchor or (start_of(tensor) - end, tensor.holder_size)
            if start_of(tensor) != anchor[0] + end:
                return None
        end += round_up(nbytes_of(tensor), alignment)
    assert anchor is not None
    first, room = anchor
    if first < 0 or first + offsets[order[-1].id] + nbytes_of(order[-1]) > room:
        return None
    return {key: first + offset for key, offset in offsets.items()}

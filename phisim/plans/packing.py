"""Where each tensor goes in a fused buffer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from phisim._support import words
from phisim._support.arguments import integer, integers
from phisim._support.display import Displayable
from phisim.mechanisms.check_memory_continue import slot_lengths, slot_offsets


@dataclass(frozen=True, repr=False)
class Packing(Displayable):
    """Tensors back to back, each in a slot that is padded to the alignment.

    >>> packing = ps.plan_packing([6, 1])
    >>> packing.byte_offsets, packing.numel, packing.nbytes, packing.padding_bytes
    ((0, 256), 128, 512, 484)
    """

    lengths: tuple[int, ...]
    slots: tuple[int, ...]  # In elements, padding included.
    itemsize: int
    alignment: int

    @cached_property
    def byte_offsets(self) -> tuple[int, ...]:
        """Where each slot starts."""
        return tuple(slot_offsets(self.slots, self.itemsize))

    @property
    def numel(self) -> int:
        """The buffer's elements, padding included."""
        return sum(self.slots)

    @property
    def nbytes(self) -> int:
        """The buffer's bytes."""
        return self.numel * self.itemsize

    @property
    def padding_bytes(self) -> int:
        """How many of them belong to no tensor."""
        return self.nbytes - sum(self.lengths) * self.itemsize

    def __repr__(self) -> str:
        return (
            f"<Packing: {words.count(len(self.lengths), 'tensor')} in {words.size(self.nbytes)}, "
            f"of which {words.size(self.padding_bytes)} is padding>"
        )


def plan_packing(
    lengths: Sequence[int],
    itemsize: int = 4,
    alignment: int = 256,
    size_of_dtype: int | None = None,
) -> Packing:
    """Plan a fused buffer. Nothing is allocated.

    `size_of_dtype` pads as if elements had that size, so that float32 master weights can get the
    same element offsets as their float16 parameters.

    >>> ps.plan_packing([6, 1025, 1], itemsize=4, alignment=4096).byte_offsets
    (0, 4096, 12288)
    """
    lengths = integers(lengths, "lengths", 0)
    itemsize, alignment = integer(itemsize, "itemsize", 1), integer(alignment, "alignment", 1)
    size = itemsize if size_of_dtype is None else integer(size_of_dtype, "size_of_dtype", 1)
    return Packing(lengths, tuple(slot_lengths(lengths, size, alignment)), itemsize, alignment)

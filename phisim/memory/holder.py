"""A holder owns a range of bytes, and whatever needs those bytes refers to it.

That is all there is to ownership. Tensors and exported arrays keep their holder alive. A holder
keeps another library's buffer alive, or else gives its block back to a pool when it dies.
"""

import itertools
import sys
from typing import TYPE_CHECKING, Any, NoReturn, Self

from phisim._support import words
from phisim.errors import InvalidArgument
from phisim.memory.pool import Allocation, Pool
from phisim.memory.ranges import Ranges

if TYPE_CHECKING:
    from phisim.memory.device import Device, Stream

_holder_ids = itertools.count()


class Holder:
    """An address, a size and a place. The bytes stay valid for as long as the holder lives.

    >>> holder = ps.device("sim").allocate(300)
    >>> holder
    <Holder of 512 B on sim, at chunk 0 + 0x0>
    >>> holder.place, holder.size, holder.address % 256, holder.read_only
    (Device('sim'), 512, 0, False)
    >>> holder.record_stream(holder.place.stream())
    """

    # Whether the owner can move the bytes, so that `address` must be read anew for each call.
    can_move = False
    _block: Allocation | None = None

    def __init__(
        self, place: "Device", address: int, size: int, owner: Any, read_only: bool = False
    ) -> None:
        self.id = next(_holder_ids)
        self._place, self._address, self._size = place, address, size
        self._owner = owner  # A pool, another library's buffer, or another holder.
        self._read_only = read_only
        # Bytes that hold leftovers from earlier users of the memory, and so stay out of traces.
        self.unwritten = Ranges()
        # Padding beyond this counts as unwritten too, once a tensor reaches into it.
        self._tracked = size

    def take_block(self, nbytes: int, name: str | None, stream: int) -> Self:
        """From the pool that owns it. The holder exists first, so Ctrl-C cannot orphan a block."""
        block = self._block = self._owner.allocate_for(self, nbytes, name, stream)
        self._address, self._size, self._tracked = block.address, block.size, block.requested
        self.unwritten.add(0, block.requested)
        return self

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if self._block and not is_finalizing() and isinstance(self._owner, Pool):
            self._owner.free_soon(self._block)

    @property
    def place(self) -> "Device":
        """The device that the bytes are on."""
        return self._place

    @property
    def address(self) -> int:
        """Of its first byte."""
        return self._address

    @property
    def size(self) -> int:
        """In bytes, with the pool's padding."""
        return self._size

    @property
    def read_only(self) -> bool:
        """Whether kernels refuse to write it."""
        return self._read_only

    @property
    def position(self) -> tuple[int | None, int]:
        """The pool's chunk and the offset in it. The chunk is None if there is no such thing."""
        return (self._block.chunk, self._block.offset) if self._block else (None, 0)

    def record_stream(self, stream: "Stream") -> None:
        """Note that `stream` uses these bytes, so that they are not reused before it is done."""
        number = self._place.stream_number(stream)
        if self._block and number != self._block.stream:
            # A new dict, because a pool on another thread may be reading the old one.
            self._block.uses = {**self._block.uses, number: self._place._queues[number].record()}

    def belongs_to(self, stream: "Stream") -> bool:
        block = self._block
        return block is not None and self._place is stream.device and block.stream == stream.number

    def track_up_to(self, end: int) -> None:
        if end > self._tracked:
            self.unwritten.add(self._tracked, self._size)
            self._tracked = self._size

    def as_read_only(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self) | {"_owner": self, "_read_only": True}
        return twin

    def same_buffer_as(self, other: "Holder") -> bool:
        """Whether both stand for one buffer, as a writable and a read-only holder can."""
        return self.id == other.id or (
            self.address == other.address != 0 and self.size == other.size
        )

    def note_write(self) -> None:
        """Tell the library that owns the bytes, if it keeps versions of its own."""

    def pin(self) -> None:
        """Stop the owner from moving the bytes, because a raw pointer is about to be given out."""

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise InvalidArgument(
            "A holder is an address in this process. It cannot be copied or pickled."
        )

    def __repr__(self) -> str:
        chunk, offset = self.position
        pooled = chunk is not None and self._place.kind != "cpu"
        where = f", at {words.in_chunk(chunk or 0, offset)}" if pooled else ""
        return f"<Holder of {words.size(self.size)} on {self._place}{where}>"

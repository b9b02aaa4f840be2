"""A real stream, and how its work is kept in order with other libraries'."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.memory.cuda import Card
from phisim.memory.streams import StreamEvent

# For each library whose GPU arrays phisim has met: the handle of its current stream on a card.
other_libraries: dict[str, Callable[[int], int]] = {}


class GpuQueue:
    def __init__(self, card: Card, stream: Any = None) -> None:
        self.card, self.stream = card, stream

    @property
    def handle(self) -> int:
        return self.card.handle(self.stream)

    def record(self) -> StreamEvent:
        event: StreamEvent = self.card.record(self.stream)
        return event

    def synchronize(self) -> None:
        self.card.synchronize(self.stream)

    @contextmanager
    def in_order(self) -> Iterator[None]:
        """What is queued inside comes after other libraries' work so far, and before their next."""
        mine = self.handle
        theirs = {current(self.card.index) for current in list(other_libraries.values())} - {mine}
        for handle in theirs:
            self.card.order(handle, mine)
        try:
            yield
        finally:
            for handle in theirs:
                self.card.order(mine, handle)

    def memcpy(self, dst: int, src: int, nbytes: int) -> None:
        self.card.memcpy(dst, src, nbytes, self.stream)

    def download(self, address: int, nbytes: int) -> Array:
        """The bytes, once everything that was queued before has finished."""
        result = np.empty(nbytes, np.uint8)
        if nbytes:
            self.memcpy(result.ctypes.data, address, nbytes)
            self.synchronize()
        return result

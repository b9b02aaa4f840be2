"""Giving a block back when nothing refers to it any more."""

import sys
import weakref
from functools import partial
from typing import Any

from phisim.memory import guard
from phisim.memory.pool import Allocation, Pool


class Lease:
    """Frees a block when the last holder of it is gone."""

    __slots__ = ("__weakref__", "block", "pool")

    def __init__(self, pool: Pool, block: Allocation) -> None:
        self.pool, self.block = pool, block
        # Ctrl-C can stop __del__ before its first line. This callback has no Python in it to stop,
        # and leaves the block for the pool's next call to free.
        block.watch = weakref.ref(self, partial(pool._abandoned.__setitem__, block))

    def __del__(self, is_finalizing: Any = sys.is_finalizing) -> None:
        if not is_finalizing():
            guard.run_soon(self.pool._free_leased, self.block)

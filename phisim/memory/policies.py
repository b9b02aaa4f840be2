"""The rules that make one pool differ from another."""

from phisim._support.arguments import flag, integer
from phisim.memory.pool import Allocation, Pool
from phisim.memory.sources import ChunkSource
from phisim.plans.geometry import round_up
from phisim.trace.events import BlockInfo, ChunkInfo


class AutoGrowthPool(Pool):
    """Paddle's default GPU allocator: best fit, cut from the high end of the hole.

    A miss takes a chunk of `chunk_size` bytes, or of the rounded request if that is larger.
    `capacity` limits the bytes that may be reserved. The keywords are Paddle's flags.

    >>> pool = ps.AutoGrowthPool(chunk_size=1024)
    >>> first = pool.allocate(1)
    >>> first, pool.allocate(300)
    (<Allocation of 256 B at chunk 0 + 0x300>, <Allocation of 512 B at chunk 0 + 0x100>)
    >>> pool.free(first)
    >>> pool.stats
    Stats(allocated=512, reserved=1024, peak_allocated=768, peak_reserved=1024)
    """

    policy = "auto-growth"
    cuts_from_high_end = True

    def __init__(
        self,
        alignment: int = 256,
        chunk_size: int = 0,
        capacity: int | None = None,
        *,
        source: ChunkSource | None = None,
        extra_padding: int = 0,
        allow_free_idle_chunk: bool = True,
        free_idle_chunk: bool = False,
        free_when_no_cache_hit: bool = False,
    ) -> None:
        super().__init__(alignment, capacity, source)
        self.chunk_size = round_up(integer(chunk_size, "chunk_size", 0), self.alignment)
        self.extra_padding = integer(extra_padding, "extra_padding", 0)
        self.may_release = flag(allow_free_idle_chunk, "allow_free_idle_chunk")
        self.release_on_free = flag(free_idle_chunk, "free_idle_chunk")
        self.release_on_miss = flag(free_when_no_cache_hit, "free_when_no_cache_hit")

    def _rounded(self, nbytes: int) -> int:
        return round_up(nbytes + self.extra_padding, self.alignment)

    def _chunk_size_for(self, size: int) -> int:
        return max(size, self.chunk_size)


class CachingPool(Pool):
    """PyTorch's CUDA allocator: best fit, cut from the low end of the hole.

    PyTorch calls a chunk a *segment*. Requests of up to 1 MiB share segments of 2 MiB, those under
    10 MiB share segments of `chunk_size` bytes, and a larger one gets a segment to fit.

    >>> pool = ps.CachingPool()
    >>> pool.allocate(1), pool.allocate(600)
    (<Allocation of 512 B at chunk 0 + 0x0>, <Allocation of 1,024 B at chunk 0 + 0x200>)
    >>> pool.allocate(3 * 2**20).chunk, pool.reserved // 2**20
    (1, 22)
    """

    policy = "caching"
    SMALL, LARGE = 2**20, 10 * 2**20
    PAGE = 2 * 2**20

    def __init__(
        self,
        capacity: int | None = None,
        chunk_size: int = 20 * 2**20,
        *,
        source: ChunkSource | None = None,
    ) -> None:
        super().__init__(512, capacity, source)
        self.chunk_size = integer(chunk_size, "chunk_size", 0)

    @classmethod
    def share_of_hole(cls, size: int, room: int) -> int:
        """A large block keeps a remainder that only small ones could use, since they never will."""
        return room if size > cls.SMALL and room - size <= cls.SMALL else size

    @classmethod
    def is_small_chunk(cls, size: int) -> bool:
        return size <= cls.PAGE

    def adopt(self, found: ChunkInfo, blocks: list[BlockInfo], memory: object) -> list[Allocation]:
        """Take over a segment that is in use already. Its blocks come in address order."""
        kind = found.stream, self.is_small_chunk(found.size)
        chunk = self._add_chunk(found.address, found.size, found.stream, kind, memory)
        self._find_holes(chunk, blocks)
        return [self._add_block(chunk, b.offset, b.size, b.requested, b.name) for b in blocks]

    def _rounded(self, nbytes: int) -> int:
        return round_up(nbytes, self.alignment)

    def _chunk_size_for(self, size: int) -> int:
        is_medium = self.SMALL < size < self.LARGE
        return round_up(max(size, self.chunk_size) if is_medium else size, self.PAGE)

    def _kind_of_hole(self, size: int, stream: int) -> tuple[int, bool]:
        return stream, size <= self.SMALL

    def _rank(self, number: int, address: int) -> int:
        return address

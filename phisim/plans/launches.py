"""The plan of a multi-tensor call: the tables of mechanisms/multi_tensor_apply.py, kept."""

import operator
import struct
from array import array
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from phisim._support import words
from phisim._support.arguments import LARGEST, brief, integer
from phisim._support.display import Displayable
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.mechanisms.multi_tensor_apply import Table, decode, fill_tables
from phisim.plans.geometry import round_up

CHUNK_SIZE, MAX_TENSORS, MAX_CHUNKS, BLOCK_DIM = 65536, 160, 780, 512
MOST_BLOCKS = 2**26
MOST_LAUNCHES = 2**21


@dataclass(frozen=True, repr=False)
class LaunchPlan(Displayable):
    """Which block of which launch handles each chunk of each tensor.

    >>> plan = ps.plan_launches([5, 9], chunk_size=4)
    >>> plan.offsets.tolist(), plan.first_block.tolist(), plan.block_count, plan.blocks.shape
    ([0, 5, 14], [0, 2, 5], 5, (5, 4))
    >>> len(plan.launches), plan.table_bytes()
    (1, 2992)
    """

    lengths: tuple[int, ...]
    chunk_size: int
    max_tensors: int
    max_chunks: int
    block_dim: int

    def __post_init__(self) -> None:
        integer(self.chunk_size, "chunk_size", 1)
        integer(self.max_tensors, "max_tensors", 1, 65535)
        integer(self.max_chunks, "max_chunks", 1, 65535)
        integer(self.block_dim, "block_dim", 1, 1024)
        integer(min(self.lengths, default=0), "Each length", 0)
        integer(sum(self.lengths), "The sum of the lengths", 0, LARGEST)
        if self.block_count > min(MOST_BLOCKS, MOST_LAUNCHES * self.max_chunks):
            raise InvalidArgument(
                f"This plan would have {self.block_count:,} blocks, and the limit is "
                f"{MOST_BLOCKS:,} blocks in {MOST_LAUNCHES:,} launches. "
                "Raise chunk_size or max_chunks."
            )

    @cached_property
    def offsets(self) -> Array:
        """Where each tensor starts if all lie in one flat buffer, and where the last one ends."""
        return _running_total(np.fromiter(self.lengths, np.int64, len(self.lengths)))

    @cached_property
    def first_block(self) -> Array:
        """Each tensor's first block, counted across all launches, and then the total."""
        return _running_total(-(-np.diff(self.offsets) // self.chunk_size))

    @cached_property
    def _tensors_with_blocks(self) -> tuple[Array, Array]:
        """Which tensors are not empty, and the first block of each of those."""
        has_blocks = np.diff(self.first_block) > 0
        return has_blocks, self.first_block[:-1][has_blocks].astype(np.intp)

    @property
    def block_count(self) -> int:
        """The number of blocks in all launches."""
        return int(self.first_block[-1])

    @cached_property
    def launches(self) -> tuple["Launch", ...]:
        """The launches, each as full as its table allows."""
        launches, start_block = [], 0
        for table in fill_tables(self.lengths, self.chunk_size, self.max_tensors, self.max_chunks):
            first, first_chunk, offsets, tensor_ids, chunk_ids = table
            end, end_block = first + len(offsets) - 1, start_block + len(chunk_ids)
            reason = "end of list" if end == len(self.lengths) else "tensor slots full"
            reason = "block slots full" if len(chunk_ids) == self.max_chunks else reason
            in_slots = self.offsets[first : end + 1]
            kept = Table(first, first_chunk, in_slots, _compact(tensor_ids), _compact(chunk_ids))
            launches.append(
                Launch(first, end, start_block, end_block, reason, kept, self.chunk_size)
            )
            start_block = end_block
        return tuple(launches)

    @cached_property
    def blocks(self) -> Array:
        """The blocks of all launches, in order, as in `Launch.blocks`."""
        return self.first_blocks(self.block_count)

    def first_blocks(self, count: int) -> Array:
        rows = [launch.blocks for launch in self.launches if launch.start_block < count]
        return _read_only(np.concatenate([np.zeros((0, 4), np.int64), *rows])[:count])

    def table_bytes(self, pointer_lists: int | None = None) -> int:
        """The size of Paddle's table: for a flat buffer, or for that many lists of pointers."""
        block_part = round_up(self.max_chunks, 2) + 2 * self.max_chunks
        if pointer_lists is None:
            return round_up(4 * (self.max_tensors + 1) + block_part, 4) + 8
        slot = 8 * integer(pointer_lists, "pointer_lists", 1) + 4
        return round_up(round_up(slot * self.max_tensors + block_part, 4) + 4, 8)

    def summary(self) -> str:
        return (
            f"{words.count(len(self.lengths), 'tensor')}, {words.count(self.block_count, 'block')},"
            f" {words.count(len(self.launches), 'launch')}"
        )

    def __repr__(self) -> str:
        return f"<LaunchPlan: {self.summary()}>"


@dataclass(eq=False, repr=False, slots=True)
class Launch:
    """One launch: a range of the plan's blocks, and Paddle's table for them.

    >>> second = ps.plan_launches([5, 9], chunk_size=4, max_chunks=3).launches[1]
    >>> second.grid, second.start_chunk_id, second.offsets.tolist()
    (2, 1, [5, 14])
    >>> second.tensor_ids.tolist(), second.chunk_ids.tolist(), second.blocks[0].tolist()
    ([0, 0], [0, 1], [1, 1, 9, 4])
    """

    start_tensor_id: int
    end_tensor_id: int
    start_block: int
    end_block: int
    reason: str
    table: Table
    _chunk_size: int

    @property
    def grid(self) -> int:
        """The number of blocks."""
        return self.end_block - self.start_block

    @property
    def start_chunk_id(self) -> int:
        """How many chunks of the tensor in slot 0 went in earlier launches."""
        return self.table.start_chunk_id

    @property
    def offsets(self) -> Array:
        """Where each slot's tensor starts, and where the last one ends."""
        return np.asarray(self.table.offsets)

    @property
    def tensor_ids(self) -> Array:
        """Each block's slot."""
        return np.array(self.table.tensor_ids, np.min_scalar_type(len(self.table.offsets) - 1))

    @property
    def chunk_ids(self) -> Array:
        """Each block's chunk within its tensor; for slot 0, counted from `start_chunk_id`."""
        return np.array(self.table.chunk_ids, np.uint16)

    @property
    def blocks(self) -> Array:
        """What each block works out: int64 rows of (tensor_id, chunk_id, ptr_offset, size)."""
        columns = (np.array(column, np.int64) for column in self.table[2:])
        table = Table(self.start_tensor_id, self.start_chunk_id, *columns)
        return _read_only(np.stack(decode(table, np.arange(self.grid), self._chunk_size), axis=1))

    def __repr__(self) -> str:
        return (
            f"<Launch of {words.count(self.grid, 'block')}, tensors {self.start_tensor_id} to "
            f"{self.end_tensor_id - 1}: {self.reason}>"
        )


def _compact(ids: list[int]) -> "array[int]":
    """Two bytes for each, where a list takes up to forty. `pack` is the fastest way there."""
    return array("H", struct.pack(f"{len(ids)}H", *ids))


def _running_total(values: Array) -> Array:
    return _read_only(np.concatenate([np.zeros(1, np.int64), np.cumsum(values)]))


def _read_only(numbers: Array) -> Array:
    numbers.flags.writeable = False  # Plans are shared, and kernels trust these numbers.
    return numbers


def plan_launches(
    lengths: Any,
    chunk_size: int = CHUNK_SIZE,
    max_tensors: int = MAX_TENSORS,
    max_chunks: int = MAX_CHUNKS,
    block_dim: int = BLOCK_DIM,
) -> LaunchPlan:
    """Plan the launches for tensors with these numbers of elements. Nothing is allocated.

    >>> plan = ps.plan_launches([5, 9], chunk_size=4, max_chunks=3)
    >>> plan
    <LaunchPlan: 2 tensors, 5 blocks, 2 launches>
    >>> plan.launches[1].blocks.tolist()
    [[1, 1, 9, 4], [1, 2, 13, 1]]
    """
    try:
        whole_lengths = tuple(map(operator.index, lengths))
    except TypeError:
        raise InvalidArgument(
            f"lengths must be a list of integers, one for each tensor, not {brief(lengths)}."
        ) from None
    return LaunchPlan(
        whole_lengths,
        integer(chunk_size, "chunk_size"),
        integer(max_tensors, "max_tensors", 1, 255),  # Paddle's table stores a slot in 8 bits.
        integer(max_chunks, "max_chunks"),
        integer(block_dim, "block_dim"),
    )

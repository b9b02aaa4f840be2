"""How a GPU's block takes one tile through shared memory: the constants of executors/cuda/tile.cu.

Each warp should get whole sectors of the tensors, and no two of its threads one bank of the tile.
"""

import math
from typing import NamedTuple

from phisim.plans.geometry import round_up
from phisim.plans.traffic import BANKS, WARP_SIZE, WORD_BYTES

_ALL_BANKS = BANKS * WORD_BYTES


class Lines(NamedTuple):
    """The matrix in one tensor. Lines are columns in the source, and rows in the destination."""

    address: int
    length: int  # The cells in a line,
    step: int  # and the bytes from each to the next.
    outer: list[tuple[int, int]]  # The trips and step of each loop around that, innermost first.
    is_chained: bool  # Whether it takes several of those loops to count a plane's lines.


class Side(NamedTuple):
    """How a block goes through its tile in one of the tensors."""

    pack: int  # The units that a thread moves in one turn.
    stretch: int  # The units that are adjacent in the tensor: a cell, a line or the whole tile.
    turns: int  # So many turns on end are sure to be in one stretch.
    skips: bool  # Whether a stretch's turns start at its first whole sector.


class TileLayout(NamedTuple):
    """`run`, `period` and `gap` count units."""

    rows: int
    columns: int
    run: int
    by_columns: bool
    period: int
    gap: int
    reads: Side
    writes: Side

    @property
    def room(self) -> int:
        """The units of shared memory that it takes."""
        units = self.rows * self.columns * self.run
        return units + units // self.period * self.gap


def lay_out(
    height: int, width: int, run_bytes: int, unit: int, in_flight: int, src: Lines, dst: Lines
) -> TileLayout:
    run = run_bytes // unit
    in_a_word = WORD_BYTES // unit if run_bytes == unit < WORD_BYTES else 1
    read_pack = in_a_word if _holds_whole_words(src, height, run_bytes) else 1
    write_pack = in_a_word if _holds_whole_words(dst, width, run_bytes) else 1

    # The side that is not a whole number of warps is the one that lies in order in shared memory.
    by_columns = height <= width
    stride = (height * write_pack if by_columns else width * read_pack) * run_bytes
    period, gap = _padding(stride, run_bytes, unit)
    # A warp that skips may start at any cell, so the banks must look the same from all of them.
    may_skip = gap == 0 or period == stride

    def side(lines: Lines, pack: int, cells: int, line_count: int) -> Side:
        stretch = run * cells if lines.step == run_bytes else run
        is_thin = cells < line_count and _follow_on(lines, cells, run_bytes)
        if is_thin and not lines.is_chained and gap == 0:
            stretch *= line_count
        turns, rest = divmod(stretch, WARP_SIZE * pack)
        if rest:
            return Side(pack, stretch, 1, False)
        return Side(pack, stretch, math.gcd(turns, in_flight), may_skip)

    reads, writes = side(src, read_pack, height, width), side(dst, write_pack, width, height)
    return TileLayout(height, width, run, by_columns, period // unit, gap // unit, reads, writes)


def _padding(stride: int, run_bytes: int, unit: int) -> tuple[int, int]:
    """The period and the gap in bytes, if a warp takes runs that are `stride` bytes apart."""
    period, slot = math.lcm(stride, _ALL_BANKS), max(run_bytes, WORD_BYTES)
    if unit < min(run_bytes, WORD_BYTES) and stride >= _ALL_BANKS and stride % WARP_SIZE == 0:
        # Such a run may start inside a word, so each gets all the banks that it could then reach.
        reach = round_up(run_bytes + WORD_BYTES - unit, WORD_BYTES)
        return stride, (reach - stride) % _ALL_BANKS
    if run_bytes.bit_count() == 1 and stride % (2 * slot):
        # An odd number of slots meets every bank by itself. For part of a word, no gap helps.
        return period, 0
    return period, slot


def _follow_on(lines: Lines, cells: int, run_bytes: int) -> bool:
    """Whether each line of the tile, which has so many cells, starts where the last one ends."""
    _, next_step = lines.outer[0]
    return (lines.length, lines.step, next_step) == (cells, run_bytes, cells * run_bytes)


def _holds_whole_words(lines: Lines, cells: int, run_bytes: int) -> bool:
    """Whether each stretch of the tile's adjacent bytes starts and ends on a word."""
    if lines.step != run_bytes:
        return False
    (next_trips, next_step), *outer = lines.outer
    if _follow_on(lines, cells, run_bytes):
        edges = [next_trips * next_step]
    else:
        edges = [lines.length * run_bytes, cells * run_bytes, next_step]
    return math.gcd(lines.address, *edges, *(step for _, step in outer)) % WORD_BYTES == 0

"""Lessons 5, 6 and 11: allocators and coalescing."""

import numpy as np
from hypothesis import strategies as st

import phisim as ps
from phisim.course.exercises.base import ALIGNMENTS, ITEMSIZES, Case, exercise, ints
from phisim.plans import geometry

Stretch = tuple[int, int]  # An address and a size.

_NEAR_A_MULTIPLE = st.builds(
    lambda multiple, extra: max(64 * multiple + extra, 0), st.integers(0, 70), st.integers(-1, 1)
)


@exercise(
    "A multiple stays as it is, and that includes 0.", nbytes=_NEAR_A_MULTIPLE, alignment=ALIGNMENTS
)
def round_up(nbytes: int, alignment: int) -> int:
    return geometry.round_up(nbytes, alignment)


@st.composite
def _holes(draw: st.DrawFn) -> list[Stretch]:
    """Free stretches in address order, with something in use before each."""
    holes, end = [], 0
    for size in draw(ints(1, 4)):
        start = end + draw(st.integers(1, 3))
        holes.append((start, size))
        end = start + size
    return holes


@exercise(
    "Take the smallest hole that fits, the lowest if two tie, and cut from its high end.",
    holes=_holes(),
    size=st.integers(1, 4),
)
def best_fit(holes: list[Stretch], size: int) -> int | None:
    for address, length in sorted(holes, key=lambda hole: hole[1]):
        if length >= size:
            return address + length - size
    return None


def _free_stretches(is_free: list[bool]) -> list[Stretch]:
    edges = np.flatnonzero(np.diff([False, *is_free, False])).reshape(-1, 2).tolist()
    return [(start, end - start) for start, end in edges]


@st.composite
def _frees(draw: st.DrawFn) -> Case:
    before, after = (draw(st.lists(st.booleans(), max_size=6)) for _ in range(2))
    size = draw(st.integers(1, 3))
    return {"holes": _free_stretches(before + [False] * size + after), "block": (len(before), size)}


@exercise(
    "The block may touch a hole on its left, on its right, on both sides or on neither.", _frees()
)
def free_block(holes: list[Stretch], block: Stretch) -> list[Stretch]:
    is_free = np.zeros(16, bool)
    for address, size in [*holes, block]:
        is_free[address : address + size] = True
    return _free_stretches(is_free.tolist())


@exercise(
    "Pad each tensor's bytes, not its elements. The first slot starts at 0.",
    lengths=ints(1, 200, 1),
    itemsize=ITEMSIZES,
    alignment=ALIGNMENTS,
)
def slot_offsets(lengths: list[int], itemsize: int, alignment: int) -> tuple[int, ...]:
    return ps.plan_packing(lengths, itemsize, alignment).byte_offsets


@st.composite
def _placements(draw: st.DrawFn) -> Case:
    sizes, alignment = draw(ints(1, 200, 1)), draw(ALIGNMENTS)
    addresses = [
        8192 + offset + alignment * draw(st.sampled_from([0, 0, 0, 1, -1]))
        for offset in slot_offsets(sizes, 1, alignment)
    ]
    return {"addresses": addresses, "sizes": sizes, "alignment": alignment}


@exercise(
    "Each must start exactly where the padded slot before it ends: not later, not sooner.",
    _placements(),
)
def first_gap(addresses: list[int], sizes: list[int], alignment: int) -> int | None:
    misplaced = np.subtract(addresses, addresses[0]) != slot_offsets(sizes, 1, alignment)
    return int(misplaced.argmax()) if misplaced.any() else None


@exercise(
    "Round to 512 B first. Exactly 1 MiB is still small, and exactly 10 MiB is already large.",
    nbytes=st.builds(
        lambda mebibytes, extra: max(mebibytes * 2**20 + extra, 1),
        st.integers(0, 24),
        st.sampled_from([0, 1, -1, -512]),
    ),
)
def segment_size(nbytes: int) -> int:
    pool = ps.CachingPool(source=ps.Ledger())
    pool.allocate(nbytes)
    return pool.reserved


@exercise(
    "A segment with no block in it is idle, not pinned: it can be given back.",
    segments=st.lists(
        st.builds(
            lambda blocks, spare: (sum(blocks) + spare or 1, blocks),
            ints(1, 9, most=3),
            st.integers(0, 9),
        ),
        max_size=4,
    ),
)
def pinned_bytes(segments: list[tuple[int, list[int]]]) -> int:
    return sum(size - sum(blocks) for size, blocks in segments if blocks)

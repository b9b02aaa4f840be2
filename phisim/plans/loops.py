"""The loops of a stride walk, and how to make them as few as possible."""

from typing import NamedTuple


class Loop(NamedTuple):
    """Go round `trips` times, advancing each side by its step in bytes."""

    trips: int
    src_step: int
    dst_step: int


def merge_loops(loops: list[Loop]) -> tuple[list[Loop], int, int]:
    """The fewest loops that pair the same bytes, and how far their start moved on each side.

    A copy may visit its elements in any order, so this picks the destination's address order.
    """
    if any(loop.trips == 0 for loop in loops):
        return [Loop(0, 0, 0), Loop(1, 0, 0)], 0, 0

    # A loop of one trip goes nowhere. One that writes backwards can start at its far end instead.
    forward = []
    src_shift = dst_shift = 0
    for trips, src_step, dst_step in loops:
        if dst_step < 0:
            src_shift += (trips - 1) * src_step
            dst_shift += (trips - 1) * dst_step
            src_step, dst_step = -src_step, -dst_step
        if trips > 1:
            forward.append(Loop(trips, src_step, dst_step))

    # Two loops are one if the outer steps to just where the inner would have gone next.
    merged: list[Loop] = []
    for inner in sorted(forward, key=lambda loop: -loop.dst_step):
        next_stop = (inner.trips * inner.src_step, inner.trips * inner.dst_step)
        if merged and (merged[-1].src_step, merged[-1].dst_step) == next_stop:
            merged[-1] = Loop(merged[-1].trips * inner.trips, inner.src_step, inner.dst_step)
        else:
            merged.append(inner)
    return merged, src_shift, dst_shift

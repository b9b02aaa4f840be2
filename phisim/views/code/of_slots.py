"""mechanisms/check_memory_continue.py, for the coalescing view. A step is one tensor."""

from phisim.mechanisms.check_memory_continue import first_gap, slot_offsets
from phisim.plans.packing import Packing
from phisim.trace.events import ContinuityCheck
from phisim.views.code.follow import Code, Follower


def follow_packing(packing: Packing, most: int) -> Code:
    note = "Slots count elements, padding included. Offsets count bytes."
    code = Code(slot_offsets, [], note)
    _, stops = Follower([slot_offsets], most).run(slot_offsets, packing.slots, packing.itemsize)
    code.steps = code.cut_after(stops, "offset +=")
    return code


def follow_check(check: ContinuityCheck, most: int) -> Code:
    note = "Addresses count bytes from the first tensor's. Slots count elements."
    code = Code(first_gap, [], note)
    addresses = [each.address - check.inputs[0].address for each in check.inputs]
    follower = Follower([first_gap], most)
    gap, stops = follower.run(first_gap, addresses, check.plan.slots, check.plan.itemsize)
    # The first step only notes where the first tensor is, and each later one is a turn of the loop.
    code.steps = [[], *code.cut_before(stops, "for i in")]
    if check.failed_at is not None and check.failed_at != gap:
        del code.steps[check.failed_at + 1 :]
        code.note = "These addresses would do, but phisim also checks the holder, and that fails."
    return code

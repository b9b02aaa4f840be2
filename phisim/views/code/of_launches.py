"""mechanisms/multi_tensor_apply.py, for the launches view. A step is one block."""

import numpy as np

from phisim.mechanisms.multi_tensor_apply import decode, fill_tables
from phisim.plans.launches import LaunchPlan
from phisim.views.code.follow import Code, Follower

_BLOCK_IS_IN = "if left > 0 and"
_NOTE = "fill_tables runs on the CPU, and finishes a table before any block runs decode on it."


def follow_launches(plan: LaunchPlan, steps: int, most: int) -> Code:
    """Each step has the lines that put its block in the table, and then the block's own."""
    code = Code(fill_tables, [], _NOTE)
    filling, decoding = Follower([fill_tables], most // 2), Follower([decode], most // 2)
    tables = fill_tables(plan.lengths, plan.chunk_size, plan.max_tensors, plan.max_chunks)
    chunk_size = np.int64(plan.chunk_size)  # A browser's NumPy would otherwise work in int32.
    for _ in plan.launches:
        table, stops = filling.run(next, tables)
        *entries, launching = code.cut_after(stops, _BLOCK_IS_IN)
        is_whole = len(entries) == len(table.chunk_ids)
        if is_whole:
            entries[-1] += launching
        for block, entry in enumerate(entries):
            if decoding.room <= 0:
                return code
            _, its_own = decoding.run(decode, table, block, chunk_size)
            code.steps.append(entry + its_own)
        if not is_whole:
            return code
    code.steps += [[] for _ in range(steps - len(code.steps))]  # An audit's, on Paddle's loop.
    return code

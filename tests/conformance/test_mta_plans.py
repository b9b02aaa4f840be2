import numpy as np

import phisim as ps
from phisim.mechanisms.multi_tensor_apply import decode, fill_tables

RECORDING = "mta_plans.json"


def table_of(launch, plan, variant):
    common = {
        "grid": launch.grid,
        "start_chunk_id": launch.start_chunk_id,
        "tensor_ids": launch.tensor_ids.tolist(),
        "chunk_ids": launch.chunk_ids.tolist(),
    }
    if variant == "offsets":
        flat = {"offsets": launch.offsets.tolist(), "blocks": launch.blocks.tolist()}
        return common | flat | {"start_tensor_id": launch.start_tensor_id}
    return common | {
        "slot_tensors": list(range(launch.start_tensor_id, launch.end_tensor_id)),
        "sizes": np.diff(launch.offsets).tolist(),
        "block_tensor_chunk": launch.blocks[:, :2].tolist(),
    }


def test_plan(case, tally):
    limits = {name: case[name] for name in ("chunk_size", "max_tensors", "max_chunks")}
    is_flat = case["variant"] == "offsets"
    plan = ps.plan_launches(case["lengths"], **limits)
    assert plan.table_bytes(None if is_flat else 4) == case["sizeof_meta"]

    tables = [table_of(launch, plan, case["variant"]) for launch in plan.launches]
    recorded = case["launches"]
    for table, theirs in zip(tables, recorded, strict=False):
        assert table == theirs
        tally.same()

    for table, theirs in zip(fill_tables(case["lengths"], **limits), recorded, strict=False):
        assert all(getattr(table, name) == theirs[name] for name in table._fields if name in theirs)
        blocks = [list(decode(table, b, case["chunk_size"])) for b in range(theirs["grid"])]
        assert [row if is_flat else row[:2] for row in blocks] == theirs[
            "blocks" if is_flat else "block_tensor_chunk"
        ]

    problems = ps.audit_launches(case["lengths"], **limits, flat=is_flat).problems
    launched = sum(launch["grid"] for launch in recorded)
    needed = sum(-(-length // case["chunk_size"]) for length in case["lengths"])
    assert case["upstream_drops_work"] == (launched < needed)
    if launched < needed:
        assert case["lengths"][-1] == 0
        assert [table["grid"] for table in tables[len(recorded) :]] == [needed - launched]
        found = [(p.kind, p.start_block, p.end_block) for p in problems]
        assert found == [("dropped_work", launched, needed)]
        tally.departed("quirk 1: a trailing empty tensor drops no work")
    else:
        assert len(tables) == len(recorded)
        assert problems == []

    handed = []
    ps.multi_tensor_apply_with_callback(
        plan, lambda launcher, number: launcher.launch(lambda *block: handed.append(block), number)
    )
    rows = [(*row, n) for n, launch in enumerate(plan.launches) for row in launch.blocks.tolist()]
    assert handed == rows

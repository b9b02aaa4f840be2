import pytest

import phisim as ps

RECORDING = "allocator.json"


@pytest.mark.parametrize("source", [None, ps.Ledger], ids=["host memory", "ledger"])
def test_script(case, source, tally):
    pool = ps.AutoGrowthPool(**case["config"], source=source and source())
    live = {}
    for step in case["steps"]:
        if step["op"] == "free":
            pool.free(live.pop(step["id"]))
        elif step["op"] == "release":
            assert pool.release() == step["released"]
        elif "error" in step:
            with pytest.raises(ps.ResourceExhausted):
                pool.allocate(step["bytes"])
        else:
            block = live[step["id"]] = pool.allocate(step["bytes"])
            recorded = (step["chunk"], step["offset"], step["size"])
            assert (block.chunk, block.offset, block.size) == recorded
        assert (pool.allocated, pool.reserved) == (step["allocated"], step["reserved"])
        tally.same()

    blocks = pool.blocks
    assert case["final_chunks"] == [
        {
            "chunk": chunk.number,
            "size": chunk.size,
            "blocks": [
                [b.offset, b.size, b.state == "free"] for b in blocks if b.chunk == chunk.number
            ],
        }
        for chunk in pool.chunks
    ]

import pytest

import phisim as ps
from phisim.mechanisms import best_fit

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


def test_best_fit(case):
    """The recording says when a chunk came or went. Where each block lies is up to best fit."""
    holes, live, reserved = best_fit.FreeList(), {}, 0
    for step in case["steps"]:
        if step["op"] == "free":
            best_fit.free(holes, *live.pop(step["id"]))
        elif "size" in step:
            hole = best_fit.find(holes, step["size"])
            if hole is None:
                hole = best_fit.free(holes, step["chunk"], 0, chunk_size(case, step["size"]))
                reserved += hole.size
            offset = best_fit.split(holes, hole, step["size"], from_high_end=True)
            live[step["id"]] = hole.chunk, offset, step["size"]
            assert (hole.chunk, offset) == (step["chunk"], step["offset"])
        if reserved > step["reserved"]:
            in_use = {chunk for chunk, _, _ in live.values()}
            for hole in [hole for hole in holes.by_size if hole.chunk not in in_use]:
                holes.remove(hole)
                reserved -= hole.size
        assert reserved == step["reserved"]


def chunk_size(case, size):
    return max(size, ps.AutoGrowthPool(**case["config"]).chunk_size)

"""Snapshots for tests and benchmarks: recorded from a pool, or written out field by field."""

import contextlib
import pickle
import random

import phisim as ps
from phisim.memory.streams import SimulatedQueue

MIB = 2**20
BASE = 2**40


def random_run(seed, steps=400, pool=None):
    """A trace that starts in the middle of a run, as real recordings do."""
    chance = random.Random(seed)
    pool = pool or ps.CachingPool(capacity=400 * MIB, source=ps.Ledger())
    live = []

    def step():
        roll = chance.random()
        if roll < 0.02:
            pool.release()
        elif live and roll < 0.47:
            pool.free(live.pop(chance.randrange(len(live))))
        else:
            with contextlib.suppress(ps.ResourceExhausted):
                live.append(pool.allocate(int(2 ** chance.uniform(0, 26))))

    for _ in range(steps // 4):
        step()
    with ps.record() as trace:
        for _ in range(steps):
            step()
    return trace, pool


def any_run(seed):
    """Any policy and sizes, with several streams, blocks that wait for one, and failures."""
    chance = random.Random(seed)
    scale = chance.choice([12, 22, 26, 38])
    settings = {"capacity": chance.choice([None, 4 << scale]), "source": ps.Ledger()}
    settings |= chance.choice([{}, {"chunk_size": chance.choice([0, 1000, 1 << scale])}])
    if chance.random() < 0.5:
        pool = ps.CachingPool(**settings)
    else:
        alignment, is_eager = chance.choice([1, 256, 4096]), chance.random() < 0.3
        pool = ps.AutoGrowthPool(alignment, free_idle_chunk=is_eager, **settings)
    live, other_stream = [], SimulatedQueue()

    def step():
        roll = chance.random()
        if roll < 0.03:
            pool.release()
        elif roll < 0.1:
            other_stream.synchronize()
        elif live and roll < 0.5:
            block = live.pop(chance.randrange(len(live)))
            if roll < 0.2:
                block.uses[9] = other_stream.record()
            pool.free(block)
        else:
            name, stream = chance.choice([None, "", "é\ud800"]), chance.choice([0, 0, 7])
            with contextlib.suppress(ps.ResourceExhausted):
                live.append(pool.allocate(int(2 ** chance.uniform(0, scale + 1)), name, stream))

    for _ in range(chance.choice([0, 40])):
        step()
    with ps.record() as trace:
        pool.release()
        for _ in range(chance.choice([1, 10, 120])):
            step()
    return trace


def frames(*lines):
    native = [{"filename": "??", "line": 0, "name": "torch::unwind::unwind()"}]
    return native + [{"filename": path, "line": line, "name": "f"} for path, line in lines]


def entry(action, offset, size, *lines, **more):
    return {
        "action": action,
        "addr": BASE + offset,
        "size": size,
        "stream": 0,
        "frames": frames(*lines),
        **more,
    }


def segment(offset, *blocks, **more):
    """Each block is (size, requested), with 0 requested for a hole."""
    records, address = [], BASE + offset
    for size, requested in blocks:
        state = "active_allocated" if requested else "inactive"
        records.append(
            {
                "address": address,
                "size": size,
                "requested_size": requested,
                "state": state,
                "frames": [],
            }
        )
        address += size
    total = address - BASE - offset
    return {
        "device": 0,
        "address": BASE + offset,
        "total_size": total,
        "stream": 0,
        "blocks": records,
        **more,
    }


def fragmented():
    """64 MiB, cut in four. The first and third are freed, and 32 MiB are asked for."""
    quarter = 16 * MIB
    entries = [
        entry("segment_alloc", 0, 64 * MIB),
        entry("alloc", 0, 64 * MIB, ("/home/me/load.py", 1)),
        entry("free_completed", 0, 64 * MIB),
        *(
            entry("alloc", k * quarter, quarter - 100, ("/home/me/train.py", 10 + k % 2))
            for k in range(4)
        ),
        *(
            entry(f, k * quarter, quarter - 100)
            for k in (0, 2)
            for f in ("free_requested", "free_completed")
        ),
        {
            "action": "oom",
            "size": 32 * MIB,
            "stream": 0,
            "device_free": 0,
            "frames": frames(("/home/me/train.py", 20)),
        },
    ]
    final = segment(0, *[(quarter, 0), (quarter, quarter - 100)] * 2)
    return {"segments": [final], "device_traces": [entries]}


def written(content, folder, name="snapshot.pickle", protocol=4):
    path = folder / name
    path.write_bytes(pickle.dumps(content, protocol))
    return path

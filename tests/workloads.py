"""Recorded runs that several tests look at."""

import contextlib
import tempfile
import warnings
from pathlib import Path

import numpy as np

import phisim as ps
from phisim.trace import recorder
from tests.snapshots import fragmented, written


def every_event(name="w"):
    dev = ps.device("sim", capacity=8192, chunk_size=2048)
    earlier = ps.empty(10, place=dev, name="earlier")
    with ps.record(observe=True) as trace:
        w = ps.tensor(np.arange(12, dtype="float32").reshape(3, 4), dev, name, lod=[[0, 1, 3]])
        b = ps.tensor(np.float32([1, np.nan, 3]), dev, "b")
        grads = [ps.contiguous(w[::-1]), ps.tensor(b, dev, "db")]
        ps.coalesce(grads, rebind=True)
        ps.check_memory_continue(grads)
        grads[1].mutable_data(shape=100)
        with contextlib.suppress(ps.InvalidArgument):
            ps.check_memory_continue(grads)
        optimizer = ps.optim.AdamW([w.T, b], max_grad_norm=1, chunk_size=4, max_chunks=2)
        optimizer.step([grads[0][::-1].T, None])
        with warnings.catch_warnings(action="ignore"):
            optimizer.step([None, b])
        earlier.holder.record_stream(dev.stream())
        del earlier
        with contextlib.suppress(ps.ResourceExhausted):
            ps.empty(2000, place=dev, name="big")
        dev.synchronize()
        ps.empty(600, place=dev)
        dev.pool.release()
        for rank in range(2):  # As phisim.distributed would, which needs MPI.
            what = ps.plan_shards([12, 3], 2, bucket_bytes=40), "float32", (name, "b")
            recorder.emit(ps.events.Exchange, "all-reduce", *what, rank, 64)
    return trace


HOSTILE_NAMES = ["</script><img src=x onerror=alert(1)>", "$x_1$", "权重", "{name:size} & %s"]


def caught(action):
    try:
        action()
    except ps.Error as error:
        return error
    raise AssertionError("no error was raised")


def many_tensors():
    dev = ps.device("sim")
    with ps.record() as trace:
        xs = [ps.empty(1 + i % 50, place=dev, name=f"p{i}") for i in range(2000)]
        ps.coalesce(xs, rebind=True)
        ps.check_memory_continue(xs)
        ps.l2_norms(xs)
    return trace


def recorded(action):
    with ps.record() as trace:
        action()
    return trace


def snapshot():
    with tempfile.TemporaryDirectory() as folder:
        return ps.load_snapshot(written(fragmented(), Path(folder)))


def odd_subjects():
    """The edges of every view, by name."""
    empty, scalar, deep = ps.empty((0, 3)), ps.tensor(1.5), ps.tensor(np.ones((2,) * 8 + (1,)))
    return {
        "empty trace": ps.Trace(),
        "empty pool": ps.AutoGrowthPool(),
        "empty list": [],
        "empty plan": ps.plan_launches([]),
        "empty tensors": ps.audit_launches([0] * 200),
        "empty walk": ps.plan_copy((2, 0)),
        "empty packing": ps.plan_packing([]),
        "empty shards": ps.plan_shards([0, 0], 2),
        "more ranks than elements": ps.plan_shards([1, 0, 2], 40),
        "a million buckets": ps.plan_shards([10**6] * 3, 3, bucket_bytes=1),
        "empty tensor": empty,
        "no holder": ps.DenseTensor(),
        "outside its holder": ps.empty(4).set_offset(20),
        "bad LoD": ps.empty(14).set_lod([[5, 5, 4]]),
        "large LoD": ps.empty((5000, 8)).set_lod([list(range(5001))]),
        "rank 0": scalar,
        "rank 9": deep.T,
        "large tensor": ps.empty((4096, 4096))[::2, ::-3],
        "unwritten tensor": ps.empty(5),
        "complex tensor": ps.tensor([1j, 2]),
        "mixed list": [empty, scalar, ps.DenseTensor(), np.ones(3)],
        "work on nothing": recorded(lambda: (ps.l2_norms([empty]), ps.concat([empty, empty]))),
        "work on rank 0": recorded(lambda: ps.coalesce([ps.contiguous(ps.tensor(scalar))])),
        "work on rank 9": recorded(lambda: ps.contiguous(deep.T)),
        "2,000 tensors": many_tensors(),
        "2,000 arrays": list(np.ones((2000, 3))),
        "large transpose": ps.plan_copy((4096, 4096), (1, 4096), strategy="tiled"),
        "one huge run": ps.plan_copy((2**20, 2**12), strategy="merged"),
        "sparse walk": ps.plan_copy((2, 2), (10**6, -1000)),
        "strategies": [ps.plan_copy((99, 64), (1, 99), strategy=s) for s in ("rows", "tiled")],
        "no kernel": caught(lambda: ps.explain_dispatch("abs", ps.empty(1, "float16"))),
        "no arguments": ps.explain_dispatch("abs", dtype="float32"),
        "many arguments": ps.explain_dispatch("abs", *[ps.empty(1, place="custom:npu")] * 9),
        "out of memory": caught(lambda: ps.empty(999, place=ps.device("sim", capacity=256))),
        "gap": caught(lambda: ps.check_memory_continue([ps.empty(1), ps.empty(1)])),
        "snapshot": snapshot(),
        "peak": snapshot().report(),
        "breakdown": snapshot().breakdown(),
        "breakdown of nothing": snapshot().breakdown(0),
        "no iterations": snapshot().growth(),
        "no C++ frames": snapshot().copies(),
        "no differences": snapshot().compare(snapshot()),
        "snapshot of nothing": ps.load_snapshot({"segments": []}),
        "replay of nothing": ps.load_snapshot({"segments": []}).replay("paddle"),
        "replay that dies at once": snapshot().replay("paddle", capacity=1),
        "model": ps.plan_model("resnet50", shards=3),
        "model with no elements": ps.plan_model([0], presets="apex-1"),
        "left its flat buffer": [(flat := np.zeros(9))[:3], np.zeros(3), flat[6:]],
        "small mismatch": caught(lambda: ps.validate(scalar, 2.5)),
        "large mismatch": caught(lambda: ps.validate(np.eye(300), np.zeros((300, 300)))),
    }

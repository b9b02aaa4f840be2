"""Recorded runs that several tests look at."""

import contextlib
import warnings

import numpy as np

import phisim as ps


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
    return trace

"""Time and memory at a large size and at ten times that: `python -m benchmarks.scaling [TEXT]`.

Each case sets up for a size, and returns the job to measure. A ratio near 10 is linear.
"""

import contextlib
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import phisim as ps
from tests.snapshots import random_run

CASES = {}


def case(size):
    def register(function):
        CASES[function.__name__.replace("_", " ")] = function, size

    return register


def tensors(count, place=None):
    dev = place or ps.device("sim", chunk_size=2**20)
    return [ps.tensor(np.ones(1 + k % 50, "float32"), dev, f"p{k}") for k in range(count)]


def recorded(action):
    with ps.record() as trace:
        action()
    return trace


def page(subject, *view):
    return lambda: ps.show(subject, *view).html()


@case(2_000)
def tensors_made_and_freed(n):
    return lambda: tensors(n)


@case(2_000)
def tensors_coalesced_and_checked(n):
    xs = tensors(n)
    return lambda: ps.check_memory_continue(ps.coalesce(xs)[1])


@case(2_000)
def tensors_concatenated(n):
    xs = tensors(n)
    return lambda: ps.concat(xs)


@case(2_000)
def tensors_in_a_first_optimizer_step(n):
    xs, grads = tensors(n), tensors(n)
    return lambda: ps.optim.Lamb(xs, max_grad_norm=1).step(grads)


@case(2_000)
def tensors_that_interleave_in_a_step(n):
    columns, grads = list(np.ones((8, n)).T), list(np.ones((n, 8)))
    return lambda: ps.optim.SGD(columns).step(grads)


@case(2_000)
def tensors_in_a_state_dict(n):
    optimizer = ps.optim.AdamW(tensors(n))
    return lambda: optimizer.load_state_dict(optimizer.state_dict())


@case(5_000)
def tensors_validated(n):
    xs = tensors(n)
    expected = [x.numpy() for x in xs]
    return lambda: ps.validate(xs, expected)


@case(2_000)
def tensors_explained_and_drawn(n):
    views = ps.coalesce(tensors(n))[1]
    return lambda: (repr(report := ps.explain_arrays(views)), page(report)())


@case(2_000)
def tensors_passed_to_a_kernel(n):
    registry, xs = ps.dispatch.Registry("mine"), tensors(n)
    ps.register_kernel("first", registry=registry)(lambda context, xs: xs[0])
    return lambda: ps.call_kernel("first", xs, registry=registry)


@case(2_000)
def tensors_written_piece_by_piece(n):
    def job():
        x = ps.empty(2 * n)
        for k in range(n):
            ps.fill(x[2 * (n - k) - 1], 1)

    return job


@case(2_000)
def blocks_that_wait_for_a_stream(n):
    def job():
        dev = ps.device("sim", chunk_size=2**20)
        stream = dev.stream()
        for _ in range(n):
            dev.allocate(1).record_stream(stream)

    return job


@case(100_000)
def holes_in_a_pool(n):
    def job():
        pool = ps.AutoGrowthPool(chunk_size=2**40, source=ps.Ledger())
        blocks = [pool.allocate(256 * (1 + k * 7919 % 1000)) for k in range(2 * n)]
        for block in blocks[::2]:
            pool.free(block)

    return job


@case(1_000_000)
def blocks_planned_and_audited(n):
    return lambda: ps.audit_launches([65536 * 1000, 0] * (n // 1000)).plan.blocks


@case(200_000)
def blocks_drawn(n):
    return page(ps.plan_launches([65536 * 100] * (n // 100)))


@case(10_000)
def sequences_drawn(n):
    return page(ps.empty((3 * n, 4)).set_lod(ps.lod_from_lengths([[3] * n])))


@case(100_000)
def events_saved_and_loaded(n):
    trace, path = random_run(0, n, ps.CachingPool(source=ps.Ledger()))[0], Path(FOLDER.name) / "run"
    return lambda: (trace.save(path), ps.load(path))


@case(100_000)
def events_drawn(n):
    return page(random_run(0, n, ps.CachingPool(source=ps.Ledger()))[0])


@case(20_000)
def events_drawn_as_a_still(n):
    trace = random_run(0, n, ps.CachingPool(source=ps.Ledger()))[0]
    return lambda: ps.show(trace, "memory").picture()


@case(2_000)
def calls_drawn(n):
    return page(recorded(lambda: [ps.contiguous(x[::-1]) for x in tensors(n)]))


@case(2_000)
def calls_drawn_from_the_last_change(n):
    trace = recorded(lambda: [ps.fill(x, 0) for x in tensors(n)])
    return lambda: ps.show(trace, "tensors", index=-1)


@case(2_000)
def tensors_drawn_in_a_fused_step(n):
    xs = tensors(n)
    return page(
        recorded(lambda: (ps.coalesce(xs, True), ps.check_memory_continue(xs), ps.l2_norms(xs)))
    )


@case(1_000)
def failures_drawn(n):
    pool = ps.AutoGrowthPool(capacity=256 * 100, source=ps.Ledger())

    def fail():
        for _ in range(n):
            with contextlib.suppress(ps.ResourceExhausted):
                pool.allocate(1)

    return page(recorded(fail))


@case(10_000)
def tensors_in_a_model_plan(n):
    return lambda: page(ps.plan_model([[1000, 70]] * n, 8))()


@case(2**22)
def elements_transposed_and_validated(n):
    array = np.ones((2048, n // 2048), "float32")
    return lambda: ps.validate(ps.contiguous(array.T), array.T.copy())


def measure(make, size):
    job = make(size)
    started = time.perf_counter()
    job()
    seconds = time.perf_counter() - started
    job = make(size + 1)  # Another size, so that no cached plan hides the memory that it takes.
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


if __name__ == "__main__":
    with (FOLDER := tempfile.TemporaryDirectory()):
        for name, (make, size) in CASES.items():
            if "".join(sys.argv[1:]) in name:
                make(size - 1)()  # Imports and compiles.
                (small, little), (large, much) = measure(make, size), measure(make, 10 * size)
                print(
                    f"{10 * size:>11,} {name:40} {large:6.2f} s ({large / small:4.1f}x)"
                    f" {much:7.1f} MB ({much / little:4.1f}x)",
                    flush=True,
                )

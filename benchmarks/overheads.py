"""What has no peer to be compared with: `python -m benchmarks.overheads`."""

import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import phisim as ps
from phisim.bench.measure import Case, measure
from phisim.bench.optimizers import SMALL, adamw_case


def seconds(action):
    return measure("", "", Case({"phisim": action}, lambda: None), rounds=3).seconds


def once(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def recording():
    src, dst = ps.tensor(np.ones((4000, 4000), "float32")).T, ps.empty((4000, 4000))
    pieces = [ps.tensor(np.ones(2**17, "float32")) for _ in range(161)]
    calls = {
        "a transposed copy": lambda: ps.copy(dst, src),
        "AdamW on ResNet-50": adamw_case("resnet50", "DenseTensors", 1.0).contenders["phisim"],
        f"AdamW on {SMALL}": adamw_case(SMALL, "DenseTensors", None).contenders["phisim"],
        "coalescing 161 tensors": lambda: ps.coalesce(pieces),
    }
    for name, call in calls.items():
        call()
        plain, recorded = [], []
        for _ in range(100):
            call()
            plain.append(once(call))
            with ps.record():
                call()  # A trace's first call also lists what the pool holds already.
                recorded.append(once(call))
        plain, recorded = statistics.median(plain), statistics.median(recorded)
        print(f"Recording {name} ({plain * 1e3:.1f} ms): {recorded / plain - 1:+.1%}")
        tracemalloc.start()
        call()
        print(f"  memory at the call's peak: {tracemalloc.get_traced_memory()[1] / 1e6:.2f} MB")
        tracemalloc.stop()


def planning():
    for name, lengths in {
        "250 tensors": [65536 * 4000] * 250,
        "a million tensors": [9] * 10**6,
    }.items():
        planned = seconds(lambda: ps.plan_launches(lengths).launches)  # noqa: B023
        decoded = seconds(lambda: ps.plan_launches(lengths).blocks)  # noqa: B023
        print(f"Planning a million blocks of {name}: {planned:.2f} s; decoded too: {decoded:.2f} s")

    rng = np.random.default_rng(0)
    pool = ps.AutoGrowthPool(chunk_size=2**28, source=ps.Ledger())
    live = [pool.allocate(size) for size in rng.integers(1, 2**16, 100_000).tolist()]

    def churn():
        for victim, size in rng.integers([0, 1], [100_000, 2**16], (100_000, 2)).tolist():
            pool.free(live[victim])
            live[victim] = pool.allocate(size)

    print(f"Pool operations with 100,000 blocks live: {200_000 / once(churn):,.0f} a second")


def small_calls():
    array, x = np.ones((8, 8), "float32"), ps.empty((8, 8))
    views = ps.coalesce([array] * 161)[1]
    ps.register_kernel("nothing")(lambda context, x: None)
    calls = {
        "wrap": lambda: ps.wrap(array),
        "empty": lambda: ps.empty((8, 8)),
        "an index": lambda: x[1:, ::2],
        "check_memory_continue, 161 tensors": lambda: ps.check_memory_continue(views),
        "explain_dispatch": lambda: ps.explain_dispatch("abs", x),
        "call_kernel": lambda: ps.call_kernel("nothing", x),
    }
    for name, call in calls.items():
        print(f"{name}: {seconds(call) * 1e6:.0f} us")


def files():
    for blocks in (50_000, 500_000):
        pool = ps.AutoGrowthPool(source=ps.Ledger())
        with ps.record() as trace:
            for _ in range(blocks):
                pool.free(pool.allocate(300))
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "run.phisim"
            saving, loading = once(lambda: trace.save(path)), once(lambda: ps.load(path))  # noqa: B023
        print(f"{len(trace.events):,} events: saved in {saving:.1f} s, loaded in {loading:.1f} s")


def start_up():
    def importing(name):
        runs = [
            once(lambda: subprocess.run([sys.executable, "-c", f"import {name}"], check=True))
            for _ in range(7)
        ]
        return statistics.median(runs)

    print(f"import phisim: {importing('phisim') - importing('numpy'):.2f} s more than import numpy")


if __name__ == "__main__":
    for part in (start_up, small_calls, planning, files, recording):
        part()

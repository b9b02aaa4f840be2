"""Compiled kernels on disk, and small calls that move to them without waiting."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import phisim as ps
from phisim.executors.numba import library


@pytest.fixture
def run(tmp_path):
    """Runs a script on a copy of the package, and gives the words that it printed."""
    shutil.copytree(
        Path(ps.__file__).parent, tmp_path / "phisim", ignore=shutil.ignore_patterns("__pycache__")
    )

    def run(script, cache):
        environment = os.environ | {"PHISIM_CACHE_DIR": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        command = [sys.executable, "-W", "error", "-c", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    return run


LARGE = """
import sys, numpy as np, phisim as ps
x = np.ones(2**16, "float32")
print(ps.l2_norms([x])[0] ** 2 // 1000, "numba" in sys.modules)
"""


@pytest.mark.slow
def test_compiled_code_is_cached_never_stale_and_optional(run, tmp_path):
    installed, cache = set((tmp_path / "phisim").rglob("*")), tmp_path / "cache"
    assert run(LARGE, cache) == ["65.0", "True"]
    assert run(LARGE, cache) == ["65.0", "False"]
    assert set((tmp_path / "phisim").rglob("*")) == installed

    (code,) = cache.iterdir()
    whole = code.read_bytes()
    for damaged in whole[:100], whole[:200] + bytes(4) + whole[204:]:
        code.write_bytes(damaged)
        assert run(LARGE, cache) == ["65.0", "True"]
    assert run(LARGE, tmp_path / "phisim" / "py.typed" / "cannot be made") == ["65.0", "True"]

    # A function that the kernel only calls.
    helpers = tmp_path / "phisim/executors/numba/squares.py"
    helpers.write_text(helpers.read_text().replace("= lanes[0]", "= 2 * lanes[0]"))
    assert run(LARGE, cache) == ["131.0", "True"]


SMALL = """
import sys, numpy as np, phisim as ps
from phisim.executors.numba import library

def executor():
    for _ in range(1100):
        assert ps.l2_norms([np.float32([3, 4])] * 2).tolist() == [5, 5]
    with ps.record() as trace:
        ps.l2_norms([np.float32([3, 4])] * 2)
    (dispatch,), (apply,) = trace.of(ps.events.Dispatch), trace.of(ps.events.Apply)
    assert dispatch.decision.executor == apply.execution.executor
    return apply.execution.executor

executor()
print(library.finish_compiling() or "not compiling", executor(), "numba" in sys.modules)
"""


@pytest.mark.slow
def test_a_small_call_leaves_compiling_to_another_process(run, tmp_path):
    assert run(SMALL, tmp_path / "cache")[-2:] == ["numba", "False"]
    assert run(SMALL, tmp_path / "cache") == ["not", "compiling", "numba", "False"]
    assert run(SMALL, tmp_path / "phisim" / "py.typed" / "cannot be made")[-2:] == [
        "numpy",
        "False",
    ]


def test_a_small_call_does_not_queue_behind_a_thread_that_is_compiling():
    with ThreadPoolExecutor(1) as pool, library._lock:
        assert pool.submit(library.Kernel("").load_if_compiled).result(timeout=30) is False


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_moving_to_the_compiled_executor_changes_no_bit(dtype):
    def train(backend, steps):
        rng, lengths = np.random.default_rng(0), (1, 0, 33, 513, 6002)
        params, grads = ([rng.normal(size=n).astype(dtype) for n in lengths] for _ in range(2))
        optimizer = ps.optim.Lamb(params, max_grad_norm=1)
        with ps.use_backend(backend), ps.record() as trace:
            norms = [optimizer.step(grads).grad_norm for _ in range(steps)]
        return [*params, np.array(norms)], [e.execution.executor for e in trace.of(ps.events.Apply)]

    compiled, _ = train("cpu", 120)
    moved, executors = train("auto", 120)
    assert executors[:3] + executors[-3:] == ["numpy"] * 3 + ["numba"] * 3
    ps.validate(moved, compiled, exact=True)

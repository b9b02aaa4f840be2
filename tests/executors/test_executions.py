"""A trace says how each plan was really run, and that is true."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phisim as ps
from phisim.executors import stepwise, threads
from phisim.executors.numba.pieces import Pieces
from tests.layouts import layouts, shapes


def recorded(action, kind, observe=False):
    with ps.record(observe=observe) as trace:
        action()
    return trace, trace.of(kind)[-1]


def logged(monkeypatch, owner, name):
    log, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: (log.append(given), function(*given))[1])
    return log


def words_in(view):
    return view.picture("svg").decode()


@given(data=st.data(), shape=shapes(4), strategy=st.sampled_from(["rows", "merged", "tiled"]))
def test_stepwise_makes_one_memcpy_for_each_run_in_the_order_drawn(data, shape, strategy):
    reads, writes = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    src, dst = (each.of(ps.empty(each.size, "complex128", "sim")) for each in (reads, writes))
    with pytest.MonkeyPatch.context() as monkeypatch:
        memcpys = logged(monkeypatch, stepwise, "memcpy")
        _, event = recorded(lambda: ps.copy(dst, src, strategy), ps.events.Copy)
    (walk,) = event.walks
    drawn = walk.runs_at(np.arange(len(walk) if walk.nbytes else 0)).tolist()
    assert [[s - src.address, d - dst.address, n] for d, s, n in memcpys] == drawn
    assert event.execution[:5] == ("stepwise", len(memcpys), 1, False, False)


def test_stepwise_makes_one_call_for_each_block_with_its_launchs_table(monkeypatch):
    calls, xs = logged(monkeypatch, stepwise.Apply, "run_block"), [np.ones(5), np.ones(9)]
    trace, event = recorded(lambda: ps.l2_norms(xs, chunk_size=4, max_chunks=3), ps.events.Apply)
    seen = [(table.start_tensor_id, table.start_chunk_id, block) for _, table, block, *_ in calls]
    assert seen == [(0, 0, 0), (0, 0, 1), (0, 0, 2), (1, 1, 0), (1, 1, 1)]
    assert event.execution[:5] == ("stepwise", 5, 1, False, False)
    assert "Run as drawn" in words_in(ps.show(trace, "launches"))


@pytest.mark.parametrize("observe", [False, True])
def test_numba_merges_launches_says_so_and_is_observed_as_it_always_runs(monkeypatch, observe):
    calls, xs = logged(monkeypatch, Pieces, "run"), [np.ones(2**18, "float32")] * 8
    monkeypatch.setattr(threads, "_wanted", 2)
    trace, event = recorded(lambda: ps.l2_norms(xs, max_tensors=1), ps.events.Apply, observe)
    assert (len(event.plan.launches), len(calls)) == (8, 1)
    assert (event.backend, event.execution[:5]) == ("cpu", ("numba", 1, 2, True, True))
    view = ps.show(trace, "launches")
    assert "launches were merged" in words_in(view)
    assert "really run by numba" in repr(view)


@pytest.mark.parametrize(
    ("place", "side", "strategy", "backend", "executor"),
    [
        ("cpu", 3, "auto", "auto", "stepwise"),
        ("cpu", 40, "auto", "auto", "numpy"),
        ("cpu", 40, "rows", "auto", "stepwise"),
        ("sim", 40, "auto", "auto", "stepwise"),
        ("sim", 100, "auto", "auto", "numba"),
        ("cpu", 100, "auto", "stepwise", "stepwise"),
        ("cpu", 3, "auto", "cpu", "numba"),
    ],
)
def test_the_dispatch_decision_names_the_executor(place, side, strategy, backend, executor):
    values = np.arange(side * side).reshape(side, side)
    src, dst = ps.tensor(values, place), ps.empty(values.shape, values.dtype, place)
    with ps.use_backend(backend):
        trace, event = recorded(lambda: ps.copy(dst, src.T, strategy), ps.events.Copy)
    assert trace.of(ps.events.Dispatch)[-1].decision.executor == executor
    assert event.execution.executor == executor
    assert ("Run as drawn" in words_in(ps.show(trace, "walk"))) == (executor == "stepwise")
    ps.validate(dst, values.T)


@pytest.mark.parametrize(
    ("place", "step", "options", "executor"),
    [
        ("cpu", 1, {}, "numpy"),
        ("cpu", 2, {}, "stepwise"),
        ("cpu", 1, {"chunk_size": 8}, "stepwise"),
        ("sim", 1, {}, "stepwise"),
    ],
)
def test_small_lists_are_joined_unless_they_are_to_be_watched(place, step, options, executor):
    xs = [ps.tensor(np.ones(n * step), place)[::step] for n in (4, 0, 9)]
    with ps.record(observe=True) as trace:
        assert ps.l2_norms(xs, **options).tolist() == pytest.approx([2, 0, 3])
    assert trace.of(ps.events.Apply)[0].execution.executor == executor
    assert ("Run as drawn" in words_in(ps.show(trace, "launches"))) == (executor == "stepwise")


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_joined_lists_give_the_stepwise_executors_bits(dtype):
    def train(backend):
        rng, lengths = np.random.default_rng(0), (1, 0, 33, 512, 600, 2000)
        params, grads = ([rng.normal(size=n).astype(dtype) for n in lengths] for _ in range(2))
        optimizer = ps.optim.Lamb(params, weight_decay=[0, 0, 0.1, 0.2, 0, 0.3], max_grad_norm=1)
        with ps.use_backend(backend), ps.record() as trace:
            norms = [optimizer.step(grads).grad_norm for _ in range(2)]
        executors = {each.execution.executor for each in trace.of(ps.events.Apply)}
        assert executors == {"numpy" if backend == "auto" else backend}
        return [*params, np.array(norms)]

    ps.validate(train("auto"), train("stepwise"), exact=True)


@pytest.mark.parametrize(
    ("place", "strategy", "backend"),
    [("sim", "auto", "auto"), ("cpu", "rows", "auto"), ("cpu", "auto", "stepwise")],
)
def test_repeating_a_call_that_is_to_be_watched_never_changes_its_executor(
    place, strategy, backend
):
    dst, src = ps.empty((2, 2), "float64", place), ps.tensor(np.ones((2, 2)), place)
    with ps.use_backend("cpu"):
        ps.copy(dst, src.T)  # The compiled kernel is there for the taking.
    with ps.use_backend(backend), ps.record() as trace:
        for _ in range(2100):
            ps.copy(dst, src.T, strategy)
    assert {event.backend for event in trace.of(ps.events.Copy)} == {"stepwise"}


@given(data=st.data(), shape=shapes(4, 9), dtype=st.sampled_from(["uint8", "int32", "complex128"]))
def test_the_numpy_executor_copies_any_walk(data, shape, dtype):
    from phisim.executors.numpy import Copy

    reads, writes = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    source, found = np.arange(reads.size).astype(dtype), np.zeros(writes.size, dtype)
    expected, strategy = found.copy(), data.draw(st.sampled_from(["rows", "merged", "tiled"]))
    writes.of(expected)[...] = reads.of(source)
    walk = ps.plan_copy(shape, reads.strides, writes.strides, source.itemsize, strategy)
    Copy([walk]).run(writes.of(found).ctypes.data, [reads.of(source).ctypes.data])
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize(("step", "calls"), [(1, 2), (2, 3)])
def test_cuda_counts_the_gather_and_the_scatter_round_a_crossing(emulated, step, calls):
    src, dst = np.ones((6, 8))[:, ::step], ps.empty((6, 9), "float64", emulated)[:, : 8 // step]
    with ps.record(values=False) as trace:
        ps.copy(dst, src)
    assert trace.of(ps.events.Copy)[0].execution.calls == calls


@pytest.mark.parametrize("strategy", ["rows", "merged"])
def test_cuda_counts_its_memcpys_and_launches(emulated, monkeypatch, strategy):
    src, dst = ps.tensor(np.ones((5, 8)), emulated)[:, :3], ps.empty((5, 3), "float64", emulated)
    memcpys, launches = (logged(monkeypatch, emulated._card, name) for name in ("memcpy", "launch"))
    with ps.record(values=False) as trace:
        ps.copy(dst, src, strategy)
    how = trace.of(ps.events.Copy)[0].execution
    assert (len(memcpys), len(launches)) == ((5, 0) if strategy == "rows" else (0, 1))
    assert (how.executor, how.calls, how.merged) == (
        "cuda",
        len(memcpys + launches),
        bool(launches),
    )

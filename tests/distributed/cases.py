"""What the ranks run. One `mpiexec -n 4` goes through every case, on 1 to 4 of its processes.

Every rank can work out every rank's gradients from a seed, and so what the result must be.
"""

import copy
import doctest
import json
import os
import pickle
import re
import signal
import sys
import time
import traceback
import warnings
from collections import deque
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import phisim as ps
from phisim.course import adamw_in_numpy
from phisim.distributed import Sharded, all_reduce, calls, gather_traces, sharded
from phisim.distributed.buckets import Buckets
from phisim.optim.state import State

CASES = {}
SHAPES = [(3, 5), (), (0, 4), (37,), (2, 3, 4), (1,), (6, 2), (0,)]
MIXED = ["float32", "float64", "float32", "float16", bfloat16, "float16", "float64", "float32"]
RULES = [
    (ps.optim.SGD, {"momentum": 0.9, "nesterov": True}),
    (ps.optim.Adam, {"amsgrad": True, "max_grad_norm": 0.5}),
    (ps.optim.AdamW, {}),
    (ps.optim.Lamb, {"max_grad_norm": 2.0}),
]


def case(*sizes):
    def register(function):
        CASES.update({f"{function.__name__} on {size}": (function, size) for size in sizes})
        return function

    return register


def arrays(seed, shapes=SHAPES, dtypes=MIXED):
    rng = np.random.default_rng(seed)
    return [np.array(rng.normal(size=s)).astype(d) for s, d in zip(shapes, dtypes, strict=False)]


def laid_out(values, way):
    """The same values: as they are, transposed in memory, or backwards with gaps."""

    def one(x):
        if x is None or way % 3 == 0 or not x.ndim:
            return copy.copy(x)
        return x.T.copy().T if way % 3 == 1 else np.repeat(x[::-1], 2, axis=0)[::-2]

    return list(map(one, values))


def mean_of(by_rank):
    """NumPy's, adding in the order of the ranks, and in float32 at the least."""

    def mean(values):
        present = [x for x in values if x is not None]
        if not present:
            return None
        wide = np.result_type(np.float32, present[0].dtype)
        return np.array(sum(x.astype(wide) for x in present) / len(values)).astype(present[0].dtype)

    return list(map(mean, zip(*by_rank, strict=True)))


def assert_equal(found, expected, ulps=0):
    for x, y in zip(found, expected, strict=True):
        x, slack = np.asarray(x), ulps * float(finfo(y.dtype).eps)
        assert (x.shape, x.dtype) == (y.shape, y.dtype)
        np.testing.assert_allclose(x.astype(float), y.astype(float), rtol=slack, atol=slack)


def assert_same_everywhere(comm, value):
    assert all(each == value for each in comm.allgather(value))


def assert_same_state(found, expected, ulps=0):
    assert found | {"state": None} == expected | {"state": None}
    for mine, theirs in zip(found["state"], expected["state"], strict=True):
        assert (mine.keys(), mine["step"]) == (theirs.keys(), theirs["step"])
        kinds = mine.keys() - {"step"}
        assert_equal([mine[kind] for kind in kinds], [theirs[kind] for kind in kinds], ulps)


def refused(comm, kind, words, call, *arguments, **keywords):
    with pytest.raises(kind) as caught:
        call(*arguments, **keywords)
    assert words in str(caught.value), caught.value
    assert_same_everywhere(comm, (caught.type, str(caught.value)))


# all_reduce


@case(1, 2, 3, 4)
def the_mean_is_numpys_for_any_layout_dtype_and_bucket(comm):
    for seed, bucket_bytes in enumerate(["25MiB", 100, 50]):
        by_rank = [[*arrays([seed, rank]), None] for rank in range(comm.size)]
        grads = laid_out(by_rank[comm.rank], comm.rank + seed)
        all_reduce(grads, comm, bucket_bytes)
        assert_equal(grads[:-1], mean_of(by_rank)[:-1])


@case(2, 3)
def the_mean_does_not_overflow_or_vanish(comm):
    extremes = [np.array([1, -1], d) * finfo(d).max for d in ("float16", bfloat16, "f4", "f8")]
    extremes.append(np.full(3, finfo(np.float16).smallest_subnormal))
    grads = copy.deepcopy(extremes)
    all_reduce(grads, comm)
    assert_equal(grads[:2] + grads[4:], extremes[:2] + extremes[4:])
    assert_equal(grads, extremes, ulps=1)


@case(4)
def there_may_be_fewer_elements_than_ranks_or_none(comm):
    for nothing in [], [None], [np.ones((0, 2))]:
        all_reduce(nothing, comm)
    grad, weight = np.array(comm.rank * 2.0), np.ones(2)
    all_reduce({"w": grad}, comm, bucket_bytes=1)
    assert grad == 3
    optimizer = Sharded(ps.optim.Lamb, [weight], comm, lr=0.5, max_grad_norm=1)
    assert optimizer.step([np.array([3.0, 3.0])]).grad_norm == pytest.approx(18**0.5)
    np.testing.assert_allclose(weight, 0.5)
    assert Sharded(ps.optim.Lamb, [np.ones(0)], comm).step([np.ones(0)]).step == 1


@case(2)
def buckets_too_large_for_the_cache_carry_ragged_pieces(comm):
    shapes, dtypes = [(1_000_003,), (7,), (601, 1001)], ["float32"] * 3
    by_rank = [arrays(rank, shapes, dtypes) for rank in range(2)]
    grads = laid_out(by_rank[comm.rank], comm.rank)
    all_reduce(grads, comm, "5MiB")
    assert all(map(np.array_equal, grads, mean_of(by_rank)))


@case(2)
def elements_past_2_to_the_31_are_reached(comm):
    """Only the last bucket is sent, so that the rest of the pages need never exist."""
    grads, every_bucket = [np.zeros(2**31 + 1001, "float16"), np.zeros(3, "float16")], Buckets._each
    grads[0][-2:] = grads[1][:2] = 2 * comm.rank, 6 * comm.rank
    with mock.patch.object(Buckets, "_each", lambda *given: deque(every_bucket(*given), 1)):
        all_reduce(grads, comm, "1MiB")
    assert (grads[0][-3:].tolist(), grads[1].tolist()) == ([0, 1, 3], [1, 3, 0])


# Sharded


def train_both(comm, optimizer, plain, steps, convert=lambda values: values):
    for step in steps:
        by_rank = [arrays([step, rank]) for rank in range(comm.size)]
        by_rank[0][3] = None  # On one rank only, and then one that all ranks lack.
        for grads in by_rank:
            grads[step % 2 * 6] = None
        optimizer.lr = plain.lr = 0.1 / (step + 1)
        grads = laid_out(by_rank[comm.rank], comm.rank + step)
        report, expected = optimizer.step(convert(grads)), plain.step(mean_of(by_rank))
        assert (report.step, report.updated) == (expected.step, expected.updated)
        assert (report.grad_norm or 0) == pytest.approx(expected.grad_norm or 0, rel=1e-12)
        assert all(map(np.array_equal, grads, by_rank[comm.rank]))
        assert_equal(optimizer.params, plain.params, ulps=4)
        assert_same_everywhere(comm, [np.asarray(x).tobytes() for x in optimizer.params])


@case(1, 2, 3, 4)
def each_optimizer_matches_one_process(comm):
    for rule, settings in RULES:
        settings = settings | {"weight_decay": [0.1, 0, 0.1, 0.3, 0.2, 0, 0.4, 0]}
        params = laid_out(arrays(comm.rank), comm.rank + 1)  # Rank 0's must win.
        optimizer = Sharded(rule, params, comm, bucket_bytes=100, **settings)
        plain = rule(arrays(0), **settings)
        train_both(comm, optimizer, plain, range(3))
        assert_same_state(optimizer.state_dict(), plain.state_dict(), ulps=4)


@case(3)
def adamw_matches_numpy_and_each_rank_holds_a_third_of_its_state(comm):
    shapes, dtypes = [(100, 9), (50,), (249,)], ["float64"] * 3
    by_rank, params = [arrays(r, shapes, dtypes) for r in range(3)], arrays(9, shapes, dtypes)
    expected, _, _ = adamw_in_numpy(dict(enumerate(params)), dict(enumerate(mean_of(by_rank))), 0.1)
    optimizer = Sharded(ps.optim.AdamW, params, comm, lr=0.1)
    with ps.record() as trace:
        optimizer.step(by_rank[comm.rank])
    assert_equal(params, expected.values(), ulps=16)
    blocks = {each.block.name: each.block.requested for each in trace.of(ps.events.Allocate)}
    assert blocks.keys() == {"adamw.m", "adamw.v"}
    assert all(399 * 8 <= nbytes <= 400 * 8 + 3 * 64 for nbytes in blocks.values())


@case(2)
def dense_tensors_on_sim_are_written_once_and_may_move(comm):
    dev = ps.device("sim")

    def on_sim(values):
        return [None if x is None else ps.tensor(x.T, dev).T for x in values]

    params, plain = on_sim(arrays(0)), ps.optim.Lamb(arrays(0))
    optimizer = Sharded(ps.optim.Lamb, params, comm)
    train_both(comm, optimizer, plain, [0], on_sim)
    assert [x.version for x in params] == [1] + [2] * 7  # The first had no gradient.
    params[3].share_data_with(ps.tensor(params[3], dev))
    train_both(comm, optimizer, plain, [1], on_sim)

    grads = on_sim(arrays(comm.rank))
    all_reduce(grads, comm)
    assert_equal(grads, mean_of([arrays(0), arrays(1)]))
    assert {x.version for x in grads} == {1}


@case(2)
def pytorch_on_half_the_batch_each_matches_pytorch_on_all_of_it(comm):
    import torch

    def model_from(seed):
        torch.manual_seed(seed)
        layers = torch.nn.Conv2d(3, 4, 2), torch.nn.Flatten(), torch.nn.Linear(16, 2)
        return torch.nn.Sequential(*layers).to(memory_format=torch.channels_last)

    model, whole = model_from(comm.rank), model_from(0)
    optimizer = Sharded(ps.optim.SGD, dict(model.named_parameters()), comm, lr=1, max_grad_norm=0.1)
    for _ in range(3):
        batch = torch.randn(8, 3, 3, 3)
        model.zero_grad(), whole.zero_grad()
        model(batch[comm.rank :: 2]).square().mean().backward()
        whole(batch).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(whole.parameters(), 0.1)
        optimizer.step()
        for param in whole.parameters():
            param.data -= param.grad
    torch.testing.assert_close(model.state_dict(), whole.state_dict())

    grads = [torch.full((2, 3), 1.0 + 2 * comm.rank, dtype=torch.bfloat16).T]
    all_reduce(grads, comm)
    assert (grads[0].unique().tolist(), grads[0]._version) == ([2], 1)


@case(4)
def a_checkpoint_goes_from_four_ranks_to_three_to_none_and_back(comm):
    def named(values, order=1):
        return dict(list(zip("abcdefgh", values, strict=True))[::order])

    params, plain = arrays(0), ps.optim.Lamb(named(arrays(0)), max_grad_norm=1.0)
    four = Sharded(ps.optim.Lamb, named(params), comm, max_grad_norm=1.0)
    train_both(comm, four, plain, [0])
    saved = four.state_dict(root=2)
    assert (saved is None) == (comm.rank != 2)
    saved = comm.bcast(saved, 2)
    if three := comm.Split(0, comm.rank) if comm.rank < 3 else comm.Split(1).Free():
        resumed = Sharded(ps.optim.Lamb, named(params), three)
        resumed.load_state_dict(saved)
        train_both(three, resumed, plain, [1, 2])
        alone = ps.optim.Lamb(named(params, order=-1))
        alone.load_state_dict(resumed.state_dict())
        resumed = Sharded(ps.optim.Lamb, named(params), three)
        resumed.load_state_dict(alone.state_dict())
        train_both(three, resumed, plain, [3])
        assert_same_state(resumed.state_dict(), plain.state_dict(), ulps=4)
        three.Free()


@case(3)
def one_ranks_infinite_gradient_makes_all_skip_the_step(comm):
    weight = np.ones(6)
    optimizer = Sharded(ps.optim.Adam, [weight], comm, max_grad_norm=1.0)
    with pytest.warns(RuntimeWarning, match="skipped"):
        report = optimizer.step([np.array([1, 1, 1, 1, 1, np.inf if comm.rank == 1 else 1.0])])
    assert (report.skipped, report.step, weight.tolist()) == (True, 0, [1] * 6)
    assert optimizer.step([np.full(6, 1e200)]).grad_norm == pytest.approx(1e200 * 6**0.5)


# Trouble


@case(3)
def all_reduce_refuses_alike_on_every_rank(comm):
    good, shared = np.full((2, 3), float(comm.rank)), np.ones(4)
    for on_rank_1, words in [
        ([good, np.ones((4, 1))], "grads[1]: rank 0 has float64[4], but rank 1 has float64[4, 1]"),
        ([good, np.ones(4, "f4")], "but rank 1 has float32[4]"),
        ([good, None], "but rank 1 has None"),
        ([good], "the length of grads: rank 0 has 2, but rank 1 has 1"),
        ({"a": good, "b": shared}, "the names of grads"),
        ([good, "text"], "all_reduce failed on rank 1: grads[1] must be a DenseTensor"),
        ([good, np.arange(4)], "only floats"),
        ([good, np.broadcast_to(1.0, 4)], "read-only"),
        ([shared, shared], "listed twice"),
        (good, "put it in a list"),
    ]:
        grads = on_rank_1 if comm.rank == 1 else [good, shared]
        refused(comm, ps.InvalidArgument, words, all_reduce, grads, comm)
    refused(comm, ps.InvalidArgument, "bucket_bytes", all_reduce, [good], comm, 64 + comm.rank)
    refused(comm, ps.InvalidArgument, "every rank", all_reduce, [good], comm, 0)
    refused(
        comm, ps.InvalidArgument, "timeout", all_reduce, [], comm, timeout=[9, 9, ""][comm.rank]
    )
    refused(comm, ps.InvalidArgument, "communicator", all_reduce, [good], None)
    failing = (good for _ in [0] if 1 / comm.rank)
    refused(comm, ps.PreconditionNotMet, "rank 0: ZeroDivisionError", all_reduce, failing, comm)
    assert (good == comm.rank).all()
    all_reduce([good], comm)
    assert (good == 1).all()


@case(2)
def sharded_refuses_alike_on_every_rank_and_changes_nothing(comm):
    def either(first, second):
        return second if comm.rank else first

    def refuses(words, call, *arguments, **keywords):
        refused(comm, ps.InvalidArgument, words, call, *arguments, **keywords)

    params, adam = [np.ones(3), np.ones(2)], ps.optim.Adam
    refuses("the optimizer", Sharded, either(adam, ps.optim.AdamW), params, comm)
    refuses("takes a class", Sharded, either(adam, adam(params)), params, comm)
    refuses("param[0]", Sharded, adam, either(params, params[::-1]), comm)
    refuses("weight_decay[1]", Sharded, adam, params, comm, weight_decay=[0, comm.rank])
    refuses("no option 'rl'", Sharded, adam, params, comm, **either({}, {"rl": 1}))

    optimizer, grads = Sharded(adam, params, comm), [np.ones(3), np.ones(2)]
    refuses("rank 1: grad[0] must have the shape", optimizer.step, either(grads, grads[::-1]))
    refuses("which call comes next", either(lambda: optimizer.step(grads), optimizer.state_dict))
    refuses("root", optimizer.state_dict, comm.rank)
    saved = optimizer.state_dict()
    refuses("not the state_dict", optimizer.load_state_dict, either(saved, None))
    later = saved | {"settings": saved["settings"] | {"eps": 0.5}}
    refuses("eps", optimizer.load_state_dict, either(saved, later))
    optimizer.lr = either(0.1, 0.2)
    refuses("lr: rank 0 has 0.1, but rank 1 has 0.2", optimizer.step, grads)
    refuses("no setting", setattr, optimizer, "learning_rate", 1)
    refuses("state_dict", pickle.dumps, optimizer)

    optimizer.lr, allocate = 0.5, State._allocate
    full = mock.Mock(side_effect=ps.ResourceExhausted("Out of memory."))
    with mock.patch.object(State, "_allocate", either(allocate, full)):
        refused(comm, ps.ResourceExhausted, "rank 1: Out of memory", optimizer.step, grads)
    assert_equal(params, [np.ones(3), np.ones(2)])
    optimizer.load_state_dict(optimizer.state_dict())
    assert optimizer.step(grads).step == 1
    np.testing.assert_allclose(np.concatenate(params), 0.5)


@case(2)
def ctrl_c_on_one_rank_waits_until_the_step_is_whole(comm):
    def grads():
        if comm.rank == 1:
            os.kill(os.getpid(), signal.SIGINT)
        yield np.ones(4)

    weight, was_interrupted = np.ones(4), False
    optimizer = Sharded(ps.optim.SGD, [weight], comm, lr=0.5)
    try:
        optimizer.step(grads())
    except KeyboardInterrupt:
        was_interrupted = True
    assert (was_interrupted, weight.tolist()) == (comm.rank == 1, [0.5] * 4)


@case(4)
def ranks_on_one_machine_share_its_cores(comm):
    def grads():
        seen.append(ps.get_num_threads())
        yield np.ones(1)

    seen, before = [], ps.get_num_threads()
    all_reduce(grads(), comm)
    assert seen == [min(max(os.process_cpu_count() // 4, 1), before)]
    assert ps.get_num_threads() == before


# Traces


@case(3)
def the_gathered_trace_has_what_was_planned_from_shapes(comm):
    shapes = {"a": (7,), "b": (2,), "c": (2, 3), "d": (4,)}
    params = {name: np.ones(shape, "float32") for name, shape in shapes.items()}
    optimizer = Sharded(ps.optim.Lamb, params, comm, bucket_bytes=36)
    with ps.record() as trace:
        optimizer.step(copy.deepcopy(params))
    with ps.record() as other:
        all_reduce(params, comm, 36)
    planned = ps.plan_model(shapes, 3, bucket_bytes=36)
    for each in trace, other:
        exchanges = each.of(ps.events.Exchange)
        assert {exchange.plan for exchange in exchanges} == {planned.exchanges["float32"]}
        assert sum(x.sent for x in exchanges) == planned.traffic(comm.rank)["sent_bytes"] == 112
    update = trace.of(ps.events.Apply)[-1]
    assert update.plan.lengths == [(7, 0, 0, 0), (0, 2, 5, 0), (0, 0, 1, 4)][comm.rank]
    assert update.plan.lengths == planned.audit("paddle-adam", comm.rank).plan.lengths

    path = Path(sys.argv[1]).with_name(f"{comm.rank}.phisim")
    gather_traces(trace, comm).save(path)
    verdict = ps.show(ps.load(path), "ranks").caption(-1)
    assert verdict.endswith("In 1 reduce-scatter and 1 all-gather, 3 ranks sent 336 B in all.")
    trace.save(path)
    assert ps.show(ps.load(path)).html()


@case(1)
def the_docstrings_examples_are_true(comm):
    with mock.patch("mpi4py.MPI.COMM_WORLD", comm):
        results = [doctest.testmod(x, extraglobs={"ps": ps, "np": np}) for x in (calls, sharded)]
    assert all(result.attempted and not result.failed for result in results)


@case(2)
def the_manuals_samples_run(comm):
    page = (Path(__file__).parents[2] / "docs" / "distributed.md").read_text(encoding="utf-8")
    with mock.patch("mpi4py.MPI.COMM_WORLD", comm), chdir(Path(sys.argv[1]).parent):
        exec("".join(re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)), {})
        assert comm.rank or Path("ranks.html").exists()


def main():
    from mpi4py import MPI

    world, faults = MPI.COMM_WORLD, {}
    warnings.simplefilter("error")
    for name in sys.argv[2:]:
        function, size = CASES[name]
        comm = world.Split(0 if world.rank < size else MPI.UNDEFINED)
        try:
            if comm:
                function(comm)
        except BaseException:  # The others may be waiting for this rank, so the run ends here.
            faults[name] = f"On rank {world.rank}:\n{traceback.format_exc()}"
            Path(sys.argv[1]).write_text(json.dumps(faults), encoding="utf-8")
            world.Abort(1)
        faults[name], everyone = "", world.Ibarrier()
        while not everyone.Test():
            time.sleep(0.005)
        comm.free()
    if world.rank == 0:
        Path(sys.argv[1]).write_text(json.dumps(faults), encoding="utf-8")


if __name__ == "__main__":
    main()

"""The code pane's variables, which come from running the source, agree with each picture."""

import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phisim as ps
from phisim.course import error_from
from phisim.views.code.follow import MOST_STOPS, Follower
from tests.workloads import every_event, odd_subjects

pytestmark = pytest.mark.usefixtures("scratch_kernels")


def code_of(*subject, **options):
    view = ps.show(*subject, code=True, **options)
    return view.scene.code(MOST_STOPS), view


def last_in(stops, function):
    return [stop for stop in stops if stop.function == function][-1].variables


def line_of(code, stop):
    return dict(code.listing[stop.function])[stop.line].strip()


@settings(max_examples=40)
@given(
    axes=st.lists(st.tuples(st.integers(1, 4), st.integers(-9, 9)), max_size=3),
    strategy=st.sampled_from(["rows", "merged", "tiled"]),
)
def test_each_step_of_a_walk_yields_its_run(axes, strategy):
    walk = ps.plan_copy([n for n, _ in axes], [s for _, s in axes], strategy=strategy)
    code, view = code_of(walk)
    assert len(code.steps) == view.steps
    for stops, (src, dst, _) in zip(code.steps, walk.runs().tolist(), strict=True):
        assert stops[-1].variables["gives"] == f"({src}, {dst})"
        assert line_of(code, stops[-1]).startswith("yield")


def test_a_long_walk_is_followed_through_its_sample_or_says_that_it_was_not():
    walk = ps.plan_copy((64, 64), (1, 64))
    code, view = code_of(walk)
    assert len(code.steps) == view.steps
    assert code.steps[-1][-1].variables["gives"] == "(16380, 16380)"
    assert code.steps[-1][-1].depth == 3
    code, view = code_of(ps.plan_copy((40000, 40000), (1, 40000)))
    assert code.note_at(view.steps - 1) == "Only the first 64 steps were followed."


@settings(max_examples=40)
@given(st.lists(st.integers(0, 12), max_size=6), st.tuples(*[st.integers(1, 4)] * 3))
def test_each_step_of_a_launch_adds_its_block_and_decodes_it(lengths, limits):
    plan = ps.plan_launches([*lengths, 1], *limits)
    code, _ = code_of(plan)
    lasts = [launch.end_block - 1 for launch in plan.launches]
    for step, (stops, block) in enumerate(zip(code.steps, plan.blocks.tolist(), strict=True)):
        assert last_in(stops, "decode")["gives"] == str(tuple(block))
        assert ("gives" in last_in(stops, "fill_tables")) == (step in lasts)
        assert [line_of(code, stop) for stop in stops].count("tensor_ids.append(slot)") == 1


def test_an_old_generator_that_is_collected_in_the_middle_of_a_line_changes_nothing():
    def numbers(garbage):
        yield garbage.clear() or 7

    old = [numbers([])]
    next(old[0])
    _, stops = Follower([numbers], 10).run(next, numbers(old))
    assert [stop.variables.get("gives") for stop in stops] == ["7"]


def test_a_huge_plan_is_followed_only_so_far():
    code, _ = code_of(ps.plan_launches([2**20], chunk_size=1, max_chunks=65535))
    assert 100 < len(code.steps) < sum(map(len, code.steps)) < 2 * MOST_STOPS


@settings(max_examples=40)
@given(st.sampled_from([ps.AutoGrowthPool, ps.CachingPool]), st.randoms(use_true_random=False))
def test_each_step_of_a_pool_cuts_or_frees_the_block_that_was_recorded(kind, random):
    unit = 300 if kind is ps.AutoGrowthPool else 400_000
    pool, live = kind(chunk_size=8 * unit, capacity=80 * unit, source=ps.Ledger()), []

    def act():
        if live and random.random() < 0.4:
            pool.free(live.pop(random.randrange(len(live))))
        elif random.random() < 0.1:
            pool.release()
        else:
            size, stream = random.randrange(1, 9 * unit), random.randrange(2)
            error_from(lambda: live.append(pool.allocate(size, stream=stream)))

    for _ in range(8):
        act()
    with ps.record() as trace:
        error_from(lambda: live.append(pool.allocate(1)))
        for _ in range(30):
            act()
    code, view = code_of(trace, "memory")
    assert len(code.steps) == view.steps
    for stops, moment in zip(code.steps, view.scene.moments, strict=True):
        event = trace.events[moment]
        if isinstance(event, ps.events.Allocate):
            assert last_in(stops, "split")["gives"] == str(event.block.offset)
        elif isinstance(event, ps.events.Free):
            assert last_in(stops, "free")["gives"].startswith(f"Hole(size={event.hole},")
        elif isinstance(event, ps.events.OutOfMemory):
            assert last_in(stops, "find")["gives"] == "None"


@pytest.mark.parametrize(("order", "gap"), [("abc", None), ("bca", 2), ("acb", 1), ("a", None)])
def test_the_check_stops_where_the_picture_does(order, gap):
    tensors = {name: ps.empty(70, place="sim", name=name) for name in "abc"}
    with ps.record() as trace:
        ps.coalesce(list(tensors.values()), rebind=True)
        error_from(ps.check_memory_continue, [tensors[name] for name in order])
    code, view = code_of(trace, "coalescing", index=1)
    assert len(code.steps) == view.steps
    assert code.steps[-1][-1].variables["gives"] == str(gap)
    assert [stops[0].variables["i"] for stops in code.steps[1:-1]] == ["1", "2"][: view.steps - 2]

    code, view = code_of(trace, "coalescing", index=0)
    assert [stops[-1].variables["offset"] for stops in code.steps] == ["512", "1024"] + ["1536"] * 2


def test_the_code_stops_with_the_check_where_neighbours_have_different_holders():
    memory = bytearray(3 * 16)
    neighbours = [ps.wrap(np.frombuffer(memory, "float32", 4, start)) for start in (0, 16, 32)]
    with ps.record() as trace:
        error_from(ps.check_memory_continue, neighbours, align_size=16)
    code, view = code_of(trace, "coalescing")
    assert len(code.steps) == view.steps == 2
    assert code.steps[-1][-1].variables["i"] == "1"
    assert "also checks the holder" in code.note


@settings(max_examples=40)
@given(
    places=st.lists(st.sampled_from(["cpu", "sim", "xpu", "custom:npu", None]), max_size=9),
    dtype=st.sampled_from(["float32", "bool"]),
    may_fall_back=st.booleans(),
)
def test_dispatch_is_in_step_with_its_captions(places, dtype, may_fall_back):
    tensors = [ps.dispatch.Traits("dense", place, dtype) for place in ["cpu", *places]]
    with ps.dispatch.flags(enable_api_kernel_fallback=may_fall_back):
        error = error_from(ps.explain_dispatch, "abs", *tensors)
        decision = error.evidence if error else ps.explain_dispatch("abs", *tensors)
    code, view = code_of(decision)
    assert len(code.steps) == view.steps
    key_step = next(k for k in range(view.steps) if "so the key is" in view.caption(k))
    assert repr(decision.key) in code.steps[key_step][-1].variables["gives"]
    for k, lookup in enumerate(decision.lookups, key_step + 1):
        assert code.steps[k][-1].variables["candidate"] == repr(lookup.key)
    for stops in code.steps[k:]:  # A view opens on its last step, which must not be blank.
        assert stops[-1].variables["gives"].count("Lookup(") == len(decision.lookups)


def test_any_scene_can_be_followed_with_little_room_and_a_debugger_keeps_its_place():
    def debugger(*_):
        return None

    before = sys.gettrace()
    sys.settrace(debugger)
    try:
        for subject in [every_event(), *odd_subjects().values()]:
            for scene in ps.show(subject).scenes:
                assert scene.code is None or len(scene.code(8).steps) <= scene.steps
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(before)


def test_a_still_has_the_code_only_when_asked():
    plan = ps.plan_launches([5, 9], chunk_size=4)
    assert b"def decode" in ps.show(plan, code=True).picture("svg")
    assert b"def decode" not in ps.show(plan).picture("svg")
    with pytest.raises(ps.InvalidArgument, match="no code to show"):
        ps.show(ps.empty(3), code=True)

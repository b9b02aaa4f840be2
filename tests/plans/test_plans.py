import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phisim as ps

LENGTHS = st.lists(st.one_of(st.just(0), st.integers(0, 40)), max_size=14)
LIMITS = st.tuples(st.integers(1, 9), st.integers(1, 5), st.integers(1, 7))


@settings(max_examples=400)
@given(LENGTHS, LIMITS)
def test_every_element_is_covered_once_within_the_limits(lengths, limits):
    chunk_size, max_tensors, max_chunks = limits
    covered = []
    for launch in ps.plan_launches(lengths, *limits).launches:
        assert 1 <= launch.grid == len(launch.blocks) <= max_chunks
        assert len(launch.offsets) - 1 <= max_tensors
        # A block finds its work from the table alone, as it would on a GPU.
        for block, (slot, stored) in enumerate(
            zip(launch.tensor_ids.tolist(), launch.chunk_ids.tolist(), strict=True)
        ):
            chunk = stored + (launch.start_chunk_id if slot == 0 else 0)
            start = launch.offsets[slot] + chunk * chunk_size
            size = min(chunk_size, launch.offsets[slot + 1] - start)
            assert size > 0
            assert launch.blocks[block].tolist() == [
                launch.start_tensor_id + slot,
                chunk,
                start,
                size,
            ]
            covered += range(start, start + size)
    assert covered == list(range(sum(lengths)))


def faults_of_the_upstream_rules(lengths, chunk_size, max_tensors, max_chunks):
    """The rules followed one chunk at a time: how many blocks run, and who lands past the table."""
    slots = pending = launched = 0
    overruns = []
    for tensor, length in enumerate(lengths):
        slots += 1
        if slots == max_tensors + 1:
            overruns.append(tensor)
        chunks = -(-length // chunk_size)
        for chunk in range(chunks):
            pending += 1
            finished = chunk == chunks - 1
            if pending == max_chunks or (
                finished and (slots == max_tensors or tensor == len(lengths) - 1)
            ):
                launched, pending, slots = launched + pending, 0, int(not finished)
    return launched, overruns


@settings(max_examples=400)
@given(LENGTHS, LIMITS)
def test_the_audit_agrees_with_a_chunk_by_chunk_model(lengths, limits):
    audit = ps.audit_launches(lengths, *limits)
    launched, overruns = faults_of_the_upstream_rules(lengths, *limits)
    dropped = sum(p.end_block - p.start_block for p in audit.problems if p.kind == "dropped_work")
    assert dropped == audit.plan.block_count - launched
    assert [p.tensor_id for p in audit.problems if p.kind == "table_overrun"] == overruns


@pytest.mark.parametrize(
    ("lengths", "flat", "overflows"),
    [
        ([2147418112], True, False),
        ([2147418113], True, True),
        ([10**9] * 3, True, True),
        ([10**9] * 3, False, False),
    ],
)
def test_the_audit_finds_int32_overflow(lengths, flat, overflows):
    audit = ps.audit_launches(lengths, flat=flat)
    assert [p.kind for p in audit.problems] == ["int32_overflow"] * overflows
    assert audit.plan.blocks[:, 3].sum() == sum(lengths)


def test_table_sizes_are_paddles():
    assert ps.plan_launches([]).table_bytes() == 2992
    sizes = [(4, 60), (5, 60), (5, 48), (6, 48)]
    found = [ps.plan_launches([], max_tensors=t, max_chunks=320).table_bytes(n) for n, t in sizes]
    assert found == [3128, 3608, 3080, 3464]


@pytest.mark.parametrize(
    "arguments",
    [
        {"lengths": [-1]},
        {"lengths": [1.5]},
        {"lengths": 5},
        {"lengths": [2**70]},
        {"lengths": [2**50], "chunk_size": 1},
        {"lengths": [1], "chunk_size": 0},
        {"lengths": [1], "max_tensors": 256},
        {"lengths": [1], "max_chunks": 65536},
    ],
)
def test_bad_plans_are_refused(arguments):
    with pytest.raises(ps.InvalidArgument):
        ps.plan_launches(**arguments)


def test_a_plan_cannot_be_edited_under_a_kernel():
    plan = ps.plan_launches([5, 9], chunk_size=4)
    for array in (plan.blocks, plan.offsets, plan.launches[0].offsets):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 7


def test_callbacks_really_do_the_work_and_are_recorded():
    flat = np.ones(14)

    def scale(tensor_id, chunk_id, ptr_offset, size, factors):
        flat[ptr_offset : ptr_offset + size] *= factors[tensor_id]

    plan = ps.plan_launches([5, 9], chunk_size=4, max_chunks=2)
    with ps.record(observe=True) as trace:
        ps.multi_tensor_apply_with_callback(
            plan, lambda launcher, _: launcher.launch(scale, [2, 3])
        )
    assert flat.tolist() == [2] * 5 + [3] * 9
    assert trace.plans == [plan]
    assert trace.events[0].kernel == "scale"


def test_model_shapes_hold_parameters_only():
    counts = {"resnet50": 25_557_032, "gpt2": 124_439_808, "all-MiniLM-L6-v2": 22_713_216}
    for name, published in counts.items():
        assert sum(np.prod(shape) for shape in ps.model_shapes(name).values()) == published
    with pytest.raises(ps.InvalidArgument, match="resnet50"):
        ps.model_shapes("../resnet")

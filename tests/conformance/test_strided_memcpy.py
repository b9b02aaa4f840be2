import itertools
import math

import numpy as np
import pytest

import phisim as ps
from phisim.mechanisms.strided_memcpy import Loop, innermost_as_run, walk
from tests.conformance.outcomes import assert_every_kind_has_a_test

RECORDING = "strided_memcpy.json"


def test_no_kind_is_left_out(all_cases):
    assert_every_kind_has_a_test(all_cases, globals())


def positions(box, strides, start):
    indices = itertools.product(*map(range, box))
    return [start + sum(i * s for i, s in zip(index, strides, strict=True)) for index in indices]


def test_strided_memcpy(case, target, tally):
    src = ps.tensor(np.arange(case["src_len"], dtype="int32"), target)
    dst = ps.tensor(np.full(case["dst_len"], -1, "int32"), target)
    box = case["dst_dim"]
    reads = positions(box, case["src_stride"], case["src_start"])
    writes = positions(box, case["dst_stride"], case["dst_start"])

    def run():
        strides = {"src_strides": case["src_stride"], "dst_strides": case["dst_stride"]}
        starts = {"src_start": case["src_start"], "dst_start": case["dst_start"]}
        with ps.record() as trace:
            ps.strided_memcpy(dst, src, box=box, **strides, **starts)
        return trace.of(ps.events.Copy)[0]

    if max(reads, default=0) >= max(case["src_len"], 1) or max(writes, default=0) >= max(
        case["dst_len"], 1
    ):
        with pytest.raises(ps.OutOfRange):
            run()
        tally.departed("quirk 23: the innermost strides are followed")
    elif len(set(writes)) < len(writes):
        with pytest.raises(ps.InvalidArgument, match="overlaps itself"):
            run()
        tally.departed("a destination that overlaps itself is refused")
    elif box and box[-1] > 1 and (case["src_stride"][-1], case["dst_stride"][-1]) != (1, 1):
        assert "Paddle" in run().note
        expected = np.full(case["dst_len"], -1)
        expected[writes] = reads
        assert dst.numpy().tolist() == expected.tolist()
        tally.departed("quirk 23: the innermost strides are followed")
    else:
        assert run().walks[0].runs().tolist() == case["copies"]
        assert dst.numpy().tolist() == case["dst"]
        axes = zip(box, case["src_stride"], case["dst_stride"], strict=True)
        loops, nbytes = innermost_as_run([Loop(n, 4 * s, 4 * d) for n, s, d in axes], 4)
        runs = walk(loops, 4 * case["src_start"], 4 * case["dst_start"])
        assert [[*run, nbytes] for run in runs] == case["copies"]
        tally.same()


def test_numel_copy_with_axis(case, target, tally):
    src_dims, dst_dims, axis = case["src_dims"], case["dst_dims"], case["axis"]
    if "error" in case or src_dims[axis + 1 :] != dst_dims[axis + 1 :]:
        with pytest.raises(ps.InvalidArgument):
            ps.plan_copy_with_axis(src_dims, dst_dims, axis)
        return (
            tally.same() if "error" in case else tally.departed("quirk 24: later axes must match")
        )

    # The recorded call is the middle input of a concat whose other inputs hold the filler.
    before = case["dst_start"] // math.prod(dst_dims[axis + 1 :])
    after = dst_dims[axis] - src_dims[axis] - before
    fillers = [
        np.full([*src_dims[:axis], n, *src_dims[axis + 1 :]], -1, "int32") for n in (before, after)
    ]
    src = np.arange(math.prod(src_dims), dtype="int32").reshape(src_dims)
    inputs = [ps.tensor(x, target) for x in (fillers[0], src, fillers[1])]
    with ps.record() as trace:
        result = ps.concat(inputs, axis)
    assert trace.plans[1].runs().tolist() == case["copies"]
    assert result.numpy().ravel().tolist() == case["dst"]
    return tally.same()

"""Public bug reports, each restated as a minimal input with its right result."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import phisim as ps

MIB = 2**20


@ps.functor
def increment(x):
    return {"x": x + 1}


def incremented(lengths, target, **limits):
    xs = [ps.tensor(np.zeros(length, "float32"), target) for length in lengths]
    with ps.record() as trace:
        ps.multi_tensor_apply(increment, xs, **limits)
    assert all((x.numpy() == 1).all() for x in xs)
    return [launch.grid for launch in trace.plans[0].launches]


def test_pytorch_100701_a_trailing_empty_tensor(target):
    assert incremented([6, 3, 0], target) == [2]
    (problem,) = ps.audit_launches([6, 3, 0]).problems
    assert "nothing at all is launched" in problem.message


def test_pytorch_94865_nothing_but_empty_tensors(target):
    assert incremented([0] * 1000, target) == []


def test_transformer_engine_3202_an_empty_tensor_in_the_last_slot(target):
    lengths = [1] * 35 + [0] + [1] * 20
    assert incremented(lengths, target, max_tensors=36) == [35, 20]
    (problem,) = ps.audit_launches(lengths, max_tensors=36).problems
    assert (problem.kind, problem.tensor_id) == ("table_overrun", 36)


def test_deepspeed_7640_a_size_beyond_int32():
    with ps.record() as trace:
        audit = ps.audit_launches([2**31])
    assert (audit.plan.block_count, trace.events) == (32_768, [])
    assert [problem.kind for problem in audit.problems] == ["int32_overflow"]


@pytest.mark.parametrize(("align_size", "start"), [(256, 256), (1, 6)])
def test_deepspeed_2700_an_odd_size_misaligns_the_rest(target, align_size, start):
    arrays = [np.arange(3), np.arange(512 * 512).reshape(512, 512) % 100]
    inputs = [ps.tensor(array, target, dtype="bfloat16") for array in arrays]
    _, views = ps.coalesce(
        inputs, align_size=None if target.alignment == align_size else align_size
    )
    assert views[1].offset == start
    ps.multi_tensor_apply(increment, views)
    ps.validate(views, [array + 1 for array in arrays], rtol=0, atol=0)


def test_paddle_44795_a_tensor_leaves_its_fused_buffer():
    dev = ps.device("sim")
    _, views = ps.coalesce([ps.empty(4, "float32", dev, name) for name in "abc"])
    views[0].reset_holder(dev.allocate(1000))
    with pytest.raises(
        ps.InvalidArgument, match=r"'b'.* follow 'a'.*chunk 4 \+ 0x100.*chunk 3 \+ 0x100"
    ):
        ps.check_memory_continue(views)


def test_pytorch_189961_equal_but_gapped_strides(target):
    src, dst = ps.tensor(np.ones(20, "float32"), target), ps.tensor(np.zeros(20, "float32"), target)
    ps.copy(dst[::2], src[::2])
    assert dst.numpy().tolist() == [1, 0] * 10


def test_cupy_10172_a_negative_stride_on_export():
    array = np.arange(12, dtype="uint32").reshape(3, 4).T[::-1]
    x = ps.wrap(array)
    assert x.strides == (-1, 4)
    for exported in (x.numpy(), np.from_dlpack(x)):
        assert (exported.strides, exported.tolist()) == (array.strides, array.tolist())


def test_numpy_1673_a_new_axis_of_size_one(cpu_target):
    src, dst = as_strided(np.arange(5), (1, 5), (0, 8)), np.zeros((1, 5), "int64")
    with ps.record() as trace:
        ps.copy(dst, src)
    assert (len(trace.plans[0]), dst.tolist()) == (1, [[0, 1, 2, 3, 4]])


def test_paddle_45119_who_changed_the_version(target):
    a = ps.empty(5, "float32", target)
    view = a[0:2]
    with ps.record() as trace:
        ps.fill(a[4], 1.0)
    assert a.version == view.version == 1
    assert trace.of(ps.events.VersionChange)[0].source.code == "ps.fill(a[4], 1.0)"


def test_pytorch_35901_out_of_memory_with_half_the_device_free():
    dev = ps.device("sim", capacity=64 * MIB)
    dev.allocate(64 * MIB)
    quarters = {name: dev.allocate(16 * MIB, name) for name in "abcd"}
    del quarters["a"], quarters["c"]
    with pytest.raises(
        ps.ResourceExhausted, match=r"32 MiB is free.*hole is 16 MiB.*'b'.*'d'"
    ) as caught:
        dev.allocate(32 * MIB)
    report = caught.value.report
    assert (report.requested, report.free_total, report.largest_hole) == (
        32 * MIB,
        32 * MIB,
        16 * MIB,
    )
    assert [pin.name for pin in report.pins] == ["b", "d"]


def test_paddle_78466_no_float16_kernel_on_the_cpu():
    with pytest.raises(ps.NotFound, match=r"\(CPU, NCHW, float16\).*float32, float64"):
        ps.explain_dispatch("abs", ps.empty(2, "float16"), registry="paddle")


def test_paddle_16487_lengths_where_offsets_belong():
    x = ps.empty((14, 2)).set_lod([[5, 5, 4]])
    for use in (x.check_lod, x.sequence_lengths, lambda: x.lod_element(0, 0)):
        with pytest.raises(ps.InvalidArgument, match=r"\[\[0, 5, 10, 14\]\]"):
            use()


def test_paddle_10855_a_two_level_lod():
    x = ps.tensor(np.arange(8), lod=[[0, 2, 4], [0, 3, 6, 7, 8]])
    assert x.sequence_lengths() == [[2, 2], [3, 3, 1, 1]]
    assert x.sequence(1).numpy().tolist() == [6, 7]
    assert "2 groups, of lengths [3, 3] and [1, 1]" in ps.show(x).caption(0)

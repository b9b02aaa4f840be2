import numpy as np
import pytest

import phisim as ps
from phisim import dispatch

pytestmark = pytest.mark.usefixtures("scratch_kernels")


def copies_in(trace):
    return [(event.sources[0].place, event.dst.place) for event in trace.of(ps.events.Copy)]


def test_every_built_in_call_goes_through_the_registry():
    x = ps.tensor(np.ones((2, 2)), "sim")
    with ps.record() as trace:
        ps.copy(x, ps.contiguous(x.T))
        ps.fill(ps.concat([x, x]), 0)
        ps.check_memory_continue(ps.coalesce([x])[1])
        ps.optim.SGD([x], max_grad_norm=1).step([x])
    decisions = [event.decision for event in trace.of(ps.events.Dispatch)]
    assert [decision.name for decision in decisions] == [
        *("contiguous", "strided_copy", "concat", "fill", "coalesce_tensor", "fill"),
        *("check_memory_continue", "l2_norms", "sgd"),
    ]
    for decision in decisions:
        assert decision.kernel == ("GPU", "ALL_LAYOUT", "float64")
        assert decision.kernel in dispatch.phisim_registry().keys(decision.name)


def test_a_cpu_only_kernel_really_falls_back():
    @ps.register_kernel("cumsum", "CPU", dtypes="float64", writes="out")
    def cumsum(context, out, x, axis):
        assert context.place == out.place == x.place == "cpu"
        assert out.is_contiguous
        np.cumsum(x.numpy(), axis, out=out.numpy())
        return out, ps.tensor(x.numpy().sum())

    dev = ps.device("sim")
    array = np.arange(6.0).reshape(2, 3)
    x, buffer = ps.tensor(array, dev), ps.tensor(np.zeros((3, 2)), dev)
    out = buffer.T
    with ps.record() as trace:
        same, total = ps.call_kernel("cumsum", out, x, axis=1)
    ps.validate([out, total], [array.cumsum(1), np.array(15.0)], exact=True)
    assert same is out
    assert total.place is dev
    assert (buffer.version, x.version) == (1, 0)
    assert trace.events[0].decision.fell_back_to_cpu
    down, up = ("sim", "cpu"), ("cpu", "sim")
    assert copies_in(trace) == [("sim", "sim"), down, down, ("cpu", "cpu"), up, up]

    with (
        dispatch.flags(enable_api_kernel_fallback=False),
        pytest.raises(ps.NotFound, match="fallback"),
    ):
        ps.call_kernel("cumsum", out, x, axis=1)


@pytest.mark.parametrize("place", ["xpu", "pinned", "custom:npu"])
def test_built_in_kernels_are_staged_and_written_back(place):
    def train(place):
        params = [ps.tensor(np.arange(6.0).reshape(2, 3), place).T]
        optimizer = ps.optim.AdamW(params, lr=0.1)
        for _ in range(2):
            optimizer.step([ps.tensor(np.arange(6.0).reshape(3, 2), place)])
        return params[0]

    with ps.record() as trace:
        result = train(place)
    ps.validate(result, train("cpu"), exact=True)
    assert (result.place, result.version) == (place, 2)
    assert (place, "sim" if place == "pinned" else "cpu") in copies_in(trace)


def test_gpudnn_is_preferred_until_one_tensor_rules_it_out():
    for backend in ("GPUDNN", "GPU"):
        ps.register_kernel("conv", backend, dtypes="float32")(lambda context, *xs, b=backend: b)
    ps.register_kernel("conv", "GPU", dtypes="float64")(lambda context, *xs: "GPU")
    x, plain = ps.empty(2, place="sim"), ps.empty(2, place="sim")
    plain.use_gpudnn = False
    assert ps.call_kernel("conv", x, ps.empty(2)) == "GPUDNN"
    assert ps.call_kernel("conv", plain, x) == "GPU"
    assert ps.call_kernel("conv", ps.SelectedRows([0], x, 4), x) == "GPU"
    assert ps.call_kernel("conv", ps.DistTensor(x, [4]), x) == "GPUDNN"
    assert ps.call_kernel("conv", ps.empty(2, "float64", "sim")) == "GPU"


def test_a_custom_place_switches_the_current_device_but_explaining_does_not():
    ps.register_kernel("where", "CUSTOM")(
        lambda context, *xs: (context.place, [x.place for x in xs])
    )
    first, second = ps.empty(1, place="custom:mlu:1"), ps.empty(1, place="custom:mlu:2")
    decision = ps.explain_dispatch("where", first, second)
    assert [lookup.key.backend for lookup in decision.lookups] == ["custom:mlu"] * 2 + ["CUSTOM"]
    assert decision.parsed.codes[0] > 9
    assert decision.parsed.backend_bits & 0b1000  # GPUDNN
    assert (decision.device_switch, dispatch.current_device("custom:mlu")) == (
        "custom:mlu:2",
        "custom:mlu",
    )

    assert ps.call_kernel("where", first, second) == ("custom:mlu:2", ["custom:mlu:2"] * 2)
    assert dispatch.current_device("custom:mlu") == "custom:mlu:2"


def test_overrides_beat_the_inputs():
    x = ps.empty(2, "float32")
    decision = ps.explain_dispatch("abs", x, backend="sim", layout="NHWC", dtype="int64")
    assert (decision.key, decision.parsed.overridden) == (
        ("GPU", "NHWC", "int64"),
        ("backend", "layout", "dtype"),
    )
    undefined = ps.explain_dispatch(
        "abs", x, backend="UNDEFINED", layout="ALL_LAYOUT", dtype="undefined"
    )
    assert undefined.key == ("CPU", "NCHW", "float32")


def test_only_the_first_of_a_list_makes_the_key_but_all_are_prepared():
    ps.register_kernel("places")(lambda context, xs, absent, n: [x.place for x in xs])
    xs = [ps.empty(1), ps.empty(1, "float64", "sim")]
    assert dispatch.parse_key(xs, [], None, 3).key == ("CPU", "NCHW", "float32")
    assert ps.call_kernel("places", xs, None, 3) == ["cpu", "cpu"]


def test_a_pinned_input_is_repointed_at_its_copy():
    ps.register_kernel("touch", "GPU")(lambda context, x: None)
    x = ps.tensor([1.0], "pinned")
    ps.call_kernel("touch", x)
    assert (x.place, x.numpy().tolist()) == ("sim", [1])


def test_other_kinds_move_whole():
    ps.register_kernel("parts")(
        lambda context, a, b, c: [
            a.indices.place,
            a.values.place,
            b.tensors[1].place,
            c.holder.place,
        ]
    )
    x, i = ps.empty(2, place="sim"), ps.empty(2, "int64", "sim")
    kinds = ps.SparseCooTensor(i, x, [4]), ps.TensorArray([x, x]), ps.StringTensor(["a"], "sim")
    assert ps.call_kernel("parts", *kinds, dtype="float32") == ["cpu"] * 4


def test_a_written_argument_is_written_back_through_a_layout_change_and_never_cast():
    @ps.register_kernel("mark", input_layout="NHWC", transform_dtype=True, writes=["x"])
    def mark(context, x):
        ps.fill(x[..., 1], 1)
        ps.fill(x[..., 2], 2)

    x = ps.tensor(np.zeros((1, 3, 2, 2)))
    ps.call_kernel("mark", x)
    assert (x.numpy()[0, :, 1, 0].tolist(), x.layout, x.version) == ([0, 1, 2], "NCHW", 1)
    with pytest.raises(ps.InvalidArgument, match="never converted"):
        ps.call_kernel("mark", x, dtype="float32")


def test_a_kernel_may_allocate_its_output():
    @ps.register_kernel("ones_like", writes=["out"])
    def ones_like(context, out, x):
        out.mutable_data(context.place, x.dtype, shape=x.shape)
        ps.fill(out, 1)

    for place in ("cpu", "sim"):
        out = ps.DenseTensor()
        ps.call_kernel("ones_like", out, ps.empty(2, place=place))
        assert (out.place, out.numpy().tolist()) == (place, [1, 1])


def test_a_kernel_cannot_write_what_it_did_not_declare():
    ps.register_kernel("sneak", writes=["out"])(lambda context, out, x: ps.fill(x, 0))
    array = np.ones(4)
    with pytest.raises(ps.InvalidArgument, match="read-only"):
        ps.call_kernel("sneak", np.ones(4), array)
    with pytest.raises(ps.InvalidArgument, match="overlaps"):
        ps.call_kernel("sneak", array[1:], array[:3])
    assert array.all()


def test_a_kernel_for_one_layout_cannot_be_found_and_the_error_says_why():
    ps.register_kernel("picky", "CPU", "NCHW", "float32")(lambda context, x: None)
    with pytest.raises(ps.NotFound, match="ALL_LAYOUT") as caught:
        ps.call_kernel("picky", ps.empty(1))
    assert "ignores the key's layout" in str(caught.value)


def test_paddles_registry_is_searched_for_real():
    x = ps.empty((2, 2)).T
    assert ps.explain_dispatch("transpose", x, registry="paddle").is_stride_kernel
    assert [t.kind for t in ps.explain_dispatch("matmul", x, x).transforms] == ["contiguous"] * 2
    with pytest.raises(ps.NotFound, match="Did you mean 'matmul'"):
        ps.explain_dispatch("matmull", x)


@pytest.mark.parametrize(
    "call",
    [
        lambda: ps.register_kernel("fill"),
        lambda: ps.register_kernel("op", backend="TPU"),
        lambda: ps.register_kernel("op", dtypes=["real"]),
        lambda: ps.register_kernel("op", writes=["y"])(lambda context, x: None),
        lambda: ps.call_kernel("fill", ps.empty(1)),
        lambda: ps.explain_dispatch(ps.empty(1)),
        lambda: ps.explain_dispatch("abs", registry="torch"),
    ],
)
def test_bad_input(call):
    with pytest.raises(ps.InvalidArgument):
        call()


def add_to_the_copy(y):
    y.numpy()[...] += 1


def add_to_the_copy_and_fill_a_part(y):
    np.asarray(y)[...] += 1
    ps.fill(y[:1], 5)


def write_a_copy_of_the_result(y):
    result = ps.empty(2, place=y.place)
    result.numpy()[...] = 12345
    return {"result": result}


@pytest.mark.usefixtures("scratch_kernels")
@pytest.mark.parametrize(
    "body", [add_to_the_copy, add_to_the_copy_and_fill_a_part, write_a_copy_of_the_result]
)
@pytest.mark.parametrize(("backend", "place"), [("GPU", "sim"), ("XPU", "xpu")])
def test_a_kernel_cannot_lose_a_write_in_silence(backend, place, body):
    ps.register_kernel("bump", backend, writes=["y"])(lambda context, y: body(y))
    with pytest.raises(ps.InvalidArgument, match=r"is a copy.*ps\.copy"):
        ps.call_kernel("bump", ps.tensor([1.0, 2.0], place))


@pytest.mark.usefixtures("scratch_kernels")
def test_a_kernel_may_work_in_its_copies_and_write_them_back():
    @ps.register_kernel("descend", "GPU", "STRIDED", writes=["y"])
    def descend(context, x, y):
        step, weights = x.numpy(), y.numpy()
        step *= 2
        weights -= step
        ps.copy(y, weights.clip(0))
        y.set_lod([[0, 2]])

    y = ps.tensor([9.0, 5.0, 0.0], "sim")[::-2]
    ps.call_kernel("descend", ps.tensor([1.0, 2.0], "sim"), y)
    assert (y.numpy().tolist(), y.version, y.lod) == ([0, 5], 1, [[0, 2]])


@pytest.mark.usefixtures("scratch_kernels")
def test_results_in_a_dict_come_back_from_a_fallback():
    ps.register_kernel("named")(lambda context, x: {"sum": ps.tensor(x.numpy() + 1)})
    x = ps.tensor([1.0], ps.device("sim"))
    assert ps.call_kernel("named", x)["sum"].place is x.place

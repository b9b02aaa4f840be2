"""Other libraries' arrays, in place and with no copy."""

import copy
import gc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import phisim as ps
from phisim import dtypes


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    def __dlpack__(self):
        raise NotImplementedError


@pytest.mark.parametrize("dtype", dtypes.ALL)
def test_a_round_trip_through_dlpack_copies_nothing(dtype):
    array = np.arange(12).astype(dtypes.named(dtype)).reshape(3, 4)[::-1, 1::2]
    x = ps.wrap(OnlyDLPack(ps.wrap(array)))
    assert (x.address, x.dtype, x.strides) == (array.ctypes.data, array.dtype, (-4, 2))
    ps.fill(x, 1)
    assert (array == 1).all()


def test_a_wrapped_arrays_holder_is_its_root_buffer():
    array = np.zeros(10)
    left, right = ps.wrap(array[:3]), ps.wrap(array[6:][::-1])
    assert left.holder is right.holder
    assert (left.holder.size, right.offset) == (80, 72)
    x = ps.empty(4)
    assert ps.wrap(x.numpy()[1:]).holder is x.holder


def test_a_wrapper_keeps_the_array_alive():
    x = ps.wrap(np.arange(100_000.0)[::-1])
    gc.collect()
    np.ones(100_000)
    assert x.numpy()[0] == 99_999


SHARING_CALLS = {
    "index": lambda x: x[:],
    "slice": lambda x: x.slice(0, 2),
    "as_strided": lambda x: x.as_strided(2, 1),
    "copy": copy.copy,
    "share_data_with": lambda x: ps.DenseTensor().share_data_with(x),
    "share_data_no_check_with": lambda x: ps.DenseTensor().share_data_no_check_with(x),
    "share_buffer_with": lambda x: ps.DenseTensor(shape=2).share_buffer_with(x),
    "reset_holder": lambda x: ps.empty(2).reset_holder(x.move_memory_holder()),
    "check_memory_continue": lambda x: ps.check_memory_continue([x], align_size=8),
    "numpy": lambda x: x.numpy(),
    "dlpack": OnlyDLPack,
}


@pytest.mark.parametrize("share", SHARING_CALLS.values(), ids=SHARING_CALLS)
def test_read_only_survives_every_sharing_call(share):
    root = np.ones(4)
    writable, locked = ps.wrap(root), root[:]
    locked.flags.writeable = False
    assert ps.wrap(locked).is_shared_buffer_with(writable)
    with pytest.raises(ps.InvalidArgument, match="read-only"):
        ps.fill(share(ps.wrap(locked)), 0)
    assert root.all()


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(2, ">f4"), "byte-swapped"),
        (np.ma.masked_array([1.0]), "mask"),
        (np.zeros(17, "u1")[1:].view("f8"), "misaligned"),
        (np.zeros(3, "c8,f4")["f0"], "not whole"),
        (np.zeros(2, object), "no dtype"),
        (np.zeros((1,) * 10), "rank 10"),
        (as_strided(np.zeros(4), (100,), (8,))[50:], "reaches bytes"),
        ([1, 2], "ps.tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arrays_that_are_not_plain_memory_are_refused(array, cause):
    for use in (ps.wrap, lambda x: ps.l2_norms([x])):
        with pytest.raises(ps.Error, match=cause):
            use(array)


def test_device_memory_is_not_lent_to_the_host():
    with pytest.raises(BufferError, match="sim"):
        np.from_dlpack(ps.empty(2, place="sim"))


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "float16", "bfloat16", "float32", "complex64"]
)
def test_pytorch_both_ways(torch, dtype):
    tensor = torch.zeros(3, 4, dtype=getattr(torch, dtype))
    x = ps.wrap(tensor.T[1:])
    assert x.holder is ps.wrap(tensor[2]).holder
    ps.fill(x, 1)
    assert tensor.bool().tolist() == [[False, True, True, True]] * 3
    back = torch.from_dlpack(x)
    assert (back.data_ptr(), back.stride(), back.dtype) == (x.address, (1, 4), tensor.dtype)


def test_pytorch_is_not_handed_negative_strides(torch):
    with pytest.raises(BufferError, match="contiguous"):
        torch.from_dlpack(ps.tensor([1, 2, 3])[::-1])


def test_the_address_is_reread_after_pytorch_resizes(torch):
    tensor = torch.zeros(4)
    x = ps.wrap(tensor)
    view = x[2:]
    ps.fill(view, 1)
    tensor.resize_(1_000_000)
    ps.fill(view, 2)
    assert x.address == tensor.data_ptr()
    assert tensor[:4].tolist() == [0, 0, 2, 2]
    tensor.untyped_storage().resize_(0)
    for stale in (view, tensor):
        with pytest.raises(ps.PreconditionNotMet):
            ps.fill(stale, 3)


def test_pytorch_cannot_move_memory_under_an_exported_array(torch):
    tensor = torch.ones(4)
    exported = ps.wrap(tensor).numpy()
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(1_000_000)
    assert exported.tolist() == [1] * 4


def test_a_wrapped_parameter_follows_its_module(torch):
    layer = torch.nn.Linear(2, 2)
    x, optimizer = ps.wrap(layer.weight), ps.optim.SGD(layer.parameters())
    layer.double()
    ps.fill(x, 3)
    assert (x.dtype, layer.weight.tolist()) == (np.float64, [[3, 3], [3, 3]])
    with pytest.raises(ps.PreconditionNotMet, match="new optimizer"):
        optimizer.step([torch.ones_like(p) for p in layer.parameters()])


@pytest.mark.parametrize("through", [lambda t: t, ps.wrap, lambda t: ps.wrap(t).slice(0, 1)])
def test_autograd_hears_of_a_raw_write(torch, through):
    weight = torch.nn.Parameter(torch.ones(3))
    loss = (weight * weight).sum()
    ps.fill(through(weight), 5)
    assert weight._version == 1
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_pytorch_tensors_without_plain_values_are_refused(torch):
    conjugated = torch.ones(2, dtype=torch.complex64).conj()
    exotic = torch.empty(2, dtype=torch.bits8)
    for tensor in (
        conjugated,
        conjugated.imag,
        torch.eye(2).to_sparse(),
        torch.ones(2, device="meta"),
        exotic,
    ):
        with pytest.raises(ps.InvalidArgument):
            ps.wrap(tensor)


@pytest.mark.parametrize("dtype", ["bool", "int32", "float16", "bfloat16", "float64", "complex64"])
def test_paddle_both_ways(paddle, dtype):
    tensor = paddle.zeros([3, 4], dtype)
    x = ps.wrap(tensor[1:, 2:])
    assert x.holder is ps.wrap(tensor).holder
    ps.fill(x, 1)
    assert tensor.astype("bool").numpy().sum(axis=1).tolist() == [0, 2, 2]
    assert tensor.inplace_version == 1
    assert paddle.from_dlpack(x).data_ptr() == x.address


def test_a_paddle_parameter_is_updated_in_place_and_outlives_its_layer(paddle):
    layer = paddle.nn.Linear(300, 300)
    before, view = layer.weight.numpy(), ps.wrap(layer.weight)[:]
    layer(paddle.ones([1, 300])).sum().backward()
    ps.optim.SGD(layer.parameters(), lr=0.5).step()
    np.testing.assert_array_equal(layer.weight.numpy(), before - 0.5)
    layer.weight._clear_data()
    with pytest.raises(ps.InvalidArgument, match="no memory"):
        ps.wrap(layer.weight)
    paddle.ones([300, 300])
    np.testing.assert_array_equal(view.numpy(), before - 0.5)


def test_arrays_of_one_layout_share_their_cached_plans_whoever_owns_them():
    arrays = [np.ones((2, 3)), np.ones((2, 5))]
    with ps.record() as trace:
        ps.concat(arrays, 1)
        ps.concat([ps.tensor(array) for array in arrays], 1)
    first, *_, last = trace.of(ps.events.Copy)
    assert first.walks is last.walks


@pytest.mark.parametrize("dtype", dtypes.FLOAT8)
def test_float8_is_copied_as_pytorch_copies_it(torch, target, dtype):
    tensor = torch.arange(256, dtype=torch.uint8).view(getattr(torch, dtype)).reshape(8, 32)
    with ps.record() as trace:
        x = ps.contiguous(ps.tensor(tensor, target).T)
        joined = ps.concat([ps.coalesce([x])[1][0], x])
    assert joined.numpy().tobytes() == tensor.T.contiguous().view(torch.uint8).numpy().tobytes() * 2
    assert ps.show(trace, "walk").steps
    assert torch.from_dlpack(ps.contiguous(tensor.T)).dtype == tensor.dtype
    ps.validate(x, tensor.T, exact=True)
    with pytest.raises(ps.Error, match=dtype):
        ps.l2_norms([x])


def without_memory(torch):
    from torch._subclasses.fake_tensor import FakeTensorMode

    class Wrapper(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *arguments, **keywords):
            raise NotImplementedError

    with FakeTensorMode():
        fakes = [torch.ones(30), torch.ones(30)[5:], torch.nn.Parameter(torch.ones(30)[5:])]
    freed = torch.ones(30)[5:]
    freed.untyped_storage().resize_(0)
    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (25,), (1,), 5)
    return [*fakes, freed, wrapper, torch._efficientzerotensor(30)[5:]]


@pytest.mark.parametrize(
    "use", [ps.wrap, ps.tensor, lambda t: ps.l2_norms([t]), lambda t: ps.fill(t, 0)]
)
def test_pytorch_tensors_with_no_memory_are_refused(torch, use):
    for tensor in without_memory(torch):
        with pytest.raises(ps.Error, match="memory"):
            use(tensor)


@pytest.mark.parametrize(
    "look",
    [
        lambda t: ps.validate(t, np.ones(4)),
        lambda t: ps.validate(np.ones(4), ps.wrap(t)),
        lambda t: ps.tensor(t, dtype="float64"),
        lambda t: np.array(ps.wrap(t)),
        lambda t: ps.show(ps.wrap(t)).html(),
        lambda t: ps.explain_arrays([t]),
        lambda t: ps.optim.SGD([t]).state_dict(),
    ],
)
def test_looking_at_a_pytorch_tensor_changes_nothing(torch, look):
    tensor = torch.ones(4)
    with ps.record():
        look(tensor)
    assert tensor._version == 0
    assert tensor.resize_(10)[:4].tolist() == [1] * 4

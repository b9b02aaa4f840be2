import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

import phisim as ps
from tests.layouts import shapes


@given(data=st.data(), shape=shapes(4).filter(lambda shape: len(shape) < 6))
def test_indexing_and_transposing_match_numpy(target, data, shape):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    x = view = ps.tensor(array, target, name="x")
    for _ in range(2):
        key = data.draw(basic_indices(array.shape, allow_newaxis=True, max_dims=7))
        array, view = np.asarray(array[key]), view[key]
        order = data.draw(st.permutations(range(array.ndim)))
        array, view = array.transpose(order), view.transpose(order)
    assert np.array_equal(view.numpy(), array)
    assert view.shape == array.shape
    assert view.holder is x.holder
    assert view.version_counter is x.version_counter


@given(data=st.data(), shape=shapes(3).filter(len), size=st.integers(1, 6))
def test_split_and_chunk_cut_the_axis_asked_for(data, shape, size):
    array = np.arange(np.prod(shape)).reshape(shape).T
    axis = data.draw(st.integers(-array.ndim, array.ndim - 1))
    pieces = ps.wrap(array).split(size, axis)
    expected = np.split(array, range(size, array.shape[axis], size), axis)
    assert [piece.numpy().tolist() for piece in pieces] == [part.tolist() for part in expected]
    chunks = ps.wrap(array).chunk(size, axis)
    assert len(chunks) <= size
    assert np.array_equal(np.concatenate([chunk.numpy() for chunk in chunks], axis), array)


def test_numpy_is_a_view_on_the_cpu_and_a_copy_from_a_device():
    for place, expected in (("cpu", 9), ("sim", 1)):
        x = ps.tensor([1], place)
        x.numpy()[0] = 9
        assert np.asarray(x)[0] == expected


def test_mutable_data_with_a_stream_keeps_only_that_streams_holder():
    dev = ps.device("sim")
    side, x = dev.stream(), ps.empty(4, "float32", dev)
    first = x.mutable_data(dev, stream=dev.default_stream)
    assert first == x.address
    second = x.mutable_data("sim", "int32", stream=side)
    assert second != first
    assert x.mutable_data(stream=side) == second
    assert [chunk.stream for chunk in dev.pool.chunks] == [0, 1]


def test_the_memory_descriptor_is_stored_and_switches_the_layout():
    x = ps.empty((2, 8))
    assert x.mem_desc == {}
    x.set_mem_desc({"format": "nChw8c"})
    assert (x.mem_desc, x.layout) == ({"format": "nChw8c"}, "ONEDNN")
    assert ps.dispatch.parse_key(x).key.layout == "ONEDNN"
    other = ps.empty(2)
    other.storage_properties = {"device": "npu"}
    with pytest.raises(ps.InvalidArgument, match="storage properties"):
        other.set_mem_desc({})
    assert other.layout == "NCHW"


def test_a_version_is_32_bits_wide():
    x = ps.empty(1)
    x.version_counter.writes = 2**32 - 1
    x.bump_version()
    assert x.version == 0


BAD_CALLS = {
    "rank 10": (lambda x: x.resize((1,) * 10), ps.InvalidArgument),
    "zero chunks": (lambda x: x.chunk(0), ps.InvalidArgument),
    "split axis": (lambda x: x.split(1, axis=2), ps.InvalidArgument),
    "null holder": (lambda x: x.reset_holder(None), ps.InvalidArgument),
    "small holder": (
        lambda x: x.reset_holder_with_type(ps.empty(6).holder, "float64"),
        ps.InvalidArgument,
    ),
    "negative dims": (
        lambda x: x.mutable_data(dtype="int8", shape=(-1, -3)),
        ps.PreconditionNotMet,
    ),
    "out of memory": (lambda x: x.mutable_data(shape=10**6), ps.ResourceExhausted),
    "stream on the cpu": (
        lambda x: x.mutable_data("cpu", stream=x.place.stream()),
        ps.PreconditionNotMet,
    ),
    "foreign stream": (
        lambda x: x.holder.record_stream(ps.device("sim").stream()),
        ps.InvalidArgument,
    ),
    "dtype": (lambda x: x.set_type("float128x"), ps.InvalidArgument),
    "object dtype": (lambda x: x.set_type(object), ps.InvalidArgument),
    "layout": (lambda x: x.set_layout("CHW"), ps.InvalidArgument),
    "index": (lambda x: x[2], ps.OutOfRange),
    "too many indices": (lambda x: x[0, 0, 0], ps.OutOfRange),
    "fancy index": (lambda x: x[[0, 1]], ps.InvalidArgument),
    "zero step": (lambda x: x[::0], ps.InvalidArgument),
    "assignment": (lambda x: x.__setitem__(0, 1), ps.InvalidArgument),
    "axes": (lambda x: x.transpose(0, 0), ps.InvalidArgument),
    "past the holder": (lambda x: x.as_strided(65, 1), ps.OutOfRange),
    "before the holder": (lambda x: x.as_strided(2, -1), ps.OutOfRange),
    "misaligned view": (lambda x: x.as_strided(2, 1, byte_offset=2), ps.InvalidArgument),
    "huge strides": (lambda x: x.as_strided((2, 2), (2**62, -(2**62))), ps.InvalidArgument),
    "share an array": (lambda x: x.share_data_with(np.zeros(2)), ps.InvalidArgument),
    "flat lod": (lambda x: x.set_lod([0, 2]), ps.InvalidArgument),
    "pickle": (pickle.dumps, ps.InvalidArgument),
    "deepcopy": (copy.deepcopy, ps.InvalidArgument),
}


@pytest.mark.parametrize(("call", "error"), BAD_CALLS.values(), ids=BAD_CALLS)
def test_a_failed_call_leaves_the_tensor_as_it_was(call, error):
    array = np.arange(6, dtype="float32").reshape(2, 3)
    x = ps.tensor(array, ps.device("sim", capacity=1024))
    before = x.info(), x.meta
    with pytest.raises(error):
        call(x)
    assert (x.info(), x.meta) == before
    assert np.array_equal(x.numpy(), array)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x.set_offset(20),
        lambda x: x.set_offset(1),
        lambda x: x.set_strides([5]),
        lambda x: x.set_strides([-1]),
        lambda x: x.set_type("complex128"),
        lambda x: x.resize(5),
        lambda x: x.resize(-1),
        lambda x: x.clear(),
        lambda x: x.move_memory_holder(),
        lambda x: x.share_buffer_with(ps.empty(1)),
    ],
)
def test_unsound_metadata_is_refused_when_the_memory_is_used(spoil):
    x = ps.empty(4)
    ps.fill(x, 0)  # So that a cached region has to be thrown away.
    spoil(x)
    for use in (x.numpy, lambda: ps.fill(x, 1), lambda: ps.l2_norms([x]), lambda: x[0]):
        with pytest.raises(ps.Error):
            use()


def test_an_empty_lod_level_is_refused():
    with pytest.raises(ps.InvalidArgument, match="is empty"):
        ps.DenseTensor(lod=[[]]).num_elements(0)


def test_tensor_takes_whatever_numpy_can_read():
    swapped, field = np.arange(3, dtype=">i4"), np.ones(3, "i1,f4")["f1"]
    assert ps.tensor(swapped).numpy().tolist() == [0, 1, 2]
    assert ps.tensor(field).numpy().tolist() == [1, 1, 1]
    assert ps.tensor(2.5, dtype="bfloat16").shape == ()
    for bad in ([[1], [2, 3]], ["a"], None, np.ma.masked_array([1.0])):
        with pytest.raises(ps.InvalidArgument):
            ps.tensor(bad)

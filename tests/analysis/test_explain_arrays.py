import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phisim as ps


@st.composite
def views(draw):
    """Arguments for a view of any dtype, with any strides, that stays inside 64 KiB."""
    itemsize = draw(st.sampled_from([1, 2, 4, 8]))
    step = draw(st.sampled_from([itemsize, itemsize, 1]))  # A step of 1 misaligns it.
    shape = draw(st.lists(st.sampled_from([0, 1, 2, 3, 5, 20, 30]), max_size=3))
    strides = [step * draw(st.integers(-25, 25)) for _ in shape]
    return (
        shape,
        f"{draw(st.sampled_from('<>'))}u{itemsize}",
        2**15 + step * draw(st.integers(0, 40)),
        strides,
    )


@given(views(), views())
def test_the_overlap_is_exactly_the_bytes_that_writing_both_would_hit(first, second):
    buffer = np.zeros(2**16, np.uint8)
    arrays = [np.ndarray(shape, dtype, buffer, *rest) for shape, dtype, *rest in (first, second)]
    hit = []
    for array in arrays:
        buffer[:] = 0
        array[...] = np.iinfo(array.dtype).max
        hit.append(buffer > 0)
    expected = np.flatnonzero(hit[0] & hit[1]).tolist()
    found = ps.explain_arrays(arrays).overlaps
    assert len(found) == bool(expected)
    for overlap in found:
        assert [byte for pair in overlap.ranges for byte in range(*pair)] == expected
        assert overlap.nbytes == len(expected)


RECORDS = np.dtype([("flag", "u1"), ("x", "f4")])
ODD_ARRAYS = {
    "big-endian": np.zeros(6, ">f4"),
    "datetime": np.zeros(6, "datetime64[s]"),
    "timedelta": np.zeros(6, "timedelta64[ms]"),
    "records": np.zeros(6, RECORDS),
    "field": np.zeros(6, RECORDS)["x"],
    "misaligned": np.zeros(49, "u1")[1:].view("f8"),
    "masked": np.ma.masked_equal(np.arange(6), 2),
    "text": np.array(list("abcdef"), "U3"),
    "bytes": np.zeros(6, "S7"),
    "strings": np.array(list("abcdef"), "T"),
    "objects": np.zeros(6, object),
    "long double": np.zeros(6, np.longdouble),
    "float8": np.zeros(6, ml_dtypes.float8_e4m3fn),
    "int4": np.zeros(6, ml_dtypes.int4),
    "ten axes": np.zeros((6, *[1] * 9)),
}


def check_slices_of(array, itemsize):
    report = ps.explain_arrays({"head": array[:4], "tail": array[2:], "last": array[5:]})
    assert [(each.names, each.nbytes) for each in report.overlaps] == [
        (("head", "tail"), 2 * itemsize),
        (("tail", "last"), itemsize),
    ]
    assert "head and tail overlap" in repr(report)
    for subject in (report, array, array[:0]):
        assert ps.show(subject).html()


@pytest.mark.parametrize("name", ODD_ARRAYS)
def test_any_numpy_array_is_explained(name):
    check_slices_of(ODD_ARRAYS[name], ODD_ARRAYS[name].itemsize)


@pytest.mark.filterwarnings("ignore")
def test_tensors_that_no_kernel_takes_are_explained(torch, paddle):
    for tensor in (
        torch.zeros(6, dtype=torch.float8_e5m2),
        torch.zeros(6, dtype=torch.complex32),
        torch.zeros(6, dtype=torch.complex64).conj(),
        torch.quantize_per_tensor(torch.zeros(6), 1.0, 0, torch.qint8),
        paddle.zeros([6]).astype("float8_e4m3fn"),
    ):
        check_slices_of(tensor, tensor.element_size())
    for tensor in (torch.zeros(6, device="meta"), torch.eye(2).to_sparse()):
        with pytest.raises(ps.InvalidArgument):
            ps.explain_arrays([tensor])


def test_fields_of_records_share_no_byte_and_have_no_copy():
    records = np.zeros(6, RECORDS)
    report = ps.explain_arrays([records["flag"], records["x"], records["x"][::-1]])
    assert ([each.names for each in report.overlaps], report.first_copy) == ([("t1", "t2")], None)
    with pytest.raises(ps.InvalidArgument, match="copy would refuse"):
        report.copy_cost(1, 2)


def test_interleaved_arrays_share_a_buffer_but_no_byte():
    matrix = np.zeros((1000, 300))
    report = ps.explain_arrays([*matrix.T, np.zeros(3)])
    assert (len(report.shared[0]), report.overlaps, report.flat) == (300, [], None)


@pytest.mark.parametrize("leaver", [None, 0, 1, 2])
@pytest.mark.parametrize("is_reversed", [False, True])
def test_which_array_has_left_a_flat_buffer(target, leaver, is_reversed):
    _, slots = ps.coalesce([ps.empty(n, place=target, name=f"g{n}") for n in (5, 100, 9)])
    expected = {} if leaver is None else {slots[leaver].name: slots[leaver].offset}
    if leaver is not None:
        slots[leaver] = ps.tensor(slots[leaver], target, slots[leaver].name)
    flat = ps.explain_arrays(slots[::-1] if is_reversed else slots).flat
    assert (flat.is_whole, flat.vacated) == (leaver is None, expected)


def test_arrays_that_were_never_flat_are_not_said_to_have_left():
    buffer = np.zeros(10)
    assert ps.explain_arrays([np.zeros(3), np.zeros(3)]).flat is None
    assert ps.explain_arrays([ps.empty(3, place="sim") for _ in range(2)]).flat is None
    assert "not back to back" in ps.explain_arrays([buffer[:2], buffer[3:5]]).flat.verdict()
    assert "without t2" in ps.explain_arrays([buffer[:5], buffer[5:], np.zeros(2)]).flat.verdict()


def test_the_cost_of_a_copy_is_that_of_the_copy_that_would_run():
    matrix = np.arange(90_000.0).reshape(300, 300)
    arrays = {"a": matrix, "b": np.zeros((300, 300)).T, "mirror": matrix[::-1], "row": matrix[0]}
    report = ps.explain_arrays(arrays)
    assert not arrays["b"].any()
    with ps.record() as trace:
        ps.copy(arrays["b"], matrix)
    assert report.first_copy.walk == report.copy_cost("b", "a").walk == trace.plans[0]
    assert [report.copy_cost(dst, "a").needs_temporary for dst in ("b", "mirror", 0)] == [
        False,
        True,
        False,
    ]
    with pytest.raises(ps.InvalidArgument, match=r"float64\[300\]"):
        report.copy_cost("row", "a")
    assert [scene.view for scene in ps.show(arrays).scenes] == ["Tensors", "Stride walk"]


def test_sharing_is_seen_across_libraries(torch, paddle):
    array = np.zeros(12, "float32")
    tensor = torch.from_numpy(array[4:])
    others = {"array": array[:6], "torch": tensor, "paddle": paddle.from_dlpack(tensor[4:])}
    report = ps.explain_arrays({**others, "clone": tensor.clone()})
    assert report.shared == [list(others)]
    assert [(o.names, o.ranges.tolist()) for o in report.overlaps] == [
        (("array", "torch"), [[16, 24]]),
        (("torch", "paddle"), [[32, 48]]),
    ]
    assert "array and torch overlap in 8 B" in ps.show(others).caption(0)


def test_a_pytorch_parameter_that_left_its_flat_vector(torch):
    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Linear(3, 2))
    utils = torch.nn.utils
    utils.vector_to_parameters(utils.parameters_to_vector(model.parameters()), model.parameters())
    assert ps.explain_arrays(model).flat.is_whole
    model[0].bias.data = model[0].bias.data * 2
    assert ps.show(model).caption(0).startswith("0.bias has left the flat buffer")


def test_paddle_views(paddle):
    flat = paddle.zeros([10])
    assert ps.explain_arrays([flat[:4], flat[4:]]).flat.is_whole
    assert ps.explain_arrays([flat[:5], flat[4:]]).overlaps[0].nbytes == 4


@pytest.mark.gpu
def test_cupy_views():
    cupy = pytest.importorskip("cupy")
    if not cupy.is_available():
        pytest.skip("CuPy finds no GPU")
    flat = cupy.zeros(10, "float32")
    assert ps.explain_arrays([flat[:4], flat[4:]]).flat.is_whole
    assert ps.explain_arrays([flat[::2], flat[4:]]).overlaps[0].nbytes == 12


def test_a_report_and_its_view_keep_no_array_alive():
    array = np.zeros(8)
    alive = weakref.ref(array)
    report = ps.explain_arrays([array[:4], array[2:6]])
    view = ps.show(report)
    del array
    gc.collect()
    assert (alive(), len(report.overlaps), view.steps) == (None, 1, 1)


def test_two_arrays_outside_a_list_get_advice():
    with pytest.raises(ps.InvalidArgument, match="put them in a list"):
        ps.show(np.zeros(2), np.zeros(2))

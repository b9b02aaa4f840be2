import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phisim as ps
from phisim import dtypes
from tests.layouts import bytes_named_by, layouts, random_bytes, shapes


@given(data=st.data(), dtype=st.sampled_from(dtypes.NUMBERS), count=st.integers(1, 4))
def test_the_fused_buffer_is_the_inputs_and_zero_padding(target, data, dtype, count):
    ps.tensor(np.full(20_000, 255, "uint8"), target)  # Leftovers, for the padding to overwrite.
    expected, inputs = b"", []
    for seed in range(count):
        layout = data.draw(layouts(data.draw(shapes(3).filter(all)), may_broadcast=True))
        buffer = random_bytes(layout.size, dtype, seed)
        inputs.append(layout.of(ps.tensor(buffer, target)))
        expected += layout.of(buffer).tobytes()
        expected += bytes(-len(expected) % target.alignment)
    with ps.record() as trace:
        fused, views = ps.coalesce(inputs)

    assert fused.numpy().tobytes() == expected
    assert [view.numpy().tobytes() for view in views] == [x.numpy().tobytes() for x in inputs]
    written = [byte for event in trace.of(ps.events.Copy) for byte in bytes_named_by(event)[1]]
    assert sorted(written) == list(range(fused.address, fused.address + len(expected)))
    flat = ps.check_memory_continue(views)
    assert (flat.holder, flat.shape, flat.offset) == (fused.holder, fused.shape, 0)


@pytest.mark.parametrize(
    ("place", "alignment"), [("cpu", 4096), ("sim", 256), ("pinned", 256), ("xpu", 64)]
)
def test_each_place_has_its_alignment(place, alignment):
    assert (
        ps.coalesce([ps.empty(1, place=place), ps.empty(1, place=place)])[1][1].offset == alignment
    )


def test_rebinding_repoints_the_inputs_and_frees_their_old_memory():
    dev = ps.device("sim")
    xs = [ps.tensor(np.arange(6.0).reshape(2, 3), dev).T, ps.tensor([7.0], dev)]
    fused, _ = ps.coalesce(xs, rebind=True)
    assert dev.stats.allocated == fused.nbytes
    assert xs[0].numpy().tolist() == [[0, 3], [1, 4], [2, 5]]
    ps.fill(ps.check_memory_continue(xs), 9)
    assert xs[1].numpy().tolist() == [9]


def test_a_constant_needs_only_dims():
    xs = [ps.DenseTensor(shape=(2, 2)), ps.DenseTensor(shape=3)]
    fused, _ = ps.coalesce(xs, rebind=True, constant=2, place="sim")
    assert set(fused.numpy().tolist()) == {2}
    assert (xs[1].place, xs[1].offset) == ("sim", 256)


def test_another_packing_needs_its_align_size():
    _, views = ps.coalesce([np.ones(3), np.ones(3)], align_size=256)
    with pytest.raises(ps.InvalidArgument, match="align_size"):
        ps.check_memory_continue(views)
    assert ps.check_memory_continue(views, align_size=256).shape == (64,)


def test_neighbours_in_two_holders_are_not_one_buffer():
    dev = ps.device("sim", chunk_size=512)
    second, first = ps.empty(64, place=dev), ps.empty(64, place=dev)
    assert first.address + 256 == second.address
    with pytest.raises(ps.InvalidArgument, match="another holder"):
        ps.check_memory_continue([first, second])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ps.coalesce([x, ps.empty(2, "float64")], rebind=True),
        lambda x: ps.coalesce([x, ps.empty(2, place="sim")], rebind=True),
        lambda x: ps.coalesce([x, np.ones(2, "float32")], rebind=True),
        lambda x: ps.coalesce([x, x], rebind=True),
        lambda x: ps.coalesce([x, ps.DenseTensor(shape=2)], rebind=True),
        lambda x: ps.coalesce(x),
        lambda x: ps.check_memory_continue([]),
        lambda x: ps.check_memory_continue([x[::2]], align_size=1),
    ],
)
def test_bad_input_changes_nothing(call):
    x = ps.empty(4)
    before = x.info(), x.meta
    with pytest.raises(ps.Error):
        call(x)
    assert (x.info(), x.meta) == before

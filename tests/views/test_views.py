import gc
import io
import json
import re
import weakref
import xml.etree.ElementTree as ElementTree
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import phisim as ps
from phisim.analysis import walk_order
from phisim.views import of_trace
from phisim.views.later import POSTER
from phisim.views.of_trace import VIEWS
from phisim.views.text import at
from phisim.views.view import View
from tests.layouts import layouts, shapes
from tests.workloads import HOSTILE_NAMES, caught, every_event, odd_subjects, recorded

ODD = odd_subjects()


def captions(view):
    return [view.caption(step) for step in range(view.steps)]


def svg_texts(view, **options):
    root = ElementTree.fromstring(view.picture("svg", **options))
    return [node.text for node in root.iter("{http://www.w3.org/2000/svg}text")]


def header(document):
    raw = zlib.decompress(document, wbits=-15)
    return json.loads(raw[4 : 4 + int.from_bytes(raw[:4], "little")])


def hold_fewer_pictures(monkeypatch):
    """The trace of 2,000 tensors has 4,000 walks, and its first 300 have every length."""
    monkeypatch.setattr(of_trace, "LIMITS", of_trace.LIMITS._replace(pictures=300))


@pytest.mark.slow
@pytest.mark.parametrize("name", ODD)
def test_every_edge_gives_a_picture_and_a_caption(name, monkeypatch):
    hold_fewer_pictures(monkeypatch)
    view = ps.show(ODD[name])
    assert len(header(view.document())["scenes"]) == len(view.scenes)
    for scene in {scene.view: scene for scene in view.scenes}.values():
        alone = View([scene])
        assert all(alone.caption(step).endswith(".") for step in {0, scene.steps // 2, -1})
        image = Image.open(io.BytesIO(alone.picture()))
        assert image.height < 720
        assert len(image.convert("RGB").crop((0, 34, 960, 34 + scene.height)).getcolors(10**6)) > 2
    assert "0x" not in repr(view)


def test_the_memory_view_tells_the_pools_story():
    dev = ps.device("sim", capacity=1024, chunk_size=1024)
    with ps.record() as trace:
        first = dev.allocate(1, "w1")
        second = dev.allocate(300, "w2")
        first.record_stream(dev.stream())
        del first
        caught(lambda: dev.allocate(512, "w3"))
        dev.synchronize()
        del second
        dev.pool.release()
    assert captions(ps.show(trace, "memory")) == [
        "Nothing is allocated, and nothing is reserved.",
        "No hole is large enough, so the pool reserves chunk 0, of 1,024 B, from the device.",
        (
            "w1 needs 1 B, rounded to 256 B. Best fit is the 1,024 B hole in chunk 0; it takes the"
            " high end."
        ),
        (
            "w2 needs 300 B, rounded to 512 B. Best fit is the 768 B hole in chunk 0; it takes the"
            " high end."
        ),
        "w1 is freed, but another stream may still be using it, so its 256 B must wait.",
        (
            "Out of memory: w3 needs 512 B. 256 B is free in total, and the largest hole is 256 B."
            " The holes are pinned by w2 and w1."
        ),
        (
            "Every stream has finished its work. Blocks that waited for it are reclaimed at the"
            " next allocation."
        ),
        (
            "w2 is freed. Its 512 B merge with the free space beside them into a 768 B hole in"
            " chunk 0."
        ),
        "The stream is done with w1, so its 256 B become part of a 1,024 B hole in chunk 0.",
        "Chunk 0 is idle, so the pool gives its 1,024 B back to the device.",
    ]
    assert "512 B allocated, 1,024 B reserved" in svg_texts(ps.show(trace, "memory"), step=4)


def test_the_launch_view_works_out_each_block():
    view = ps.show(ps.plan_launches([8, 4, 8, 13], chunk_size=8, max_tensors=2))
    assert view.caption(4).startswith(
        "Launch 1, block 2: tensor 3, chunk 1, offset 20 + 1 x 8 = 28, 5 of 8 elements."
    )
    assert "its 2 tensor slots are full" in view.caption(1)
    assert "never run" in ps.show(ps.audit_launches([6, 3, 0])).caption(-1)


def test_the_walk_view_works_out_each_run():
    view = ps.show(ps.plan_copy((2, 3, 3), src_strides=(12, 4, 1)))
    assert (
        view.caption(5) == "Index (1, 2, 0): 1 x 12 + 2 x 4 + 0 x 1 = element 20. "
        "Copy 3 elements to element 15 of the destination."
    )


def test_the_other_views_name_causes():
    trace = every_event()
    line = next(
        e.source.line for e in trace.of(ps.events.TensorChange) if e.action == "mutable_data"
    )
    assert f"it was reallocated on line {line}" in ps.show(trace, "coalescing", index=-1).caption(
        -1
    )
    decision = ps.explain_dispatch("adam", ps.empty(1, "float64", "sim"), use_strided=False)
    assert "No GPUDNN kernel for float64; trying GPU." in captions(ps.show(decision))
    a = ps.empty(24, name="a")
    sharing = recorded(lambda: ps.DenseTensor(name="b").share_data_with(a[12:]))
    assert ps.show(sharing, "tensors").caption(-1) == "b now shares a[12:]'s holder from byte 48."
    assert "no two tensors" in ps.show([a[::2], a[1::2]]).caption(0)
    assert "overlap in 8 B: bytes 16 to 24" in ps.show([a[:6], a[4:]]).caption(0)


@given(
    data=st.data(),
    shape=shapes(4, 9).filter(all),
    strategy=st.sampled_from(["rows", "merged", "tiled"]),
)
def test_the_run_drawn_for_an_element_is_the_one_that_moves_it(data, shape, strategy):
    src, dst = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    walk = ps.plan_copy(shape, src.strides, dst.strides, 16, strategy)
    indices = np.array(list(np.ndindex(shape)), np.int64)
    runs = walk.runs()[walk_order.runs_of(walk, indices)]
    into_run = indices @ np.array(dst.strides, np.int64) * 16 - runs[:, 1]
    assert ((into_run >= 0) & (into_run < runs[:, 2])).all()
    firsts = walk_order.first_indices(walk, np.arange(len(walk)))
    assert np.array_equal(firsts @ np.array(src.strides, np.int64) * 16, walk.runs()[:, 0])


def test_the_cache_model_shows_why_tiles_help():
    def lines(strategy):
        walk = ps.plan_copy((64, 64), (1, 64), strategy=strategy)
        return int(walk_order.lines_loaded(walk, np.array([len(walk) - 1]), 40)[0][0])

    assert (lines("merged"), lines("tiled")) == (64 * 64 + 256, 2 * 256)


def test_a_billion_element_walk_has_no_more_marks_than_a_million():
    def marks(side):
        scene = ps.show(ps.plan_copy((side, side), (1, side), strategy="tiled")).scene
        return sum(layer.count for panel in scene.panels for layer in panel.layers())

    assert marks(2**15) <= 1.1 * marks(2**10)


def test_a_tensor_keeps_its_colour_in_every_view():
    def colours(view):
        layers = view.scene.layers()
        boxes = [
            (layer, i) for layer in layers if layer.style.kind == "box" for i in range(layer.count)
        ]
        spoken_of = [
            (layer, i) for layer, i in boxes if any(t and t[i] for t in (layer.label, layer.hover))
        ]
        return {int(at(layer.color, i)) for layer, i in spoken_of} & set(range(8))

    dev = ps.device("sim")
    with ps.record() as trace:
        x = ps.empty(9, place=dev, name="a tensor of one colour")
        ps.l2_norms([x])
    found = [colours(view) for view in (ps.show(x), ps.show([x[1:]]), ps.show(trace, "launches"))]
    assert len(found[0]) == 1
    assert found == [found[0]] * 3


@pytest.mark.slow
@pytest.mark.parametrize("name", [*HOSTILE_NAMES, "\0\ud800\n" + "x" * 10**5], ids=range(5))
def test_a_name_stays_text_in_every_output(name, tmp_path):
    every_event(name).save(tmp_path / "run.phisim")
    trace = ps.load(tmp_path / "run.phisim")
    for view in VIEWS:
        for suffix in ("html", "png", "svg", "pdf") if view == "memory" else ("svg",):
            ps.show(trace, view).save(tmp_path / f"{view}.{suffix}")
        ElementTree.parse(tmp_path / f"{view}.svg")
    if name in HOSTILE_NAMES:
        x = ps.tensor([1], name=name)
        assert any(name in text for text in svg_texts(ps.show(x)))
        page = ps.show(x).html()
        assert "<img" not in page
        assert page.count("</script>") == 1


def test_a_page_holds_no_path_no_link_and_no_large_tensors_values():
    with ps.record() as trace:
        ps.tensor(np.full(257, 31336.0) + 1)
        ps.tensor(np.full(256, 4241.0) + 1)
    view = ps.show(trace)
    content = view.html() + json.dumps(header(view.document()))
    assert "4242.0" in content
    assert "31337.0" not in content
    assert str(Path(__file__).parent) not in content
    assert not re.search(r"https?:", content)


def test_things_display_themselves_with_a_still_and_their_repr():
    dev, x = ps.device("sim"), ps.empty(3)
    subjects = [
        x,
        dev,
        dev.pool,
        ps.plan_copy(3),
        ps.plan_launches([3]),
        ps.audit_launches([3]),
        ps.explain_dispatch("abs", x),
        every_event(),
    ]
    for subject in subjects:
        data, _ = subject._repr_mimebundle_()
        assert data.keys() == {
            "text/plain",
            "image/png",
            "application/vnd.jupyter.widget-view+json",
        }
        assert data["text/plain"] == repr(subject)


def test_a_kept_view_keeps_no_tensor_alive():
    array = np.ones(4)
    alive = weakref.ref(array)
    gc.disable()
    try:
        view = ps.show(ps.wrap(array))
        del array
        assert (alive(), view.steps) == (None, 1)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "call",
    [
        lambda: ps.show(3),
        lambda: ps.show([1]),
        lambda: ps.show(ps.Trace(), "heap"),
        lambda: ps.show(ps.Trace(), "walk"),
        lambda: ps.show(ps.empty(1), "walk"),
        lambda: ps.show(every_event(), "walk", index=999),
        lambda: ps.show(ps.empty(1)).save("x.jpg"),
        lambda: ps.show(ps.empty(1)).save("x.png", step=5),
        lambda: ps.show(ps.empty(1)).save("x.png", theme="blue"),
        lambda: ps.show(ps.empty(1)).save("no/such/folder.png"),
    ],
)
def test_bad_input(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ps.Error):
        call()
    assert not list(tmp_path.iterdir())


def test_a_planners_row_opens_the_rank_that_it_describes_and_every_other_is_there():
    plan = ps.plan_model("gpt2", shards=4, presets=["paddle"])
    view = ps.show(plan)
    rows = next(layer for layer in view.scene.page.layers() if layer.hover)
    for number, row in enumerate(plan.rows):
        launches, audit = (view.scenes[k] for k in rows.opens[rows.group == number][:2])
        assert launches.title.startswith(row.name)
        assert f" {row.most_launches_on_a_rank} launch" in launches.summary
        assert "In Paddle's loop (1 of" in audit.captions[audit.poster]
        assert set(rows.opens_at) == {POSTER}
    titles = [scene.title for scene in view.scenes if scene.view == "Launches"]
    assert [re.search(r"rank (\d)", title)[1] for title in titles] == list("0123") * len(plan.rows)


def test_a_trace_names_the_optimizer_that_ran():
    trace = recorded(lambda: ps.optim.AdamW([np.ones(3)]).step([np.ones(3)]))
    assert ps.show(trace, "launches").scene.title.startswith("adamw on cpu")


def test_a_walk_that_a_trace_puts_before_its_holder_is_drawn_there():
    with ps.record() as trace:
        ps.tensor(np.float32([1, 2, 3]))
    (copy,) = trace.of(ps.events.Copy)
    moved = replace(copy, sources=(copy.sources[0]._replace(offset=-256),))
    assert b"-64" in ps.show(ps.Trace([moved]), "walk").picture("svg").replace(
        "\u2212".encode(), b"-"
    )

"""Every part of every call can be opened, and opens its own picture."""

import re
import subprocess
import sys

import numpy as np
import pytest

import phisim as ps
from phisim.course.demo import training_step
from phisim.course.demo_tour import tour_of
from phisim.views import of_analysis, of_trace
from phisim.views.later import POSTER, Later
from phisim.views.scenes.timeline import KINDS, LANES
from phisim.views.text import at
from phisim.views.widget import Player
from tests.views.test_views import captions, header, svg_texts
from tests.workloads import caught, every_event, recorded

TAB_OF_WORD = {word: tab for tab, word, _ in LANES.values()}


def boxes(view):
    """(call, the word on the box, the scene that it opens, the step) for the list's boxes."""
    for layer in view.scene.page.layers():
        if layer.hover and np.ndim(layer.opens):
            rows = (layer.y - min(view.scene.page.layers()[0].y)) // 26
            for i in range(layer.count):
                call = int(at(layer.start, i) + rows[i])
                yield call, layer.label[i], view.scenes[layer.opens[i]], int(layer.opens_at[i])


def many_copies(count=70):
    with ps.record() as trace:
        xs = [ps.tensor(np.full((2, 3), i, "float32"), "sim", f"x{i}") for i in range(count)]
        ps.coalesce([x.T for x in xs])
    return trace


@pytest.mark.parametrize("make", [every_event, many_copies])
def test_each_call_has_a_box_for_each_part_and_it_opens_that_calls_picture(make):
    trace = make()
    view = ps.show(trace)
    call_of = np.searchsorted(view.scene.moments, range(len(trace.events)), "right") - 1
    found = set()
    for call, word, scene, step in boxes(view):
        assert scene.view == TAB_OF_WORD[word]
        assert call in call_of[scene.events if step == POSTER else [scene.moments[step]]]
        found.add((call, scene.view))
    lanes = [KINDS[type(event)][0] for event in trace.events]
    assert found == {
        (c, LANES[lane][0]) for c, lane in zip(call_of, lanes, strict=True) if lane >= 0
    }
    for kind in (ps.events.Copy, ps.events.Dispatch, ps.events.Apply, ps.events.Allocate):
        calls = [c for c, event in zip(call_of, trace.events, strict=True) if type(event) is kind]
        if kind in (ps.events.Copy, ps.events.Dispatch):  # A packing has a second for its padding.
            packings = (c for c, tab in found if tab == "Coalescing" and calls.count(c) == 2)
            for call in list(packings):
                assert "1 packing" in view.caption(call)
                calls.remove(call)
        assert len(set(calls)) == len(calls)
    titles = [(scene.view, scene.title) for scene in view.scenes]
    assert len(set(titles)) == len(titles)


def test_calls_on_one_line_get_a_row_each_and_every_walk_is_there():
    view = ps.show(many_copies())
    assert [caption.rpartition(" ")[2] for caption in captions(view)[:70]] == [
        f"x{i}." for i in range(70)
    ]
    walks = [scene for call, word, scene, _ in boxes(view) if word == "walk" and call < 70]
    assert [scene.title.split(":")[0] for scene in walks] == [f"source to x{i}" for i in range(70)]
    assert sum(".T to fused" in scene.title for scene in view.scenes) == 70
    pages = [scene for scene in view.scenes if scene.view == "Tensors"]
    assert sum(scene.steps for scene in pages) == 141


@pytest.mark.parametrize("place", ["sim", "cpu", "xpu"])
@pytest.mark.parametrize("options", [{}, {"rebind": True}, {"rebind": True, "constant": 1}])
def test_a_packing_is_one_call_and_the_next_on_its_line_is_another(place, options):
    xs = [ps.tensor(np.ones(3 + i, "float32"), place, f"x{i}") for i in range(3)]
    with ps.record() as trace:
        kept = [ps.coalesce(xs, name=name, **options) for name in ("first", "second")]
    view = ps.show(trace)
    assert [each.rpartition(" ")[2] for each in captions(view)] == [f"{x.name}." for x, _ in kept]
    assert all("1 packing" in each for each in captions(view))


def test_a_packings_boxes_open_its_data_and_its_padding_is_in_the_menu():
    xs = [ps.tensor(np.ones(3 + i, "float32"), "sim", f"x{i}") for i in range(3)]
    view = ps.show(recorded(lambda: ps.coalesce(xs, rebind=True)))
    opened = {word: (scene, step) for call, word, scene, step in boxes(view) if call == 0}
    assert re.match(r"x\d to fused", opened["walk"][0].title)
    assert opened["dispatch"][0].title.startswith("coalesce_tensor")
    scene, step = opened["tensors"]
    assert scene.captions[step].startswith("x2 now shares fused's holder")
    assert [scene.view for scene in view.scenes].count("Stride walk") == 6
    assert any(scene.title.startswith("fill") for scene in view.scenes)


def test_the_tensors_view_has_every_change():
    x = ps.empty(450, name="x")
    view = ps.show(recorded(lambda: [x[i] for i in range(450)]), "tensors")
    told = [scene.captions[step] for scene in view.scenes for step in range(scene.steps)]
    assert [caption.split()[0] for caption in told] == [f"x[{i}]" for i in range(450)]
    assert not any("ps.show" in note for scene in view.scenes for note, _ in scene.notes)


def test_a_later_page_of_changes_has_the_versions_of_the_earlier_ones():
    x, y = ps.empty(2, name="x"), ps.empty(2, name="y")
    trace = recorded(lambda: [ps.fill(x if i < 150 else y, 0) for i in range(210)])
    texts = " ".join(svg_texts(ps.show(trace, "tensors", index=200), step=0))
    # Counters are numbered across pictures, and a long number leaves room only for "v".
    assert re.findall(r": (?:version |v)(\d+)", texts) == ["150", "51"]


def test_equal_calls_share_a_picture_and_others_do_not():
    x, y = ps.tensor(np.ones((20, 30)), name="x"), ps.empty((30, 20), "float64", name="y")

    def sizes(repeats):
        view = ps.show(recorded(lambda: [ps.copy(y, x.T) for _ in range(repeats)]), "walk")
        return len(view.scenes), len(view.scene.events)

    assert (sizes(1), sizes(300)) == ((1, 1), (1, 300))
    rows = [x[0], x[1]]
    rows[0].name = rows[1].name = "row"
    assert len(ps.show(recorded(lambda: list(map(ps.tensor, rows))), "walk").scenes) == 2


def test_a_still_makes_only_the_scene_that_it_shows():
    view = ps.show(many_copies(), "walk")
    assert view.picture()
    assert sum(not isinstance(item, Later) for item in view.scenes.items) == 1


def test_a_notebook_is_sent_each_scene_of_a_large_view_when_it_asks(monkeypatch):
    view = ps.show(many_copies())
    widget, sent = Player(view), []
    monkeypatch.setattr(widget, "send", lambda content, buffers: sent.append((content, buffers)))
    number = header(widget.document)["waiting"][5]
    stand_in = header(widget.document)["scenes"][number]
    widget._handle_custom_msg({"scene": number}, [])
    ((content, (document,)),) = sent
    (scene,) = header(document)["scenes"]
    assert (content, scene["title"]) == ({"scene": number}, stand_in["title"])
    assert len(scene["panels"]) > len(stand_in["panels"])
    assert header(Player(ps.show(every_event())).document)["waiting"] == []


def test_past_a_limit_a_box_says_so_and_opens_no_other_calls_picture(monkeypatch):
    monkeypatch.setattr(of_trace, "LIMITS", of_trace.Limits(pictures=4, changes=200, pools=1))
    with ps.record() as trace:
        xs = [ps.tensor([i], ps.device("sim") if i < 2 else "sim", f"x{i}") for i in range(210)]
        ps.contiguous(ps.concat(xs[2:6])[::-1])
    opened = {(call, word): scene.title for call, word, scene, _ in boxes(ps.show(trace))}
    assert opened[0, "walk"].startswith("source to x0:")
    last_copy = max(call for call, word in opened if word == "walk")
    assert opened[last_copy, "walk"].startswith("shape (4,), merged, 4 runs")
    assert opened[9, "walk"] == "211 more pictures, past the limit"
    assert opened[1, "memory"] == "2 more pools, past the limit"
    assert opened[205, "tensors"] == "13 more changes, past the limit"


def test_the_timeline_marks_peaks_and_failures_and_opens_on_the_last_failure():
    view = ps.show(every_event())
    marks = {label.split(":")[0]: (kind, step) for step, kind, label in view.scene.landmarks}
    for label, kind, words in [
        ("Peak on sim", "peak", "1 allocation"),
        ("The continuity check fails", "failure", "1 continuity check"),
        ("Out of memory", "failure", "1 failed allocation, for big"),
    ]:
        assert marks[label][0] == kind
        assert words in view.caption(marks[label][1])
    assert view.scene.poster == marks["Out of memory"][1]
    assert [kind for kind, _ in marks.values()].count("problem") == 1  # The skipped step.


def test_each_view_opens_on_the_call_with_the_most_to_tell():
    trace = training_step("tiny", ps.device("sim")).trace
    titles = {name: ps.show(trace, name).scene.title for name in of_trace.VIEWS if name != "ranks"}
    assert titles["walk"].startswith("dw1 to fused: shape (4, 6), merged, 24 runs")
    assert titles["launches"].startswith("adamw")
    assert titles["dispatch"].startswith("adamw")
    assert titles["coalescing"].startswith("coalesce")
    assert "gap at input 1" in ps.show(every_event(), "coalescing").scene.title

    roomy, full = ps.device("sim"), ps.device("sim", capacity=256)
    with ps.record() as trace:
        [roomy.allocate(8) for _ in range(5)]
        caught(lambda: full.allocate(512))
    assert ps.show(trace, "memory").caption(-1).startswith("Out of memory")


@pytest.mark.parametrize("reads_first", [True, False])
def test_an_older_tensor_that_only_a_multi_tensor_call_reads_is_shown(reads_first, tmp_path):
    hidden = ps.tensor(np.zeros(5, "float32"), "sim", "hidden")
    saved = hidden[0:2]
    saved.name = "saved"
    calls = [lambda: ps.l2_norms([saved]), lambda: ps.fill(hidden, 1), lambda: ps.l2_norms([saved])]
    recorded(lambda: [call() for call in calls[not reads_first :]]).save(tmp_path / "run")
    trace = ps.load(tmp_path / "run")
    assert "hidden and saved share that counter" in ps.show(trace, "tensors").caption(-1)
    assert sum(len(run.first_seen) for run in trace.of(ps.events.Apply)) == 1


COLOURS = """import sys, phisim as ps
from phisim.views import palette
view = ps.show(ps.load(sys.argv[1]), sys.argv[2])
view.scene
print([palette.color_of(name) for name in ("adamw.v", "dw2", "fused", "b1")])"""


def test_a_tensors_colour_does_not_depend_on_which_view_a_process_makes(tmp_path):
    training_step("tiny", ps.device("sim")).trace.save(tmp_path / "run")
    runs = [[sys.executable, "-c", COLOURS, tmp_path / "run", view] for view in ("trace", "walk")]
    assert subprocess.check_output(runs[0]) == subprocess.check_output(runs[1])


def test_a_plan_has_every_dtype_on_every_rank():
    model = [np.empty((64, 8), "float32"), np.empty((40, 8), "float16")]
    view = ps.show(ps.plan_model(model, 64, presets=["paddle-adam"], sharding="rows"))
    scenes = [scene for scene in view.scenes if scene.view == "Launches"]
    assert [scene.title.split(":")[0] for scene in scenes] == [
        f"paddle-adam, {dtype}, ranks {ranks}"
        for ranks in ("0 to 39", "40 to 63")
        for dtype in ("float32", "float16")
    ]
    assert "for float16 and of the other ranks" in scenes[0].notes[-1][0]
    flat = ps.show(ps.plan_model("gpt2", 64))
    assert len({item.title for item in flat.scenes.items if item.view == "Launches"}) > 160


def test_past_a_plans_limit_the_problems_are_still_there(monkeypatch):
    monkeypatch.setattr(of_analysis, "_MOST_PARTS", 2)
    view = ps.show(ps.plan_model("gpt2", 8))
    assert any(
        "In Paddle's loop (1 of" in scene.captions[scene.poster] for scene in view.scenes[1:3]
    )


@pytest.mark.parametrize(("model", "place"), [("tiny", "sim"), ("tiny", "cpu"), ("other", "sim")])
def test_the_tour_stops_where_its_words_apply(model, place):
    view = tour_of(training_step("tiny", ps.device(place)), model)
    seen = {
        stop.title: (view.scenes[stop.scene].view, view.scenes[stop.scene].captions[stop.step])
        for stop in view.tour
    }
    for title, tab, words in [
        ("1. Tensor storage", "Tensors", "dw1.T is a view of dw1's holder"),
        ("2. Strided copy", "Stride walk", "Copy 1 element"),
        ("3. Coalesced buffers", "Coalescing", "slot"),
        ("4. Multi-tensor launches", "Launches", "Launch 1"),
        ("5. Kernel dispatch", "Dispatch", "The kernel runs"),
        ("Look around", "Trace", "for adamw."),
    ]:
        assert seen[title][0] == tab
        assert words in seen[title][1]
    assert ("1. Storage: the pool" in seen, "At real size" in seen) == (
        place == "sim",
        model != "tiny",
    )

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import phisim as ps
from phisim.course import Question, count_trips, error_from, lines_loaded, predict, read
from phisim.course.stills import keep_only_stills

SIZE = Question(
    "How large is it?",
    why="Because of the padding.",
    answer=4352,
    unit="bytes",
    wrong={4096: "That leaves the padding out."},
    usual="Count again.",
)
PLAN = ps.plan_launches([5, 9], chunk_size=4)


@pytest.mark.parametrize(
    "typed",
    [4352, 4352.0, np.int64(4352), "4352", " 4,352 ", "4 352", "4352 B", "4,352 bytes", "0x1100"],
)
def test_a_number_is_read_as_people_type_it(typed):
    assert predict(SIZE, 4352, guess=typed).is_right


@pytest.mark.parametrize(
    "typed", ["-1, 4", "(-1, 4)", "[-1,4]", "-1 4", "\N{MINUS SIGN}1 and 4", (-1, 4)]
)
def test_a_list_is_read_as_people_type_it(typed):
    assert predict(Question("Strides?"), np.float32([-1, 4]), guess=typed).is_right
    assert not predict(Question("Strides?"), (4, -1), guess=typed).is_right


@pytest.mark.parametrize(
    "typed", ["", "lots", "1, 2", "4 KiB", "2 + 2", "1e3", "9" * 500, "nan", "1/0", "1/2/3"]
)
def test_what_is_no_answer_is_refused_and_reveals_nothing(typed):
    prediction = predict(SIZE, 4352, PLAN)
    with pytest.raises(ps.InvalidArgument, match="Type one number, in bytes"):
        prediction.answer(typed)
    assert (repr(prediction), prediction.view) == ("Predict: How large is it?", None)


def test_nothing_is_given_before_an_answer_and_no_answer_is_taken_after():
    prediction = predict(SIZE, 4352, PLAN)
    with pytest.raises(ps.PreconditionNotMet, match="Commit"):
        prediction.reveal()
    assert repr(prediction.answer(4096)).splitlines()[1:] == [
        "The outcome: 4,352 bytes. You said 4,096.",
        "That leaves the padding out.",
        "Because of the padding.",
    ]
    assert prediction.view.steps == 5
    with pytest.raises(ps.PreconditionNotMet, match="Run the cell again"):
        prediction.answer(4352)


def test_a_vote_is_held_back_and_each_mistake_gets_its_word():
    vote = predict(SIZE, 4352, hold=True).answer(4096).answer(7).answer("4,096").answer(4352)
    assert (vote.is_right, repr(vote).splitlines()[1:]) == (
        None,
        ['4 votes: 2 for "4,096"; 1 for "7"; 1 for "4,352".'],
    )
    assert repr(vote.answer(8).reveal()).splitlines()[3:5] == [
        'For "4,096": That leaves the padding out.',
        'For "7" and "8": Count again.',
    ]


def test_a_vote_says_which_estimates_were_near_enough():
    vote = predict(Question("By what factor?", within=0.1), 1.88, hold=True).answer(2).answer(8)
    assert repr(vote.reveal()).endswith('The outcome: 1.88.\nFor "2": That is close enough.')


@pytest.mark.parametrize("typed", ["15/8", "15 / 8", "1.875x", "1.875 times", "1.875\xd7"])
def test_a_factor_is_read_as_people_type_it(typed):
    assert predict(Question("By what factor?"), 1.875, guess=typed).is_right


def test_too_few_numbers_are_no_answer_if_the_question_says_how_many():
    prediction = predict("middle_shard", (0, 2, 5, 0))
    with pytest.raises(ps.InvalidArgument, match="Type 4 numbers"):
        prediction.answer("2")
    assert prediction.answer("0 2 5 0").is_right
    assert predict("chunk_pieces", (3, 3, 3), guess="3, 2, 2, 2").is_right is False


def test_the_outcome_is_the_cells_own_and_an_explanation_of_another_is_left_out():
    edited = predict(SIZE, 512, guess=512)
    assert edited.is_right
    assert "padding" not in repr(edited)


def test_an_estimate_that_is_near_is_not_called_exact():
    estimate = predict(Question("About how many?", within=0.1), 4352, guess=4096)
    assert repr(estimate).endswith("The outcome: 4,352. You said 4,096, which is close enough.")


def test_a_picture_opens_on_the_step_that_is_asked_for():
    view = predict(SIZE, 4352, ps.show(PLAN, step=-4), guess=1).view
    assert view.scene.poster == 1 != ps.show(PLAN).scene.poster
    with pytest.raises(ps.InvalidArgument, match="step"):
        ps.show(PLAN, step=5)


def test_choices():
    assert predict(Question("Does it fit?"), np.True_, guess="Yes").is_right
    assert not predict(Question("Does it fit?"), False, guess=True).is_right
    with pytest.raises(ps.InvalidArgument, match="one of these: a; b"):
        predict(Question("Which?", choices=["a", "b"]), "a", guess="c")


def test_the_picture_is_of_the_moment_of_asking():
    x = ps.tensor([7, 7], name="x")
    prediction = predict(Question("What is in it?"), x.numpy(), x)
    ps.fill(x, 91)
    assert prediction.answer("7, 7").is_right
    assert b">91<" not in prediction.view.picture("svg")


def test_a_live_output_holds_no_trace_of_the_outcome():
    pytest.importorskip("anywidget")
    from phisim.course.predicting.widget import PredictionWidget

    prediction = predict(SIZE, 4352, PLAN, "the evidence")
    widget = PredictionWidget(prediction)
    data, _ = prediction._repr_mimebundle_()
    del data["application/vnd.jupyter.widget-view+json"]
    sent = json.dumps([data, widget.state])
    assert [each for each in ("352", "padding", "evidence", "img") if each in sent] == []
    assert widget.document == b""


@pytest.mark.parametrize("hold", [False, True])
def test_a_reader_with_no_kernel_gets_the_outcome_folded_unless_it_is_held(monkeypatch, hold):
    shell = SimpleNamespace(parent_header={"content": {"allow_stdin": False}})
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    data, _ = predict(SIZE, 4352, "<b>", hold=hold)._repr_mimebundle_()
    shown, _, folded = data.pop("text/html").partition("</summary>")
    assert "352" not in shown + json.dumps(data)
    assert ("4,352" in folded and "&lt;b&gt;" in folded) is not hold


def test_saving_swaps_a_widget_for_a_hint_once():
    pytest.importorskip("anywidget")
    data, metadata = ps.show(PLAN)._repr_mimebundle_()
    theirs = {"data": {"application/vnd.jupyter.widget-view+json": {}}, "metadata": {}}
    notebook = {"cells": [{"outputs": [{"data": data, "metadata": metadata}, theirs]}, {}]}
    keep_only_stills(notebook)
    keep_only_stills(notebook)
    still, hint, other = notebook["cells"][0]["outputs"]
    assert set(still["data"]) == {"image/png", "text/plain"}
    assert hint["data"]["text/plain"].startswith("Run this cell again")
    assert other["data"]


def test_mistakes_in_a_call_are_named():
    with pytest.raises(ps.InvalidArgument, match="four_blocks"):
        predict("four_block", 3)
    with pytest.raises(ps.InvalidArgument, match="An answer is a number"):
        predict(SIZE, PLAN)
    with pytest.raises(ps.InvalidArgument, match="functions, classes and modules"):
        read(3)
    with pytest.raises(ZeroDivisionError):
        error_from(lambda: 1 / 0)


def test_traffic_is_counted():
    def in_place(a, b):
        a += b
        a[...] = 0

    assert count_trips(in_place, arrays=2).total == 3 + 1
    tiled = ps.plan_copy((64, 64), (1, 64), strategy="tiled")
    assert lines_loaded(tiled, 40) == 2 * 64 * 64 * 4 // 64
    assert lines_loaded(ps.plan_copy((0, 3)), 40) == 0

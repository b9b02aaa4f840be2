"""What every explorer promises."""

import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phisim as ps
from phisim.explore import strides_explorer
from phisim.explore.explorer import recording

WIDGET = "application/vnd.jupyter.widget-view+json"
TYPED = [
    *("", "0", "3", "2, 3", "(2, 3)", "3x2", "1 1", "-1, 4", "0, 1", "4, 0, 2", "0, 0, 0, 0"),
    *("a", "1.5", "9" * 14, "0, " + "9" * 14, "<b>", "1," * 10, "1,024", "0, 2, 2, 5"),
]
NUMBERS = [0, 1, 2, 3, 6, 256, 1024, 4096, -1, 10**12, "", "x"]


def values_of(explorer):
    return {name: control.value for name, control in explorer.controls.items()}


def any_value(control):
    choices = {"switch": [True, False], "number": NUMBERS, "text": TYPED}
    return st.sampled_from(choices.get(control.kind) or control.options)


def all_that_shows(explorer):
    captions = [explorer.view.caption(step) for step in (0, -1)]
    return explorer.verdict, explorer.tone, captions, values_of(explorer)


def fresh_one_like(name, explorer, done):
    """A new explorer that is given only the presses that count, under the roomiest settings."""
    if not done:
        return getattr(ps.explore, name)(**choosable(values_of(explorer)))
    fresh = getattr(ps.explore, name)()
    for label, values in done:
        roomy = {"capacity": 2**26, "chunk_size": 0} if name == "allocator" else {}
        assert fresh.set(**choosable(values | roomy)).press(label).tone != "bad"
    return fresh.set(**choosable(values_of(explorer)))


def choosable(values):
    return {name: value for name, value in values.items() if (name, value) != ("to_free", "")}


@pytest.mark.parametrize("name", ps.explore.__all__)
def test_an_explorer_starts_valid(name):
    explorer = getattr(ps.explore, name)()
    assert explorer.verdict.startswith("Matches NumPy")
    assert explorer.tone == "good"


@pytest.mark.parametrize("name", ps.explore.__all__)
@settings(max_examples=12)
@given(data=st.data())
def test_the_verdict_depends_only_on_the_settings_and_on_what_was_done(name, data):
    explorer, done = getattr(ps.explore, name)(), []
    defaults = values_of(explorer)
    for _ in range(12):
        touched = data.draw(st.sampled_from([*explorer.controls, *explorer.buttons]))
        if control := explorer.controls.get(touched):
            if control.kind != "choice" or control.options:
                explorer.set(**{touched: data.draw(any_value(control))})
        elif touched != "Undo" or done:
            values, was_empty = values_of(explorer), not explorer.script
            if explorer.press(touched).verdict.endswith("was not done."):
                assert explorer.tone == "bad"
            elif touched == "Undo":
                done.pop()
            elif not (touched == "Clear" and was_empty):
                done.append((touched, values))

        # A failure is one that phisim explains, and never a wrong result or a crash.
        error = getattr(ps, explorer.verdict.partition(":")[0], None)
        assert (explorer.tone == "bad") == (error is not None), explorer.verdict
        assert error is not ps.Mismatch
        assert explorer.view.document()
        if explorer.buttons:  # A button's own verdict lasts until the next run.
            explorer.set()
        assert all_that_shows(explorer) == all_that_shows(fresh_one_like(name, explorer, done))
        # Or one illegal setting would hide all that follows.
        if explorer.tone == "bad" and control and touched != "to_free" and data.draw(st.booleans()):
            explorer.set(**{touched: defaults[touched]})


@pytest.mark.parametrize("error", [MemoryError, OverflowError, ValueError, KeyboardInterrupt])
def test_no_exception_leaves_the_old_verdict_or_picture(error, monkeypatch):
    explorer = ps.explore.strides()
    explorer._repr_mimebundle_()
    widget, old_picture = explorer._widget, explorer._widget.document

    def broken(*arguments):
        raise error("no")

    monkeypatch.setattr(strides_explorer, "copy", broken)
    if error is KeyboardInterrupt:
        with pytest.raises(KeyboardInterrupt):
            explorer.set(src_start=0)
    else:
        explorer.set(src_start=0)
    assert (widget.panel["verdict"], widget.panel["tone"]) == (f"{error.__name__}: no.", "bad")
    assert widget.document != old_picture
    assert explorer.view.caption(0).startswith("There is no result")


def test_the_browser_gets_an_answer_even_to_a_request_that_is_out_of_date(monkeypatch):
    explorer, sent = ps.explore.allocator(), []
    explorer._repr_mimebundle_()
    monkeypatch.setattr(explorer._widget, "send", sent.append)
    explorer._widget._handle_custom_msg({"set": {"to_free": "b"}, "ticket": "7"}, [])
    assert sent == [{"ticket": "7"}]
    assert explorer._widget.panel["verdict"].startswith("InvalidArgument: to_free must be one of")


def test_a_setting_that_no_control_could_hold_changes_nothing():
    explorer = ps.explore.strides()
    before = all_that_shows(explorer)
    for wrong in ({"dtype": "int8"}, {"buffer": 1.5}, {"colour": 1}, {"code": "no"}):
        with pytest.raises(ps.InvalidArgument):
            explorer.set(shape="2, 2", **wrong)
    with pytest.raises(ps.InvalidArgument, match="no buttons"):
        explorer.press("Undo")
    assert all_that_shows(explorer.set()) == before


@pytest.mark.parametrize("name", ps.explore.__all__)
def test_code_is_shown_or_refused(name):
    explorer = getattr(ps.explore, name)()
    if explorer.view.scene.code:
        assert explorer.set(code=True).view.shows_code
    else:
        with pytest.raises(ps.InvalidArgument, match="no code to show"):
            explorer.set(code=True)


def test_a_long_list_is_refused_for_its_length_or_for_its_one_bad_part():
    assert "at most 26 whole numbers, not 27." in ps.explore.coalescing(lengths=[1] * 27).verdict
    assert "not '1.5'." in ps.explore.launches(lengths="100, " * 50 + "1.5").verdict


def test_code_stays_open_through_a_refusal():
    assert not ps.explore.launches().view.shows_code
    assert ps.explore.launches(code=True).set(chunk_size=0).set(chunk_size=4).view.shows_code


def test_a_program_that_runs_the_notebook_gets_no_widget(monkeypatch):
    assert WIDGET in ps.explore.lod()._repr_mimebundle_()[0]
    monkeypatch.setattr("phisim.explore.explorer.someone_is_watching", lambda: False)
    explorer = ps.explore.lod()
    assert set(explorer._repr_mimebundle_()[0]) == {"image/png", "text/plain"}
    assert explorer._widget is None


def test_the_calls_of_a_running_cell_stay_out_of_the_picture():
    with recording() as trace:
        cell = threading.Thread(target=lambda: ps.tensor([3.0, 4.0], "sim", "theirs"))
        cell.start()
        cell.join()
        ps.explore.strides()
    names = {event.block.name for event in trace.of(ps.events.Allocate)}
    assert names == {"src", "dst"}

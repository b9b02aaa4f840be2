import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phisim as ps

EXPLORERS = ["strides", "launches", "allocator", "coalescing", "dispatch"]
TYPED = [
    "",
    "0",
    "3",
    "2, 3",
    "(2, 3)",
    "3x2",
    "1 1",
    "-1, 4",
    "0, 1",
    "4, 0, 2",
    "a",
    "1.5",
    "9" * 14,
    "<b>",
    "1," * 10,
]


@pytest.mark.parametrize("name", EXPLORERS)
def test_an_explorer_starts_valid(name):
    assert getattr(ps.explore, name)().verdict.startswith("Matches NumPy")


@pytest.mark.parametrize("name", EXPLORERS)
@settings(max_examples=20)
@given(data=st.data())
def test_any_setting_gives_a_match_or_an_explained_refusal(name, data):
    explorer = getattr(ps.explore, name)()
    for _ in range(8):
        setting = data.draw(st.sampled_from([*explorer.controls, *explorer.buttons]))
        control = explorer.controls.get(setting)
        if control is None:
            explorer.press(setting)
        elif hasattr(control, "options"):
            explorer.set(**{setting: data.draw(st.sampled_from(control.options or [None]))})
        else:
            choices = {bool: [True, False], int: [-1, 0, 1, 3, 6, 256, 10**12], str: TYPED}
            explorer.set(**{setting: data.draw(st.sampled_from(choices[type(control.value)]))})
        assert not explorer.verdict.startswith("Mismatch")
        assert explorer.view.caption(0)
        assert "<b>'" not in explorer.children[2].value


def test_illegal_settings_are_explained():
    assert "overlaps itself" in ps.explore.strides(dst_strides="1, 1").verdict
    assert "would reach bytes" in ps.explore.strides(src_strides=[40, 1]).verdict
    assert "chunk_size must be at least 1" in ps.explore.launches(chunk_size=0).verdict
    assert "does not follow" in ps.explore.coalescing(pack_align=64).verdict
    failed = ps.explore.dispatch(gpudnn=False, gpu=False, fallback=False)
    assert failed.verdict.startswith("NotFound")
    assert "NotFound" in failed.view.caption(-1)


def test_the_allocator_follows_its_buttons():
    explorer = ps.explore.allocator(to_free="a", side_stream=True).press("Free")
    assert "must wait" in explorer.view.caption(-1)
    assert explorer.press("Undo").press("Allocate").view.caption(-1).startswith("d needs 400 B")

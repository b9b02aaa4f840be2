"""What `phisim export site` does to its folder. tests/browser/test_site.py has the site itself."""

import shutil
import sys

import pytest

import phisim as ps
from phisim.course.site import folder, tools

FIRST = {"index.html": "1", "files/a.ipynb": "a", "old/x.whl": "x"}
SECOND = {"index.html": "2", "files/a.ipynb": "a", "new/x.whl": "y"}


def fill(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")
    return root


def contents(root):
    paths = [path for path in root.rglob("*") if path.is_file() and path.name != folder.RECORD]
    return {path.relative_to(root).as_posix(): path.read_text(encoding="utf-8") for path in paths}


@pytest.fixture
def www(tmp_path):
    folder.publish(fill(tmp_path / "first", FIRST), tmp_path / "www")
    return tmp_path / "www"


@pytest.fixture
def second(tmp_path):
    return fill(tmp_path / "second", SECOND)


@pytest.mark.parametrize("mine", [{"CNAME": "c", "files/notes.md": "n"}, {"old/x.whl": "mine"}])
def test_a_new_site_replaces_the_old_and_keeps_the_users_files(www, second, mine):
    fill(www, mine)
    unchanged = (www / "files/a.ipynb").stat().st_ino
    for _ in range(2):
        assert folder.publish(second, www) == 3
        assert contents(www) == SECOND | mine
    assert (www / "files/a.ipynb").stat().st_ino == unchanged
    assert (www / "old").exists() == ("old/x.whl" in mine)


@pytest.mark.parametrize("name", ["index.html", "new", "new/x.whl", "new/x.whl/inside"])
def test_nothing_is_written_if_something_of_the_users_is_in_the_way(www, second, name):
    before = contents(fill(www, {name: "mine"}))
    with pytest.raises(ps.InvalidArgument, match=f"your {name.removesuffix('/inside')} in"):
        folder.publish(second, www)
    assert contents(www) == before


def test_a_link_is_not_followed(www, second, tmp_path):
    elsewhere = fill(tmp_path / "elsewhere", {"x.whl": "mine"})
    (www / "new").symlink_to(elsewhere)
    with pytest.raises(ps.InvalidArgument, match="your new in"):
        folder.publish(second, www)
    assert contents(elsewhere) == {"x.whl": "mine"}


def test_an_export_that_was_stopped_can_be_followed_by_any_other(www, second, monkeypatch):
    def write_until_the_wheel(path, content, write=folder._write):
        if path.suffix == ".whl":
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(folder, "_write", write_until_the_wheel)
        with pytest.raises(KeyboardInterrupt):
            folder.publish(second, www)
    assert contents(www)["index.html"] == "2"
    folder.publish(www.with_name("first"), www)
    assert contents(www) == FIRST


def test_missing_tools_are_named_and_nothing_is_written(phisim, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "jupyterlite_core", None)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    status, printed = phisim("export", "site", "www")
    assert status == 2
    assert 'pip install ".[site]"' in printed
    assert "Node.js" in printed
    assert not (tmp_path / "www").exists()


def test_a_tool_that_fails_is_quoted():
    with pytest.raises(ps.Unavailable, match="Cannot fetch it: no network"):
        tools.run("fetch it", sys.executable, "-c", "raise SystemExit('no network')")

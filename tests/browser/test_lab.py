"""The tour and the explorers, in a real JupyterLab that `phisim lab` starts."""

import json
import os
import re
import subprocess
import sys
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import nbformat
import pytest
from playwright.sync_api import expect

from tests.browser.player import Player

pytestmark = pytest.mark.browser

QUIET = {
    "LabApp": {
        "expose_app_in_browser": True,
        "news_url": None,
        "extension_manager": "readonly",
        "check_for_updates_class": "jupyterlab.NeverCheckForUpdate",
    },
    "IdentityProvider": {"token": ""},  # phisim lab must override this.
}
LINK = re.compile(rb"(http://127\.0\.0\.1:[1-9]\d*/)\S*token=(\w+)\s")
IS_IDLE = """() => !document.querySelector('#jupyterlab-splash') &&
    window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"""


@pytest.fixture(scope="module")
def lab(browser, tmp_path_factory):
    home = tmp_path_factory.mktemp("lab")
    folders = {name: home / name.lower() for name in ("CONFIG", "DATA", "RUNTIME")}
    settings = folders["CONFIG"] / "lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text(
        '{"fetchNews": "false", "checkForUpdates": false}'
    )
    (folders["CONFIG"] / "jupyter_server_config.json").write_text(json.dumps(QUIET))
    environment = os.environ | {f"JUPYTER_{name}_DIR": str(path) for name, path in folders.items()}
    command = [
        sys.executable,
        "-m",
        "phisim",
        "lab",
        str(home / "course"),
        "--no-browser",
        "--port=0",
    ]
    with (
        (home / "log").open("wb") as log,
        subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 60
            # The link is taken from what it prints, as a user over SSH would take it.
            while not (link := LINK.search(printed := (home / "log").read_bytes())):
                assert server.poll() is None, printed
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield SimpleNamespace(
                folder=home / "course", url=link[1].decode(), token=link[2].decode()
            )
        finally:
            server.terminate()


def command(page, name, **arguments):
    page.evaluate(
        "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }",
        [name, arguments],
    )


def open_notebook(page, lab, name):
    page.goto(f"{lab.url}lab/workspaces/{uuid.uuid4().hex}/tree/{name}?token={lab.token}")
    page.wait_for_function(IS_IDLE, timeout=60_000)
    command(page, "apputils:change-theme", theme="JupyterLab Light")
    page.wait_for_function(IS_IDLE)


def run_cells(page, lab, *cells):
    name = f"{uuid.uuid4().hex}.ipynb"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, lab.folder / name)
    open_notebook(page, lab, name)
    command(page, "notebook:run-all-cells")


def test_the_server_is_on_loopback_with_its_token_on(lab, browser):
    assert lab.url.startswith("http://127.0.0.1:")
    context = browser.new_context()
    assert context.request.get(f"{lab.url}api/contents").status == 403
    assert context.request.get(f"{lab.url}api/contents?token={lab.token}").status == 200
    context.close()


def test_the_tour(page, lab):
    page.set_viewport_size({"width": 1280, "height": 12000})  # So that no cell is left unrendered.
    open_notebook(page, lab, "00_tour.ipynb")
    stills = page.locator(".jp-OutputArea-output img")
    expect(stills).to_have_count(9)

    command(page, "notebook:run-all-cells")
    players = page.locator(".phisim-player[data-drawn]")
    expect(players).to_have_count(9, timeout=120_000)
    expect(page.get_by_text("Matches NumPy: 25,557,032 elements")).to_be_visible()
    cells = page.locator(".jp-Cell").count()

    memory = Player(players.first).press("Home", "ArrowRight", "ArrowRight", "b")
    assert memory.caption.startswith("w1 needs 96 B, rounded to 256 B.")
    assert page.locator(".jp-Cell").count() == cells  # In Lab itself, "b" would add a cell.
    assert "chunk 0 + 0x700" in memory.point_at("w1")
    assert Player(players.nth(5)).click("launches").caption.startswith("Launch 0, block 0")

    assert memory.brightness > 240
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(players.first).to_have_attribute("data-theme", "dark")
    assert memory.brightness < 40

    # Saved from Lab, and opened again with no kernel behind it, it still shows pictures.
    page.wait_for_function(IS_IDLE)
    command(page, "docmanager:save")
    assert "vnd.jupyter.widget-view" not in (lab.folder / "00_tour.ipynb").read_text(
        encoding="utf-8"
    )
    (lab.folder / "00_tour.ipynb").rename(lab.folder / "saved.ipynb")
    open_notebook(page, lab, "saved.ipynb")
    expect(stills).to_have_count(9)
    expect(page.get_by_text("model not found")).to_have_count(0)


LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))[1:]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_to_its_end_with_its_exercises_unanswered(page, lab, lesson):
    page.set_viewport_size({"width": 1280, "height": 12000})
    open_notebook(page, lab, lesson.name)
    command(page, "notebook:clear-all-cell-outputs")
    command(page, "notebook:run-all-cells")
    text = lesson.read_text(encoding="utf-8")
    unanswered = page.locator(".jp-OutputArea-output").get_by_text("is not answered yet")
    expect(unanswered).to_have_count(text.count("is not answered yet"), timeout=120_000)
    pictures = text.count('"image/png": "') - text.count("plt.show()")
    expect(page.locator(".phisim-player[data-drawn]")).to_have_count(pictures, timeout=60_000)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


def test_every_explorer_answers_its_controls(page, lab):
    page.set_viewport_size({"width": 1280, "height": 5000})
    names = ["strides", "launches", "allocator", "coalescing", "dispatch"]
    run_cells(page, lab, "import phisim as ps", *(f"ps.explore.{name}()" for name in names))
    expect(page.locator(".phisim-player[data-drawn]")).to_have_count(5, timeout=60_000)
    outputs = dict(zip(names, page.locator(".jp-OutputArea-output").all(), strict=True))

    def expect_verdict(name, verdict, caption):
        expect(outputs[name].locator(".phisim-verdict")).to_contain_text(verdict)
        expect(outputs[name].locator(".phisim-caption")).to_contain_text(caption)

    def type_into(name, label, text):
        outputs[name].get_by_label(label, exact=True).fill(text)
        page.keyboard.press("Enter")

    type_into("strides", "source strides", "1, 3")
    expect_verdict("strides", "Matches NumPy", "Copy 1 element")
    assert (
        "In memory, with strides (1, 3)"
        in Player(outputs["strides"].locator(".phisim-player")).texts
    )
    type_into("strides", "destination strides", "1, 1")
    expect_verdict("strides", "overlaps itself", "Nothing was written")

    type_into("launches", "lengths", "6, 3, 0")
    expect_verdict("launches", "Matches NumPy: 9 elements", "2 of 2 blocks never run")

    outputs["allocator"].get_by_role("button", name="Allocate").click()
    expect_verdict("allocator", "in 3 arrays", "d needs 400 B")

    outputs["coalescing"].get_by_label("then reallocate").select_option(label="b")
    expect_verdict("coalescing", "'b' (input 1) does not follow 'a'", "in another holder")

    for label in ("GPUDNN kernel", "GPU kernel"):
        outputs["dispatch"].get_by_label(label, exact=True).uncheck()
    expect_verdict("dispatch", "Matches NumPy", "device context of cpu")

    for name in names[1:]:
        player = Player(outputs[name].locator(".phisim-player")).press("Home", "ArrowRight")
        assert player.position[1] == 1


def test_a_failed_validation_shows_where(page, lab):
    run_cells(
        page, lab, "import numpy as np, phisim as ps\nps.validate(np.arange(4), [0, 1, 7, 3])"
    )
    player = Player(page.locator(".phisim-player"))
    assert "The first is at [2]" in player.caption
    assert "Result 2\nNumPy 7" in player.point_at("7")
    traceback = page.locator(".jp-OutputArea-output").last
    expect(traceback).to_contain_text("Mismatch")
    expect(traceback).not_to_contain_text("validation.py")

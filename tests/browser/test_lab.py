"""The tour and the lessons, in a real JupyterLab that `phisim lab` starts."""

import re

import pytest
from playwright.sync_api import expect

from phisim.course.notebooks import EXECUTED, clean_notebooks
from phisim.course.predicting.questions import as_answer, lessons_questions, spelled
from tests.browser.lab import IS_IDLE, command, open_notebook, run_cells
from tests.browser.player import Player
from tests.sampling import RUNS_ALL

pytestmark = pytest.mark.browser

CELL_COUNT = "jupyterapp.shell.currentWidget.model.cells.length"


def test_the_server_is_on_loopback_with_its_token_on(lab, browser):
    assert lab.url.startswith("http://127.0.0.1:")
    context = browser.new_context()
    assert context.request.get(f"{lab.url}api/contents").status == 403
    assert context.request.get(f"{lab.url}api/contents?token={lab.token}").status == 200
    context.close()


class Prediction:
    """A question on a page, answered by keyboard."""

    def __init__(self, root):
        self.root, self.keyboard = root, root.page.keyboard
        self.status, self.outcome = root.locator(".phisim-status"), root.locator(".phisim-outcome")

    def answer(self, guess):
        choice = self.root.get_by_role("radio", name=guess, exact=True)
        if self.root.get_by_role("radio").count():
            choice.press("Space")
        else:
            self.root.get_by_label("Your answer").select_text()
            self.keyboard.type(guess)
        self.keyboard.press("Enter")
        return self


def test_the_tour_as_a_student_takes_it(page, lab):
    open_notebook(page, lab, "00_tour.ipynb")
    expect(page.locator(".jp-OutputArea-output")).to_have_count(0)
    page.locator(".jp-Cell").first.click(position={"x": 30, "y": 10})
    for _ in range(4):
        page.keyboard.press("Shift+Enter")
    first = Prediction(page.locator(".phisim-prediction"))
    expect(first.root).to_contain_text("How many bytes of the chunk", timeout=60_000)
    assert "1,024" not in page.content()

    cells = page.evaluate(CELL_COUNT)
    expect(first.answer("x m b dd").status).to_have_text("Type one number, in bytes.")
    expect(first.answer("316").outcome).to_contain_text("1,024 bytes. You said 316.")
    expect(first.outcome).to_contain_text("The pool rounds every request up.")
    memory = Player(first.root.locator(".phisim-player"))
    page.keyboard.press("Tab")
    expect(memory.root).to_be_focused()
    memory.press("Home", "ArrowRight", "ArrowRight", "b")
    assert memory.caption.startswith("w1 needs 96 B, rounded to 256 B.")
    assert page.evaluate(CELL_COUNT) == cells  # In Lab itself, "b" would add a cell.
    assert "chunk 0 + 0x700" in memory.point_at("w1")

    assert memory.brightness > 240
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(memory.root).to_have_attribute("data-theme", "dark")
    assert memory.brightness < 40


def test_jupyter_gets_its_own_keys_and_a_saved_notebook_says_how_to_revive_it(page, lab):
    page.set_viewport_size({"width": 1280, "height": 2400})
    ask = "from phisim.course import predict\npredict('tour_runs', 24)"
    run_cells(page, lab, "import phisim as ps\nps.plan_launches([5])", ask, "ps.explore.lod()")
    expect(page.locator(".phisim-player[data-drawn]")).to_have_count(2, timeout=60_000)
    player, prompt = page.locator(".phisim-player").first, page.locator(".jp-InputPrompt").first
    player.locator("canvas").click()
    page.keyboard.press("Shift+Enter")
    expect(prompt).to_have_text("[4]:")
    Player(player).canvas.click()
    page.keyboard.press("Escape")
    expect(page.locator(".jp-Cell").first).to_be_focused()

    Player(player).canvas.click()
    page.wait_for_function(IS_IDLE)
    page.keyboard.press("Control+s")
    page.wait_for_function("!jupyterapp.shell.currentWidget.model.dirty")
    page.reload()
    expect(page.get_by_text("Run this cell again")).to_have_count(3, timeout=60_000)
    expect(page.locator(".jp-OutputArea-output img")).to_have_count(2)
    expect(page.get_by_text("How many runs")).to_be_visible()
    assert not re.search("model not found|One run for every", page.content())


@pytest.mark.usefixtures("reused_tab")
def test_a_vote_and_a_restarted_kernel(page, lab):
    ask = "from phisim.course import predict\npredict('tour_runs', 24)"
    run_cells(page, lab, ask, ask)
    expect(page.locator(".phisim-prediction")).to_have_count(2, timeout=60_000)
    vote, late = map(Prediction, page.locator(".phisim-prediction").all())
    vote.root.get_by_label("Hold the answer back").press("Space")
    expect(vote.status).to_have_text("0 votes.")
    for guess in ("4", "24", "4"):
        vote.answer(guess)
    expect(vote.status).to_have_text('3 votes: 2 for "4"; 1 for "24".')
    expect(vote.outcome).to_be_empty()
    vote.root.get_by_role("button", name="Reveal").press("Enter")
    expect(vote.outcome).to_contain_text('The outcome: 24.For "4": A row is unbroken in the')

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(late.status).to_contain_text("Run this cell again", timeout=30_000)
    expect(late.root.get_by_label("Your answer")).to_be_disabled()


@pytest.fixture
def tall_window(reused_tab):
    """So that no cell is left unrendered. Its screen is coarse, or painting it would take long."""
    # Not by set_viewport_size, which also stretches the browser's own window.
    screen = reused_tab.context.new_cdp_session(reused_tab)
    size = {"width": 1280, "height": 16000, "deviceScaleFactor": 0.25, "mobile": False}
    screen.send("Emulation.setDeviceMetricsOverride", size)
    # The players still draw every pixel.
    reused_tab.add_init_script("devicePixelRatio = 1")
    reused_tab.evaluate("devicePixelRatio = 1")
    yield
    screen.detach()
    # Playwright has not seen the change, and would ignore a request for the size that it last set.
    reused_tab.set_viewport_size({"width": 1280, "height": 800})


LESSONS = [name for name in clean_notebooks() if name != "glossary.ipynb"]
SAMPLE = [name for name in LESSONS if name.startswith(("05", "assignment"))]


@pytest.mark.usefixtures("tall_window")
@pytest.mark.parametrize("name", LESSONS if RUNS_ALL else SAMPLE)
def test_a_lesson_runs_to_its_end_and_each_question_can_be_answered(page, lab, name):
    text = "\n".join(cell.source for cell in clean_notebooks()[name].cells)
    open_notebook(page, lab, name)
    command(page, "notebook:run-all-cells")
    asked = re.findall(r'predict\(\s*"(\w+)"', text)
    expect(page.locator(".phisim-prediction")).to_have_count(len(asked), timeout=120_000)
    unanswered = page.locator(".jp-OutputArea-output").get_by_text("is not answered yet")
    expect(unanswered).to_have_count(text.count("\ncheck("), timeout=120_000)

    for root, each in zip(page.locator(".phisim-prediction").all(), asked, strict=True):
        question = lessons_questions()[each]
        prediction = Prediction(root).answer(spelled(as_answer(question.answer)))
        expect(prediction.outcome).to_contain_text("You were right.", timeout=30_000)
    executed = (EXECUTED / name).read_text(encoding="utf-8")
    pictures = executed.count("image/png")
    expect(page.locator(".phisim-player[data-drawn]")).to_have_count(pictures, timeout=60_000)
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']")).to_have_count(0)


@pytest.mark.usefixtures("reused_tab")
def test_running_out_of_memory_at_the_peak_is_called_a_failure(page, lab):
    make = "import phisim as ps\nfrom phisim.course import error_from\ndev = ps.device('sim', 512)"
    run_cells(page, lab, make, "x = ps.empty(3, place=dev)\nps.show(error_from(dev.allocate, 512))")
    caption = page.locator(".phisim-caption")
    expect(caption).to_have_attribute("data-landmark", "failure", timeout=60_000)


@pytest.mark.usefixtures("reused_tab")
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

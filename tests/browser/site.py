"""The site that `phisim export site` builds, on a plain file server, and ways to drive it."""

import ast
import re
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from phisim.course.predicting.questions import as_answer, lessons_questions, spelled
from tests.browser.test_lab import Prediction
from tests.course.solutions import FOLDER

PATIENCE = 120_000  # In milliseconds. One lesson can take half of that on a busy machine.
NOTEBOOK = "jupyterapp.shell.currentWidget"
SHOWN = ".jp-NotebookPanel:not(.lm-mod-hidden)"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(folder):
    """As `python -m http.server` does."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


def visit(page, url, name):
    page.goto(f"{url}lab/index.html?path={name}")
    wait_for(page, name)


def wait_for(page, name):
    """Until this file is the one in front."""
    context = "window.jupyterapp?.shell.currentWidget?.context"
    page.wait_for_function(f"name => {context}?.isReady && {context}.path === name", arg=name)


def wait_until_saved(page):
    page.wait_for_function(f"!{NOTEBOOK}.context.model.dirty")


def cells(page):
    return page.evaluate(f"{NOTEBOOK}.model.toJSON().cells")


def set_cell(page, number, source):
    script = f"([n, text]) => {NOTEBOOK}.model.cells.get(n).sharedModel.setSource(text)"
    page.evaluate(script, [number, source])


def fill_in_solutions(page):
    """Returns how many exercises there are. Each answer brings its file's imports and helpers."""
    filled = 0
    for number, cell in enumerate(cells(page)):
        if "raise NotImplementedError\n" in cell["source"]:
            name = re.search(r"^check\((\w+)", cell["source"], re.MULTILINE)[1]
            set_cell(page, number, f"{solution_of(name)}\ncheck({name})")
            filled += 1
    return filled


def solution_of(name):
    for path in FOLDER.glob("lesson*.py"):
        source = path.read_text(encoding="utf-8")
        if name in [getattr(node, "name", None) for node in ast.parse(source).body]:
            return source
    raise LookupError(name)


def run_all(page):
    """Returns all that the cells printed or gave, as text. None of them may fail."""
    _run(page, "notebook:run-all-cells")
    printed = _text_of(cells(page))  # First, since a failure also leaves later cells unrun.
    unrun = [cell["source"] for cell in cells(page) if cell.get("execution_count", 1) is None]
    assert not unrun, unrun
    return printed


def run_cell(page, number):
    page.evaluate(f"n => {{ {NOTEBOOK}.content.activeCellIndex = n; }}", number)
    _run(page, "notebook:run-cell")
    return _text_of([cells(page)[number]])


def _run(page, command):
    run = f"jupyterapp.commands.execute('{command}')"
    page.evaluate(f"window.isDone = false; void {run}.finally(() => (isDone = true))")
    page.wait_for_function("isDone", polling=200)


def _text_of(cells):
    outputs = [output for cell in cells for output in cell.get("outputs", ())]
    failures = [each for each in outputs if "traceback" in each or each.get("name") == "stderr"]
    assert not failures, failures
    return "\n".join(each.get("text") or each["data"].get("text/plain", "") for each in outputs)


def answer_every_question(page):
    sources = [cell["source"] for cell in cells(page)]
    for number, source in enumerate(sources):
        for name in re.findall(r'predict\(\s*"(\w+)"', source):
            root = scroll_to(page, number).locator(".phisim-prediction")
            root.wait_for()
            prediction = Prediction(root).answer(
                spelled(as_answer(lessons_questions()[name].answer))
            )
            expect(prediction.outcome).to_contain_text("You were right.", timeout=PATIENCE)


def scroll_to(page, number):
    """Lab draws only the cells that are near the screen."""
    is_drawn = f"""n => {{
        {NOTEBOOK}.content.scrollToItem(n, "start").catch(() => {{}});
        return {NOTEBOOK}.content.widgets[n].inViewport;
    }}"""
    page.wait_for_function(is_drawn, arg=number, polling=200)
    return page.locator(f'{SHOWN} .jp-Cell[data-windowed-list-index="{number}"]')


def number_of(page, text):
    return next(number for number, cell in enumerate(cells(page)) if text in cell["source"])


def scroll_to_text(page, text):
    return scroll_to(page, number_of(page, text))

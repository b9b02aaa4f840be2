"""The course as a static site: built by its command, served under a sub-path, run in Chromium.

Each notebook starts a Python of its own, which is slow. So a sample is run, unless asked:

    PHISIM_LESSONS=all pytest tests/browser/test_site.py
"""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from phisim.course.assignment import FILE_NAME
from phisim.course.notebooks import clean_notebooks
from tests.browser import site
from tests.browser.conftest import WINDOW
from tests.browser.explorer import Explorer
from tests.browser.test_lab import Prediction
from tests.course.solutions import FOLDER
from tests.sampling import RUNS_ALL

pytestmark = pytest.mark.browser

LESSONS = [name for name in clean_notebooks() if re.match(r"(?!00)\d" if RUNS_ALL else "08", name)]

ONLY_IN_A_BROWSER = """
import numpy as np
import phisim as ps
from phisim.course import check

def endless(nbytes, alignment):
    while True:
        nbytes += 1

def greedy(nbytes, alignment):
    kept = [0]
    while True:
        kept += kept

def bottomless(nbytes, alignment):
    return sum(bottomless(n, alignment) for n in [nbytes])

for answer in (endless, greedy, bottomless):
    print(check(answer, exercise="round_up").message)

ballast = [np.empty(2**29, np.uint8) for _ in range(5)]
high = max(ballast, key=lambda array: array.ctypes.data)[-48:].view("float32").reshape(3, 4)
high[:] = np.arange(12).reshape(3, 4)
ps.copy(high[0], high[:0:-1, ::-1][0])
print(high.ctypes.data > 2**31, high[0], [round(float(ps.l2_norms([high])[0]) ** 2) for _ in "123"])
del ballast, high

wide = np.zeros((400, 400))
print(ps.explain_arrays({"evens": wide[:, ::2], "odds": wide[:, 1::2], "thirds": wide[:, ::3]}))

from phisim.course import error_from
huge = ps.plan_copy((2**16, 2**16))
print(error_from(ps.show, huge), error_from(ps.empty((0, 2**16, 2**16)).numpy))
print(ps.show(ps.plan_launches([2**31 + 5], chunk_size=2**30), code=True).html()[:15])
"""


@pytest.fixture(scope="module")
def url(browser, tmp_path_factory):
    pytest.importorskip("jupyterlite_pyodide_kernel", reason="it needs phisim's `site` extra")
    root = tmp_path_factory.mktemp("www")
    export = [sys.executable, "-m", "phisim", "export", "site", root / "my classes" / "memory"]
    subprocess.run(export, check=True)
    with site.serving(root) as origin:
        yield f"{origin}my%20classes/memory/"


@pytest.fixture
def page(browser, url):
    """A first visit. No request, a worker's included, may go to another host."""
    context, requests, errors = browser.new_context(viewport=WINDOW), [], []
    context.set_default_timeout(site.PATIENCE)
    context.on("request", lambda request: requests.append(request.url.removeprefix("blob:")))
    context.on("weberror", lambda failure: errors.append(failure.error.stack))
    yield context.new_page()
    context.close()
    origin = re.match(r"http://[^/]+/", url)[0]
    assert any(each.endswith(".whl") for each in requests)
    assert [each for each in requests if not each.startswith((origin, "data:"))] == []
    assert errors == []


def test_the_tour_from_the_front_page_to_its_last_link(page, url):
    page.goto(url)
    page.locator(".jp-Cell").first.click(position={"x": 30, "y": 10})
    for _ in range(4):
        page.keyboard.press("Shift+Enter")
    first = Prediction(page.locator(".phisim-prediction"))
    first.root.wait_for()
    expect(first.answer("316").outcome).to_contain_text(
        "1,024 bytes. You said 316.", timeout=site.PATIENCE
    )
    first.root.locator(".phisim-player[data-drawn]").wait_for()

    if RUNS_ALL:
        assert "Matches NumPy: 25,557,032 elements" in site.run_all(page)
        site.answer_every_question(page)
    site.run_cell(page, site.number_of(page, "explore.launches"))
    explorer = Explorer(site.scroll_to_text(page, "explore.launches").locator(".phisim-explorer"))
    before = explorer.verdict.inner_text()
    assert explorer.type("chunk size", "1").verdict.inner_text() != before

    site.wait_until_saved(page)
    page.reload()
    site.wait_for(page, "00_tour.ipynb")
    site.scroll_to_text(page, "four_blocks").get_by_text("Run this cell again").wait_for()
    site.scroll_to_text(page, "Next: ").get_by_role("link", name="1. Tensors").click()
    site.wait_for(page, "01_tensors_and_holders.ipynb")


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_with_its_worked_solutions(page, url, name):
    site.visit(page, url, name)
    exercises = site.fill_in_solutions(page)
    printed = site.run_all(page)
    assert len(re.findall(r" is right.* on every \w+ that was tried", printed)) == exercises
    sources = "\n".join(cell["source"] for cell in site.cells(page))
    on_ranks = len(re.findall(r"^(?:\w+ = )?on_ranks\(", sources, re.MULTILINE))
    assert printed.count("starts MPI processes") == on_ranks
    if not on_ranks:  # Or it is the ranks that would take the timings.
        assert printed.count("There is no compiler here") == sources.count("print_timings(")
    site.answer_every_question(page)


def test_the_assignment_and_a_checker_with_no_threads_in_32_bits(page, url):
    site.visit(page, url, "assignment.ipynb")
    site.run_cell(page, site.number_of(page, "runtime = Runtime()"))

    site.scroll_to_text(page, "drag its tab").get_by_role("link", name=FILE_NAME).click()
    site.wait_for(page, FILE_NAME)
    page.locator(".jp-FileEditor .cm-content").click()
    page.keyboard.press("Control+a")
    answer = (FOLDER / FILE_NAME).read_text(encoding="utf-8")
    page.keyboard.insert_text(answer)
    site.wait_until_saved(page)

    page.get_by_role("tab", name="assignment.ipynb").click()
    site.wait_for(page, "assignment.ipynb")
    spare = site.number_of(page, "runtime.check(3)")
    site.set_cell(page, spare, f"{ONLY_IN_A_BROWSER}runtime.check(3)")
    printed = site.run_cell(page, spare)
    assert re.search("still running after.*more than 128 MiB.*in bottomless", printed, re.DOTALL)
    assert "True [11. 10.  9.  8.] [858, 858, 858]" in printed
    assert "evens and thirds overlap in 209 KiB: 26,800 stretches" in printed
    assert re.search("at most 2,147,483,647.*NumPy has no float32 array.*\n<!DOCTYPE", printed)
    assert "Stage 3 is right" in printed
    site.set_cell(page, spare, "runtime.check(3)  # Mine.")
    site.wait_until_saved(page)

    site.visit(page, url, "assignment.ipynb")  # With a new page and a new Python.
    assert site.number_of(page, "# Mine.") == spare
    read = "async f => (await jupyterapp.serviceManager.contents.get(f, {content: true})).content"
    assert page.evaluate(read, FILE_NAME) == answer
    if RUNS_ALL:
        assert "In all: 100 of 100" in site.run_all(page)

import itertools
import os
import re
import shutil

import pytest

from tests.browser.firefox import Page, running_firefox
from tests.browser.lab import close_notebook, running_lab
from tests.browser.player import Player

DISABLED_FEATURES = (
    # The address bar's pop-ups are web pages. Each new window would spend a second on loading them.
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    # Chromium heeds only the last such list, so this repeats Playwright's.
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,"
    "MediaRouter,NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch,"
    "SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning"
)
FLAGS = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update"
    f" --disable-sync --disable-features={DISABLED_FEATURES}"
)
WINDOW = {"width": 1280, "height": 720}

# Notes the text that each canvas has drawn since it was last cleared, and where, in CSS pixels.
WATCH_TEXT = """
const pen = CanvasRenderingContext2D.prototype, { fillText, setTransform } = pen;
pen.setTransform = function (...a) {
  this.canvas.drawnText = [];
  return setTransform.apply(this, a);
};
pen.fillText = function (text, x, y) {
  const scale = this.getTransform().a / devicePixelRatio;
  this.canvas.drawnText?.push([text, x * scale, y * scale]);
  return fillText.call(this, text, x, y);
};
"""


def find_program(*names):
    return next(filter(None, map(shutil.which, names)), None)


def find_chromium():
    return find_program(os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")


@pytest.fixture(scope="package")
def browser():
    if find_chromium() is None:
        pytest.skip("there is no Chromium on PATH, and CHROMIUM does not name one")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS.split())


@pytest.fixture(scope="package")
def lab(browser, tmp_path_factory):
    with running_lab(tmp_path_factory.mktemp("lab")) as server:
        yield server


def is_a_problem(message):
    """The `site` extra brings an extension that only JupyterLite can load, and Lab says so."""
    is_that_extension = "Shared module @jupyterlite/services doesn't exist" in message.text
    return message.type == "error" and not is_that_extension


def watched_page(browser):
    """A page with a profile of its own, and a list that fills with whatever goes wrong in it."""
    page, problems = browser.new_page(viewport=WINDOW, has_touch=True), []
    page.add_init_script(WATCH_TEXT)
    page.on("pageerror", lambda error: problems.append(error.stack))
    page.on("console", lambda message: is_a_problem(message) and problems.append(message.text))
    page.on("dialog", lambda dialog: (problems.append("a dialog opened"), dialog.dismiss()))
    return page, problems


@pytest.fixture
def page(browser, request):
    """A page whose console must stay free of errors."""
    if "reused_tab" in request.fixturenames:
        yield request.getfixturevalue("reused_tab")
        return
    page, problems = watched_page(browser)
    yield page
    found = problems.copy()
    page.close()
    assert found == []


@pytest.fixture(scope="package")
def spare_tabs(browser, lab):
    tabs = []
    yield tabs
    for page, _ in tabs:
        page.close()


# Lab may still be about to focus the last test's notebook, which has no layout once it is closed.
FOCUS_ON_A_CLOSED_NOTEBOOK = re.compile(
    r"TypeError: .* null \(reading 'footer'\)\s+at \w+\._ensureFocus \(\S+/static/lab/"
)


@pytest.fixture
def reused_tab(browser, spare_tabs, request):
    """With this, `page` may have Lab loaded already, which takes longer than most tests.

    The notebook and its kernel are still new. A test that fails does not hand its tab on.
    """
    page, problems = spare_tabs.pop() if spare_tabs else watched_page(browser)
    page.set_viewport_size(WINDOW)
    problems.clear()
    failures = request.session.testsfailed
    yield page
    found = [each for each in problems if not FOCUS_ON_A_CLOSED_NOTEBOOK.match(each)]
    if found or request.session.testsfailed > failures:
        page.close()
    else:
        close_notebook(page)
        spare_tabs.append((page, problems))
    assert found == []


@pytest.fixture(scope="package")
def firefox(tmp_path_factory):
    program = find_program(os.environ.get("FIREFOX", "firefox-esr"), "firefox")
    if program is None:
        pytest.skip("there is no Firefox on PATH, and FIREFOX does not name one")
    with running_firefox(program, tmp_path_factory.mktemp("firefox")) as running:
        yield running


@pytest.fixture(params=["chromium", "firefox"])
def any_page(request):
    """A page in each browser. It must fetch nothing but the files that the test opens."""
    if request.param == "chromium":
        page, requests = request.getfixturevalue("page"), []
        page.on("request", lambda each: requests.append(each.url))
        yield page
    else:
        firefox = request.getfixturevalue("firefox")
        problems, requests = firefox.problems, firefox.requests = [], []
        page = Page(firefox)
        page.set_viewport_size(WINDOW)
        page.add_init_script(WATCH_TEXT)
        yield page
        page.close()
        assert problems == []
    assert [
        url for url in requests if not re.fullmatch(r"file:.*/\d+\.html(#.*)?|data:,", url)
    ] == []


@pytest.fixture
def opened(any_page, tmp_path):
    """Saves a view as a page, and opens that."""
    numbers = itertools.count()

    def open_view(view, address="", **options):
        path = tmp_path / f"{next(numbers)}.html"
        view.save(path, **options)
        any_page.goto(path.as_uri() + address)
        return Player(any_page.locator(".phisim-player"))

    return open_view

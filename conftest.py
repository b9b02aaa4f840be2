"""Set-up that the tests, the docstring examples and the notebooks share."""

import gc
import importlib.util
import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import phisim as ps

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A full collection of garbage walks through every test and all its imports, so make them rarer.
gc.set_threshold(20_000)


# The notebooks' stored outputs are those of "sim", also on a machine that has a GPU.
os.environ["PHISIM_DEFAULT_GPU"] = "sim"

# A GPU host may have no Jupyter. What needs it is then left out, and the rest still runs.
collect_ignore = [] if importlib.util.find_spec("playwright") else ["tests/browser"]
if not all(map(importlib.util.find_spec, ("anywidget", "nbformat"))):
    collect_ignore += [
        "tests/browser",
        "tests/course",
        "tests/explore",
        "tests/views/test_trace_view.py",
        "phisim/course/predicting/widget.py",
        "phisim/explore",
        "phisim/views/widget.py",
    ]
# Its examples start MPI, which takes over signals for good. tests/distributed runs them in a rank.
collect_ignore.append("phisim/distributed")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The whole suite runs on every core, and leaves out the slow tests unless -m chooses."""
    option = config.option
    if not option.file_or_dir:
        option.markexpr = option.markexpr or "not slow"
        may_start_workers = config.pluginmanager.hasplugin("xdist") and option.numprocesses is None
        if may_start_workers and not hasattr(config, "workerinput"):
            option.numprocesses, option.maxprocesses = "auto", 4
            # A notebook's cells must run in order, so a worker takes whole files. No notebook is
            # slow, and the slow files are so uneven that an idle worker must take over a part.
            option.dist = "worksteal" if option.markexpr == "slow" else "loadfile"
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("browser") or item.get_closest_marker("emulated"):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("nbgrader"):
            item.add_marker(pytest.mark.slow)
            if not importlib.util.find_spec("nbgrader"):
                item.add_marker(pytest.mark.skip("nbgrader is optional, and is not installed"))
        if item.path.name == "13_many_ranks.ipynb":
            item.add_marker(pytest.mark.mpi)
        if item.get_closest_marker("mpi") and not importlib.util.find_spec("mpi4py"):
            item.add_marker(pytest.mark.skip("the mpi extra is optional, and is not installed"))
        params = item.callspec.params.values() if hasattr(item, "callspec") else ()
        by_name = [each for each in params if isinstance(each, str)]  # For getfixturevalue.
        if "paddle" in getattr(item, "fixturenames", ()) or (
            "paddle" in by_name and "request" in item.fixturenames
        ):
            item.add_marker(pytest.mark.paddle)


@pytest.hookimpl(tryfirst=True)
def pytest_make_collect_report(collector):
    """To find a module's examples pytest imports it, and phisim.torch needs PyTorch for that."""
    is_in_torch = Path(__file__).parent / "phisim" / "torch" in collector.path.parents
    if is_in_torch and not importlib.util.find_spec("torch"):
        why = str(collector.path), 0, "PyTorch is an optional peer, and is not installed"
        return pytest.CollectReport(collector.nodeid, "skipped", why, [])
    return None


def pytest_configure(config):
    if config.pluginmanager.hasplugin("nbval"):
        config.option.nbval = config.option.nbval_current_env = True
        config.option.nbval_cell_timeout = 120
        config.option.nbval_sanitize_with = str(
            Path(__file__).parent / "tests" / "course" / "sanitize.cfg"
        )


def pytest_addoption(parser):
    parser.addoption(
        "--recordings",
        type=Path,
        default=Path(__file__).parent / "tests" / "conformance" / "recordings",
        help="the folder of Paddle recordings that tests/conformance replays",
    )
    parser.addoption(
        "--snapshots",
        type=Path,
        default=Path(__file__).parents[1] / "shared" / "data" / "snapshots",
        help="a folder of memory snapshots from real GPUs, which are not ours to distribute",
    )
    parser.addoption(
        "--steps", type=int, default=2400, help="how many random calls to make on each back end"
    )
    parser.addoption(
        "--no-skips",
        action="store_true",
        help="fail a test that would skip for want of anything that can be installed here",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if (
        report.skipped
        and item.config.getoption("--no-skips")
        and not item.get_closest_marker("gpu")
        and not item.get_closest_marker("real_snapshots")
        and not (item.get_closest_marker("paddle") and sys.version_info >= (3, 14))
    ):
        report.outcome = "failed"
    return report


def pytest_terminal_summary(terminalreporter):
    """One line for each reason to skip, where pytest's own summary has one for each test."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"{count:>4} skipped: {reason.removeprefix('Skipped: ')}")


@pytest.fixture(autouse=True)
def _docstring_examples(request):
    """Examples use `ps` and `np` without importing them, and may write files."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(ps=ps, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

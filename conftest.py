"""Set-up that the tests, the docstring examples and the notebooks share."""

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


def pytest_addoption(parser):
    parser.addoption(
        "--recordings",
        type=Path,
        default=Path(__file__).parent / "tests" / "conformance" / "recordings",
        help="the folder of Paddle recordings that tests/conformance replays",
    )
    parser.addoption(
        "--no-skips", action="store_true", help="fail a test that would skip for want of a tool"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _docstring_examples(request):
    """Examples use `ps` and `np` without importing them, and may write files."""
    if isinstance(request.node, pytest.DoctestItem):
        request.getfixturevalue("doctest_namespace").update(ps=ps, np=np)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

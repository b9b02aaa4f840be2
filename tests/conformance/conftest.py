"""Replays what PaddlePaddle's compiled code was recorded to do.

A test module names its file in RECORDING, and `test_KIND(case, tally)` gets each case of that kind.
"""

import json
from collections import Counter

import pytest

_tallies = pytest.StashKey[dict]()


def pytest_generate_tests(metafunc):
    if "case" not in metafunc.fixturenames and "all_cases" not in metafunc.fixturenames:
        return
    path = metafunc.config.getoption("--recordings") / metafunc.module.RECORDING
    cases = json.loads(path.read_bytes())["cases"]
    if "all_cases" in metafunc.fixturenames:
        metafunc.parametrize("all_cases", [cases], ids=[path.stem])
        return
    kind = metafunc.function.__name__.removeprefix("test_")
    chosen = [case for case in cases if case.get("kind", kind) == kind]
    metafunc.parametrize("case", chosen, ids=[case.get("name", kind) for case in chosen])


class Tally:
    """Counts one case's steps that were the same, and those that departed, by rule."""

    def __init__(self):
        self.counts = Counter()

    def same(self):
        self.counts[None] += 1

    def departed(self, quirk):
        self.counts[quirk] += 1


@pytest.fixture
def tally(request, case):
    # By case, so that a step counts once however many places and back ends replay it.
    tallies = request.config.stash.setdefault(_tallies, {})
    tallies[id(case)] = Tally()
    return tallies[id(case)]


def pytest_terminal_summary(terminalreporter, config):
    counts = sum((each.counts for each in config.stash.get(_tallies, {}).values()), Counter())
    if counts:
        quirks = {quirk: count for quirk, count in counts.items() if quirk is not None}
        terminalreporter.write_sep("-", "conformance with Paddle's recordings")
        terminalreporter.write_line(
            f"{counts.total()} steps compared: {counts[None]} the same, "
            f"{sum(quirks.values())} departed by rule"
        )
        for quirk, count in sorted(quirks.items()):
            terminalreporter.write_line(f"  {count:4} {quirk}")

"""A saved trace opens, whole, in every later release. Never rewrite a file in tests/traces."""

import dataclasses
import gzip
import hashlib
import json
import typing
from pathlib import Path

import pytest

import phisim as ps
from phisim.trace import file
from phisim.trace.records import RECORD_TYPES
from phisim.views.of_trace import VIEWS

FOLDER = Path(__file__).parents[1] / "traces"
CHECKSUMS = {
    1: "601d5801c3fc68de",
    2: "11eca2644002657b",
    3: "eb1f15783bcf0ca0",
    4: "221f5a415ee4e1cf",
}


def records(path):
    _, *lines = gzip.decompress(path.read_bytes()).splitlines()
    return [record for line in lines for record in json.loads(line)]


def test_every_version_has_its_file_untouched():
    assert list(CHECKSUMS) == list(range(1, file.VERSION + 1))
    for version, checksum in CHECKSUMS.items():
        content = (FOLDER / f"version_{version}.phisim").read_bytes()
        assert hashlib.sha256(content).hexdigest()[:16] == checksum


@pytest.fixture(scope="module")
def first():
    return ps.load(FOLDER / "version_1.phisim")


def test_version_1_means_what_it_meant(first):
    events = ps.events
    assert len({type(event) for event in first.events}) == 15
    assert repr(first) == "<Trace: 9 allocations, 8 copies, 5 launches, 13 dispatches>"
    allocation = first.of(events.Allocate)[0]
    assert (allocation.block.name, allocation.block.requested, allocation.block.size) == (
        "w",
        48,
        256,
    )
    assert (allocation.source.file, allocation.source.call) == ("workloads.py", "tensor")
    assert first.of(events.Copy)[0].sources[0].values[:3] == ("0.0", "1.0", "2.0")
    assert first.of(events.Copy)[2].walks[0].runs().tolist() == [
        [0, 0, 16],
        [-16, 16, 16],
        [-32, 32, 16],
    ]
    assert first.of(events.Apply)[0].plan.lengths == (12,)
    assert [check.failed_at for check in first.of(events.ContinuityCheck)] == [None, 1]
    assert first.of(events.OutOfMemory)[0].requested == 8000


def test_version_1_loses_nothing_on_its_way_through(first, tmp_path):
    first.save(tmp_path / "again")
    added = {"Copy": [None], "Apply": [None, []], "Decision": [None], "OutOfMemory": [0]}
    before = records(FOLDER / "version_1.phisim")
    assert records(tmp_path / "again") == [each + added.get(each[0], []) for each in before]


def test_version_2_says_how_each_plan_was_run(tmp_path):
    trace = ps.load(FOLDER / "version_2.phisim")
    assert len({type(event) for event in trace.events}) == 15
    how = trace.of(ps.events.Copy)[2].execution
    assert how == ("stepwise", 3, 1, False, False, "one memcpy for each run")
    assert trace.of(ps.events.Dispatch)[0].decision.executor == "stepwise"
    trace.save(tmp_path / "again")
    before = records(FOLDER / "version_2.phisim")
    assert records(tmp_path / "again") == [each + [[]] * (each[0] == "Apply") for each in before]


def test_version_3_describes_the_tensors_of_a_multi_tensor_call(tmp_path):
    trace = ps.load(FOLDER / "version_3.phisim")
    assert len({type(event) for event in trace.events}) == 15
    assert [x.shape for x in trace.of(ps.events.Apply)[0].first_seen] == [(4, 3)]
    trace.save(tmp_path / "again")
    assert records(tmp_path / "again") == records(FOLDER / "version_3.phisim")


def test_version_4_has_what_ranks_exchanged(tmp_path):
    trace = ps.load(FOLDER / "version_4.phisim")
    assert len({type(event) for event in trace.events}) == 16
    last = trace.of(ps.events.Exchange)[-1]
    assert (last.plan.lengths_on(last.rank), last.names, last.sent) == ((4, 3), ("w", "b"), 64)
    trace.save(tmp_path / "again")
    assert records(tmp_path / "again") == records(FOLDER / "version_4.phisim")


@pytest.mark.parametrize("view", [view for view in VIEWS if view != "ranks"])
def test_version_1_is_drawn(first, view):
    assert ps.show(first, view).picture().startswith(b"\x89PNG")


def test_the_manual_has_the_fields_of_every_record():
    page = (Path(__file__).parents[2] / "docs" / "trace-format.md").read_text(encoding="utf-8")
    waiting = list(RECORD_TYPES.values())
    while waiting:
        kind = waiting.pop()
        waiting += typing.get_args(kind)
        if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
            fields = typing.get_type_hints(kind)
            assert f"| `{kind.__name__}` | {', '.join(fields)} |" in page
            waiting += fields.values()

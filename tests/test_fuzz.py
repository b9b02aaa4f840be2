"""Damaged files for every reader. Each gives a result that holds together, or a ps.Error.

Every input comes from a seed, which a failure names. For a longer search, multiply their number:

    PHISIM_FUZZ=100 pytest tests/test_fuzz.py
"""

import base64
import contextlib
import copy
import gzip
import io
import json
import os
import pickle
import random
import time
import zipfile
from functools import cache
from itertools import chain
from unittest.mock import Mock

import numpy as np
import pytest

import phisim as ps
from phisim.analysis.report import PARTS
from phisim.formats import models
from phisim.formats.snapshot import events as snapshot_events
from phisim.formats.snapshot import fields
from phisim.trace import records
from phisim.trace.file import VERSION as TRACE_VERSION
from phisim.views.of_trace import VIEWS
from tests.snapshots import MIB, entry, fragmented, segment, written
from tests.workloads import caught, every_event, odd_subjects, recorded

EFFORT = int(os.environ.get("PHISIM_FUZZ", "1"))
NUMBERS = [0, 1, 2, 3, -1, 255, 512, MIB, 2**31, 2**32, 2**44, 2**59, 2**62, 2**63 - 1, -(2**63)]
TEXTS = ["", "{x}", "$\\x$", "a\nb", "\0", "\ud800", "/", "..", "x" * 5000, "float3", "pending"]
MISFITS = [None, True, 1.5, float("nan"), 2**64, 10**400, "1", [], [[]], [0] * 70, {}, {"a": 1}]


# Damage.


def slots_of(value):
    """Every (container, key) inside plain data."""
    if isinstance(value, list | dict):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots_of(value[key])


def mutated(content, chance):
    """A copy with a few values replaced, deleted, repeated or swapped."""
    root = [copy.deepcopy(content)]
    for _ in range(chance.choice([1, 1, 1, 2, 3, 6])):
        slots = list(slots_of(root))
        (parent, key), roll = chance.choice(slots), chance.random()
        if roll < 0.3:  # Few slots are whole records, and they would hardly ever be picked.
            parent, key = chance.choice(
                [(p, k) for p, k in slots if isinstance(p[k], list | dict)] or slots
            )
        value = parent[key]
        # A value of the right type gets past the first checks, so most are.
        alike = [p[k] for p, k in slots if type(p[k]) is type(value)]
        if roll < 0.1 and parent is not root:
            del parent[key]
        elif roll < 0.2 and isinstance(parent, list):
            parent.insert(chance.randrange(len(parent) + 1), copy.deepcopy(value))
        elif roll < 0.25 and isinstance(parent, list):
            other = chance.randrange(len(parent))
            parent[key], parent[other] = parent[other], value
        elif roll > 0.9:
            parent[key] = copy.deepcopy(chance.choice(MISFITS))
        elif roll > 0.5 and type(value) is int:
            step = chance.choice(NUMBERS[:8])
            parent[key] = chance.choice([*NUMBERS, *[value + step, value - step, -value] * 3])
        elif roll > 0.5 and type(value) is str:
            parent[key] = chance.choice([*TEXTS, value[:-4], value * 2])
        else:
            parent[key] = copy.deepcopy(chance.choice(alike))
    return root[0]


def corrupted(data, chance):
    """The bytes with a few flipped, cut off, dropped or copied from elsewhere."""
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, source, roll = *(chance.randrange(len(data) + 1) for _ in "ab"), chance.random()
        if roll < 0.5:
            data[at : at + 1] = [byte ^ 1 << chance.randrange(8) for byte in data[at : at + 1]]
        elif roll < 0.7:
            data[at : at + 1] = chance.randbytes(1)
        elif roll < 0.75:
            del data[at:]
        else:
            data[at : at + chance.randrange(9)] = data[source : source + chance.randrange(40)]
    return bytes(data)


def damaged(content, chance, serialize, pack=lambda data: gzip.compress(data, 1, mtime=0)):
    """A file that is wrong in its structure, in its bytes, or in the bytes of its archive."""
    roll = chance.random()
    if roll < 0.75:
        return pack(serialize(mutated(content, chance)))
    data = serialize(content)
    return pack(corrupted(data, chance)) if roll < 0.95 else corrupted(pack(data), chance)


def draw(view, chance):
    assert view.html()
    for scene in view.scenes:
        for step in {0, scene.poster, chance.randrange(scene.steps), scene.steps - 1}:
            assert scene.captions[step]
    if chance.random() < 0.02:  # A picture costs as much as all the rest of ten inputs.
        assert type(view)([chance.choice(view.scenes)]).picture()


# Traces.


def copies():
    x = ps.empty((40, 30, 2), "int16", "sim", "x")
    with ps.record() as trace:
        ps.copy(ps.empty((2, 30, 40), "int16"), x.T, strategy="tiled")
        ps.concat([x[:2], x[::-13]], axis=0)
        ps.strided_memcpy(np.zeros(4), np.arange(12.0), (2, 2), (4, 1), (2, 1), src_start=5)
    return trace


@cache
def sample_traces():
    """Short stretches of runs, as well as a whole one, so that rare fields get their turn."""
    whole, kinds = every_event(), ps.events
    groups = [kinds.Copy, kinds.Apply, kinds.Dispatch]
    groups += [kinds.Coalesce | kinds.ContinuityCheck, kinds.TensorChange | kinds.VersionChange]
    traces = [whole.events, copies().of(kinds.Copy), whole.of(kinds.PoolEvent)]
    for group in groups:
        found = [event for event in whole.events if isinstance(event, group)]
        traces += [found[:4], found[-4:]]
    return [json.loads(json.dumps([*chain(*records.encode(each))])) for each in traces]


def trace_text(batch):
    names = {n for n, kind in records.RECORD_TYPES.items() if issubclass(kind, ps.events.Event)}
    rows = [row for row in batch if isinstance(row, list) and row] if type(batch) is list else []
    count = sum(str(row[0]) in names for row in rows)
    header = {"format": "phisim-trace", "version": TRACE_VERSION, "events": count}
    return f"{json.dumps(header)}\n{json.dumps(batch)}\n".encode()


def make_trace(chance, folder):
    path = folder / "run.phisim"
    path.write_bytes(damaged(chance.choice(sample_traces()), chance, trace_text))
    return path


def use_trace(trace, chance, folder):
    assert repr(trace)
    for view in ("trace", chance.choice(VIEWS)):
        with contextlib.suppress(ps.NotFound):
            draw(ps.show(trace, view), chance)
    if trace.of(ps.events.PoolState):
        check_saved_snapshot_loads(trace, folder)


def check_saved_snapshot_loads(trace, folder):
    try:
        ps.save_snapshot(trace, folder / "written.pickle")
    except ps.InvalidArgument as error:
        if "must be a whole number from 0 to" not in str(error):  # Past the reader's limits.
            raise
    else:
        ps.load_snapshot(folder / "written.pickle")


# Snapshots.


def sample_snapshots():
    line = ("/home/me/train.py", 3)
    waiting = segment(0, (512, 100), (1024, 0), (2 * MIB - 1536, MIB), stream=7)
    waiting["blocks"][0]["state"] = "active_pending_free"
    streams = {
        "segments": [waiting, segment(4 * MIB, (20 * MIB, 0), device=1, segment_pool_id=[0, 1])],
        "device_traces": [
            [
                entry("free_completed", 512, 1000, stream=7),
                entry("alloc", 512, 600, line, stream=7, block_size=1024),
                entry("free_requested", 0, 100, stream=7),
                entry("free_completed", 512, 600, stream=7),
            ],
            [entry("segment_free", 40 * MIB, 2 * MIB), entry("segment_alloc", 4 * MIB, 20 * MIB)],
        ],
        "allocator_settings": {"max_split_size": -1, "roundup_power2_divisions": {"1": 0}},
    }
    expandable = {
        "segments": [segment(0, (3 * MIB, 3 * MIB), (MIB, MIB), is_expandable=True)],
        "device_traces": [
            [
                *(entry("segment_map", k * 2 * MIB, 2 * MIB) for k in range(3)),
                entry("alloc", 0, 3 * MIB, line),
                entry("alloc", 3 * MIB, 2 * MIB, line),
                entry("free_completed", 3 * MIB, 2 * MIB),
                entry("segment_unmap", 4 * MIB, 2 * MIB),
                entry("alloc", 3 * MIB, MIB, line),
                entry("oom", 0, 8 * MIB, line, device_free=MIB),
            ]
        ],
    }
    old = segment(0, (1024, 1000), (MIB, 0))
    old["blocks"][0]["history"] = [{"real_size": 900, "frames": entry("", 0, 0, line)["frames"]}]
    return [fragmented(), streams, expandable, expandable, [old]]


def make_snapshot(chance, folder):
    path, protocol = folder / "memory.pickle", chance.randint(2, 5)
    content, options = chance.choice(sample_snapshots()), chance.choice([{}, {"pack": bytes}])
    path.write_bytes(damaged(content, chance, lambda data: pickle.dumps(data, protocol), **options))
    return path


def check_usage(usage):
    parts = [getattr(usage, part) for part in PARTS]
    assert min(parts) >= 0
    assert sum(parts) == usage.reserved
    assert sum(line.nbytes for line in usage.holders) == usage.allocated
    assert sum(line.nbytes for line in usage.pinners) == usage.fragmented


def check_round_trip(trace, folder):
    trace.save(folder / "saved.phisim")
    assert ps.load(folder / "saved.phisim").events == trace.events


def use_snapshot(snapshot, chance, folder):
    assert repr(snapshot)
    device = chance.choice(snapshot.devices)
    report = snapshot.report(device)
    assert report.at_peak.allocated == report.peak_allocated <= report.peak_reserved
    for usage in [report.at_peak, *([report.failure.usage] if report.failure else [])]:
        check_usage(usage)
    sizes = [None, None, 0, 1, 3 * MIB, 64 * MIB, 2**60]
    what_if = {"chunk_size": chance.choice(sizes), "capacity": chance.choice(sizes)}
    replay = snapshot.replay(chance.choice(["pytorch", "paddle"]), device=device, **what_if)
    assert replay.same_address <= replay.completed <= replay.allocations
    assert replay.peak_allocated <= replay.peak_reserved
    found = [snapshot.breakdown(device=device), snapshot.growth(device), snapshot.copies(device)]
    assert sum(found[0].categories.values()) == report.peak_allocated
    for result in (report, replay, *found, snapshot.compare(snapshot, device)):
        assert repr(result)
        assert json.dumps(result.as_dict())
    draw(ps.show(chance.choice([snapshot, snapshot, report, replay, replay, *found])), chance)
    trace = chance.choice([snapshot.trace(device), replay.trace])
    check_round_trip(trace, folder)
    check_saved_snapshot_loads(trace, folder)


# Shapes.

SHAPES = {"w": [300, 400], "b": [400], "bn.running_mean": [4], "scale": []}
HEADER = {
    "__metadata__": {"format": "pt"},
    "w": {"dtype": "BF16", "shape": [2, 3], "data_offsets": [0, 12]},
    "steps": {"dtype": "I32", "shape": [], "data_offsets": [12, 16]},
    "nothing": {"dtype": "F32", "shape": [0, 5], "data_offsets": [16, 16]},
}


def as_json(content):
    return json.dumps(content).encode()


def as_safetensors(header):
    return len(as_json(header)).to_bytes(8, "little") + as_json(header) + bytes(16)


def make_model(chance, folder):
    (folder / "shard.safetensors").write_bytes(as_safetensors(HEADER))
    described = [{"name": n, "shape": s, "dtype": "float16"} for n, s in SHAPES.items()]
    index = {"weight_map": dict.fromkeys(["w", "steps", "nothing"], "shard.safetensors")}
    content = chance.choice([SHAPES, [*SHAPES.values()], {"tensors": described}, index, HEADER])
    serialize = as_safetensors if content is HEADER else as_json
    (folder / "model").write_bytes(damaged(content, chance, serialize, pack=bytes))
    return folder / "model"


def make_typed_shapes(chance, folder):
    def as_lines(content):
        pairs = content.items() if isinstance(content, dict) else [("w", content)]
        return "".join(f"{name} torch.Size({shape!r})\n" for name, shape in pairs).encode()

    def as_python(content):
        return f"# Shapes\n{content!r}".replace("[3", "(3").replace("0]", "0,)", 1).encode()

    serialize = chance.choice([as_lines, as_python])
    (folder / "model").write_bytes(damaged(SHAPES, chance, serialize, pack=bytes))
    return folder / "model"


def pickled(value):
    """Plain data in which ["call", name, ...] is a call, so that `mutated` reaches arguments."""
    match value:
        case ["call", str(name), *arguments] if name.isascii():
            function = b"c" + name.replace(" ", "\n").encode() + b"\n"
            return function + b"(" + b"".join(map(pickled, arguments)) + b"tR"
        case ["stored", reference]:
            return pickled(reference) + b"Q"
        case ["built", target, state]:
            return pickled(target) + pickled(state) + b"b"
        case list():
            return b"](" + b"".join(map(pickled, value)) + b"e"
        case dict():
            return b"}(" + b"".join(pickled(k) + pickled(v) for k, v in value.items()) + b"u"
    return pickle.dumps(value, 2)[2:-1]


def sample_checkpoint():
    storage = ["stored", ["storage", "torch.FloatStorage", "0", "cpu", 6]]
    tensor = ["call", "torch._utils _rebuild_tensor_v2", storage, 0, [2, 3], [3, 1], False, {}]
    parameter = ["call", "torch._utils _rebuild_parameter", tensor, True, {}]
    empty = ["call", "numpy._core.multiarray _reconstruct", "numpy.ndarray"]
    array = ["built", empty, [1, [4], ["call", "numpy dtype", "f4"], False, "data"]]
    layer = ["built", ["call", "mine Layer"], {"_parameters": {"p": parameter}, "_modules": {}}]
    weights = {"w": tensor, "tied": tensor, "b": array, "layer": layer}
    tables = {"StructuredToParameterName@@": {"b": "b_0"}, "UnpackBigParamInfor@@": {}}
    nested = {"model": weights, "optimizer": {"param_groups": [], "state": {"0": tensor}}}
    return json.loads(json.dumps([nested, weights | tables]))


def in_archive(data):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("model/data.pkl"), data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def make_checkpoint(chance, folder):
    def serialize(content):
        return b"\x80\x02" + pickled(content) + b"."

    content, pack = chance.choice(sample_checkpoint()), chance.choice([in_archive, bytes])
    (folder / "model").write_bytes(damaged(content, chance, serialize, pack))
    return folder / "model"


def read_model(path):
    chance = random.Random(path.read_bytes())
    options = {"sharding": chance.choice(["flat", "rows"]), "presets": ["paddle-adam", "pytorch-4"]}
    return ps.plan_model(path, chance.choice([1, 2, 7]), **options)


def use_model(plan, chance, folder):
    assert repr(plan)
    assert json.dumps(plan.as_dict(), allow_nan=False)
    assert all(0 <= result.block_use <= 1 for result in plan.presets.values())
    if plan.elements < 2**32 or EFFORT > 1:  # Drawing two million blocks takes seconds.
        draw(ps.show(plan), chance)


READERS = {
    "trace": (make_trace, ps.load, use_trace),
    "snapshot": (make_snapshot, ps.load_snapshot, use_snapshot),
    "model": (make_model, read_model, use_model),
    "typed shapes": (make_typed_shapes, read_model, use_model),
    "checkpoint": (make_checkpoint, read_model, use_model),
}


def is_accepted(reader, seed, folder):
    """Only reading may fail. What has been read must then serve every purpose."""
    make, read, use = READERS[reader]
    chance = random.Random(seed)
    path = make(chance, folder)
    try:
        result = read(path)
    except ps.Error as error:
        message = str(error)
    else:
        use(result, chance, folder)
        return True
    assert message.isprintable()
    assert len(message) < 1000
    return False


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_a_damaged_file_is_refused_or_serves_every_purpose(reader, tmp_path):
    accepted, inputs = 0, 150 * EFFORT
    for seed in range(inputs):
        try:
            accepted += is_accepted(reader, seed, tmp_path)
        except Exception as error:
            error.add_note(f"The input came from seed {seed}, and is in {tmp_path}.")
            raise
    assert 0.1 < accepted / inputs < 0.9  # Or else one half was hardly tested.


# One small case for each kind of fault that the search has found.


def with_one_change(kind, path, value):
    """The sample trace, with one value changed in the first record of this kind."""
    batch = copy.deepcopy(sample_traces()[0] if kind != "tiled" else sample_traces()[1])
    parent = next(row for row in batch if kind in (row[0], *row[5:6]))
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return batch


@pytest.mark.parametrize(
    ("kind", "path", "value", "cause"),
    [
        ("Source", [3], 2**63, "not well formed"),
        ("Note", [1], False, "not well formed"),
        ("ParsedKey", [5], "abc", "not well formed"),
        ("LaunchPlan", [2], 0, "chunk_size must be at least 1"),
        ("Reserve", [2], -1, "no earlier record describes"),
        ("Reserve", [3, 2], -1, "empty chunk"),
        ("Reserve", [3, 2], 2**62, "64-bit address"),
        ("Release", [3, 0], 99, "not reserved"),
        ("Allocate", [3, 0], 99, "not reserved"),
        ("Allocate", [3, 2], 2**40, "does not fit"),
        ("Allocate", [4], 0, "an address"),
        ("Free", [4], 0, "not in use"),
        ("Free", [5], -1, "a hole"),
        ("OutOfMemory", [5], 0, "no request"),
        ("TensorChange", [3, 4], "float3", "dtype or itemsize"),
        ("TensorChange", [3, 5], 0, "dtype or itemsize"),
        ("TensorChange", [3, 3], [], "strides"),
        ("TensorChange", [3, 2], [2**40, 2**40], "64-bit address"),
        ("VersionChange", [4], [], "a version for each"),
        ("Walk", [4], 0, "out of range"),
        ("Walk", [7], 1, "do not follow"),
        ("tiled", [8, 0], 0, "tile"),
        ("tiled", [6, 0, 0], 2**63 - 1, "do not follow"),
        ("Copy", [2], [], "one walk for each"),
        ("Copy", [4, 0, 16], ["1"], "values"),
        ("Packing", [2], [], "one slot for each"),
        ("ContinuityCheck", [4], 3, "an input"),
        ("Apply", [4], [], "a name"),
        ("Apply", [10], base64.b64encode(bytes(7)).decode(), "two times"),
        ("ParsedKey", [4], 0, "bits"),
        ("Decision", [4], [], "no lookup"),
    ],
)
def test_a_trace_that_contradicts_itself_is_refused(phisim, tmp_path, kind, path, value, cause):
    (tmp_path / "run").write_bytes(gzip.compress(trace_text(with_one_change(kind, path, value))))
    status, printed = phisim("show", "run")
    assert (status, len(printed.splitlines()), cause in printed) == (2, 1, True), printed


def test_a_header_must_count_its_events(tmp_path):
    (tmp_path / "run").write_bytes(gzip.compress(trace_text([]).replace(b"0}", b'"a\\nb"}')))
    assert "does not count its events" in str(caught(lambda: ps.load(tmp_path / "run")))


def test_odd_traces_that_are_real_still_load(tmp_path):
    def odd_tensors():
        ps.empty(4).resize((-1, 2)).set_offset(2**60)
        ps.DenseTensor().resize((2**56, 0))
        ps.concat([ps.empty((2, 0)), ps.empty((2, 3))], axis=1)

    subjects = [recorded(odd_tensors), copies(), ps.Trace(every_event().of(ps.events.Free))]
    subjects += [getattr(each, "evidence", each) for each in odd_subjects().values()]
    traces = [each for each in subjects if isinstance(each, ps.Trace)]
    assert len(traces) >= 10
    for trace in traces:
        check_round_trip(trace, tmp_path)


def snapshot_of(entries, tmp_path, segments=()):
    content = {"segments": list(segments), "device_traces": [entries]}
    return ps.load_snapshot(written(content, tmp_path))


@pytest.mark.parametrize(
    "last",
    [
        entry("alloc", 2 * MIB, MIB),  # Into the first block's tail.
        entry("alloc", 3 * MIB, 2 * MIB),  # Past the last piece.
        entry("segment_unmap", 2 * MIB, 2 * MIB),  # From under the first block.
    ],
)
def test_blocks_in_expandable_segments_have_bytes_of_their_own(tmp_path, last):
    entries = [entry("segment_map", offset, 2 * MIB) for offset in (0, 2 * MIB)]
    entries += [entry("alloc", 0, 3 * MIB), last, entry("oom", 0, 2**30)]
    report = snapshot_of(entries, tmp_path).report()
    check_usage(report.failure.usage)
    assert report.notes


def test_a_replay_stays_within_64_bit_addresses(tmp_path):
    entries = [entry("alloc", 512 * k, 512, stream=k) for k in range(20)]
    replay = snapshot_of(entries, tmp_path).replay("paddle", chunk_size=2**60)
    assert (replay.fits, replay.completed) == (False, 3)  # A ledger ends at 2**62.
    check_round_trip(replay.trace, tmp_path)


# Were these loaded, they would be small enough to fail the test rather than hang it.
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\x04})" + b"\x85" * 100 + b"Ns.", "a tuple"),  # A key of ((((...),),),).
        (b"\x80\x04})" + b"2\x86" * 20 + b"Ns.", "a tuple"),  # One of t = (t, t), many times.
        (b"\x80\x04}()\x94h\x00tNs.", "a tuple"),
        ({"segments": [], "device_traces": [[entry("alloc", 0, 1)] * 100] * 100}, "repeats"),
        ([segment(0, (k + 1, 0), is_expandable=True) for k in range(2000)], "pieces"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_small_snapshot_cannot_stand_for_a_vast_one(phisim, tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content if type(content) is bytes else pickle.dumps(content))
    status, printed = phisim("memory", "file")
    assert (status, len(printed.splitlines()), cause in printed) == (2, 1, True), printed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x80\x04)" + b"q\0h\0\x86" * 90 + b".", "no model's weights"),  # t = (t, t), often.
        (b"\x80\x04})" + b"q\0h\0\x86" * 90 + b"Ns.", "no model's weights"),  # That, as a key.
        (b"\x80\x04]\x94h\x00a.", "no model's weights"),  # A list that holds itself.
        (b"\x80\x04)" + b"\x85" * 10**5 + b".", "nested over"),
        (b"\x80\x04\x8e" + (2**62).to_bytes(8, "little"), "ends too early"),
    ],
    ids=range(5),
)
def test_a_small_checkpoint_cannot_stand_for_a_vast_one(phisim, tmp_path, content, cause):
    (tmp_path / "file").write_bytes(content)
    status, printed = phisim("plan", "file")
    assert (status, len(printed.splitlines()), cause in printed) == (2, 1, True), printed


def test_flat_tuples_are_plain_data(tmp_path):
    extra = [(), (1,), (2**70, None), (1.5, True, "text"), tuple(range(2000))]
    for protocol in range(2, 6):
        path = written({**fragmented(), "extra": extra}, tmp_path, protocol=protocol)
        assert ps.load_snapshot(path).report().failures == 1


def test_devices_do_not_each_go_through_every_line(tmp_path):
    class Lines(list):
        def __iter__(self):
            raise AssertionError("This takes devices times lines.")

    found = fields.read(written(fragmented(), tmp_path))
    assert (
        len(snapshot_events.as_events(found.devices[0], 0, Lines(found.sources), found.conf)[0])
        == 11
    )


@pytest.mark.parametrize("name", ["a\nb", "\ud800", "\0", "x" * 5000], ids=range(4))
def test_an_index_must_name_possible_files(phisim, tmp_path, name):
    (tmp_path / "index.json").write_bytes(as_json({"weight_map": {"w": name}}))
    status, printed = phisim("plan", "index.json")
    assert (status, "cannot be a file's name" in printed) == (2, True)


def test_a_shard_is_read_once_however_it_is_spelled(tmp_path, monkeypatch):
    (tmp_path / "shard").write_bytes(as_safetensors(HEADER))
    index = {"weight_map": {"w": "shard", "steps": "./shard", "nothing": ".//shard"}}
    (tmp_path / "index.json").write_bytes(as_json(index))
    monkeypatch.setattr(models, "_from_safetensors", read := Mock(wraps=models._from_safetensors))
    assert (ps.plan_model(tmp_path / "index.json").elements, read.call_count) == (6, 1)


def test_a_long_dtype_is_refused_at_once():
    started = time.process_time()
    error = caught(lambda: ps.plan_model([{"shape": [1], "dtype": "F" + "1" * 40_000 + "-"}]))
    assert ("is not a dtype" in str(error), time.process_time() - started < 1) == (True, True)

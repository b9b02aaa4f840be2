import contextlib
import gc
import gzip
import json
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phisim as ps
from phisim.trace import file, records
from tests.workloads import every_event


def text_of(trace, tmp_path):
    trace.save(tmp_path / "run.phisim")
    return gzip.decompress((tmp_path / "run.phisim").read_bytes()).decode()


def test_every_kind_of_event_survives_the_file(tmp_path):
    trace = every_event()
    kinds = {kind for kind in records.RECORD_TYPES.values() if issubclass(kind, ps.events.Event)}
    assert set(map(type, trace.events)) == kinds
    trace.save(tmp_path / "run.phisim")
    assert ps.load(tmp_path / "run.phisim").events == trace.events


def test_events_name_the_users_line_and_the_real_address():
    with ps.record() as trace:
        x = ps.empty(3, place=ps.device("sim"))
        line = sys._getframe().f_lineno - 1
    (event,) = trace.of(ps.events.Allocate)
    code = 'x = ps.empty(3, place=ps.device("sim"))'
    assert (event.source, event.address) == (
        ps.events.Source("empty", "test_trace.py", line, code),
        x.address,
    )


def test_a_trace_holds_no_absolute_path(tmp_path):
    with ps.record() as trace:
        ps.empty(len("/home/ada lovelace/data/w.npy") + len(r"C:\Users\ada\w.npy"))
        ps.empty(int(8 / 2 / 2))  # Like /srv/ada/runs/w.npy
    text = text_of(trace, tmp_path)
    assert "ada" not in text
    assert os.path.dirname(__file__) not in text
    assert "8 / 2 / 2" in text


def test_recording_changes_nothing_and_nothing_is_kept_outside_it(target):
    def step():
        params = [ps.tensor(np.linspace(0, 1, 50, dtype="float32"), target)]
        ps.optim.Lamb(params, max_grad_norm=1, chunk_size=8).step([ps.contiguous(params[0][::-1])])
        return params

    with ps.record(observe=True) as trace:
        recorded = step()
    count = len(trace.events)
    ps.validate(step(), recorded, exact=True)
    assert len(trace.events) == count


def test_nested_traces_each_get_what_they_asked_for():
    dev = ps.device("sim")
    with ps.record(values=False) as outer:
        x = ps.tensor([1.5], dev)
        with ps.record(observe=True) as inner:
            ps.l2_norms([ps.tensor(x, dev)])
    assert [event.sources[0].values for event in outer.of(ps.events.Copy)] == [None, None]
    assert inner.of(ps.events.Copy)[0].sources[0].values == ("1.5",)
    assert outer.of(ps.events.Apply)[0].observed is None
    assert len(inner.of(ps.events.Apply)[0].observed) == 24
    assert [len(trace.of(ps.events.PoolState)[0].blocks) for trace in (outer, inner)] == [0, 1]


def test_a_trace_grows_with_calls_and_not_with_elements(tmp_path):
    def size(side):
        x = ps.empty((side, side), place=ps.device("sim"))
        with ps.record() as trace:
            ps.l2_norms([ps.contiguous(x.T)], chunk_size=512)
        return len(text_of(trace, tmp_path))

    assert size(1000) < size(20) + 200


def test_values_are_kept_only_of_small_tensors():
    with ps.record() as trace:
        ps.tensor(np.ones(256))
        ps.tensor(np.ones(257))
    assert [bool(event.sources[0].values) for event in trace.of(ps.events.Copy)] == [True, False]


@pytest.mark.parametrize(
    "launder",
    [
        lambda x: x,
        lambda x: ps.tensor(x, x.place),
        lambda x: ps.concat([x, x]),
        lambda x: ps.coalesce([x])[0],
        lambda x: (ps.fill(x[::2], 0), x)[1],
        lambda x: (y := ps.tensor(np.zeros(4), x.place), ps.copy(y[1:], x[1:]), y)[2],
        lambda x: (
            y := ps.tensor(np.zeros(4), x.place),
            ps.multi_tensor_apply(lambda a, b: {"b": a}, [x], [y]),
            y,
        )[2],
        lambda x: (ps.fill(x, 0), x.as_strided(8, 1))[1],
    ],
)
def test_bytes_that_were_never_written_stay_out_of_a_trace(tmp_path, launder):
    dev = ps.device("sim")
    ps.tensor(np.full(32, 31337.5), dev)
    leftovers = launder(ps.empty(4, "float64", dev))
    assert 31337.5 in leftovers.numpy()
    with ps.record() as trace:
        ps.tensor(leftovers)
    assert "31337.5" not in text_of(trace, tmp_path)


def test_a_tensor_written_in_pieces_shows_its_values():
    x = ps.empty(4, "int32")
    ps.fill(x[::2], 1)
    ps.multi_tensor_apply(lambda x: {"x": 2}, [x[1::2]])
    with ps.record() as trace:
        ps.tensor(x)
    assert trace.of(ps.events.Copy)[0].sources[0].values == ("1", "2", "1", "2")


def test_a_kept_trace_keeps_no_tensor_alive():
    dev, array = ps.device("sim"), np.ones(4)
    alive = weakref.ref(array)
    gc.disable()
    try:
        with ps.record() as trace:
            params = ps.coalesce([ps.tensor(array, dev)])[1]
            ps.optim.AdamW(params, max_grad_norm=1).step([ps.tensor(array, dev)])
        del params, array
        assert (dev.stats.allocated, alive(), bool(trace.events)) == (0, None, True)
    finally:
        gc.enable()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("traces") / "run.phisim"
    every_event().save(path)
    return path.read_bytes()


def test_a_truncated_file_is_refused_wherever_it_is_cut(saved, tmp_path):
    for length in [*range(0, len(saved), 53), len(saved) - 1]:
        (tmp_path / "cut").write_bytes(saved[:length])
        with pytest.raises(ps.InvalidArgument, match=r"truncated|not a phisim trace"):
            ps.load(tmp_path / "cut")


def test_a_newer_file_and_other_files_are_refused(saved, tmp_path):
    newer = gzip.compress(gzip.decompress(saved).replace(b'"version":4', b'"version":5'))
    for content, cause in [
        (newer, "newer"),
        (b"\x80\x04}.", "not a phisim"),
        (gzip.compress(b"[1]"), "not a phisim"),
    ]:
        (tmp_path / "file").write_bytes(content)
        with pytest.raises(ps.InvalidArgument, match=cause):
            ps.load(tmp_path / "file")
    with pytest.raises(ps.NotFound, match="missing"):
        ps.load(tmp_path / "missing")


@settings(max_examples=300)
@given(data=st.data())
def test_a_file_with_a_wrong_field_loads_or_is_refused(saved, tmp_path, data):
    header, batch = map(json.loads, gzip.decompress(saved).splitlines())
    record = data.draw(st.sampled_from(batch))
    record[data.draw(st.integers(0, len(record) - 1))] = data.draw(
        st.sampled_from([None, -1, 0, 2**80, 1.5, "os.system", [], [[1]], {}, True])
    )
    (tmp_path / "file").write_bytes(
        gzip.compress(f"{json.dumps(header)}\n{json.dumps(batch)}".encode())
    )
    try:
        outcome = len(ps.load(tmp_path / "file").events)
    except ps.InvalidArgument as error:
        outcome = str(error)
    assert outcome == header["events"] or "damaged" in outcome


def test_a_failed_save_leaves_the_old_file_and_no_litter(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "run.phisim"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(ps.ResourceExhausted, match="No space"):
        every_event().save(path)
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("run.phisim", "old")]


def test_importing_and_small_jobs_need_only_numpy():
    script = (
        "import sys, numpy; before = set(sys.modules); import phisim as ps\nx ="
        " ps.tensor(numpy.ones((4, 4)), 'sim');"
        " ps.optim.AdamW([x]).step([ps.contiguous(x.T)])\nprint(*{m.split('.')[0] for m in"
        " set(sys.modules) - before} - sys.stdlib_module_names - {'numpy'}"
        " - {'_missing_stdlib_info'})"  # Python 3.15 has it, but does not list it as its own.
    )
    found = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert (found.stdout.split(), found.stderr) == (["phisim"], "")


def test_a_trace_that_begins_inside_an_allocation_still_opens(tmp_path, monkeypatch):
    pool, recording = ps.AutoGrowthPool(), contextlib.ExitStack()
    reserve, traces = pool.source.reserve, []

    def begin_recording(*arguments):  # As another thread might, at just this moment.
        traces.append(recording.enter_context(ps.record()))
        return reserve(*arguments)

    monkeypatch.setattr(pool.source, "reserve", begin_recording)
    with recording:
        pool.free(pool.allocate(1))
    traces[0].save(tmp_path / "run")
    assert [type(e) for e in ps.load(tmp_path / "run").events] == [
        ps.events.PoolState,
        ps.events.Free,
    ]


def test_what_no_trace_could_hold_is_refused():
    pool = ps.AutoGrowthPool(source=ps.Ledger())
    with pytest.raises(ps.ResourceExhausted):
        [pool.allocate(2**60) for _ in range(5)]
    with pytest.raises(ps.InvalidArgument, match="64-bit"):
        ps.empty(4).as_strided((0, 2), (2**60, 1))


@pytest.mark.large
def test_a_line_of_any_length_loads_and_its_names_are_kept_once(tmp_path):
    """The first release put 1,000 records on a line, however large they were."""
    names = [f"model.layers.{i}.{'mlp.' * 40}weight" for i in range(6500)]
    record = json.dumps(["VersionChange", 0, names, [1] * 6500, [2] * 6500])
    with gzip.open(tmp_path / "run", "wt", compresslevel=1) as stream:
        stream.write('{"format":"phisim-trace","version":1,"events":250}\n')
        stream.write('[["Source","step","train.py",1,""]')
        stream.writelines([f",{record}"] * 250 + ["]\n"])
    assert len(record) * 250 > 2**28
    events = ps.load(tmp_path / "run").events
    assert (len(events), events[0].names) == (250, tuple(names))
    assert events[0].names is events[-1].names


@pytest.mark.parametrize("size", [1, 2, 7, 100])
def test_a_line_may_be_read_in_pieces_of_any_size(saved, tmp_path, monkeypatch, size):
    header, batch = gzip.decompress(saved).splitlines()
    notes = [["Note", 0, 'größe "]" 重']] * 2
    spaced = json.dumps(json.loads(batch) + notes, ensure_ascii=False)
    header = json.dumps(json.loads(header) | {"events": json.loads(header)["events"] + 2})
    (tmp_path / "run").write_bytes(gzip.compress(f"{header}\n{spaced}\r\n[]\n".encode()))
    whole = ps.load(tmp_path / "run").events
    monkeypatch.setattr(file, "_AT_ONCE", size)
    assert ps.load(tmp_path / "run").events == whole
    assert whole[-1].text == 'größe "]" 重'


@settings(max_examples=60)
@given(data=st.data())
def test_whatever_saves_loads_and_a_refusal_keeps_the_old_file(tmp_path, data):
    events, path = every_event().events, tmp_path / "run"
    start, stop = sorted(data.draw(st.tuples(*[st.integers(0, len(events))] * 2)))
    kinds = data.draw(st.sets(st.sampled_from(sorted({type(e).__name__ for e in events}))))
    chosen = [e for e in events[start:stop] if type(e).__name__ not in kinds]
    chosen *= data.draw(st.integers(1, 2))
    odd = data.draw(st.lists(st.sampled_from(["\ud800", 5, np.int64(5), b"x"]), max_size=1))
    chosen += [ps.events.Note(events[0].source, text) for text in odd]
    path.write_text("old")
    try:
        ps.Trace(chosen).save(path)
    except ps.InvalidArgument:
        assert path.read_text() == "old"
    else:
        assert ps.load(path).events == chosen


@pytest.mark.parametrize("limit", ["LONGEST_RECORD", "LARGEST_TRACE"])
def test_a_trace_past_a_limit_is_neither_saved_nor_loaded(tmp_path, monkeypatch, limit):
    trace = ps.Trace([ps.events.Note(ps.events.Source("", "", 0, ""), "x" * 2**23)])
    trace.save(tmp_path / "run")
    monkeypatch.setattr(file, limit, 2**21)
    for call in (trace.save, ps.load):
        with pytest.raises(ps.InvalidArgument, match="limit"):
            call(tmp_path / "run")


@pytest.mark.usefixtures("scratch_kernels")
def test_a_kernel_that_writes_a_part_does_not_let_leftovers_into_a_trace(tmp_path):
    ps.register_kernel("first", "GPU", writes=["y"])(lambda context, y: ps.fill(y[:1], 0))
    dev = ps.device("sim")
    ps.tensor(np.full(32, 31337.5), dev)
    y = ps.empty(4, "float64", dev)
    ps.call_kernel("first", y)
    assert 31337.5 in y.numpy()
    with ps.record() as trace:
        ps.tensor(y)
    assert "31337.5" not in text_of(trace, tmp_path)

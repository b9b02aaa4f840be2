"""Saving when the system refuses to let a file grow."""

import signal

import pytest

import phisim as ps
from tests.workloads import every_event

resource = pytest.importorskip("resource", reason="only Unix can limit the size of files")

SAVES = {
    "run.phisim": lambda trace, path: trace.save(path),
    "memory.pickle": ps.save_snapshot,
    "page.html": lambda trace, path: ps.show(trace).save(path),
    "picture.png": lambda trace, path: ps.show(trace).save(path),
}


@pytest.mark.parametrize("name", SAVES)
def test_the_old_file_stays_and_the_error_says_why(name, tmp_path):
    trace, path = every_event(), tmp_path / name
    SAVES[name](trace, path)
    old, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(old) // 2, limits[1]))
    try:
        with pytest.raises(ps.ResourceExhausted, match=f"Cannot write .*{name}"):
            SAVES[name](trace, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (old, [path])

"""Compiled kernels: kept on disk, loaded without Numba, and compiled without making anyone wait.

Every kernel is `kernel(arguments, share)`. Both are bytes that hold int64s. Machine code is kept
under a hash of all that it was made from, so an edit can never meet a stale kernel.
"""

import atexit
import ctypes
import gzip
import hashlib
import os
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from subprocess import DEVNULL, Popen
from typing import Any

import platformdirs
from llvmlite import binding

from phisim._support import collector, files
from phisim._support.fork_safe_lock import fork_safe_lock
from phisim._support.interrupts import uninterrupted
from phisim.errors import Error

ENTRY = "phisim_kernel"
_PACKAGE = Path(__file__).parents[2]
_lock = fork_safe_lock()
# The process that is compiling, if any. There is one at a time, to leave the other cores alone.
_compilers: list[Popen[bytes]] = []


class Kernel:
    """Make one with `kernel_of`."""

    def __init__(self, source: str) -> None:
        self.source, self.address = source, 0
        self.call: Callable[[bytes, bytes], None]
        self._was_sent = False

    def load(self) -> None:
        """Make it callable, and wait for the compiler if need be."""
        if not self.address:
            with uninterrupted(), _lock:
                self._link(_kept(self.source) or compile_and_keep(self.source))

    def load_if_compiled(self) -> bool:
        """Never waits. If it has yet to be compiled, another process starts on that."""
        if self.address or (self._was_sent and is_compiling()):
            return bool(self.address)
        with uninterrupted():
            if not _lock.acquire(blocking=False):  # Another thread is compiling for a large job.
                return False
            try:
                if code := _kept(self.source):
                    self._link(code)
                elif not (self._was_sent or is_compiling()):  # It is sent once, even if that fails.
                    self._was_sent = True
                    _start_compiler(self.source)
            finally:
                _lock.release()
        return bool(self.address)

    def _link(self, code: bytes) -> None:
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(code))
        engine.finalize_object()
        address = engine.get_function_address(ENTRY)
        engine.detach()  # The code stays for good: a helper thread may be in it even at exit.
        self.call = ctypes.CFUNCTYPE(None)(address)  # It lets go of the GIL while it runs.
        self.address = address


kernel_of = cache(Kernel)


def compile_and_keep(source: str) -> bytes:
    from phisim.executors.numba import jit

    with collector.paused():
        code = jit.machine_code(source)
    # The cache is only a shortcut. It may be read-only or full.
    with suppress(Error), files.writing(_path_of(source), make_folders=True) as stream:
        stream.write(gzip.compress(code))  # For its checksum: damaged code would crash.
    return code


def _kept(source: str) -> bytes | None:
    try:
        return gzip.decompress(_path_of(source).read_bytes())
    except (OSError, EOFError, zlib.error):
        return None


def _path_of(source: str) -> Path:
    folder = os.environ.get("PHISIM_CACHE_DIR") or platformdirs.user_cache_dir("phisim")
    return Path(folder) / f"{hashlib.sha256(_surroundings() + source.encode()).hexdigest()}.o.gz"


@cache
def _surroundings() -> bytes:
    """The processor, and every file that a kernel calls or takes a constant from."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    paths += [_PACKAGE / "executors" / name for name in ("norms.py", "tables.py", "threads.py")]
    paths += [_PACKAGE / "plans" / "tiling.py"]
    machine = binding.get_process_triple(), binding.llvm_version_info, *_processor()
    return repr(machine).encode() + b"".join(path.read_bytes() for path in paths)


def _processor() -> tuple[str, str]:
    """Its name and features. As in Numba, NUMBA_CPU_NAME asks for another than this one."""
    if name := os.environ.get("NUMBA_CPU_NAME"):
        return name, os.environ.get("NUMBA_CPU_FEATURES", "")
    return binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(*_processor(), opt=3, jit=True)


def _start_compiler(source: str) -> None:
    """A thread would not do: Numba holds the GIL, and each small call would queue for it."""
    command = [sys.executable, "-P", "-m", "phisim.executors.numba.jit"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(_PACKAGE.parent), *sys.path])}
    with suppress(OSError), tempfile.TemporaryFile() as text:
        text.write(source.encode())
        text.seek(0)
        # In a session of its own, it is spared a Ctrl-C that is meant for the user's program.
        options: Any = {"stdout": DEVNULL, "stderr": DEVNULL, "start_new_session": True}
        _compilers.append(Popen(command, stdin=text, env=environment, **options))


@atexit.register
def _stop_compiling() -> None:
    for process in _compilers:
        process.kill()
        process.wait()


def is_compiling() -> bool:
    _compilers[:] = [process for process in _compilers if process.poll() is None]
    return bool(_compilers)


def finish_compiling() -> bool:
    """Wait for the other process, as a benchmark must. False if there was none."""
    return bool([process.wait() for process in _compilers.copy()]) and not is_compiling()

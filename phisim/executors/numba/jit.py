"""Compiling a kernel's source with Numba, once for each machine.

Numba caches a function beside its file, and does not notice when something that it calls changes.
So each kernel is a small generated file in the user's cache folder, named by a hash of its own text
and of this package's. An edit gives a new name, and nothing is written where phisim is installed.
"""

import hashlib
import inspect
import os
import pickle
import sys
import types
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.misc.appdirs import user_cache_dir

from phisim._support import files
from phisim._support.fork_safe_lock import fork_safe_lock
from phisim._support.interrupts import uninterrupted
from phisim.errors import Error
from phisim.executors import norms
from phisim.plans import tiling

Kernel = Callable[..., None]
# Division by zero gives infinity, as in NumPy. Checking for it would also stop vectorisation.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False}
_lock = fork_safe_lock()


def helper(function: Callable[..., Any]) -> Any:
    """A function that only kernels call. It is compiled into them."""
    return numba.njit(function, forceinline=True, **_HELPER_OPTIONS)


def shared_helper(function: Callable[..., Any]) -> Any:
    """A larger one, of which a kernel has one copy however often it is called."""
    return numba.njit(function, **_HELPER_OPTIONS)


@cache
def _package_text() -> bytes:
    """Everything that a kernel calls, or takes a constant from."""
    paths = sorted(Path(__file__).parent.glob("*.py"))
    paths += [Path(inspect.getfile(module)) for module in (norms, tiling)]
    return b"".join(path.read_bytes() for path in paths)


def compile_kernel(source: str, signature: Any) -> Kernel:
    """The function called `kernel` in this source."""
    name = "phisim_kernel_" + hashlib.sha256(_package_text() + source.encode()).hexdigest()[:24]
    path = Path(os.environ.get("PHISIM_CACHE_DIR") or user_cache_dir("phisim")) / f"{name}.py"
    with uninterrupted(), _lock:
        module = sys.modules.setdefault(name, types.ModuleType(name))
        exec(compile(source, str(path), "exec"), vars(module))
        try:
            if not path.exists():
                with files.writing(path, make_folders=True) as stream:
                    stream.write(source.encode())
            kernel: Kernel = numba.njit(signature, cache=True, **_OPTIONS)(module.kernel)
        except (Error, OSError, RuntimeError, EOFError, pickle.UnpicklingError):
            # The cache is only a shortcut. It may be read-only, full or damaged.
            kernel = numba.njit(signature, **_OPTIONS)(module.kernel)
    return kernel

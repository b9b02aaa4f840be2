"""Running one of a notebook's functions on several MPI processes."""

import inspect
import io
import os
import pickle
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import textwrap
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from phisim._support import files, optional
from phisim._support.arguments import integer, real
from phisim.course.reading import read
from phisim.errors import InvalidArgument, PreconditionNotMet

_SCRIPT = '''\
"""Run this as: mpiexec -n 2 python THIS_FILE"""

import numpy as np
from mpi4py import MPI

import phisim as ps
from phisim import distributed
from phisim.course import error_from, print_timings
from phisim.course.ranks import run_as_a_rank


{source}

run_as_a_rank({name}, MPI.COMM_WORLD)
'''
_IN_A_BROWSER = "This cell starts MPI processes, which a browser cannot do, so it is skipped."
_ON_NAMES = (
    "\nEach rank is a new process, which has none of the notebook's variables. Make or import what"
    " the function needs inside it."
)
_NOT_INSTALLED = (
    "This cell needs MPI, so it is skipped: in phisim's folder, run"
    ' `uv sync --inexact --extra mpi` if you use uv, or else `pip install ".[mpi]"`. Then run the'
    " cell again."
)


def on_ranks(
    job: Callable[[Any], Any], ranks: int = 2, *, save_as: Any = None, timeout: float = 300
) -> Any:
    """Run `job(comm)` under mpiexec, print what each rank printed, and return what rank 0 returns.

    The job sees `np`, `ps`, `MPI`, `distributed`, `error_from` and `print_timings`, and no other
    name in the notebook. `save_as` also writes it to a new file, as a script for a cluster's
    mpiexec. Without MPI, this prints how to get it and returns None.

    >>> on_ranks(lambda comm: comm.size)
    Traceback (most recent call last):
    phisim.errors.InvalidArgument: on_ranks takes a function that was written with def.
    """
    if not (inspect.isfunction(job) and job.__name__.isidentifier()):
        raise InvalidArgument("on_ranks takes a function that was written with def.")
    ranks, timeout = integer(ranks, "ranks", 1, 64), real(timeout, "timeout")
    script = _SCRIPT.format(source=textwrap.dedent(read(job).text), name=job.__name__).encode()
    if save_as is not None:
        if (path := files.as_path(save_as)).exists() and path.read_bytes() != script:
            raise InvalidArgument(
                f"{path} holds something else. Delete it, or choose another name."
            )
        with files.writing(path) as stream:
            stream.write(script)
    if not (optional.has("mpi4py") and _launcher()):
        return print(_IN_A_BROWSER if optional.IN_A_BROWSER else _NOT_INSTALLED)

    with tempfile.TemporaryDirectory() as folder:
        path, result = Path(folder, "job.py"), Path(folder, "result.pickle")
        path.write_bytes(script)
        run = mpiexec(ranks, [path, "--result", result], timeout)
        print(run.stdout, end="")
        if run.returncode or not result.exists():
            advice = _ON_NAMES * ("\nNameError: " in run.stderr)
            raise PreconditionNotMet(f"The job failed.\n{run.stderr.strip()}{advice}")
        print(run.stderr, end="", file=sys.stderr)
        return pickle.loads(result.read_bytes())


def run_as_a_rank(job: Callable[[Any], Any], comm: Any) -> None:
    """Rank 0 prints for all, in order. Left to themselves, their lines would come out mixed."""
    with redirect_stdout(io.StringIO()) as printed:
        try:
            result = job(comm)
        except BaseException:
            os.write(1, printed.getvalue().encode())
            raise
    texts = comm.gather(printed.getvalue())
    if comm.rank == 0:
        print(*texts, sep="", end="")
        if sys.argv[1:2] == ["--result"]:
            Path(sys.argv[2]).write_bytes(pickle.dumps(result))


def _launcher() -> str | None:
    """The extra's own comes first. A notebook's environment is often not on the PATH."""
    return shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")


def mpiexec(
    ranks: int, arguments: Iterable[Any], timeout: float, cwd: Path | None = None
) -> subprocess.CompletedProcess[str]:
    """Start this Python on each rank. No rank outlives the call, even if it is interrupted."""
    command = [str(_launcher()), "-n", str(ranks), sys.executable, *map(str, arguments)]
    pipes: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    # MPICH waits by spinning, which starves the other ranks if they outnumber the cores.
    is_crowded = ranks > (os.process_cpu_count() or 1)
    env = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": str(int(is_crowded))} | dict(os.environ)
    with subprocess.Popen(command, cwd=cwd, env=env, errors="replace", **pipes) as process:
        try:
            printed, complaints = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            raise PreconditionNotMet(
                f"The ranks were stopped after {timeout:g} s. Is one waiting for a message that no"
                " other sends?"
            ) from None
        finally:
            process.kill()  # Its helper then ends the ranks.
    return subprocess.CompletedProcess(command, process.returncode, printed, complaints)

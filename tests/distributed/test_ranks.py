"""Real ranks, under mpiexec. The cases themselves are in cases.py."""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import phisim as ps
from phisim import distributed
from phisim.course.ranks import mpiexec, on_ranks
from tests.distributed.cases import CASES

pytestmark = pytest.mark.mpi
HAS_TORCH = importlib.util.find_spec("torch") is not None


def launch(ranks, *arguments):
    return mpiexec(ranks, arguments, timeout=100, cwd=Path(__file__).parents[2])


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    """One run, of those cases that were chosen."""
    chosen = [item.callspec.params["name"] for item in request.session.items if is_a_case(item)]
    names = [name for name in chosen if HAS_TORCH or "pytorch" not in name]
    path = tmp_path_factory.mktemp("ranks") / "faults.json"
    run = launch(4, "-m", "tests.distributed.cases", path, *names)
    assert path.exists(), run.stderr
    return json.loads(path.read_text(encoding="utf-8"))


def is_a_case(item):
    return getattr(item, "function", None) is test_case


@pytest.mark.parametrize("name", CASES)
def test_case(name, outcomes):
    if "pytorch" in name and not HAS_TORCH:
        pytest.skip("PyTorch is an optional peer, and is not installed")
    if fault := outcomes.get(name, "An earlier case ended the run."):
        pytest.fail(fault, pytrace=False)


START = """
import sys, time
import numpy as np
import phisim as ps
from mpi4py import MPI
from phisim.course import error_from
from phisim.distributed import all_reduce

comm = MPI.COMM_WORLD
"""


@pytest.mark.parametrize("ending", ["", "MPI.Finalize()"])
def test_a_rank_that_ends_early_is_an_error_on_the_others(ending):
    script = f"""
twin = comm.Dup()
all_reduce([], comm), all_reduce([], twin)
if comm.rank == 1:
    {ending or "pass"}
    sys.exit()
for _ in range(2):
    print(error_from(all_reduce, [], twin))
"""
    run = launch(2, "-c", START + script)
    assert (run.returncode, run.stderr) == (0, "")
    assert run.stdout.count("The program has ended on rank 1, while others went on") == 2


@pytest.mark.parametrize("crash", ["1 / 0", "raise KeyboardInterrupt"])
def test_a_crash_on_one_rank_ends_a_job_that_waits_for_it(crash):
    run = launch(2, "-c", f"{START}if comm.rank == 1: {crash}\ncomm.Barrier(); print('passed')")
    assert run.returncode != 0
    assert "Traceback" in run.stderr
    assert "passed" not in run.stdout


def test_mpi4pys_own_abort_is_not_held_up():
    script = "all_reduce([], comm); sys.exit(3) if comm.rank else comm.Barrier()"
    assert launch(2, "-m", "mpi4py", "-c", START + script).returncode != 0


def test_a_rank_that_waits_elsewhere_is_an_error_after_the_timeout():
    script = "comm.recv() if comm.rank else print(error_from(all_reduce, [], comm, timeout=0.2))"
    run = launch(2, "-c", START + script)
    assert run.returncode != 0
    assert "After 0.2 s, some rank had still not reached all_reduce." in run.stdout


def test_a_lessons_job_is_also_a_script_for_any_mpiexec(tmp_path, capsys):
    def job(comm):
        grad = np.array(3.0 * comm.rank)
        distributed.all_reduce([grad], comm)
        print(comm.rank, grad)
        return grad

    assert on_ranks(job, save_as=tmp_path / "job.py") == 1.5
    assert capsys.readouterr().out == "0 1.5\n1 1.5\n"
    assert launch(3, tmp_path / "job.py").stdout == "0 3.0\n1 3.0\n2 3.0\n"
    (tmp_path / "job.py").write_bytes(b"mine")
    with pytest.raises(ps.InvalidArgument, match="holds something else"):
        on_ranks(job, save_as=tmp_path / "job.py")


def test_a_lessons_job_that_fails_says_why(capsys):
    def job(comm):
        print("so far")
        return 1 / comm.rank

    with pytest.raises(ps.PreconditionNotMet, match="ZeroDivisionError"):
        on_ranks(job)
    assert "so far" in capsys.readouterr().out


def test_a_job_that_uses_the_notebooks_variables_is_told_that_they_stay_behind():
    def job(comm):
        return HAS_TORCH

    with pytest.raises(ps.PreconditionNotMet, match="none of the notebook's variables"):
        on_ranks(job, ranks=1)


def test_importing_needs_neither_mpi_nor_a_compiler():
    script = "import sys, phisim.distributed; assert not {'mpi4py', 'llvmlite'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)

"""The lessons in other circumstances than nbval's. Their own validations do the judging."""

import json
import random
import traceback
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import phisim as ps

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))[1:]
pytestmark = [
    pytest.mark.usefixtures("scratch_kernels"),
    pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem),
]


@pytest.fixture
def cells(path, tmp_path, monkeypatch):
    """The code cells, less the explorers and the exercises."""
    monkeypatch.setattr(plt, "show", plt.close)
    compiled = []
    for number, cell in enumerate(json.loads(path.read_text(encoding="utf-8"))["cells"]):
        code = "".join(cell["source"])
        if cell["cell_type"] == "code" and "ps.explore" not in code and "check(" not in code:
            script = tmp_path / f"cell{number}.py"  # So that a message can quote its lines.
            script.write_text(code, encoding="utf-8")
            compiled.append(compile(code, script, "exec"))
    return compiled


def run_all(cells, namespace):
    for cell in cells:
        exec(cell, namespace)
    return namespace


@pytest.mark.usefixtures("gpu")
def test_a_lesson_runs_on_the_cuda_back_end(cells, monkeypatch):
    monkeypatch.setenv("PHISIM_DEFAULT_GPU", "gpu")
    assert run_all(cells, {"__name__": "lesson"})["dev"].kind == ps.default_gpu().kind == "gpu"


def test_cells_that_are_run_again_in_any_order_do_no_lasting_harm(cells):
    namespace = run_all(cells, {"__name__": "lesson"})
    for cell in random.Random(0).choices(cells, k=2 * len(cells)):
        try:
            exec(cell, namespace)
        except ps.Error:
            pass
        except Exception as error:  # A cell may miss a name, but phisim must not be what fails.
            modules = [
                frame.f_globals["__name__"] for frame, _ in traceback.walk_tb(error.__traceback__)
            ]
            if any(module.startswith("phisim") for module in modules):
                raise
    run_all(cells, namespace)

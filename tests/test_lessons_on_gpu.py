"""The lessons run unchanged where default_gpu() is a GPU. Their own validations do the judging."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import phisim as ps

LESSONS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))[1:]


@pytest.mark.usefixtures("gpu", "scratch_kernels")
@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_on_the_cuda_back_end(path, monkeypatch, tmp_path):
    monkeypatch.setenv("PHISIM_DEFAULT_GPU", "gpu")
    monkeypatch.setattr(plt, "show", plt.close)
    cells = json.loads(path.read_text(encoding="utf-8"))["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    script = tmp_path / "lesson.py"  # A functor's source must be in a file.
    script.write_text(
        "\n".join(cell for cell in code if "ps.explore" not in cell and "check(" not in cell),
        encoding="utf-8",
    )
    namespace = {"__name__": "lesson"}
    exec(compile(script.read_text(encoding="utf-8"), script, "exec"), namespace)
    assert namespace["dev"].kind == ps.default_gpu().kind == "gpu"

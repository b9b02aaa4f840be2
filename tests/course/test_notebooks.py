"""nbval compares outputs only of cells that have run, so make sure that it has something to do."""

import json
from pathlib import Path

import pytest

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))


def test_there_are_notebooks():
    assert NOTEBOOKS


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_committed_notebook_is_executed_small_and_free_of_live_widgets(path):
    text = path.read_text(encoding="utf-8")
    notebook = json.loads(text)
    assert path.stat().st_size < 1_000_000
    assert "widgets" not in notebook["metadata"]
    assert "vnd.jupyter.widget" not in text
    assert "nbval" not in text.lower()  # Its markers skip a cell, or ignore its output.
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            assert cell["execution_count"] is not None
            assert all(output["output_type"] != "error" for output in cell["outputs"])

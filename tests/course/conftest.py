import ast

import pytest

from phisim.course import ranks
from phisim.course.notebooks import clean_notebooks

LESSONS = {name: notebook for name, notebook in clean_notebooks().items() if name[0].isdigit()}


class Cell:
    """A code cell that runs as in a notebook, and returns the value of its last line."""

    def __init__(self, source, script):
        script.write_text(source, encoding="utf-8")  # So that a message can quote its lines.
        self.source, tree = source, ast.parse(source)
        has_value = isinstance(tree.body[-1], ast.Expr)
        last = ast.Expression(tree.body.pop().value) if has_value else "None"
        self.body, self.last = compile(tree, script, "exec"), compile(last, script, "eval")

    def run(self, namespace):
        exec(self.body, namespace)
        return eval(self.last, namespace)


@pytest.fixture(params=LESSONS, ids=lambda name: name.removesuffix(".ipynb"))
def lesson(request, tmp_path, monkeypatch, scratch_kernels):
    """One lesson's cells, less its exercises. Prose is a string."""
    # These tests run a cell many times, so they go without MPI. nbval starts the real ranks.
    monkeypatch.setattr(ranks, "_launcher", lambda: None)
    return [
        Cell(cell.source, tmp_path / f"cell{number}.py")
        if cell.cell_type == "code"
        else cell.source
        for number, cell in enumerate(LESSONS[request.param].cells)
        if "raise NotImplementedError\n" not in cell.source
    ]

"""The core and the lessons need only NumPy, which is all the compiled code that a browser has."""

import subprocess
import sys

from phisim.course.notebooks import LESSONS

PROGRAM = """
import ast, sys
from importlib.metadata import packages_distributions
from pathlib import Path

for name in packages_distributions().keys() - {"numpy", "phisim", *sys.modules}:
    sys.modules[name] = None  # As if it were not installed.

import phisim as ps
from phisim.course import error_from
from phisim.course.notebooks import LESSONS, parts_of

for lesson in sorted(LESSONS.glob("*.md")):
    namespace = {"__name__": "lesson"}
    for number, (language, cell) in enumerate(parts_of(lesson)):
        if language != "python" or "resnet" in cell:  # ResNet is slow, and needs nothing more.
            continue
        script = Path(f"{lesson.stem}_{number}.py")  # A trace quotes its lines.
        script.write_text(cell, encoding="utf-8")
        tree = ast.parse(cell)
        last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else ast.Constant(None)
        exec(compile(tree, script, "exec"), namespace)
        shown = eval(ast.unparse(last), namespace)
        if hasattr(shown, "_repr_mimebundle_"):
            assert "image/png" not in shown._repr_mimebundle_()[0]
    print("Ran", lesson.name)

view = ps.show(ps.plan_launches([5, 9]))
print(view.html()[:15])
print(error_from(view.picture))
print(error_from(ps.empty, 3, "bfloat16"))

with ps.record() as trace:
    ps.CachingPool(source=ps.Ledger()).allocate(2**20)
ps.save_snapshot(trace, "memory.pickle")
from phisim.formats import pickles
pickles._PIECE = 16  # So that the file counts as large, which is where Numba would come in.
print("Read", ps.load_snapshot("memory.pickle") is not None)
"""


def test_every_lesson_runs_and_what_cannot_says_what_it_needs(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    for sentence in (
        *(f"Ran {lesson.name}" for lesson in LESSONS.glob("*.md")),
        "There is no compiler here",
        "This cell needs PyTorch",
        "<!DOCTYPE html>",
        "A still picture needs matplotlib, which is not installed.",
        "An array of bfloat16 needs ml_dtypes, which is not installed.",
        "Read True",
    ):
        assert sentence in done.stdout

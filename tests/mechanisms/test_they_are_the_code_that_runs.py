"""Conformance holds the mechanisms to Paddle's recordings. This holds the engine to them."""

import ast
import inspect
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phisim as ps
from phisim import mechanisms
from tests.layouts import layouts, shapes

FILES = sorted(Path(inspect.getfile(mechanisms)).parent.glob("[a-z]*.py"))


def a_day_in_class():
    dev = ps.device("sim", chunk_size=4096)
    x = ps.tensor(np.ones((13, 19)), dev, lod=[[0, 6, 13]])
    x.mutable_data(requested_size=x.memory_size)
    x.sequence(1)
    ps.copy(ps.empty((19, 13), "float64", dev), x.T, "tiled")
    views = ps.coalesce(x.chunk(3))[1]
    ps.check_memory_continue(views)
    ps.l2_norms(views, chunk_size=23)
    ps.explain_dispatch("abs", x)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_public_calls_run_every_function_of_a_mechanism(path):
    called = set()
    for module in [
        m for name, m in sys.modules.items() if name.startswith(("phisim.calls", "phisim.ops"))
    ]:
        for cached in vars(module).values():
            getattr(cached, "cache_clear", bool)()

    def note(frame, event, _):
        if event == "call" and frame.f_code.co_filename == str(path):
            called.add(frame.f_code.co_name)

    sys.setprofile(note)
    try:
        a_day_in_class()
        ps.empty((29, 3, FILES.index(path) + 31))  # A shape that no cache has seen.
    finally:
        sys.setprofile(None)
    tree = ast.parse(path.read_text(encoding="utf-8"))
    assert {node.name for node in tree.body if isinstance(node, ast.FunctionDef)} <= called


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_mechanism_can_be_read_alone(path):
    text = path.read_text(encoding="utf-8")
    imports = [line for line in text.splitlines() if line.startswith(("from ", "import "))]
    assert [line for line in imports if "phisim" in line] == []
    assert len(text.splitlines()) <= 110


@given(data=st.data(), shape=shapes(4, 24), strategy=st.sampled_from(["rows", "merged", "tiled"]))
def test_jumping_to_a_run_lands_where_the_walk_gets_to(data, shape, strategy):
    src, dst = data.draw(layouts(shape, may_broadcast=True)), data.draw(layouts(shape))
    walk = ps.plan_copy(shape, src.strides, dst.strides, 8, strategy)
    count = min(len(walk), 3000)
    assert walk.runs_at(np.arange(count)).tolist() == walk.runs(0, count).tolist()

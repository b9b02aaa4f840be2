"""Draw the pictures in docs/images."""

import sys
from pathlib import Path

import numpy as np

import phisim as ps
from phisim.course.demo import training_step
from phisim.views.figure import compact
from phisim.views.view import View

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def fragmentation():
    dev = ps.device("sim", capacity=4096, chunk_size=4096)
    with ps.record() as trace:
        live = {name: ps.empty(230, place=dev, name=name) for name in "abcd"}
        del live["a"], live["c"]
        try:
            ps.empty(512, place=dev, name="e")
        except ps.ResourceExhausted:
            return trace


def training_job():
    sys.path.append(str(FOLDER.parents[1]))
    from tests.training_jobs import training

    return ps.load_snapshot(training(3))


def main():
    step = training_step("tiny", ps.device("sim", chunk_size=2048)).trace
    x = ps.tensor(np.arange(24.0).reshape(4, 6), "sim", "x")
    pictures = {
        "launches": (ps.show(step, "launches", index=-1), 4),
        "memory": (ps.show(fragmentation(), "memory"), None),
        "coalescing": (ps.show(step, "coalescing"), 2),
        "walk": (ps.show(ps.plan_copy((3, 4), src_strides=(8, 1))), 1),
        "threads": (ps.explore.threads().view, None),
        "dispatch": (
            ps.show(ps.explain_dispatch("matmul", x.T, ps.empty(3, "float64", name="y"))),
            None,
        ),
        "tensors": (ps.show([x, x[1:3], x[:, ::2], x.slice(3, 4)]), None),
        "planners": (ps.show(ps.plan_model("resnet50", presets=["paddle", "pytorch"])), None),
        "ranks": (View([ps.show(ps.plan_model("resnet50", shards=4)).scenes[-1]]), None),
        "allocations": (ps.show(training_job()), None),
        "trace": (ps.show(step), None),
    }
    FOLDER.mkdir(exist_ok=True)
    for name, (view, step_number) in pictures.items():
        picture = view.picture("png", step_number, density=1.5)
        (FOLDER / f"{name}.png").write_bytes(compact(picture))


if __name__ == "__main__":
    main()

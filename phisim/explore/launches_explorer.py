"""The launch explorer."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from phisim._support.arguments import integer
from phisim.explore import explorer as controls
from phisim.explore.explorer import MOST_ELEMENTS, Explorer, typed_integers
from phisim.functors.functor import functor
from phisim.memory.device import default_gpu
from phisim.ops.create import tensor
from phisim.ops.multi_tensor import multi_tensor_apply
from phisim.plans.audit import audit_launches
from phisim.trace.events import Apply
from phisim.trace.recorder import record
from phisim.validation import validate
from phisim.views.scenes.launches import launches_scene
from phisim.views.view import View


@functor
def axpy(x: Any, y: Any, *, a: float) -> dict[str, Any]:
    return {"y": a * x + y}


class LaunchesExplorer(Explorer):
    title = "Launches"

    def make_controls(self) -> dict[str, Any]:
        return {
            "lengths": controls.text("lengths", "20, 3, 13, 6, 9", width=240),
            "audit": controls.switch("audit Paddle's loop", True),
            "chunk_size": controls.slider("chunk size", 8, 32),
            "max_tensors": controls.slider("max tensors", 3, 12),
            "max_chunks": controls.slider("max chunks", 4, 14),
        }

    def run(self, settings: SimpleNamespace) -> object:
        lengths = typed_integers(settings.lengths, "The lengths", 2000)
        integer(len(lengths), "The number of lengths", 1)
        limits = {
            name: getattr(settings, name) for name in ("chunk_size", "max_tensors", "max_chunks")
        }
        audit = audit_launches(lengths, **limits)
        integer(sum(lengths), "In this explorer, the sum of the lengths", high=MOST_ELEMENTS // 32)

        dev, arrays = (
            default_gpu(),
            [np.arange(1, length + 1, dtype="float32") for length in lengths],
        )
        xs, ys = ([tensor(sign * array, dev) for array in arrays] for sign in (1, -1))
        with record() as trace:
            multi_tensor_apply(axpy, xs, ys, a=3, **limits)
        (run,) = trace.of(Apply)
        self.view = View(
            [launches_scene(run.plan, run, audit.problems if settings.audit else None)]
        )
        verdict = validate(ys, [3 * array - array for array in arrays], exact=True)
        if settings.audit and audit.problems:
            return f"{verdict} That is phisim's planner. Paddle's would get the red blocks wrong."
        return verdict

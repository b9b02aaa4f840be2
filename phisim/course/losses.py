"""A training run's losses as a picture."""

from collections.abc import Sequence

import numpy as np

from phisim._support import words
from phisim.errors import InvalidArgument
from phisim.views import palette
from phisim.views.scene import MARGIN, WIDTH, Axis, Scene
from phisim.views.view import View

_LEFT, _TOP, _HEIGHT = 72, 34, 190


def loss_curve(losses: Sequence[float]) -> View:
    """The loss before each step. The curve ends where a run first gives NaN or infinity.

    >>> loss_curve([1.5, 0.75, float("nan")]).caption(1)
    'Before step 2, the loss is 0.75.'
    """
    values = np.array(losses, float)
    if values.ndim != 1 or not values.size:
        raise InvalidArgument("loss_curve takes a list with one number for each step.")
    drawn = values[np.logical_and.accumulate(np.isfinite(values))]
    low, high = drawn.min(initial=0), drawn.max(initial=0) or 1
    summary = words.count(len(values), "step")
    scene = Scene("Loss", summary, summary, _TOP + _HEIGHT + 40)
    scene.heading(MARGIN, 13, "Loss")
    scene.band(0, scene.height, (_LEFT, 56))
    for loss, y in ((high, _TOP), (low, _TOP + _HEIGHT)):
        scene.page.text(0, y, _LEFT - 8, f"{loss:.3g}", palette.MUTED, align="right")
    box, steps = (_LEFT, _TOP, WIDTH - _LEFT - MARGIN, _HEIGHT), range(1, len(values) + 1)
    panel = scene.panel(box, (1, steps.stop), (high, low), "x", Axis("step", "index"))
    panel.marks("curve", steps[: len(drawn)], drawn, 1, 0, palette.ACCENT, weight=2)
    panel.marks("line", np.arange(1.5, steps.stop), low, 0, high - low, palette.INK, by_step=True)
    scene.tell([f"Before step {k}, the loss is {loss:.3g}." for k, loss in enumerate(values, 1)])
    return View([scene])

"""Where a still's marks, rings, arrows and ticks go on the page. figure.py draws them there."""

import math
from typing import Any, NamedTuple

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.views.scene import Layer, Panel
from phisim.views.text import Via


class Arrow(NamedTuple):
    """It goes down from (x0, y0), along its lane, and down to (x1, y1)."""

    x0: float
    y0: float
    lane: float
    x1: float
    y1: float

    def crossings(self, y: float) -> list[float]:
        """Where it passes through a row of text."""
        first, second = self.y0 < y < self.lane + 6, self.lane - 6 < y < self.y1
        return [self.x0] * bool(first) + [self.x1] * bool(second)


def joined(boxes: Array, axis: int) -> Array:
    """Cells that follow each other along an axis share one ring, to keep it off their numbers."""
    across, found = 1 - axis, [np.full(4, np.nan)]
    for box in boxes[np.lexsort((boxes[:, axis], boxes[:, across]))]:
        last = found[-1]
        if np.allclose([*last[across::2], last[axis::2].sum()], [*box[across::2], box[axis]]):
            last[axis + 2] += box[axis + 2]
        else:
            found.append(box)
    return np.array(found)[1:]


def route(sources: Array, targets: Array, lane: float, panel_top: float) -> Arrow:
    x0, x1 = (
        (boxes[:, 0].min() + (boxes[:, 0] + boxes[:, 2]).max()) / 2 for boxes in (sources, targets)
    )
    top = targets[:, 1].min()
    if top - panel_top > targets[0, 3] / 2:  # Keep off the labels of the rows above.
        x1 = targets[:, 0].min() + 1
    return Arrow(x0, (sources[:, 1] + sources[:, 3]).max(), lane, x1, top - 2)


def pick(column: Any, marks: Array) -> Array:
    if isinstance(column, Via):
        return column.pick(marks)
    if isinstance(column, range):
        return np.asarray(column.start + marks * column.step)
    return np.asarray(column)[marks] if np.ndim(column) else np.broadcast_to(column, marks.shape)


def on_page(panel: Panel, layer: Layer, marks: Array) -> Array:
    """Rows of (x, y, w, h). Only a line keeps the sign of its width and height."""
    left, top, width, height = panel.box
    (x0, x1), (y0, y1) = panel.x_range, panel.y_range
    scale_x, scale_y = width / (x1 - x0), height / (y1 - y0)
    x, y, w, h = (
        pick(column, marks).astype(float) for column in (layer.x, layer.y, layer.w, layer.h)
    )
    y, h = top + (y - y0) * scale_y, h * scale_y
    if layer.style.kind != "line":
        y, h = y + np.minimum(h, 0), np.abs(h)
    return np.stack([left + (x - x0) * scale_x, y, w * scale_x, h], axis=1)


def corners(boxes: Array) -> Array:
    x, y, w, h = boxes.T
    return np.array([(x, y), (x + w, y), (x + w, y + h), (x, y + h)]).transpose(2, 0, 1)


def stripes(x: float, y: float, w: float, h: float) -> list[Any]:
    """Diagonals that rise to the right, cut to the box."""
    spans = ((k, max(k, 0), min(k + h, w)) for k in np.arange(-h, w, 7).tolist())
    return [[(x + a, y + h - (a - k)), (x + b, y + h - (b - k))] for k, a, b in spans if a < b]


def ticks(low: float, high: float, wanted: float, unit: str) -> list[tuple[float, str]]:
    rough = max((high - low) / wanted, 1)
    decade = 10 ** math.floor(math.log10(rough))
    gap = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= rough)
    if unit == "bytes":
        gap = 2 ** math.ceil(math.log2(rough))
    shift = 0.5 if unit == "index" else 0
    values = range(math.ceil((low - shift) / gap) * gap, math.floor(high - shift) + 1, gap)
    labels = [words.size(value) if unit == "bytes" else f"{value:,}" for value in values]
    if unit != "bytes" and gap >= 10**6:
        labels = [f"{value // 10**6:,}" + " M" * bool(value) for value in values]
    if unit == "bytes" and abs(high) > max(gap * 100, 16 * 1024 - 1):
        # Rounded sizes would all read the same. So the rest count from the first.
        labels[1:] = [f"+{words.size(value - values[0])}" for value in values[1:]]
    return [(value + shift, label) for value, label in zip(values, labels, strict=True)]

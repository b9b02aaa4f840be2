"""A tensor's bytes in its colour, and then its padding, hatched: a block of a pool, or a slot."""

from typing import Any, NamedTuple

import numpy as np

from phisim.dtypes import Array
from phisim.views import palette
from phisim.views.placing import pick
from phisim.views.scene import Layer, Panel
from phisim.views.text import Text, Via

_MANY = 10_000


class Bars(NamedTuple):
    x: Array
    y: Any
    used: Array
    size: Array  # With the padding.
    height: float
    color: Array

    def fill(self, panel: Panel, **when: Any) -> None:
        panel.marks("box", self.x, self.y, self.used, self.height, self.color, **when)
        padding = self.size - self.used
        # Among very many bars, a sliver of padding could not be seen.
        padded = np.flatnonzero(padding * 100 >= self.size if len(self.x) > _MANY else padding > 0)

        def of_padded(column: Any) -> Any:
            return pick(column, padded) if np.ndim(column) or isinstance(column, Via) else column

        columns = (self.x + self.used, self.y, padding, self.height, self.color)
        when = {name: of_padded(column) for name, column in when.items()}
        panel.marks("hatch", *map(of_padded, columns), **when)

    def outline(self, panel: Panel, **more: Any) -> Layer:
        return panel.marks("frame", self.x, self.y, self.size, self.height, self.color, **more)

    def label(self, panel: Panel, label: Text, **when: Any) -> None:
        # A label lies on the tensor's colour if that is most of the bar, and otherwise on the page.
        is_mostly_used = (self.size - self.used) * 4 < self.size
        ink = np.where(is_mostly_used, np.uint8(palette.ON_FILL), np.uint8(palette.INK))
        style = {"label": label, "plate": True, "size": 15, "font": "bold"}
        panel.marks("text", self.x, self.y, self.size, self.height, ink, **style, **when)

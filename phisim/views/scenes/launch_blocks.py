"""Blocks as the launches view draws them: as chunks of tensors, and as cells of launches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.views import palette
from phisim.views.placing import pick
from phisim.views.scene import MARGIN, WIDTH, Axis, Layer, Panel, Scene
from phisim.views.text import Lookup, Text, either

LEFT = 104
GUTTER = (LEFT, 66)  # On a narrow screen.
_LIMITS_LEFT = 524
_SLIVER, _LARGEST_SLIVER = 3, 0.12  # The least fill: in units of the page, and as a cell's share.
LEGEND = (("used part of a block", "box", palette.TENSORS), ("unused", "frame", palette.RULE))


class Blocks:
    """Columns with an entry for each block that is drawn."""

    def __init__(
        self, rows: Array, grids: Sequence[int], chunk_size: int, names: Sequence[str | None] = ()
    ) -> None:
        """`rows` are (tensor, chunk, offset, size), and `grids` the blocks in each launch."""
        self.count, self.chunk_size = len(rows), chunk_size
        self.tensor, self.chunk, self.offset, self.size = np.array(rows.T)
        self.grids = np.array(grids, np.int64)
        self.launch = np.repeat(np.arange(len(grids)), self.grids)[: self.count]
        self.number = np.arange(self.count) - (np.cumsum(self.grids) - self.grids)[self.launch]
        self.steps: Any = range(self.count)  # At which each block runs.
        self.family: Any = self.count + self.tensor

        self.is_named = any(name is not None for name in names)
        self.names = [f"tensor {i}" if name is None else name for i, name in enumerate(names)]
        self._colors = np.array([palette.color_of(name, i) for i, name in enumerate(names)])
        self.color = self.color_of(self.tensor)

    def color_of(self, tensors: Array) -> Array:
        return self._colors[tensors] if self.is_named else tensors % len(palette.TENSOR_COLORS)

    def text(self, templates: str | list[str], which: object = 0, **more: object) -> Text:
        """Text for each block, in which {name} is its tensor's name, or its number."""
        templates = [templates] if isinstance(templates, str) else templates
        if not self.is_named:
            templates = [each.replace("{name}", "tensor {tensor}") for each in templates]
        columns = {
            name: getattr(self, name)
            for name in ("tensor", "chunk", "offset", "size", "launch", "number")
        }
        names = {"name": Lookup(self.names, self.tensor)} if self.is_named else {}
        return Text(templates, which, **columns, **names, **more)

    def linked(self) -> dict[str, Any]:
        """The options that make a block's marks light up together."""
        hover = self.text(
            "{name}, chunk {chunk}\n{size:element} from offset {offset}\nlaunch {launch}, block"
            " {number}"
        )
        return {"group": self.steps, "family": self.family, "hover": hover}


def buffer_panel(
    scene: Scene, chunk_size: int, span: tuple[int, int], height: float, rows: float
) -> Panel:
    """For the tensors laid end to end, with `rows` units of height."""
    scene.heading(
        MARGIN, 13, f"Tensors, cut into chunks of {chunk_size:,}", _LIMITS_LEFT - 2 * MARGIN
    )
    scene.column(MARGIN, 0, 24, width=_LIMITS_LEFT - 2 * MARGIN)
    scene.band(24, 26 + height + 30, GUTTER)
    box = (LEFT, 26, WIDTH - LEFT - MARGIN, height)
    panel = scene.panel(box, span, (0, rows), "x", Axis("element"))
    name_row(scene, 37, "tensor")
    return panel


def name_row(scene: Scene, y: float, name: str) -> None:
    scene.page.text(0, y, LEFT - 8, name, palette.MUTED, size=12, align="right")


def draw_tensors(
    panel: Panel, blocks: Blocks, offsets: Array, first_group: int, first_tensor: int = 0
) -> None:
    lengths = np.diff(offsets)
    numbers = range(first_tensor, first_tensor + len(lengths))
    name = {"name": Lookup(blocks.names, numbers)} if blocks.is_named else {}
    label = Text("{name}" if name else "{tensor}", tensor=numbers, **name)
    hover = Text(
        "{name}\n" * bool(name) + "tensor {tensor}: {n:element}", tensor=numbers, n=lengths, **name
    )
    panel.marks(
        "box",
        offsets[:-1],
        0,
        lengths,
        0.38,
        blocks.color_of(np.array(numbers)),
        label=label,
        hover=hover,
        group=range(first_group, first_group + len(numbers)),
        font="bold",
        size=13,
    )
    empty = np.flatnonzero(lengths == 0)
    empty = empty[np.unique(offsets[empty], return_index=True)[1]][:500]
    panel.marks("line", offsets[empty], 0, 0, 1, palette.INK, weight=4)


def draw_chunks(
    panel: Panel, blocks: Blocks, box: tuple[Array, float, Array], color: Array, **more: Any
) -> Layer:
    """`box` is each chunk's x, y and width."""
    more = {"label": blocks.text("{chunk}"), **blocks.linked(), **more}
    return panel.marks("box", *box, 0.58, color, **more)


def state_limits(scene: Scene, max_tensors: int, max_chunks: int) -> None:
    blocks, tensors = words.count(max_chunks, "block"), words.count(max_tensors, "tensor")
    text = f"A launch holds at most {blocks} and {tensors}."
    width = WIDTH - MARGIN - _LIMITS_LEFT
    scene.page.text(_LIMITS_LEFT, 13, width, text, palette.MUTED, size=13, align="right")
    scene.column(_LIMITS_LEFT, 0, 24, width=width)


def launch_panel(
    scene: Scene, box: tuple[float, float, float, float], blocks: Blocks, width: int, rows: int
) -> Panel:
    """A row for each launch, with room for `width` blocks."""
    axes = Axis("block", "index"), Axis("launch", "index")
    panel = scene.panel(box, (0, width), (0, rows), "xy" if rows > 6 else "x", *axes)
    panel.marks("box", 0, np.arange(len(blocks.grids)) + 0.05, blocks.grids, 0.9, palette.WELL)
    return panel


def draw_cells(panel: Panel, blocks: Blocks, color: Array, **style: Any) -> Layer:
    """A block is filled from the bottom, as far as its chunk is full."""
    full = blocks.chunk_size
    share = (np.clip(blocks.size, 0, full) / full).astype(np.float32)
    cell_height = 0.9 * panel.box[3] / max(panel.y_range)
    least = min(_SLIVER / cell_height, _LARGEST_SLIVER)
    is_to_scale = share >= least  # The others get no width here.
    bottom, used = blocks.launch + np.float32(0.95), np.float32(0.9) * share
    fill = (blocks.number, bottom - used, is_to_scale.view(np.uint8), used)
    panel.marks("box", *fill, color, ripe=blocks.steps)
    box = (blocks.number, blocks.launch + np.float32(0.05), 1, 0.9)
    cells = panel.marks("frame", *box, palette.RULE, **blocks.linked())
    # Less would look like no work at all. It goes over the frame, which would hide it.
    thin = np.flatnonzero(~is_to_scale & (blocks.size > 0))
    sliver = (blocks.number[thin], bottom[thin] - 0.9 * least, 1, 0.9 * least)
    panel.marks("box", *sliver, color[thin], ripe=pick(blocks.steps, thin))
    if full < 1000 and blocks.count < 3000:
        is_on_fill = (blocks.size * 4 >= 3 * full) & (color != palette.WELL)
        panel.marks(
            "text",
            blocks.number,
            blocks.launch,
            1,
            1,
            np.where(is_on_fill, palette.ON_FILL, palette.INK),
            label=blocks.text("{size}{of_full}", of_full=either(f"/{full}", "")),
            plate=True,
            start=blocks.steps,
            size=13,
            **style,
        )
    return cells

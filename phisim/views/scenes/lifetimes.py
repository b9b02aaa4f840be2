"""The memory view's second mode: address against time."""

import numpy as np

from phisim.dtypes import Array
from phisim.views import palette
from phisim.views.scene import MARGIN, WIDTH, Axis, Scene
from phisim.views.scenes.history import History
from phisim.views.scenes.memory_blocks import GUTTER, LEFT, Blocks, top_row
from phisim.views.text import Text

VIEW = "Address over time"


def address_over_time(history: History, blocks: Blocks, title: str, summary: str) -> Scene:
    scene = Scene(VIEW, title, summary, height=346)
    top_row(scene, history, Text.of("Each block over its lifetime"))
    scene.band(24, scene.height, GUTTER)
    end = history.steps
    panel = scene.panel(
        (LEFT, 32, WIDTH - LEFT - MARGIN, 288),
        (1, end + 1),
        (blocks.extent, 0),
        "xy",
        Axis("step", "index"),
        Axis("", "bytes"),
    )

    def during(start: Array, stop: Array) -> tuple[Array, Array]:
        start = np.minimum(start, end)
        return start + 1, np.minimum(stop, end) - start

    x, w = during(history.chunk_start, history.chunk_stop)
    sizes = np.array([chunk.size for chunk in history.chunks])
    panel.marks("box", x, blocks.chunk_address, w, sizes, palette.WELL)
    panel.marks("frame", x, blocks.chunk_address, w, sizes, palette.RULE)
    x, w = during(history.start, history.freed)
    panel.marks(
        "box",
        x,
        blocks.address,
        w,
        history.size,
        blocks.color,
        label=blocks.label,
        hover=blocks.hover,
        group=range(len(x)),
    )
    waiting = np.flatnonzero(history.freed < history.stop)
    x, w = during(history.freed[waiting], history.stop[waiting])
    panel.marks(
        "dashed",
        x,
        blocks.address[waiting],
        w,
        history.size[waiting],
        palette.BAD,
        weight=2,
        label="waiting",
    )
    middles = np.arange(1.5, end + 1)
    panel.marks("line", middles, 0, 0, blocks.extent, palette.INK, weight=2, by_step=True)
    scene.legend(
        [
            ("block", "box", palette.TENSORS),
            ("waits for a stream", "dashed", palette.BAD),
            ("reserved but free", "box", palette.WELL),
        ],
        f"Upwards is the address, with the {history.unit}s laid end to end.",
    )
    return scene

"""What every mode of the memory view draws chunks and blocks with."""

import heapq
from typing import Any, NamedTuple

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.mechanisms import best_fit
from phisim.views import palette
from phisim.views.scene import MARGIN, WIDTH, Panel, Scene
from phisim.views.scenes import memory_words
from phisim.views.scenes.history import History, Views
from phisim.views.scenes.sources import code_line
from phisim.views.text import Lookup, Text, Via, either

LEFT = 84
GUTTER = (LEFT, 68)  # On a narrow screen.
_CODE_LEFT = 290
LEGEND = (
    ("tensor", "box", palette.TENSORS),
    ("padding", "hatch", palette.TENSORS),
    ("hole", "box", palette.WELL),
)


class Blocks(NamedTuple):
    color: Array
    names: list[str]  # Then those of views, so that a short form tells each from all the others.
    label: Text
    hover: Text
    address: Array  # With all chunks laid end to end.
    chunk_address: Array
    extent: int


def block_columns(history: History) -> Blocks:
    colors = np.array([palette.color_of(name) for name in history.names], np.uint8)
    color = np.where(
        history.name > 0,
        colors[history.name],
        np.resize(np.arange(len(palette.TENSOR_COLORS), dtype=np.uint8), len(history.name)),
    )
    views = (other.tensors for other in history.others if isinstance(other, Views))
    names = [name or "" for name in history.names]
    names += sorted({tensor.name or "view" for each in views for tensor in each} - set(names))
    sizes = {"size": history.size, "requested": history.requested}
    label = Text(
        ["{requested:size}", "{name}\n{requested:size}"],
        history.name > 0,
        name=Lookup(names, history.name),
        **sizes,
    )
    about = "{name}\n{requested:size} in a block of {size:size}\n%s {chunk} + {offset:hex}"
    # A snapshot's blocks are named after their lines.
    has_line = (history.start == 0) | (not any(each.is_from_snapshot for each in history.sources))
    hover = Text(
        [about % history.unit, about % history.unit + "\n{line}"],
        has_line,
        name=Lookup(memory_words.block_names(history), history.name),
        chunk=Via(np.array([chunk.number for chunk in history.chunks]), history.chunk),
        offset=history.offset,
        line=Lookup(
            ["allocated before the trace began", *map(code_line, history.sources)],
            np.where(history.start > 0, history.source[history.start] + 1, 0),
        ),
        **sizes,
    )
    is_expandable = history.state.policy == "expandable"
    chunk_address = _in_address_order(history) if is_expandable else _end_to_end(history)
    extent = max(
        int(address) + chunk.size
        for address, chunk in zip(chunk_address, history.chunks, strict=True)
    )
    return Blocks(
        color,
        names,
        label,
        hover,
        chunk_address[history.chunk] + history.offset,
        chunk_address,
        extent,
    )


def _in_address_order(history: History) -> Array:
    """For chunks that a block may span: neighbours stay neighbours, and the gaps are closed."""
    position, end = {}, 0
    for address, size in sorted({chunk[1:3] for chunk in history.chunks}):
        position[address, size], end = end, end + size
    return np.array([position[chunk[1:3]] for chunk in history.chunks], np.int64)


def _end_to_end(history: History) -> Array:
    """Chunks on one axis, with no gaps to speak of: a released chunk's stretch is used again."""
    holes = best_fit.FreeList()
    best_fit.free(holes, 0, 0, 2**62)
    addresses: list[int] = []
    leaving: list[tuple[int, int]] = []
    lifetimes = zip(
        history.chunks, history.chunk_start.tolist(), history.chunk_stop.tolist(), strict=True
    )
    for position, (chunk, start, stop) in enumerate(lifetimes):
        while leaving and leaving[0][0] <= start:
            gone = heapq.heappop(leaving)[1]
            best_fit.free(holes, 0, addresses[gone], history.chunks[gone].size)
        hole = best_fit.find(holes, chunk.size)
        assert hole is not None
        addresses.append(best_fit.split(holes, hole, chunk.size, from_high_end=False))
        heapq.heappush(leaving, (stop, position))
    return np.array(addresses, np.int64)


def name_chunks(scene: Scene, y: Any, height: float, noun: str, numbers: Any, **when: Any) -> None:
    names = Text("{noun}{n}", noun=either(f"{noun} ", ""), n=numbers)
    style = {"label": names, "align": "right", "size": 13}
    scene.page.marks("text", 4, y, LEFT - 12, height, palette.MUTED, **style, **when)


def label_hole(panel: Panel, box: tuple[Any, Any, Any, Any], size: int, **when: Any) -> None:
    panel.mark("text", *box, palette.MUTED, label=f"{words.size(size)}\nfree", **when)


def top_row(scene: Scene, history: History, heading: Text) -> None:
    """The heading, and the line of code behind each step."""
    steps = {"start": range(history.steps), "by_step": True, "align": "left", "font": "bold"}
    box = (MARGIN, 3, _CODE_LEFT - MARGIN - 8, 20)
    scene.page.marks("text", *box, palette.INK, label=heading, **steps)
    scene.section(MARGIN - 5, 0, _CODE_LEFT - MARGIN, 24)
    if history.steps == 1:
        return
    scene.section(_CODE_LEFT - 5, 3, WIDTH - _CODE_LEFT, 20)
    line = Text(
        "{line}", line=Lookup([code_line(source) for source in history.sources], history.source, {})
    )
    style = {"font": "mono", "size": 13, "align": "right", "by_step": True}
    scene.page.marks(
        "text",
        _CODE_LEFT,
        3,
        WIDTH - MARGIN - _CODE_LEFT,
        20,
        palette.MUTED,
        label=line,
        hover=line,
        start=np.arange(history.steps, dtype=np.int32).clip(min=1),
        **style,
    )

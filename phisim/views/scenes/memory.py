"""The memory view: a pool's chunks and blocks at each step, and its totals over time."""

from functools import partial
from itertools import pairwise

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.mechanisms.dense_tensor import reach
from phisim.trace.events import OutOfMemory
from phisim.views import palette
from phisim.views.scene import FOREVER, MARGIN, WIDTH, Axis, Landmark, Panel, Scene, message_scene
from phisim.views.scenes import history as steps
from phisim.views.scenes import memory_words
from phisim.views.scenes.history import History, Views
from phisim.views.scenes.lifetimes import address_over_time
from phisim.views.scenes.memory_blocks import (
    GUTTER,
    LEFT,
    LEGEND,
    Blocks,
    block_columns,
    label_hole,
    name_chunks,
    top_row,
)
from phisim.views.scenes.padded_bars import Bars
from phisim.views.text import Lookup, Text, Via

VIEW = "Memory"
_MOST_ROWS = 10
_FEW_STEPS = 400
_PAGE_STRIP = 22  # Under the blocks, which hide the borders between pages.
_MOST_PINNED = 50  # Failures whose pins are drawn.
_MOST_FRAMES, _FAILURE_WIDTH = 40, 300


def memory_scenes(history: History) -> list[Scene]:
    """The view; and, if anything happens, its second mode."""
    state = history.state
    allocated, reserved = history.allocated, history.reserved
    totals = (
        f"{words.size(int(allocated.max()))} allocated of {words.size(int(reserved.max()))}"
        " reserved"
    )
    summary = (
        f"{words.count(history.steps - 1, 'event')}, at most {totals}"
        if history.steps > 1
        else totals
    )
    title = f"{state.place}, {summary}" if state.place != "pool" else summary
    of_block = (history.kind >= steps.ALLOCATE) & (history.kind < steps.OTHER)
    focus = np.where(of_block, history.subject, -1)
    captions = memory_words.captions(history, focus)
    if not history.chunks:
        scenes = [message_scene(VIEW, title, summary, captions[history.steps - 1])]
        scenes[0].moments = history.moments[:1]
        return scenes

    blocks = block_columns(history)
    peak = history.peak
    failures = {step: each for step, each in _others(history) if isinstance(each, OutOfMemory)}
    scenes = [_bars(history, blocks, title, summary, failures)]
    if history.steps > 1:
        scenes.append(address_over_time(history, blocks, title, summary))
    landmarks = [Landmark(peak, "peak", f"Peak: {words.size(int(allocated[peak]))} allocated")]
    landmarks += [
        Landmark(step, "failure", f"Out of memory: no room for {words.size(failure.size)}")
        for step, failure in failures.items()
    ]
    for scene in scenes:
        scene.steps, scene.captions, scene.focus = history.steps, captions, focus
        scene.moments = history.moments
        scene.landmarks = sorted(landmarks) if history.steps > 1 else []
        scene.poster = max(failures, default=peak)
    return scenes


def _others(history: History) -> list[tuple[int, object]]:
    return list(
        zip(np.flatnonzero(history.kind == steps.OTHER).tolist(), history.others, strict=True)
    )


def _rows(history: History) -> Array | None:
    """A row for each chunk, reused once it is released; None if there would be too many."""
    if history.state.policy == "expandable":
        return None
    free_from: list[int] = []
    rows = []
    for start, stop in zip(history.chunk_start.tolist(), history.chunk_stop.tolist(), strict=True):
        row = next((row for row, step in enumerate(free_from) if step <= start), len(free_from))
        free_from[row : row + 1] = [stop]
        rows.append(row)
        if row >= _MOST_ROWS:
            return None
    return np.array(rows)


def _bars(
    history: History,
    blocks: Blocks,
    title: str,
    summary: str,
    failures: dict[int, OutOfMemory],
) -> Scene:
    rows, sizes = _rows(history), np.array([chunk.size for chunk in history.chunks])
    views = [(step, other) for step, other in _others(history) if isinstance(other, Views)]
    row_count = 1 if rows is None else int(rows.max()) + 1
    brackets = 24 if views and row_count <= 4 else 10 if views else 4
    bar = 96 if rows is None else min(54, 216 / row_count - brackets)
    pitch = bar + brackets
    bottom = 30 + row_count * pitch + 26
    has_totals = history.steps > 1
    scene = Scene(VIEW, title, summary, height=bottom + 128 * has_totals)

    # An expandable segment's blocks and holes run on from page to page.
    spans_chunks = history.state.policy == "expandable"
    has_page_strip = spans_chunks and rows is None
    bar -= _PAGE_STRIP * has_page_strip
    if rows is None:
        laid = " mapped" if spans_chunks else ", end to end"
        top_row(scene, history, Text(f"{{n:{history.unit}}}{laid}", n=history.chunk_count))
        chunk_x, chunk_y, x, extent = (
            blocks.chunk_address,
            np.zeros(len(sizes)),
            blocks.address,
            blocks.extent,
        )
    else:
        top_row(scene, history, Text.of(f"{history.unit.capitalize()}s and their blocks"))
        chunk_x, chunk_y, x, extent = (
            np.zeros(len(sizes), np.int64),
            rows * pitch,
            history.offset,
            int(sizes.max()),
        )
    scene.band(24, bottom, (LEFT, 6) if rows is None else GUTTER)
    axis = Axis("offset" if rows is None else f"offset in {history.unit}", "bytes")
    panel = scene.panel(
        (LEFT, 30, WIDTH - LEFT - MARGIN, row_count * pitch),
        (0, extent),
        (0, row_count * pitch),
        "x",
        axis,
    )
    numbers = np.array([chunk.number for chunk in history.chunks])
    alive = {"start": history.chunk_start, "stop": history.chunk_stop}
    about = Text(
        "Free space in " + history.unit + " {n}, of {size:size}, on stream {stream}",
        n=numbers,
        size=sizes,
        stream=np.array([c.stream for c in history.chunks]),
    )
    panel.marks("box", chunk_x, chunk_y, sizes, bar, palette.WELL, hover=about, **alive)
    if rows is not None:
        name_chunks(scene, 30 + chunk_y, bar, history.unit, numbers, **alive)

    y = Via(chunk_y, history.chunk)
    rule = palette.RULE if rows is not None else palette.MUTED
    outline_chunks = partial(panel.marks, "frame", chunk_x, chunk_y, sizes, bar, rule, **alive)
    if spans_chunks:
        outline_chunks()
    if has_page_strip:
        strip, label = (chunk_x, bar + 2, sizes, _PAGE_STRIP - 2), Text("page {n}", n=numbers)
        panel.marks("box", *strip, palette.PLAIN, label=label, size=13, **alive)
        panel.marks("frame", *strip, palette.MUTED, **alive)
    _draw_blocks(panel, history, blocks, x, y, bar)
    if not spans_chunks:
        outline_chunks()
    if max(history.steps, len(x)) <= _FEW_STEPS and not spans_chunks:
        _label_holes(panel, history, chunk_x, chunk_y, bar)
    below = Via(chunk_y + pitch - brackets, history.chunk)
    _draw_views(panel, history, blocks.names, views, x, below, brackets)

    if has_totals:
        _totals(scene, history, bottom, list(failures))
    if failures:
        _requests(scene, failures, bottom)
    for step in list(failures)[-_MOST_PINNED:]:
        _pins(panel, history, failures[step], step, (x, y, bar))
    entries = [
        *LEGEND,
        ("waits for a stream", "dashed", palette.BAD),
        (f"pins its {history.unit}", "frame", palette.BAD),
    ]
    if any(len(failure.pins) > _MOST_FRAMES for failure in failures.values()):
        entries += [(f"pins its {history.unit}", "box", palette.BAD)]
    if has_totals:
        entries += [("allocated", "box", palette.PLAIN), ("reserved", "line", palette.ACCENT)]
        entries += [("peak", "line", palette.GOOD), ("out of memory", "line", palette.BAD)]
    scene.legend(entries, "Zoom in for small blocks." * (rows is None or len(x) > 100))
    if len(failures) > _MOST_PINNED:
        scene.with_footnote(f"Pins are drawn for the last {_MOST_PINNED} failures.", palette.MUTED)
    return scene


def _draw_blocks(
    panel: Panel, history: History, blocks: Blocks, x: Array, y: Via, bar: float
) -> None:
    live = {"start": history.start, "stop": history.freed}
    whole = {
        "start": history.start,
        "stop": history.stop,
        "group": range(len(x)),
        "hover": blocks.hover,
    }
    bars = Bars(x, y, history.requested, history.size, bar, blocks.color)
    bars.fill(panel, **live)
    waiting = np.flatnonzero(history.freed < history.stop)
    lifetimes = {"start": history.freed[waiting], "stop": history.stop[waiting]}
    box = x[waiting], y.pick(waiting) + 1, history.size[waiting], bar - 2
    panel.marks("box", *box, blocks.color[waiting], ripe=FOREVER, **lifetimes)
    panel.marks("dashed", *box, palette.BAD, weight=2, **lifetimes)
    bars.outline(panel, **whole)
    bars.label(panel, blocks.label, **live)
    panel.marks("text", *box, palette.INK, label="waiting", **lifetimes)


def _label_holes(
    panel: Panel, history: History, chunk_x: Array, chunk_y: Array, bar: float
) -> None:
    for position, chunk in enumerate(history.chunks):
        inside = np.flatnonzero(history.chunk == position)
        inside = inside[np.argsort(history.offset[inside])]
        born, gone = history.chunk_start[position], history.chunk_stop[position]
        changes = sorted(
            {born, gone, *history.start[inside].tolist(), *history.stop[inside].tolist()}
        )
        for start, stop in pairwise(step for step in changes if born <= step <= gone):
            present = inside[(history.start[inside] <= start) & (start < history.stop[inside])]
            ends = [0, *(history.offset + history.size)[present].tolist()]
            for low, high in zip(
                ends, [*history.offset[present].tolist(), chunk.size], strict=True
            ):
                if high > low:
                    box = (chunk_x[position] + low, chunk_y[position], high - low, bar)
                    label_hole(panel, box, high - low, start=start, stop=stop)


def _draw_views(
    panel: Panel,
    history: History,
    names: list[str],
    views: list[tuple[int, Views]],
    x: Array,
    top: Via,
    height: float,
) -> None:
    """Brackets under the holder. Each stays until the next view of that holder is made."""
    next_step: dict[int, int] = {}
    number_of, labels = {name: k for k, name in enumerate(names)}, []
    for step, each in reversed(views):
        stop = next_step.get(each.block, int(history.freed[each.block]))
        next_step[each.block] = step
        for tensor in each.tensors:
            low, high = reach(tensor.shape or (), tensor.strides or (), tensor.itemsize)
            name, color = (
                tensor.name or "view",
                palette.color_of(tensor.name) if tensor.name else palette.MUTED,
            )
            hover = (
                f"{name}: a view of bytes {tensor.offset + low:,} to {tensor.offset + high:,} of"
                " its holder"
            )
            box = (x[each.block] + tensor.offset + low, top[each.block], high - low, height)
            panel.mark("under", *box, color, start=step, stop=stop, hover=hover)
            # The name may be wider than a small view, so it gets the room up to the next one.
            room = history.size[each.block] / len(each.tensors) if len(each.tensors) <= 16 else 0
            labels.append((box[0], box[1] + 7, max(box[2], room), step, stop, number_of[name]))
    left, y, width, starts, stops, numbers = np.array(labels).reshape(-1, 6).T
    style = {"label": Text("{name}", name=Lookup(names, numbers)), "size": 13, "align": "left"}
    panel.marks("text", left, y, width, height - 7, palette.INK, start=starts, stop=stops, **style)


def _totals(scene: Scene, history: History, top: float, failures: list[int]) -> None:
    allocated, reserved, peak = history.allocated, history.reserved, history.peak
    width = WIDTH - MARGIN - LEFT - (_FAILURE_WIDTH + 30) * bool(failures)
    scene.section(0, top, LEFT + width + MARGIN, scene.height - top, columns=[GUTTER])
    now = Text(
        "{allocated:size} allocated, {reserved:size} reserved",
        allocated=allocated,
        reserved=reserved,
    )
    every = range(history.steps)
    scene.page.marks(
        "text",
        MARGIN,
        top,
        width + LEFT - MARGIN,
        20,
        palette.INK,
        label=now,
        start=every,
        by_step=True,
        font="bold",
        align="left",
    )
    ceiling = max(int(reserved.max()), 1) * 1.06
    panel = scene.panel(
        (LEFT, top + 26, width, 76),
        (1, history.steps + 1),
        (ceiling, 0),
        "x",
        Axis("step", "index"),
        Axis("", "bytes"),
    )
    starts = range(1, history.steps + 1)
    panel.marks("area", starts, allocated, 1, 0, palette.PLAIN)
    panel.marks("curve", starts, reserved, 1, 0, palette.ACCENT, weight=2)
    panel.marks("line", np.array(failures) + 1.5, 0, 0, ceiling, palette.BAD, weight=1.5)
    panel.marks("line", peak + 1.5, 0, 0, allocated[peak], palette.GOOD, weight=5)
    middles = np.arange(1.5, history.steps + 1)
    panel.marks("line", middles, 0, 0, ceiling, palette.INK, weight=2, by_step=True)


def _requests(scene: Scene, failures: dict[int, OutOfMemory], top: float) -> None:
    """At each failure, the request beside the largest hole."""
    left, page = WIDTH - MARGIN - _FAILURE_WIDTH, scene.page
    scene.column(left, top, scene.height, width=_FAILURE_WIDTH)
    for step, failure in failures.items():
        during = {"start": step, "stop": step + 1}
        page.text(left, top + 10, 200, "Out of memory", palette.BAD, font="bold", **during)
        rows = [
            ("request", failure.size, palette.BAD),
            ("largest hole", failure.largest_hole, palette.PLAIN),
            ("free in total", failure.free_total, palette.PLAIN),
        ]
        largest = max(size for _, size, _ in rows)
        for k, (name, size, color) in enumerate(rows):
            y, width = top + 28 + 28 * k, 130 * size / largest
            page.text(left, y + 12, 84, name, palette.MUTED, size=13, **during)
            page.mark("box", left + 88, y, width, 24, color, **during)
            page.text(left + 94 + width, y + 12, 76, words.size(size), **during)


def _pins(
    bars: Panel,
    history: History,
    failure: OutOfMemory,
    step: int,
    where: tuple[Array, Via, float],
) -> None:
    """The blocks that keep the free memory from being given back."""
    during = {"start": step, "stop": step + 1}
    pinned = {(pin.chunk, pin.offset) for pin in failure.pins}
    present = np.flatnonzero((history.start <= step) & (step < history.stop))
    places = ((history.chunks[history.chunk[b]].number, history.offset[b]) for b in present)
    pins = present[[place in pinned for place in places]]
    xs, ys, bar = where
    if len(pins) <= _MOST_FRAMES:
        box = xs[pins], ys.pick(pins) + 1, history.size[pins], bar - 2
        bars.marks("frame", *box, palette.BAD, weight=3, **during)
    else:  # So many frames would hide the blocks, or be too thin to draw.
        box = xs[pins], ys.pick(pins) + bar + 1, history.size[pins], 3
        bars.marks("box", *box, palette.BAD, **during)

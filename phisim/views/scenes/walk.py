"""The stride-walk view: both sides of a copy, as grids and as memory, one run at a time."""

import math
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np

from phisim._support import words
from phisim._support.arguments import integer
from phisim.analysis import walk_order
from phisim.analysis.walk_order import CACHE_LINES
from phisim.dtypes import Array
from phisim.mechanisms.dense_tensor import reach
from phisim.plans.geometry import Shape, ceil_div, element_offsets
from phisim.plans.walk import Walk
from phisim.trace.events import MOST_VALUES, TensorInfo
from phisim.views import palette
from phisim.views.code.of_walk import follow_walk
from phisim.views.scene import (
    COLUMN,
    MARGIN,
    SECOND_COLUMN,
    Axis,
    Layer,
    Link,
    Scene,
    message_scene,
)
from phisim.views.scenes import grids
from phisim.views.scenes.numbers import shared_exponent
from phisim.views.text import Label, Text

VIEW = "Stride walk"
_EXACT_RUNS, _SAMPLED_RUNS = 64, 136
_OVERVIEW = 48


@dataclass
class Side:
    """The source or the destination."""

    title: str
    left: float
    color: int
    strides: Shape
    origin: int  # In elements, like `low` and `high`, which bound the memory that is drawn.
    low: int
    high: int
    is_source: bool

    def positions(self, indices: Array) -> Array:
        result: Array = self.origin + indices @ np.array(self.strides, np.int64)
        return result


def walk_scene(
    walk: Walk,
    src: TensorInfo | None = None,
    dst: TensorInfo | None = None,
    note: str = "",
    cache_lines: int = CACHE_LINES,
) -> Scene:
    integer(math.prod(walk.shape), "In a 32-bit Python, the elements in a picture", 0, sys.maxsize)
    title, summary = title_of(walk, src, dst), summary_of(walk)
    if walk.nbytes == 0:
        return message_scene(
            VIEW, title, summary, f"Shape {walk.shape} has no elements, so no byte moves."
        )
    sides = [_side(walk, src, is_source=True), _side(walk, dst, is_source=False)]
    if palette.are_alike(sides[0].color, sides[1].color):  # As a view and its base are.
        sides[1].color = palette.BLUE if sides[0].color == palette.ORANGE else palette.ORANGE
    is_small = math.prod(walk.shape) <= MOST_VALUES and all(
        s.high - s.low <= MOST_VALUES for s in sides
    )
    numbers = shown_runs(walk)

    if is_small:
        grid = grids.nested_grid(walk.shape)
        memory_rows = grids.memory_rows(max(side.high - side.low for side in sides))
        heights = grids.cell_height(grid.height, 150), grids.cell_height(memory_rows, 84)
        memory_top = 64 + grid.height * heights[0]
        bottom = memory_top + memory_rows * heights[1] + 4
    else:
        memory_top, bottom = 232, 288
    scene = Scene(VIEW, title, summary, height=bottom + 58)
    for side in sides:
        scene.column(side.left, 0, bottom)
        scene.heading(side.left, 13, side.title, COLUMN)
        scene.page.text(
            side.left,
            memory_top - 14,
            COLUMN,
            f"In memory, with strides {side.strides}",
            palette.MUTED,
        )
    if is_small:
        values = _values(walk, sides[0], grid, src)
        layers = [
            _every_cell(scene, walk, side, grid, values, heights, memory_top) for side in sides
        ]
        scene.links += [Link(a, b) for a, b in zip(*layers, strict=True)]
        entries = [
            ("source", "box", sides[0].color),
            ("copied", "box", sides[1].color),
            ("still to copy", "faint box", sides[1].color),
        ]
        if any(len(set(s.positions(grid.indices))) < s.high - s.low for s in sides):
            entries.append(("skipped", "box", palette.WELL))
        remark = "Each cell shows its element's position in the source."
        remark = shared_exponent(values)[1] if src and src.values else remark
    else:
        for side in sides:
            cell = _overview(scene, walk, side, numbers, memory_top)
        entries = [("read", "box", sides[0].color), ("written", "box", sides[1].color)]
        remark = (
            f"A cell stands for {cell[0]:,} x {cell[1]:,} elements. Zoom in to follow the first"
            " runs exactly."
        )
    scene.legend([*entries, ("this run", "lit", palette.INK)], remark)
    if note:
        scene.with_footnote(note, palette.ACCENT)

    indices = walk_order.first_indices(walk, numbers)
    _odometer(scene, indices, bottom + 8)
    _counters(scene, walk, numbers, cache_lines, bottom + 8)
    for side in sides:
        scene.column(side.left, bottom, scene.height)
    scene.tell([_caption(walk, sides, numbers, k, index) for k, index in enumerate(indices)])
    scene.focus, scene.code = range(len(numbers)), partial(follow_walk, walk, numbers.tolist())
    scene.poster = min(int(np.searchsorted(numbers, 0.55 * len(walk))), len(numbers) - 1)
    return scene


def summary_of(walk: Walk) -> str:
    return f"{walk.strategy}, {words.count(len(walk), 'run')} of {words.size(walk.run_bytes)}"


def shown_runs(walk: Walk) -> Array:
    """The run that each step shows: all of a short walk, or the first few and a sample."""
    if len(walk) <= MOST_VALUES:
        return np.arange(len(walk))
    rest = len(walk) - _EXACT_RUNS
    sample = [_EXACT_RUNS - 1 + rest * k // _SAMPLED_RUNS for k in range(1, _SAMPLED_RUNS + 1)]
    return np.array([*range(_EXACT_RUNS), *sample], np.int64)


def title_of(walk: Walk, src: TensorInfo | None, dst: TensorInfo | None) -> str:
    what = f"shape {walk.shape}, {summary_of(walk)}"
    if src and dst and (src.name or dst.name):
        return f"{src.name or 'source'} to {dst.name or 'destination'}: {what}"
    return what


def _side(walk: Walk, info: TensorInfo | None, is_source: bool) -> Side:
    strides, origin = (
        (walk.src_strides, walk.src_origin) if is_source else (walk.dst_strides, walk.dst_origin)
    )
    origin //= walk.itemsize
    low, high = (origin + edge for edge in reach(walk.shape, strides, 1))
    if info and info.shape is not None and info.strides is not None:
        # The walk may be over a part of the tensor. Its whole is worth showing, if it is small.
        whole = reach(info.shape, info.strides, 1)
        # A long flat buffer, such as a fused one, would only crowd out the part that matters.
        if whole[1] - whole[0] <= (MOST_VALUES if len(info.shape) > 1 else MOST_VALUES // 4):
            low, high = min(low, whole[0]), max(high, whole[1])
        # Positions count from the start of the holder, as a student who indexed it would.
        shift = info.offset // walk.itemsize
        origin, low, high = origin + shift, low + shift, high + shift
        low = min(low, 0) if high <= MOST_VALUES // 4 else low
    name = info and info.name
    role, left, color = (
        ("Source", MARGIN, palette.BLUE)
        if is_source
        else ("Destination", SECOND_COLUMN, palette.ORANGE)
    )
    title = role + (f": {name}" if name else "") + (f" on {info.place}" if info else "")
    return Side(
        title,
        left,
        palette.color_of(name) if name else color,
        strides,
        origin,
        low,
        high,
        is_source,
    )


def _values(walk: Walk, source: Side, grid: grids.Grid, info: TensorInfo | None) -> list[str]:
    positions = source.positions(grid.indices).tolist()
    if not info or not info.values or info.shape is None or info.strides is None:
        return list(map(str, positions))
    value_at = dict(
        zip(
            (info.offset // walk.itemsize + element_offsets(info.shape, info.strides)).tolist(),
            info.values,
            strict=False,
        )
    )
    return [value_at.get(position, "") for position in positions]


def _every_cell(
    scene: Scene,
    walk: Walk,
    side: Side,
    grid: grids.Grid,
    values: list[str],
    heights: tuple[float, float],
    top: float,
) -> tuple[Layer, Layer]:
    run, position = walk_order.runs_of(walk, grid.indices), side.positions(grid.indices)
    hover = [
        f"{grids.spelled_index(index)} = {value}\nelement {at:,}, byte {at * walk.itemsize:,}\nrun"
        f" {number}"
        for index, value, at, number in zip(
            grid.indices.tolist(), values, position.tolist(), run.tolist(), strict=True
        )
    ]
    cells = {
        "group": run,
        "ripe": 0 if side.is_source else run,
        **grids.labelled(values, shared_exponent(values)[0]),
        "hover": Text.of(hover),
    }
    logical = grids.grid_panel(scene, side.left, 28, COLUMN, grid.width, grid.height, heights[0])

    memory = grids.Memory(scene, side.left, top, COLUMN, range(side.low, side.high), heights[1])
    memory.cells("box", np.setdiff1d(memory.positions, position), palette.WELL)
    return (
        logical.marks("box", grid.x, grid.y, 1, 1, side.color, **cells),
        memory.cells("box", position, side.color, **cells),
    )


def as_matrix(shape: Shape) -> tuple[int, int]:
    return math.prod(shape[:-1]), math.prod(shape[-1:])


def overview_cells(walk: Walk, most: int = _OVERVIEW) -> tuple[Array, Array, Array, Array, Array]:
    """The tensor as a matrix of cells: x, y, width, height, and the last run to reach a corner."""
    rows, columns = as_matrix(walk.shape)
    high, wide = ceil_div(rows, most), ceil_div(columns, most)
    y, x = (
        each.ravel()
        for each in np.meshgrid(
            np.arange(0, rows, high), np.arange(0, columns, wide), indexing="ij"
        )
    )
    w, h = np.minimum(wide, columns - x), np.minimum(high, rows - y)
    corners = [
        _indices_at(walk.shape, row * columns + column)
        for row in (y, y + h - 1)
        for column in (x, x + w - 1)
    ]
    return x, y, w, h, np.max([walk_order.runs_of(walk, corner) for corner in corners], axis=0)


def _indices_at(shape: Shape, flat: Array) -> Array:
    return np.array(np.unravel_index(flat, shape or (1,)), np.int64).T[:, : len(shape)]


def _overview(scene: Scene, walk: Walk, side: Side, numbers: Array, top: float) -> tuple[int, int]:
    """The same number of marks however large the tensor is. Returns the size of a cell."""
    rows, columns = as_matrix(walk.shape)
    axes = {"x_axis": Axis("last axis"), "y_axis": Axis("")}
    indent = 14 + 8.5 * len(f"{rows:,}")
    logical = scene.panel(
        (side.left + indent, 30, COLUMN - indent, 146), (0, columns), (0, rows), "xy", **axes
    )
    x, y, w, h, last_run = overview_cells(walk)
    hover = Text("rows from {y}, columns from {x}\ndone by run {run}", x=x, y=y, run=last_run)
    logical.marks(
        "box", x, y, w, h, side.color, ripe=np.searchsorted(numbers, last_run), hover=hover
    )

    span = (side.low * walk.itemsize, side.high * walk.itemsize)
    memory = scene.panel((side.left, top, COLUMN, 32), span, (0, 1), "x", Axis("offset", "bytes"))
    memory.marks("box", span[0], 0, span[1] - span[0], 1, palette.WELL)
    # Evenly spread elements show which parts of memory have been reached. The stride is irrational
    # so that the sample cannot fall in step with a row.
    numel = rows * columns
    sample = _indices_at(
        walk.shape, (np.arange(1500) * 0.6180339887498949 % 1 * (numel - 1)).astype(np.int64)
    )
    reached = np.searchsorted(numbers, walk_order.runs_of(walk, sample))
    lane = np.arange(len(sample)) % 4 / 4
    memory.marks(
        "box",
        side.positions(sample) * walk.itemsize,
        lane,
        walk.itemsize,
        0.25,
        side.color,
        start=reached,
    )

    # The runs that the steps show, exactly.
    steps, per_run = np.arange(len(numbers)), walk.run_bytes // walk.itemsize
    planned_origin = walk.src_origin if side.is_source else walk.dst_origin
    offset = walk.runs_at(numbers)[:, 0 if side.is_source else 1]
    offset += side.origin * walk.itemsize - planned_origin
    exact = {
        "start": steps,
        "group": steps,
        "hover": Text("run {run}, at byte {offset}", run=numbers, offset=offset),
    }
    memory.marks("box", offset, 0, walk.run_bytes, 1, side.color, **exact)
    corners = [walk_order.first_indices(walk, numbers)]
    corners.append(_indices_of_run_ends(walk, corners[0], per_run))
    flat = [np.ravel_multi_index(tuple(corner.T), walk.shape) for corner in corners]
    (y0, x0), (y1, x1) = (np.divmod(each, columns) for each in flat)
    box = np.minimum(x0, x1), np.minimum(y0, y1), abs(x1 - x0) + 1, abs(y1 - y0) + 1
    logical.marks("box", *box, side.color, **exact)
    return int(h[0]), int(w[0])


def _indices_of_run_ends(walk: Walk, firsts: Array, per_run: int) -> Array:
    """A run is whole axes, the walk's fastest ones, so it ends at their other end."""
    ends = firsts.copy()
    for axis in reversed(walk_order.axis_order(walk)):
        if per_run > 1:
            ends[:, axis] = walk.shape[axis] - 1 - firsts[:, axis]
            per_run //= walk.shape[axis]
    return ends


def _odometer(scene: Scene, indices: Array, top: float) -> None:
    rank = indices.shape[1]
    scene.page.text(MARGIN, top + 24, 50, "Index", font="bold")
    width = min(max(66, 14 * len(f"{indices.max(initial=0):,}")), 388 / max(rank, 1))
    for axis in range(rank):
        x, wheel = MARGIN + 52 + axis * width, indices[:, axis]
        turned = np.where(np.diff(wheel, prepend=wheel[0]) != 0, palette.ACCENT, palette.WELL)
        label = Text("{wheel}", wheel=wheel)
        scene.page.marks(
            "box",
            x,
            top + 6,
            width - 4,
            34,
            turned,
            label=label,
            size=18,
            font="bold",
            by_step=True,
        )
    if rank == 0:
        scene.page.text(MARGIN + 52, top + 24, 300, "() for a single element", palette.MUTED)


def _counters(scene: Scene, walk: Walk, numbers: Array, cache_lines: int, top: float) -> None:
    lines, is_exact = walk_order.lines_loaded(walk, numbers, cache_lines)
    about = f"Loads into a model cache of {cache_lines:,} lines of 64 B, which drops the stalest"
    of_lines = tuple(f"of {words.count(int(lines[-1]), noun)}" for noun in ("cache line", "line"))
    counters: list[tuple[Label, str, Array, str]] = [
        (f"of {words.count(len(walk), 'run')}", "{n}", numbers + 1, "A run is one memcpy."),
        (f"of {words.size(walk.nbytes)} copied", "{n:size}", (numbers + 1) * walk.run_bytes, ""),
        (of_lines, "{n}" if is_exact else "~{n}", lines, about),
    ]
    for k, (title, template, values, hover) in enumerate(counters):
        x, style = SECOND_COLUMN + k * 148, {"size": 19, "font": "bold", "align": "left"}
        label = Text(template, n=values)
        scene.page.marks(
            "text",
            x,
            top,
            142,
            26,
            palette.INK,
            start=range(len(numbers)),
            label=label,
            by_step=True,
            **style,
        )
        scene.page.text(x, top + 35, 144, title, palette.MUTED, size=13, hover=hover)


def _caption(walk: Walk, sides: list[Side], numbers: Array, step: int, index: Array) -> str:
    source, target = (int(side.positions(index)) for side in sides)
    terms = [f"{sides[0].origin:,}"] * bool(sides[0].origin)
    terms += [
        f"{i:,} x {stride:,}" for i, stride in zip(index.tolist(), walk.src_strides, strict=True)
    ]
    elements = words.count(walk.run_bytes // walk.itemsize, "element")
    skipped = int(numbers[step] - numbers[step - 1]) if step else 1
    return (
        (f"{skipped:,} runs later, index" if skipped > 1 else "Index")
        + f" {grids.spelled_index(index)}: {' + '.join(terms) or '0'} = element {source:,}. "
        + (f"Copy {elements} to element {target:,} of the destination.")
    )

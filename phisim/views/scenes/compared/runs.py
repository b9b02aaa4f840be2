"""Two lists of runs for one copy, each as the stride-walk view draws it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.mechanisms.dense_tensor import reach
from phisim.mechanisms.strided_memcpy import Loop
from phisim.plans.geometry import Shape
from phisim.views import palette
from phisim.views.scene import COLUMN, FOREVER, MARGIN, Panel, Scene
from phisim.views.scenes import grids
from phisim.views.scenes.compared import frame
from phisim.views.scenes.compared.frame import RIGHT, YOURS, Side, item
from phisim.views.scenes.walk import VIEW

Axes = tuple[Sequence[Loop], Sequence[Loop]]
MOST_RUNS, MOST_CELLS = 128, 400
_MOST_MOVES, _MARGIN_CELLS, _TALLEST_CELL = 2048, 16, 28
LEGEND = (
    ("source", "box", palette.BLUE),
    ("copied", "box", palette.ORANGE),
    ("skipped", "box", palette.WELL),
    ("wrong", "hatch", palette.BAD),
    ("never written", "dashed", palette.BAD),
)


class Run(NamedTuple):
    """In elements. With steps other than 1, it is a row that is copied an element at a time."""

    src: int
    dst: int
    length: int
    src_step: int = 1
    dst_step: int = 1

    def moves(self) -> list[tuple[int, int]]:
        steps = range(self.length)
        return [(self.src + i * self.src_step, self.dst + i * self.dst_step) for i in steps]

    def described(self) -> str:
        src, dst = (
            f"{name} {'-' if start < 0 else '+'} {abs(start):,}" + f" (step {step:,})" * (step != 1)
            for name, start, step in (
                ("src", self.src, self.src_step),
                ("dst", self.dst, self.dst_step),
            )
        )
        return f"copies {words.count(self.length, 'element')} from {src} to {dst}"


class _Cells:
    """The cells of a grid and of its memory, by the position in memory that they stand for."""

    def __init__(self) -> None:
        self.at: dict[int, list[tuple[Panel, frame.Box]]] = defaultdict(list)

    def add(self, panel: Panel, positions: Array, x: Array, y: Array) -> None:
        for position, left, top in zip(positions.tolist(), x, y, strict=True):
            self.at[position].append((panel, (left, top, 1, 1)))

    def draw(self, kind: str, position: int, color: int, label: object = "", **more: Any) -> None:
        more |= {"label": str(label), "hover": f"element {position:,}", "size": 15, "grid": True}
        for panel, box in self.at[position]:
            panel.mark(kind, *box, color, **more)

    def mark_wrong(self, position: int, label: object, **when: int) -> None:
        for panel, box in self.at[position]:
            frame.mark_wrong_cell(panel, box, label, **when)

    def outline(self, side: Side, positions: set[int], step: int, is_missing: bool) -> None:
        for position in sorted(positions):
            for panel, box in self.at[position]:
                frame.mark_difference(panel, side, box, step, is_missing)


class _Layout:
    """Where the source or the destination lies, and how much memory around it is drawn."""

    def __init__(self, shape: Shape, strides: Shape, touched: Iterable[int]) -> None:
        self.strides, self.grid = strides, grids.nested_grid(shape)
        self.positions = self.grid.indices @ np.array(strides, np.int64)
        self.own = range(*reach(shape, strides, 1))
        near = range(self.own.start - _MARGIN_CELLS, self.own.stop + _MARGIN_CELLS)
        shown = [at for at in touched if at in near]
        self.shown = range(min([self.own.start, *shown]), max([self.own.stop - 1, *shown, 0]) + 1)
        frame.at_most(MOST_CELLS, self.shown.stop - self.shown.start)

    def draw(
        self, scene: Scene, left: float, tops: tuple[float, float], heights: tuple[float, float]
    ) -> _Cells:
        grid, shown = self.grid, np.array(self.shown)
        strides = f"In memory, with strides {self.strides}"
        scene.page.text(left, tops[1] - 12, COLUMN, strides, palette.MUTED, size=13)
        memory = grids.Memory(scene, left, tops[1], COLUMN, self.shown, heights[1])
        is_own = np.isin(shown, self.own)
        memory.cells("box", np.setdiff1d(shown[is_own], self.positions), palette.WELL)
        memory.cells("dashed", shown[~is_own], palette.RULE)
        cells = _Cells()
        cells.add(memory.panel, shown, *memory.box_of(shown)[:2])
        if len(self.positions):
            panel = grids.grid_panel(scene, left, tops[0], COLUMN, *grid[3:], heights[0])
            cells.add(panel, self.positions, grid.x, grid.y)
        return cells


def runs_scene(
    shape: Shape,
    src_strides: Shape,
    dst_strides: Shape,
    yours: Sequence[Run],
    right: Sequence[Run],
    noun: str = "run",
    axes: Axes | None = None,
) -> Scene:
    """`axes` are the loops that made your runs and the right ones, if those are the answers."""
    both = [*yours, *right]
    frame.at_most(MOST_RUNS, len(yours), len(right))
    frame.at_most(_MOST_MOVES, sum(max(run.length, 0) for run in both))
    frame.at_most(MOST_CELLS, math.prod(shape), *shape)
    moves = [move for run in both for move in run.moves()]
    source = _Layout(shape, src_strides, (src for src, _ in moves))
    target = _Layout(shape, dst_strides, (dst for _, dst in moves))
    wanted = dict(zip(target.positions.tolist(), source.positions.tolist(), strict=True))

    story = _story(yours, right, wanted, noun, axes)
    first = story.first

    grid_rows = source.grid.height * bool(wanted)
    memory_rows = grids.memory_rows(max(len(source.shown), len(target.shown)))
    cells = [(max(grid_rows, 1), 110), (memory_rows, 84)]
    tall, short = (min(grids.cell_height(*each), _TALLEST_CELL) for each in cells)
    grid_top = 50 + 12 * bool(axes)
    memory_top = grid_top + grid_rows * tall + 28
    pitch = memory_top + memory_rows * short + 16
    scene = frame.comparison(VIEW, 2 * pitch - 8, story)
    for k, (side, runs, others) in enumerate(((YOURS, yours, right), (RIGHT, right, yours))):
        top = k * pitch
        frame.name_side(scene, side, MARGIN, top + 15)
        if axes:
            _draw_axes(scene, side, axes[k], frame.first_difference(*axes), top + 2)
        else:
            scene.page.text(MARGIN + 60, top + 15, 200, words.count(len(runs), noun), palette.MUTED)
            scene.column(MARGIN, top, top + 27, gutter=60)
        for left in (YOURS.left, RIGHT.left):
            scene.column(left, top + grid_top - 23, top + pitch - 8)
        scene.heading(YOURS.left, top + grid_top - 13, "Source", COLUMN)
        scene.heading(RIGHT.left, top + grid_top - 13, "Destination", COLUMN)
        sizes = (top + grid_top, top + memory_top), (tall, short)
        read, written = (
            source.draw(scene, YOURS.left, *sizes),
            target.draw(scene, RIGHT.left, *sizes),
        )
        _draw_runs(read, written, runs, wanted, first)
        if item(runs, first) != item(others, first):
            marked = (item(runs, first) or others[first]).moves()
            read.outline(side, {src for src, _ in marked}, first, first >= len(runs))
            written.outline(side, {dst for _, dst in marked}, first, first >= len(runs))
    scene.page.mark("line", MARGIN, pitch - 5, RIGHT.left + COLUMN - MARGIN, 0, palette.RULE)

    is_cut = any(src not in source.shown or dst not in target.shown for src, dst in moves)
    note = "Each cell shows its element's position in the source."
    note += " Some of yours lie too far outside to be drawn." * is_cut
    frame.legend(scene, [*LEGEND, ("outside", "dashed", palette.RULE)], note)
    return scene


def _story(
    yours: Sequence[Run], right: Sequence[Run], wanted: dict[int, int], noun: str, axes: Axes | None
) -> frame.Story:
    captions = [
        frame.contrast(f"{noun.capitalize()} {k}", _described(yours, k), _described(right, k))
        for k in range(max(len(yours), len(right)))
    ]
    # Other loops can make the same runs.
    first = 0 if axes and list(yours) == list(right) else frame.first_difference(yours, right)
    where, counts = f"{noun} {first}", (len(yours), len(right))
    remark = f"in {words.count(counts[0], noun)} instead of {counts[1]:,}"
    remark = "by another route" if counts[0] == counts[1] else remark
    if axes:
        axis = frame.first_difference(*axes)
        where, described = f"axis {axis}", (_described_axis(item(each, axis)) for each in axes)
        captions[first] = frame.contrast(f"Axis {axis}", *described)
        if len(axes[0]) != len(axes[1]):
            remark = f"with {words.count(len(axes[0]), 'loop')} instead of {len(axes[1])}"
    consequence = frame.in_the_end(
        _harms(yours, wanted), f"The copy still comes out right, but {remark}."
    )
    return frame.Story(captions, first, where, consequence)


def _described(runs: Sequence[Run], k: int) -> str:
    return runs[k].described() if k < len(runs) else "does not exist"


def _described_axis(axis: Loop | None) -> str:
    if axis is None:
        return "does not exist"
    return f"has length {axis.trips:,} and strides {axis.src_step:,} and {axis.dst_step:,}"


def _harms(yours: Sequence[Run], wanted: dict[int, int]) -> list[str]:
    moves = [move for run in yours for move in run.moves()]
    result, writes = {dst: src for src, dst in moves}, Counter(dst for _, dst in moves)
    return frame.harm(
        (sum(result.get(dst, src) != src for dst, src in wanted.items()), "element", "wrong"),
        (len(wanted.keys() - result.keys()), "element", "never written"),
        (sum(writes[dst] > 1 for dst in wanted), "element", "written more than once"),
        (len(result.keys() - wanted.keys()), "element", "overwritten outside the box"),
    )


def _draw_runs(
    read: _Cells, written: _Cells, runs: Sequence[Run], wanted: dict[int, int], first: int
) -> None:
    sources = set(wanted.values())
    for src in sorted(sources):
        read.draw("box", src, palette.BLUE, src)
    for dst in wanted:
        written.draw("box", dst, palette.ORANGE, ripe=FOREVER)
    next_write: dict[int, int] = {}
    first_stray_read: dict[int, int] = {}
    for step, run in reversed(list(enumerate(runs))):
        for src in {src for src, _ in run.moves()}:
            # Runs can share a source cell, so each has an empty mark of its own to be lit.
            read.draw("text", src, palette.INK, group=step, start=step, stop=step + 1)
            if src not in sources:
                first_stray_read[src] = step
        for dst, src in {dst: src for src, dst in run.moves()}.items():
            when = {"start": step, "stop": next_write.get(dst, FOREVER)}
            next_write[dst] = step
            is_right = wanted.get(dst) == src
            written.draw("box", dst, palette.ORANGE, src if is_right else "", group=step, **when)
            if not is_right:
                written.mark_wrong(dst, src, **when)
    for src, step in first_stray_read.items():
        read.mark_wrong(src, src, start=step)
    for dst in sorted(wanted.keys() - next_write.keys()):
        written.draw("dashed", dst, palette.BAD, weight=2, start=first)


def _draw_axes(scene: Scene, side: Side, axes: Sequence[Loop], differing: int, top: float) -> None:
    frame.at_most(6, len(axes))
    left, width = MARGIN + 60, 96
    for k, axis in enumerate(axes):
        box, label = (left + k * width, top, width - 6, 26), grids.spelled_index(axis)
        scene.page.mark(
            "box", *box, palette.WELL, label=(label, label.replace(" ", "")), font="bold"
        )
    box = (left + differing * width, top, width - 6, 26)
    frame.mark_difference(scene.page, side, box, 0, differing >= len(axes))
    x = left + max(len(axes), differing + 1) * width + 4
    about = "(length, src_stride, dst_stride)"
    scene.column(MARGIN, top - 2, top + 30, gutter=56, width=x - MARGIN - 6)
    scene.column(x, top + 2, top + 24, width=210)
    scene.page.text(x, top + 13, 210, about, palette.MUTED, size=13)

"""Two ways to hand the same tensors to blocks, each as the launches view draws it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from phisim._support import words
from phisim.mechanisms.multi_tensor_apply import Table, decode
from phisim.views import palette
from phisim.views.scene import COLUMN, MARGIN, Panel, Scene
from phisim.views.scenes import launch_blocks, launch_table
from phisim.views.scenes.compared import frame, stretches
from phisim.views.scenes.compared.frame import RIGHT, YOURS, Side, item
from phisim.views.scenes.compared.stretches import Stretch, Window
from phisim.views.scenes.launch_blocks import Blocks
from phisim.views.scenes.launches import VIEW

MOST_BLOCKS, _MOST_LAUNCHES, _MOST_ENTRIES = 256, 64, 16
_UNIT, _STRIP_TOP, _ROWS_TOP, _INDENT = 58, 26, 188, 64
_STRIP_Y = {YOURS: 0.5, RIGHT: 1.18}
Entry = tuple[str, int]  # A field of a table, and a position in it.
Step = tuple[int, int]  # A launch, and a block of it.


class Block(NamedTuple):
    tensor: int
    chunk: int
    offset: int
    size: int
    fault: str = ""  # Why it has no elements to work on, if it cannot even be decoded.

    def described(self) -> str:
        if self.fault:
            return self.fault
        elements = f"{words.count(self.size, 'element')} from offset {self.offset:,}"
        return f"is tensor {self.tensor:,}, chunk {self.chunk:,} ({elements})"


class Answer(NamedTuple):
    """The blocks of each launch and, if they are to be shown, the tables."""

    launches: Sequence[Sequence[Block]]
    tables: Sequence[Table] = ()

    def block(self, step: Step) -> Block | None:
        found: Block | None = item(item(self.launches, step[0]) or (), step[1])
        return found

    def stretches(self) -> list[Stretch]:
        return [(block.offset, block.size) for launch in self.launches for block in launch]

    def entries(self, launch: int) -> dict[Entry, int]:
        table = item(self.tables, launch)
        fields = {} if table is None else table._asdict()
        return {
            (field, k): value
            for field, values in fields.items()
            for k, value in enumerate([values] if isinstance(values, int) else values)
        }


def decoded(table: Table, chunk_size: int) -> list[Block]:
    """The blocks that a kernel would make of a table, however wrong that is."""
    blocks = []
    for number in range(max(len(table.tensor_ids), len(table.chunk_ids))):
        slot = item(table.tensor_ids, number)
        if slot is None or number >= len(table.chunk_ids):
            blocks.append(Block(0, 0, 0, 0, "has only half an entry in its table"))
        elif not 0 <= slot < len(table.offsets) - 1:
            blocks.append(Block(0, 0, 0, 0, f"reads slot {slot:,}, which has no offsets"))
        else:
            frame.at_most(
                2**53, (abs(table.chunk_ids[number]) + abs(table.start_chunk_id)) * chunk_size
            )
            wide: Any = np.int64(chunk_size)  # In a browser, NumPy takes an int for an int32.
            tensor, chunk, offset, size = map(int, decode(table, number, wide))
            blocks.append(Block(tensor, chunk, offset, size))
    return blocks


def launches_scene(
    offsets: Sequence[int],
    chunk_size: int,
    yours: Answer,
    right: Answer,
    limits: tuple[int, int] | None = None,
    first_tensor: int = 0,
) -> Scene:
    """`limits` are a launch's most tensors and most blocks. Without them, there is one launch."""
    launch_count = max(len(yours.launches), len(right.launches))
    frame.at_most(_MOST_LAUNCHES, launch_count)
    frame.at_most(MOST_BLOCKS, len(yours.stretches()), len(right.stretches()), len(offsets))
    grids = [
        max(*(len(item(each.launches, k) or ()) for each in (yours, right)), 1)
        for k in range(launch_count)
    ]
    steps = [(launch, number) for launch, grid in enumerate(grids) for number in range(grid)]
    wrong_entries = [_wrong_entry(yours, right, step, grids[step[0]]) for step in steps]
    story = _story(yours, right, steps, wrong_entries, limits)
    first = story.first

    rows_height = min(launch_count * 34, 136)
    table_top = _ROWS_TOP + rows_height + 42
    height = table_top + 158 * bool(yours.tables or right.tables) - 14
    scene = frame.comparison(VIEW, height, story)
    real = [each for launch in yours.launches for each in launch if not each.fault]
    window = Window(offsets[0], offsets[-1], [(each.offset, each.size) for each in real])
    strip = launch_blocks.buffer_panel(scene, chunk_size, window.span, 1.8 * _UNIT, 1.8)
    width = max(*grids, limits[1] if limits and limits[1] <= _MOST_ENTRIES else 1)
    if limits:
        launch_blocks.state_limits(scene, *limits)

    sides = [(YOURS, yours, _columns(yours, chunk_size, steps))]
    sides.append((RIGHT, right, _columns(right, chunk_size, steps)))
    launch_blocks.draw_tensors(strip, sides[0][2], np.array(offsets), len(steps), first_tensor)
    for side, answer, blocks in sides:
        frame.name_side(scene, side, MARGIN, _STRIP_TOP + (_STRIP_Y[side] + 0.29) * _UNIT, 84)
        _draw_strip(strip, window, blocks, answer, right, _STRIP_Y[side], first)
    _mark_chunks(strip, window, yours.block(steps[first]), right.block(steps[first]), first)

    for side, answer, blocks in sides:
        frame.name_side(scene, side, side.left, _ROWS_TOP - 15)
        scene.column(side.left, _ROWS_TOP - 28, table_top - 14, gutter=_INDENT - 8)
        if answer.tables:
            scene.column(side.left, table_top - 14, scene.height, gutter=124)
        box = (side.left + _INDENT, _ROWS_TOP, COLUMN - _INDENT, rows_height)
        rows = launch_blocks.launch_panel(scene, box, blocks, width, launch_count)
        rows.y_axis = rows.y_axis if limits else None
        launch_blocks.draw_cells(rows, blocks, blocks.color)
        for row in np.flatnonzero(blocks.grids == 0).tolist():
            rows.mark("text", 0, row, width, 1, palette.MUTED, label="no blocks", size=13)
        cell = (steps[first][1], steps[first][0] + 0.05, 1, 0.9)
        frame.mark_difference(rows, side, cell, first, answer.block(steps[first]) is None)
        for launch in range(len(answer.tables)):
            entry = wrong_entries[first] if launch == steps[first][0] else None
            _draw_table(scene, side, answer, launch, steps, table_top, entry, bool(limits))

    entries = [launch_blocks.LEGEND[0], ("never updated", "dashed", palette.BAD)]
    frame.legend(scene, [*entries, ("twice, or by mistake", "box", frame.CLASH)], window.note)
    return scene


def _story(
    yours: Answer,
    right: Answer,
    steps: Sequence[Step],
    wrong_entries: Sequence[Entry | None],
    limits: tuple[int, int] | None,
) -> frame.Story:
    said = [[_described(each, step, bool(limits)) for step in steps] for each in (yours, right)]
    first = frame.first_difference(
        zip(said[0], wrong_entries, strict=True), ((each, None) for each in said[1])
    )
    names = [f"launch {launch}, " * bool(limits) + f"block {number}" for launch, number in steps]
    captions = [
        _about_entry(yours, right, step[0], entry) + frame.contrast(name.capitalize(), *described)
        for step, entry, name, *described in zip(steps, wrong_entries, names, *said, strict=True)
    ]
    return frame.Story(captions, first, names[first], _consequence(yours, right, limits))


def _described(answer: Answer, step: Step, has_launches: bool) -> str:
    if block := answer.block(step):
        return block.described()
    launch = item(answer.launches, step[0])
    if not has_launches:
        return "does not exist"
    if launch is None:
        return "has no such launch"
    return f"has launched already, with {words.count(len(launch), 'block')}"


def _wrong_entry(yours: Answer, right: Answer, step: Step, grid: int) -> Entry | None:
    """The first entry that differs, of those that this block is the first to read."""
    launch, number = step
    if launch >= min(len(yours.tables), len(right.tables)):
        return None
    found, wanted = yours.entries(launch), right.entries(launch)
    slots = right.tables[launch].tensor_ids

    def reader(field: str, k: int) -> int:
        if field != "offsets":
            return k
        return next((block for block, slot in enumerate(slots) if k <= slot + 1), grid - 1)

    differing = (entry for entry in wanted | found if found.get(entry) != wanted.get(entry))
    return next((entry for entry in differing if reader(*entry) == number), None)


def _about_entry(yours: Answer, right: Answer, launch: int, entry: Entry | None) -> str:
    if entry is None:
        return ""
    name = entry[0] if entry[0].startswith("start") else "{}[{}]".format(*entry)
    found, wanted = (each.entries(launch).get(entry) for each in (yours, right))
    should = "should not be there" if wanted is None else f"should be {wanted:,}"
    return f"Your {name} is {'missing' if found is None else f'{found:,}'}, and {should}. "


def _consequence(yours: Answer, right: Answer, limits: tuple[int, int] | None) -> str:
    found, wanted = yours.stretches(), right.stretches()
    blocks = [block for launch in yours.launches for block in launch]
    harms = frame.harm(
        (stretches.total(stretches.without(wanted, found)), "element", "never updated"),
        (stretches.total(stretches.overlaps(found)), "element", "updated more than once"),
        (stretches.total(stretches.without(found, wanted)), "element", "updated by mistake"),
        (sum(block.size <= 0 for block in blocks), "block", "left with no work"),
        (sum(not launch for launch in yours.launches) * bool(limits), "launch", "empty"),
    )
    for k, launch in enumerate(yours.launches if limits else ()):
        tensors = {block.tensor for block in launch if not block.fault}
        counts = len(yours.tables[k].offsets) - 1 if yours.tables else len(tensors), len(launch)
        harms += [
            f"launch {k} needs {count:,} {kind} slots in a table of {most:,}"
            for count, most, kind in zip(counts, limits or (), ("tensor", "block"), strict=True)
            if count > most
        ]
    otherwise = "Every element is still updated once"
    if len(yours.launches) != len(right.launches):
        launches = words.count(len(yours.launches), "launch")
        otherwise += f", but in {launches} instead of {len(right.launches):,}"
    elif {block[:2] for block in blocks} != {b[:2] for each in right.launches for b in each}:
        otherwise = "The elements are right, but they are put down to the wrong tensor or chunk"
    return frame.in_the_end(harms, f"{otherwise}.")


def _columns(answer: Answer, chunk_size: int, steps: Sequence[Step]) -> Blocks:
    rows = np.array([block[:4] for launch in answer.launches for block in launch], np.int64)
    blocks = Blocks(rows.reshape(-1, 4), list(map(len, answer.launches)), chunk_size)
    blocks.steps = np.array([k for k, step in enumerate(steps) if answer.block(step)], np.int64)
    blocks.family = -1
    return blocks


def _draw_strip(
    strip: Panel,
    window: Window,
    blocks: Blocks,
    answer: Answer,
    right: Answer,
    y: float,
    first: int,
) -> None:
    found, wanted = answer.stretches(), right.stretches()
    x, size = np.array([window.clip(*each) for each in found], np.int64).reshape(-1, 2).T
    size[blocks.size <= 0] = 0
    # Of chunks that overlap, only the one on top keeps its label.
    labels = [
        "" if stretches.common([own], found[k + 1 :]) else f"{blocks.chunk[k]:,}"
        for k, own in enumerate(found)
    ]
    more = {"ripe": blocks.steps, "label": labels}
    launch_blocks.draw_chunks(strip, blocks, (x, y, size), blocks.color, **more)
    for each in stretches.overlaps(found) + stretches.without(found, wanted):
        start, length = window.clip(*each)
        frame.mark_clash(strip, (start, y, length, 0.58), start=first)
    for start, length in stretches.without(wanted, found):
        strip.mark("dashed", start, y + 0.03, length, 0.52, palette.BAD, weight=2, start=first)


def _mark_chunks(
    strip: Panel, window: Window, yours: Block | None, right: Block | None, step: int
) -> None:
    yours = None if yours and yours.fault else yours
    for side, own, other in ((YOURS, yours, right), (RIGHT, right, yours)):
        if own != other and (marked := own or other):
            x, size = window.clip(marked.offset, marked.size)
            frame.mark_difference(strip, side, (x, _STRIP_Y[side], size, 0.58), step, own is None)


def _draw_table(
    scene: Scene,
    side: Side,
    answer: Answer,
    launch: int,
    steps: Sequence[Step],
    top: float,
    differing: Entry | None,
    is_numbered: bool,
) -> None:
    entries, start = answer.entries(launch), steps.index((launch, 0))
    during = {"start": start, "stop": start + sum(each == launch for each, _ in steps)}
    heading = f"The table of launch {launch}" if is_numbered else "The table"
    scene.page.text(side.left, top, COLUMN, heading, font="bold", **during)
    fields = ("tensor_ids", "chunk_ids", "offsets", "start_tensor_id", "start_chunk_id")
    launch_table.name_fields(scene.page, side.left, top + 14, fields, **during)
    columns = max(k for _, k in entries) + 2
    frame.at_most(_MOST_ENTRIES + 1, columns)
    width = min(52, (COLUMN - 124) / columns)

    def corner(field: str, k: int) -> tuple[float, float]:
        return side.left + 124 + k * width, top + 14 + launch_table.ROW_HEIGHT * fields.index(field)

    for (field, k), value in entries.items():
        block = answer.launches[launch][k] if field.endswith("_ids") else None
        color = palette.color_of(None, block.tensor) if block and not block.fault else palette.WELL
        group = start + k if block else -1
        launch_table.draw_entry(
            scene.page, *corner(field, k), width, value, color, group=group, **during
        )
    if differing:
        box = (*corner(*differing), width, 24)
        is_missing = differing not in entries
        frame.mark_difference(scene.page, side, box, scene.poster, is_missing, stop=during["stop"])

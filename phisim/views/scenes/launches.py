"""The launches view: tensors cut into chunks, chunks handed to blocks, and the table in between."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.plans.audit import Problem
from phisim.plans.launches import Launch, LaunchPlan
from phisim.trace.events import Apply
from phisim.views import palette
from phisim.views.scene import FOREVER, MARGIN, WIDTH, Axis, Link, Panel, Scene, message_scene
from phisim.views.text import Lookup, Text

VIEW = "Launches"
MOST_BLOCKS = 2**21
_MOST_PROBLEMS = 200
_LEFT, _ROWS_TOP = 104, 138
_TABLE_CELLS = 14
_WHY = {
    "block slots full": "its {blocks} block slots are full",
    "tensor slots full": "its {tensors} tensor slots are full",
    "end of list": "the list has ended",
}


class _Blocks:
    """Columns with an entry for each block that is drawn."""

    def __init__(self, plan: LaunchPlan, names: Sequence[str | None]) -> None:
        self.count = min(plan.block_count, MOST_BLOCKS)
        self.launches = [launch for launch in plan.launches if launch.start_block < self.count]
        self.tensor, self.chunk, self.offset, self.size = np.array(plan.first_blocks(self.count).T)
        starts = np.array([launch.start_block for launch in self.launches])
        self.launch = np.repeat(np.arange(len(starts)), np.diff(starts, append=self.count))
        self.number = np.arange(self.count) - starts[self.launch]
        self.ids = range(self.count)
        self.family = self.count + self.tensor

        self.is_named = any(name is not None for name in names)
        self.names = [f"tensor {i}" if name is None else name for i, name in enumerate(names)]
        self.colors = np.arange(len(plan.lengths)) % len(palette.TENSOR_COLORS)
        if self.is_named:
            self.colors = np.array([palette.color_of(name, i) for i, name in enumerate(names)])
        self.color = self.colors[self.tensor]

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


def launches_scene(
    plan: LaunchPlan,
    run: Apply | None = None,
    problems: Sequence[Problem] | None = None,
    names: Sequence[str | None] = (),
) -> Scene:
    summary = plan.summary()
    if problems is not None:
        summary += f", {words.count(len(problems), 'problem')} in Paddle's loop"
    title = f"{run.kernel} on {run.place}: {summary}" if run else summary
    if plan.block_count == 0:
        faults = "".join(
            f" In Paddle's loop, {problem.message}" for problem in (problems or ())[:1]
        )
        return message_scene(
            VIEW, title, summary, f"No tensor has any element, so nothing is launched.{faults}"
        )

    blocks = _Blocks(plan, run.names if run else names)
    rows_height = min(len(blocks.launches) * 38, 126)
    table_top = _ROWS_TOP + rows_height + 40
    observed = run.observed if run else None
    scene = Scene(
        VIEW, title, summary, height=table_top + 118 + 96 * bool(observed), steps=blocks.count
    )
    hover = blocks.text(
        "{name}, chunk {chunk}\n{size:element} from offset {offset}\nlaunch {launch}, block"
        " {number}"
    )
    each_block = {"group": blocks.ids, "family": blocks.family, "hover": hover}

    # What Paddle would lose is drawn as lost: with no colour of its own, under red hatching.
    suffers = np.zeros(blocks.count, bool)
    for problem in problems or ():
        suffers[problem.start_block : problem.end_block] = True
    color = np.where(suffers, palette.WELL, blocks.color) if problems else blocks.color

    buffer = _tensors(scene, plan, blocks)
    chunks = buffer.marks(
        "box",
        blocks.offset,
        0.42,
        blocks.size,
        0.58,
        color,
        label=blocks.text("{chunk}"),
        **each_block,
    )
    rows = _launch_rows(scene, plan, blocks, rows_height)
    # A block is filled from the bottom, as far as its chunk is full.
    used = (0.9 * blocks.size / plan.chunk_size).astype(np.float32)
    rows.marks(
        "box",
        blocks.number,
        blocks.launch + np.float32(0.95) - used,
        1,
        used,
        color,
        ripe=blocks.ids,
    )
    label = blocks.text("{size}/{full}", full=plan.chunk_size) if plan.chunk_size < 1000 else None
    cells = rows.marks(
        "frame", blocks.number, blocks.launch + np.float32(0.05), 1, 0.9, palette.RULE, **each_block
    )
    if label and blocks.count < 3000:
        ink = np.where(
            (blocks.size * 4 >= 3 * plan.chunk_size) & ~suffers, palette.ON_FILL, palette.INK
        )
        rows.marks(
            "text",
            blocks.number,
            blocks.launch,
            1,
            1,
            ink,
            label=label,
            plate=True,
            start=blocks.ids,
            size=13,
        )
    scene.links.append(Link(chunks, cells, lane=107))

    _table(scene, plan, blocks, table_top)
    _arithmetic(scene, plan, blocks, table_top)
    if observed:
        _workers(
            scene,
            blocks,
            observed,
            table_top + 112,
            "SM" if run and run.backend == "cuda" else "thread",
        )
    scene.captions, scene.focus, scene.poster = (
        _captions(plan, blocks),
        blocks.ids,
        blocks.count - 1,
    )
    entries = [("used part of a block", "box", palette.BLUE), ("unused", "frame", palette.RULE)]
    entries += [("empty tensor", "line", palette.INK)] * (0 in plan.lengths)
    if problems:
        _mark_problems(scene, buffer, rows, blocks, problems, suffers)
        entries.append(("lost in Paddle", "frame", palette.BAD))
    cut = f"Only the first {blocks.count:,} blocks are drawn. " * (blocks.count < plan.block_count)
    share = sum(plan.lengths) / (plan.block_count * plan.chunk_size)
    filled = f"Blocks are {words.percent(share)} full."
    scene.legend(
        entries,
        cut
        + (
            run.note if run and run.note else filled + " Zoom in for detail." * (blocks.count > 200)
        ),
    )
    return scene


def _tensors(scene: Scene, plan: LaunchPlan, blocks: _Blocks) -> Panel:
    scene.heading(MARGIN, 13, f"Tensors, cut into chunks of {plan.chunk_size:,}")
    end = int(blocks.offset[-1] + blocks.size[-1])
    panel = scene.panel(
        (_LEFT, 26, WIDTH - _LEFT - MARGIN, 52), (0, end), (0, 1), "x", Axis("offset")
    )
    scene.page.text(MARGIN, 37, _LEFT - MARGIN - 8, "tensor", palette.MUTED, size=12, align="right")
    scene.page.text(MARGIN, 63, _LEFT - MARGIN - 8, "chunk", palette.MUTED, size=12, align="right")
    lengths, numbers = np.diff(plan.offsets), range(len(plan.lengths))
    name = {"name": Lookup(blocks.names, numbers)} if blocks.is_named else {}
    label = Text("{name}" if name else "{tensor}", tensor=numbers, **name)
    hover = Text(
        "{name}\n" * bool(name) + "tensor {tensor}: {n:element}", tensor=numbers, n=lengths, **name
    )
    group = range(blocks.count, blocks.count + len(numbers))
    panel.marks(
        "box",
        plan.offsets[:-1],
        0,
        lengths,
        0.38,
        blocks.colors,
        label=label,
        hover=hover,
        group=group,
        font="bold",
        size=13,
    )
    empty = np.flatnonzero(lengths == 0)
    empty = empty[np.unique(plan.offsets[empty], return_index=True)[1]][:500]
    panel.marks("line", plan.offsets[empty], 0, 0, 1, palette.INK, weight=4)
    return panel


def _launch_rows(scene: Scene, plan: LaunchPlan, blocks: _Blocks, height: float) -> Panel:
    limits = (
        f"at most {words.count(plan.max_chunks, 'block')} and"
        f" {words.count(plan.max_tensors, 'tensor')}"
    )
    scene.heading(MARGIN, _ROWS_TOP - 13, "Launches", _LEFT - MARGIN)
    scene.page.text(
        WIDTH - MARGIN - 420,
        13,
        420,
        f"A launch holds {limits}.",
        palette.MUTED,
        size=13,
        align="right",
    )
    launches = blocks.launches
    grids = np.array([launch.grid for launch in launches])
    width = plan.max_chunks if plan.max_chunks <= 24 else int(grids.max())
    box = (_LEFT, _ROWS_TOP, WIDTH - _LEFT - MARGIN - 150, height)
    panel = scene.panel(
        box,
        (0, width),
        (0, len(launches)),
        "xy" if len(launches) > 6 else "x",
        Axis("block", "index"),
        Axis("launch", "index"),
    )
    panel.marks("box", 0, np.arange(len(launches)) + 0.05, grids, 0.9, palette.WELL)
    reasons = Lookup(list(_WHY), np.array([list(_WHY).index(launch.reason) for launch in launches]))
    x, style = WIDTH - MARGIN - 140, {"align": "left", "size": 13}
    scene.page.text(x, _ROWS_TOP - 13, 140, "Why it fired", font="bold")
    if len(launches) <= 8:
        row = height / len(launches)
        tops = _ROWS_TOP + row * np.arange(len(launches))
        scene.page.marks(
            "text", x, tops, 140, row, palette.MUTED, label=Text("{why}", why=reasons), **style
        )
    else:
        for k, (reason, count) in enumerate(
            zip(_WHY, np.bincount(reasons.positions, minlength=3).tolist(), strict=True)
        ):
            scene.page.marks(
                "text",
                x,
                _ROWS_TOP + 40 * k,
                140,
                36,
                palette.MUTED,
                label=f"{reason}:\n{words.count(count, 'launch')}",
                **style,
            )
    return panel


def _table(scene: Scene, plan: LaunchPlan, blocks: _Blocks, top: float) -> None:
    """The current launch's table: whole if it is short, or else just the entries that are read."""
    steps = {"start": blocks.ids, "by_step": True, "align": "left"}
    heading = blocks.text("The table of launch {launch}")
    scene.page.marks(
        "text", MARGIN, top - 10, 400, 20, palette.INK, label=heading, font="bold", **steps
    )
    fits = blocks.count <= 300 and all(
        max(each.grid, len(each.offsets)) <= _TABLE_CELLS for each in blocks.launches
    )
    for row, name in enumerate(("tensor_ids", "chunk_ids", "offsets")):
        scene.page.text(MARGIN, top + 26 + 25 * row, 90, name, palette.MUTED, font="mono", size=13)
    if fits:
        width = min(52, 378 / max(max(each.grid, len(each.offsets)) for each in blocks.launches))
        for launch in blocks.launches:
            _whole_table(scene.page, launch, blocks, top + 14, width)
        return
    slot, carried = _slots(blocks)
    entries = [
        blocks.text("[{number}] = {slot}", slot=slot),
        blocks.text("[{number}] = {stored}", stored=blocks.chunk - carried),
        blocks.text(
            "[{slot}] = {start}, [{next}] = {end}",
            slot=slot,
            next=slot + 1,
            start=plan.offsets[blocks.tensor],
            end=plan.offsets[blocks.tensor + 1],
        ),
    ]
    for row, label in enumerate(entries):
        scene.page.marks(
            "box",
            _LEFT + 4,
            top + 14 + 25 * row,
            378,
            24,
            palette.WELL,
            label=label,
            font="mono",
            size=13,
            **steps,
        )


def _whole_table(page: Panel, launch: Launch, blocks: _Blocks, top: float, width: float) -> None:
    stop = launch.end_block if launch.end_block < blocks.count else FOREVER
    during: dict[str, Any] = {"start": launch.start_block, "stop": stop, "font": "mono", "size": 13}
    for k, block in enumerate(range(launch.start_block, launch.end_block)):
        for row, column in enumerate((launch.tensor_ids, launch.chunk_ids)):
            box = (_LEFT + 4 + k * width, top + 25 * row, width, 24)
            page.mark(
                "box",
                *box,
                blocks.color[block],
                label=str(column[k]),
                group=block,
                hover=f"block {k}",
                **during,
            )
    for slot, offset in enumerate(launch.offsets.tolist()):
        page.mark(
            "box",
            _LEFT + 4 + slot * width,
            top + 50,
            width,
            24,
            palette.WELL,
            label=str(offset),
            hover=f"slot {slot}",
            **during,
        )


def _slots(blocks: _Blocks) -> tuple[Array, Array]:
    """Each block's slot, and the chunks of its tensor that went in earlier launches."""
    first_tensor = np.array([launch.start_tensor_id for launch in blocks.launches])[blocks.launch]
    first_chunk = np.array([launch.start_chunk_id for launch in blocks.launches])[blocks.launch]
    slot = blocks.tensor - first_tensor
    return slot, np.where(slot == 0, first_chunk, 0)


def _arithmetic(scene: Scene, plan: LaunchPlan, blocks: _Blocks, top: float) -> None:
    steps = {"start": blocks.ids, "by_step": True, "align": "left"}
    left, width = 510, WIDTH - MARGIN - 510
    heading = blocks.text("What block {number} works out")
    scene.page.marks(
        "text", left, top - 10, width, 20, palette.INK, label=heading, font="bold", **steps
    )
    slot, carried = _slots(blocks)
    full = plan.chunk_size
    lines = [
        blocks.text(
            "tensor = {first} + slot {slot} = {tensor}", first=blocks.tensor - slot, slot=slot
        ),
        blocks.text(
            ["chunk  = {chunk}", "chunk  = {stored} + {carried} carried = {chunk}"],
            carried > 0,
            stored=blocks.chunk - carried,
            carried=carried,
        ),
        blocks.text(
            "offset = {start} + {chunk} x {full} = {offset}",
            start=plan.offsets[blocks.tensor],
            full=full,
        ),
        blocks.text(
            "size   = min({full}, {end} - {offset}) = {size}",
            end=plan.offsets[blocks.tensor + 1],
            full=full,
        ),
    ]
    for row, label in enumerate(lines):
        scene.page.marks(
            "text",
            left,
            top + 12 + 19.5 * row,
            width,
            19,
            palette.INK,
            label=label,
            font="mono",
            **steps,
        )


def _workers(scene: Scene, blocks: _Blocks, observed: bytes, top: float, worker_kind: str) -> None:
    worker, start, end = np.frombuffer(observed, "<i8").reshape(-1, 3)[: blocks.count].T
    scene.heading(MARGIN, top - 4, f"Which {worker_kind} ran each block")
    unit, per = ("µs", 1000) if end.max() > 20_000 else ("ns", 1)
    lanes = int(worker.max()) + 1
    box = (_LEFT, top + 10, WIDTH - _LEFT - MARGIN, 48)
    panel = scene.panel(
        box,
        (0, end.max() / per),
        (0, lanes),
        "xy" if lanes > 3 else "x",
        Axis(f"time in {unit}"),
        Axis(worker_kind, "index"),
    )
    hover = blocks.text(
        f"{{name}}, chunk {{chunk}}\n{worker_kind} {{worker}}, {{took}} ns",
        worker=worker,
        took=end - start,
    )
    panel.marks(
        "box",
        start / per,
        worker,
        (end - start) / per,
        1,
        blocks.color,
        group=blocks.ids,
        family=blocks.family,
        hover=hover,
    )


def _captions(plan: LaunchPlan, blocks: _Blocks) -> Text:
    base = (
        "Launch {launch}, block {number}: {name}, chunk {chunk}, offset {start} + {chunk} x {full}"
        " = {offset}, {size} of {full} elements."
    )
    which = np.zeros(blocks.count, np.uint8)
    for launch in blocks.launches:
        if launch.end_block <= blocks.count:
            which[launch.end_block - 1] = 1 + list(_WHY).index(launch.reason)
    templates = [base, *(f"{base} The launch fires here, because {why}." for why in _WHY.values())]
    limits = {"full": plan.chunk_size, "blocks": plan.max_chunks, "tensors": plan.max_tensors}
    return blocks.text(templates, which, start=plan.offsets[blocks.tensor], **limits)


def _mark_problems(
    scene: Scene,
    buffer: Panel,
    rows: Panel,
    blocks: _Blocks,
    problems: Sequence[Problem],
    suffers: Array,
) -> None:
    """Hatch what suffers, and add a step for each problem."""
    # Blocks too thin for a pattern of their own are marked a stretch at a time.
    is_first = np.diff(suffers, prepend=False) | (blocks.number == 0) | (blocks.number.max() < 40)
    firsts = np.flatnonzero(is_first)
    lasts = np.append(firsts[1:], blocks.count)[suffers[firsts]] - 1
    firsts = firsts[suffers[firsts]]
    length = blocks.offset[lasts] + blocks.size[lasts] - blocks.offset[firsts]
    buffer.marks("hatch", blocks.offset[firsts], 0.42, length, 0.58, palette.BAD, ripe=FOREVER)
    box = (blocks.number[firsts], blocks.launch[firsts] + 0.05, lasts - firsts + 1, 0.9)
    rows.marks("hatch", *box, palette.BAD, ripe=FOREVER)
    rows.marks("frame", *box, palette.BAD, weight=2)
    told = problems[:_MOST_PROBLEMS]
    captions = [
        f"Problem {k + 1} of {len(problems):,} in Paddle's loop: {each.message}"
        for k, each in enumerate(told)
    ]
    scene.captions.followed_by(blocks.count, captions)
    scene.focus = np.concatenate([np.arange(blocks.count), np.full(len(told), -1)])
    scene.steps, scene.poster = blocks.count + len(told), blocks.count

"""The trace view: every call on one timeline, with the line of code that made it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.plans.geometry import ceil_div
from phisim.trace import events
from phisim.views import palette
from phisim.views.calls import Calls
from phisim.views.names import room_for
from phisim.views.scene import MARGIN, NARROW, WIDTH, Axis, Landmark, Scene
from phisim.views.scenes.history import History
from phisim.views.text import Lookup, Text

VIEW = "Trace"
_LEFT, _MOST_ROWS, _ROW, _LANE, _CHIP = 104, 10, 26, 16, 63
_CODE = MARGIN + 42  # Where the code starts.
_NARROW_CHIP, _BUTTON = 11, 34
_MOST_LANDMARKS = 100  # Of each cause.
# From the least telling part of a call to the most.
_NO_LANE, _DISPATCH, _MEMORY, _TENSORS, _WALK, _PACKING, _LAUNCHES, _RANKS = range(-1, 7)
# Each kind of event: its lane, and what a caption calls it.
KINDS: dict[type, tuple[int, str]] = {
    events.Dispatch: (_DISPATCH, "dispatch"),
    events.Reserve: (_MEMORY, "new chunk"),
    events.Allocate: (_MEMORY, "allocation"),
    events.OutOfMemory: (_MEMORY, "failed allocation"),
    events.Copy: (_WALK, "copy"),
    events.Coalesce: (_PACKING, "packing"),
    events.ContinuityCheck: (_PACKING, "continuity check"),
    events.Apply: (_LAUNCHES, "multi-tensor kernel"),
    events.Exchange: (_RANKS, "exchange"),
    events.TensorChange: (_TENSORS, "tensor change"),
    events.VersionChange: (_TENSORS, "version change"),
    events.Free: (_MEMORY, "free"),
    events.Release: (_MEMORY, "released chunk"),
    events.Synchronize: (_MEMORY, "synchronization"),
    events.Note: (_NO_LANE, "note"),
    events.PoolState: (_NO_LANE, ""),
}
# In the order of the tabs: each lane's name, the word on its boxes, and their colour.
LANES = {
    _MEMORY: ("Memory", "memory", palette.BLUE),
    _TENSORS: ("Tensors", "tensors", palette.YELLOW),
    _PACKING: ("Coalescing", "packing", palette.MINT),
    _LAUNCHES: ("Launches", "launches", palette.PINK),
    _WALK: ("Stride walk", "walk", palette.ORANGE),
    _DISPATCH: ("Dispatch", "dispatch", palette.LILAC),
    _RANKS: ("Ranks", "ranks", palette.PEAR),
}


def timeline_scene(calls: Calls, summary: str, opens: Array, pools: Sequence[History]) -> Scene:
    """`opens` has a row of (scene, step) for each event, or -1 where it has no step of its own."""
    index, count = calls.index, len(calls)
    lane_of_event = np.array([KINDS[kind][0] for kind in index.kinds], np.int8)[index.kind]
    lanes = [lane for lane in LANES if (lane_of_event == lane).any()]
    table = _Table(calls, calls.subjects(pools), len(lanes), summary)
    scene, failures = table.scene, dict(_failures(calls))
    # The most telling come first, since Enter opens the first box of a call.
    for lane in sorted(lanes, reverse=True):
        moments = np.flatnonzero(lane_of_event == lane)
        table.draw_lane(lane, lanes.index(lane), moments, opens, list(failures))

    failed = [Landmark(calls.of_event[m], "failure", label) for m, label in failures.items()]
    notes = list(_notes(calls))
    remarks = {each.step: f"{each.label}." for each in failed}
    remarks |= {each.step: each.label for each in notes}
    scene.captions = _captions(calls, table.columns, remarks)
    scene.moments, scene.focus = calls.first_event, range(count)
    scene.landmarks = sorted([*failed, *_peaks(calls, pools), *notes[-_MOST_LANDMARKS:]])
    # The last failure, or else the last call that reaches the furthest mechanism.
    telling = (
        max(failures) if failures else np.flatnonzero(lane_of_event == lane_of_event.max())[-1]
    )
    scene.poster = int(calls.of_event[telling])
    scene.legend(
        [("this call", "lit", palette.INK), ("failed", "box", palette.BAD)],
        "Each box opens that part of its call. So does each tab, for this call.",
    )
    return scene


class _Table:
    """Lanes across all the calls, and under them a list of the calls, a page at a time.

    On a narrow screen the list keeps only names, and this call's code and boxes go below it.
    """

    def __init__(self, calls: Calls, subjects: Lookup, lanes: int, summary: str) -> None:
        self.calls, count = calls, len(calls)
        rows = ceil_div(count, ceil_div(count, _MOST_ROWS))  # Pages of even length.
        list_top = 44 + _LANE * lanes
        height = list_top + _ROW * rows + 6
        self.scene = scene = Scene(VIEW, summary, summary, height, steps=count)
        box = (_LEFT, 8, WIDTH - _LEFT - MARGIN, _LANE * max(lanes, 1))
        axis = Axis("call", "index")
        self.overview = scene.panel(box, (1, count + 1), (0, max(lanes, 1)), "x", axis)

        sources = calls.index.sources
        self.columns = {
            name: Lookup([str(getattr(source, name)) for source in sources], calls.source)
            for name in ("file", "line", "code", "call")
        } | {"subject": subjects}
        numbers = np.arange(count, dtype=np.int32)
        first_on_page = numbers // rows * rows
        self.top = list_top + (numbers - first_on_page) * _ROW
        self.page = {"start": first_on_page, "stop": first_on_page + rows}
        self.chips_left = WIDTH - MARGIN - _CHIP * lanes
        self.subject_width = 60 + room_for(subjects.strings, least=156, most=250)
        self._draw_rows()

        narrow_chips = NARROW - 6 - _NARROW_CHIP * lanes
        scene.section(
            0, 0, WIDTH, list_top - 2, columns=[(_LEFT, 84), (WIDTH - MARGIN, NARROW - 6)]
        )
        squeezed = [(MARGIN, 4), (_CODE, 40), (self.chips_left - self.subject_width - 6, 40)]
        squeezed += [(self.chips_left, narrow_chips), (WIDTH - MARGIN, NARROW - 6)]
        scene.section(0, list_top - 2, WIDTH, height - list_top + 2, columns=squeezed)
        self.below = height + 4
        scene.section(0, height, WIDTH, 30 + (_BUTTON + 4) * ceil_div(lanes, 3))
        code = {
            "label": Text("{code}", **self.columns),
            "font": "mono",
            "align": "left",
            "size": 12,
        }
        line = (MARGIN, self.below, WIDTH - 2 * MARGIN, 20)
        scene.page.marks("text", *line, palette.INK, start=range(count), by_step=True, **code)

    def _draw_rows(self) -> None:
        page, columns, every = self.scene.page, self.columns, range(len(self.calls))
        is_named = columns["subject"].positions > 0
        about = "{call}%s\n{file}, line {line}\n{code}"
        hover = Text([about % "", about % ": {subject}"], is_named, **columns)
        row = (MARGIN, self.top, WIDTH - 2 * MARGIN, _ROW - 2)
        page.marks("box", *row, palette.WELL, group=every, hover=hover, **self.page)
        subject_left = self.chips_left - self.subject_width - 4
        cells = [
            (MARGIN + 2, 34, Text("{line}", **columns), palette.MUTED, "mono", "right"),
            (
                _CODE,
                subject_left - _CODE - 8,
                Text("{code}", **columns),
                palette.INK,
                "mono",
                "left",
            ),
            (
                subject_left,
                self.subject_width,
                _call_and_subject(columns),
                palette.INK,
                "sans",
                "left",
            ),
        ]
        text_top = self.top + 3  # With room for one line only, a long one is not wrapped.
        for x, width, label, color, font, align in cells:
            style = {"label": label, "font": font, "size": 13, "align": align}
            page.marks("text", x, text_top, width, _ROW - 8, color, **style, **self.page)

    def draw_lane(
        self, lane: int, position: int, moments: Array, opens: Array, failures: list[int]
    ) -> None:
        """A box for each call that has some of these events: in the lane, and in the list."""
        name, word, its_color = LANES[lane]
        page, of_event = self.scene.page, self.calls.of_event
        middle = 8 + (position + 0.5) * _LANE
        page.text(4, middle, _LEFT - 12, name, palette.MUTED, size=13, align="right")
        self.overview.marks("box", 1, position + 0.08, len(self.calls), 0.84, palette.WELL)

        # A box opens the call's last step in that view, where its work is whole. But a packing's
        # last walk and dispatch only zero the padding, so of those it opens the first.
        moments = moments[opens[moments, 0] >= 0]
        end: Any = {"prepend" if lane in (_WALK, _DISPATCH) else "append": np.int32(-1)}
        moments = moments[np.diff(of_event[moments], **end) != 0]
        call = of_event[moments]
        color: Any = its_color
        if failed := [m for m in failures if KINDS[type(self.calls.index.events[m])][0] == lane]:
            color = np.where(np.isin(call, of_event[failed]), palette.BAD, its_color)
        source = self.calls.source[call]
        columns = {key: Lookup(self.columns[key].strings, source) for key in ("call", "line")}
        link: dict[str, Any] = {"opens": opens[moments, 0], "opens_at": opens[moments, 1]}
        hover = Text(f"{{call}}, line {{line}}\nOpens the {name} view here.", **columns)
        cell = (call + 1, position + 0.08, 1, 0.84)
        self.overview.marks("box", *cell, color, group=call, hover=hover, **link)

        on_page = {key: column[call] for key, column in self.page.items()}
        chip = (self.chips_left + _CHIP * position, self.top[call] + 2, _CHIP - 3, _ROW - 6)
        page.marks("box", *chip, color, label=word, size=12, hover=hover, **link | on_page)
        wide, (y, x) = (WIDTH - 2 * MARGIN) / 3, divmod(position, 3)
        button = (MARGIN + x * wide, self.below + 24 + y * (_BUTTON + 4), wide - 10, _BUTTON)
        page.marks("box", *button, color, label=name, start=call, stop=call + 1, **link)


def _call_and_subject(columns: dict[str, Lookup]) -> Text:
    """Where there is little room the subject gets shorter, and at last the call's name goes."""
    call, subject = columns["call"], columns["subject"]
    levels = Text("{subject}", subject=subject).forms
    leads = [f"{name}: " for name in call.strings]
    lead = Lookup(leads, call.positions, {k: [x] * levels + [""] for k, x in enumerate(leads)})
    templates = ["{call}", "{lead}{subject}"]
    return Text(
        templates, subject.positions > 0, call=call._replace(shorter={}), lead=lead, subject=subject
    )


def _failures(calls: Calls) -> Iterator[tuple[int, str]]:
    """The moment of each, and what went wrong. Of a great many, the last."""
    index = calls.index
    decisions, which = index.decisions
    has_no_kernel = np.array([not each.lookups[-1].found for each in decisions], bool)[which]
    checks = index.moments(events.ContinuityCheck)
    has_gap = np.array([check.failed_at is not None for check in index.at(checks)], bool)
    for moments in (
        index.moments(events.OutOfMemory),
        checks[has_gap],
        index.moments(events.Dispatch)[has_no_kernel],
    ):
        last = moments[-_MOST_LANDMARKS:]
        yield from zip(last.tolist(), map(_failure, index.at(last)), strict=True)


def _failure(event: Any) -> str:
    if isinstance(event, events.Dispatch):
        return f"No kernel for {event.decision.name}"
    if isinstance(event, events.ContinuityCheck):
        return "The continuity check fails"
    return f"Out of memory: {event.name or 'a request'} needs {words.size(event.size)}"


def _peaks(calls: Calls, pools: Sequence[History]) -> Iterator[Landmark]:
    for pool in pools:
        allocated, step = pool.allocated, pool.peak
        if step and allocated[step]:
            label = f"Peak on {pool.state.place}: {words.size(int(allocated[step]))} allocated"
            yield Landmark(calls.of_event[pool.moments[step]], "peak", label)


def _notes(calls: Calls) -> Iterator[Landmark]:
    moments = calls.index.moments(events.Note)
    for moment, note in zip(moments, calls.index.at(moments), strict=True):
        yield Landmark(calls.of_event[moment], "problem", note.text)


def _captions(calls: Calls, columns: dict[str, Lookup], remarks: dict[int, str]) -> Text:
    """One template for each mix of events that occurs, so that a million calls need only a few."""
    index = calls.index
    nouns = [noun for _, noun in KINDS.values()]
    mix = (columns["subject"].positions > 0).astype(np.int32) << len(nouns)
    counts = {}
    for kind, event_type in enumerate(KINDS):
        if event_type in index.kinds and nouns[kind] not in ("", "note"):
            its_calls = calls.of_event[index.moments(event_type)]
            count = counts[f"n{kind}"] = np.zeros(len(calls), np.int32)
            np.add.at(count, its_calls, np.int32(1))
            mix |= (count > 0) * np.int32(1 << kind)
    occurs = np.zeros(2 << len(nouns), bool)
    occurs[mix] = True
    templates = []
    for each in np.flatnonzero(occurs).tolist():
        parts = [f"{{n{kind}:{noun}}}" for kind, noun in enumerate(nouns) if each >> kind & 1]
        templates.append(
            f"Line {{line}}, in {{call}}: {words.listing(parts, most=len(nouns)) or 'no change'}"
            + ", for {subject}" * (each >> len(nouns))
            + ".{note}"
        )

    note_of_call = np.zeros(len(calls), np.int32)
    note_of_call[list(remarks)] = range(1, len(remarks) + 1)
    return Text(
        templates,
        (np.cumsum(occurs, dtype=np.int32) - 1)[mix],
        note=Lookup(["", *(f" {text}" for text in remarks.values())], note_of_call),
        **columns,
        **counts,
    )

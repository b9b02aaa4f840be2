"""All the scenes of one trace, and which of them each event opens."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from phisim._support import collector, words
from phisim._support.arguments import integer, one_of
from phisim.errors import NotFound
from phisim.trace import events
from phisim.trace.trace import Trace
from phisim.views import of_calls, palette
from phisim.views.calls import Calls
from phisim.views.code import of_pool
from phisim.views.event_index import EventIndex
from phisim.views.later import POSTER, Later
from phisim.views.scene import Scene, message_scene
from phisim.views.scenes import changes, history, lifetimes, memory, sharing, timeline
from phisim.views.scenes.sharing import MOST_STEPS
from phisim.views.view import View

VIEWS = ("trace", "memory", "coalescing", "launches", "walk", "dispatch", "tensors", "ranks")


class Limits(NamedTuple):
    """How much one view holds. docs/limits.md states these."""

    pictures: int  # Different ones, in each of the views of calls.
    changes: int
    pools: int


LIMITS = Limits(pictures=5000, changes=10_000, pools=64)
# A trace this long takes most of a reader's patience just to lay out.
LONG_TRACE, LIMITS_IF_LONG = 500_000, Limits(pictures=50, changes=MOST_STEPS, pools=8)


class Tab(NamedTuple):
    scenes: list[Scene | Later]
    best: int = 0  # The one with the most to tell.
    order: Sequence[int] | None = None  # An event that has several opens the last in this order.


def trace_view(trace: Trace, view: str | None, index: int | None = None, **options: Any) -> View:
    """`index` picks among a view's pools or calls, counting from the end if it is negative."""
    view = one_of(view or trace.default_view, "view", (*VIEWS, "threads"))
    with collector.paused():
        columns = EventIndex(trace.events)
        _give_colors(columns)
        if view == "trace":
            return _everything(columns, options)
        if view == "tensors":
            tab = _tensors_tab(columns, index)
        elif view == "memory":
            tab = Tab([*pool_scenes(columns, index)])
        else:
            tab = _calls_tab(view, columns, index, options)
    if not tab.scenes:
        raise NotFound(f"This trace has nothing for the {view} view: it holds {trace.summary()}.")
    return View(tab.scenes, tab.best)


def _limits(columns: EventIndex) -> Limits:
    return LIMITS if len(columns.events) <= LONG_TRACE else LIMITS_IF_LONG


def _give_colors(columns: EventIndex) -> None:
    """Names get their colours in the trace's order, whichever scenes are then made, and when."""

    def names_in(event: Any) -> Sequence[str | None]:
        match event:
            case events.TensorChange():
                return [info.name for info in (event.other, event.tensor) if info]
            case events.Copy():
                return [info.name for info in (*event.sources, event.dst)]
            case events.Coalesce() | events.ContinuityCheck():
                return [info.name for info in event.inputs]
            case events.Exchange():
                return event.names
            case events.Dispatch():
                return [argument.name for argument in event.decision.parsed.arguments]
        return [*event.names, *(info.name for info in event.first_seen)]

    kinds = events.TensorChange, events.Copy, events.Coalesce, events.ContinuityCheck
    of_tensors = columns.moments(*kinds, events.Apply, events.Exchange)
    most = LIMITS.changes
    found = chain(
        columns.at(of_tensors[:most]), columns.at(columns.moments(events.Dispatch)[:most])
    )
    for name in dict.fromkeys(chain.from_iterable(map(names_in, found))):
        palette.color_of(name)


def _everything(columns: EventIndex, options: dict[str, Any]) -> View:
    if not len(columns.events):
        advice = "Nothing was recorded: no phisim call ran while the trace was open."
        return View([message_scene(timeline.VIEW, "An empty trace", columns.summary(), advice)])
    pools = _histories(columns, None)
    tabs = [Tab([*_of_pools(pools), *_pools_left_out(columns, pools)]), _tensors_tab(columns, None)]
    tabs += [_calls_tab(view, columns, None, options) for view in of_calls.VIEWS]

    scenes: list[Scene | Later] = []
    highlights = []
    opens = np.full((len(columns.events), 2), -1, np.int32)
    for tab in tabs:
        for k in range(len(tab.scenes)) if tab.order is None else tab.order:
            scene, number = tab.scenes[k], 1 + len(scenes) + k
            # The memory view has a step for some other tabs' events too. Those come later, and win.
            if len(scene.events):
                opens[scene.events] = number, POSTER
            elif scene.view != lifetimes.VIEW:
                opens[scene.moments, 0] = number
                opens[scene.moments, 1] = np.arange(len(scene.moments))
        highlights += [1 + len(scenes) + tab.best] * bool(tab.scenes)
        scenes += tab.scenes
    view = View([timeline.timeline_scene(Calls(columns), columns.summary(), opens, pools), *scenes])
    view.highlights = highlights
    return view


def _calls_tab(view: str, columns: EventIndex, index: int | None, options: dict[str, Any]) -> Tab:
    if index is not None and (found := list(of_calls.occurrences(view, columns))):
        moment, part, _ = found[integer(index, "index", -len(found), len(found) - 1)]
        picture = of_calls.Picture(view, columns.events, index, part, np.array([moment]))
        return Tab([picture.later(is_alone=True, **options)])

    pictures = of_calls.distinct_pictures(view, columns)
    kept, rest = of_calls.within_limit(pictures, _limits(columns).pictures)
    scenes: list[Scene | Later] = [each.later(len(pictures) == 1, **options) for each in kept]
    order = sorted(range(len(kept)), key=lambda k: (kept[k].interest, -k))
    best = order[-1] if order else 0
    if rest:
        moments = np.unique(np.concatenate([each.moments for each in rest]))
        scenes.append(_left_out(of_calls.VIEWS[view][0], "picture", len(kept), len(rest), moments))
        order.insert(0, len(kept))
    return Tab(scenes, best, order)


def _left_out(view: str, noun: str, kept: int, rest: int, moments: Any) -> Scene:
    """What the calls past a limit open, so that they never open another call's picture."""
    scene = message_scene(
        view,
        f"{words.count(rest, f'more {noun}')}, past the limit",
        f"This view holds {kept:,} of the trace's {words.count(kept + rest, noun)}",
        "This one is past the limit of what a view holds. Whoever has the trace can draw it alone,"
        " by its index.",
    )
    scene.events = moments
    return scene


def pool_scenes(columns: EventIndex, index: int | None) -> list[Scene]:
    return list(_of_pools(_histories(columns, index)))


def _histories(columns: EventIndex, index: int | None) -> list[history.History]:
    firsts = columns.moments(events.PoolState).tolist()
    if firsts and index is not None:
        firsts = [firsts[integer(index, "index", -len(firsts), len(firsts) - 1)]]
    pools = [history.follow(columns, first) for first in firsts[: _limits(columns).pools]]

    def interest(pool: history.History) -> tuple[int, ...]:
        fails = any(isinstance(other, events.OutOfMemory) for other in pool.others)
        return fails, pool.state.policy != "unpooled", pool.steps

    return sorted(pools, key=interest, reverse=True)


def _of_pools(pools: list[history.History]) -> Iterator[Scene]:
    in_order = sorted(int(pool.moments[0]) for pool in pools)
    places = [pool.state.place for pool in pools]
    for pool in pools:
        scenes = memory.memory_scenes(pool)
        if pool.state.policy in of_pool.POLICIES and scenes[0].steps > 1:
            scenes[0].code = partial(of_pool.follow_pool, pool)
        if not pool.chunks:  # It has one picture for all its events.
            scenes[0].events = pool.moments
        for scene in scenes if places.count(pool.state.place) > 1 else ():
            scene.title += f" (#{in_order.index(pool.moments[0])})"
        yield from scenes


def _pools_left_out(columns: EventIndex, pools: list[history.History]) -> list[Scene]:
    rest = len(columns.moments(events.PoolState)) - len(pools)
    if not rest:
        return []
    drawn = {pool.state.pool for pool in pools}
    moments = columns.moments(*(k for k in columns.kinds if issubclass(k, events.PoolEvent)))
    moments = moments[[event.pool not in drawn for event in columns.at(moments)]]
    return [_left_out(memory.VIEW, "pool", len(pools), rest, moments)]


def _tensors_tab(columns: EventIndex, index: int | None) -> Tab:
    """A scene for each so many changes."""
    moments = columns.moments(events.TensorChange, events.VersionChange)
    total, every = len(moments), changes.Changes(columns.events, moments)

    def from_change(first: int) -> Later:
        shown = moments[first : first + MOST_STEPS]
        make = partial(changes.changes_scene, every, first)
        return Later(sharing.VIEW, changes.title_of(first, total), make, moments=shown)

    if total and index is not None:
        return Tab([from_change(integer(index, "index", -total, total - 1) % total)])
    kept = min(total, _limits(columns).changes)
    scenes: list[Scene | Later] = list(map(from_change, range(0, kept, MOST_STEPS)))
    if kept < total:
        scenes.append(_left_out(sharing.VIEW, "change", kept, total - kept, moments[kept:]))
    shares = (
        k for k in reversed(range(kept)) if getattr(columns.events[moments[k]], "other", None)
    )
    return Tab(scenes, next(shares, 0) // MOST_STEPS)

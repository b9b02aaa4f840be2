"""The pictures of a trace's calls: walks, launches, packings, checks, dispatches and exchanges."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.plans.decision import Decision
from phisim.plans.walk import Walk
from phisim.trace import events
from phisim.trace.events import MOST_VALUES, Event, Source, TensorInfo
from phisim.views.event_index import EventIndex, Numbering, batches
from phisim.views.later import Later
from phisim.views.scene import Scene
from phisim.views.scenes import coalescing, dispatch, execution, launches, ranks, walk
from phisim.views.scenes.sources import code_line

# Each view's tab, and the events that it draws.
VIEWS: dict[str, tuple[str, tuple[type, ...]]] = {
    "coalescing": (coalescing.VIEW, (events.Coalesce, events.ContinuityCheck)),
    "launches": (launches.VIEW, (events.Apply,)),
    "walk": (walk.VIEW, (events.Copy,)),
    "dispatch": (dispatch.VIEW, (events.Dispatch,)),
    "ranks": (ranks.VIEW, (events.Exchange,)),
}
_MARKS_IN_A_PICTURE = 2000  # One with more blocks or tensors counts as several.
_MOST_LINES, _MOST_READ = 5, 1000  # Of the calls that share a picture.
_layout = attrgetter("name", "shape", "strides", "dtype", "offset", "place")


@dataclass
class Picture:
    """A picture, and all the events that it is equally true of."""

    view: str
    trace_events: Sequence[Event]
    number: int  # Of its first occurrence, as `index=` counts.
    part: int  # Which of that event's walks.
    moments: Array

    @property
    def event(self) -> Any:
        return self.trace_events[self.moments[0]]

    def later(self, is_alone: bool, **options: Any) -> Later:
        """Among others, its title says which call it is of."""
        title, make = self._title_and_maker(options)
        if not is_alone:
            line = f"line {self.event.source.line}, " * bool(self.event.source.line)
            more = f" and {len(self.moments) - 1:,} more" * (len(self.moments) > 1)
            title += f" ({line}#{self.number}{more})"
        make = partial(self._with_source, make)
        is_first = np.diff(self.moments, prepend=-1) > 0  # A call may have several such walks.
        return Later(VIEWS[self.view][0], title, make, events=self.moments[is_first])

    def _with_source(self, make: Callable[[], Scene]) -> Scene:
        sources = {self.trace_events[moment].source: None for moment in self.moments[:_MOST_READ]}
        scene = make()
        scene.source = "\n".join(map(code_line, islice(sources, _MOST_LINES)))
        return scene

    def _title_and_maker(self, options: dict[str, Any]) -> tuple[str, Callable[[], Scene]]:
        event = self.event
        match event:
            case events.Copy():
                sides = event.walks[self.part], event.sources[self.part], event.dst
                make = partial(walk.walk_scene, *sides, event.note, **options)
                return walk.title_of(*sides), partial(_as_it_ran, make, event)
            case events.Apply():
                make = partial(launches.launches_scene, event.plan, event)
                title = f"{event.kernel} on {event.place}: {event.plan.summary()}"
                return title, partial(_as_it_ran, make, event)
            case events.Dispatch():
                make = partial(dispatch.dispatch_scene, event.decision)
                return _about_decision(event.decision), make
            case events.Exchange():
                alike: Any = [self.trace_events[moment] for moment in self.moments]
                make = partial(ranks.ranks_scene, event.plan, event.names, alike)
                return f"{event.dtype}: {event.plan.summary()}", make
            case events.Coalesce():
                title = f"coalesce: {coalescing.summary_of(event.plan)}"
                return title, partial(coalescing.packing_scene, event.plan, event)
        title = f"check_memory_continue: {coalescing.summary_of_check(event)}"
        return title, partial(_continuity_scene, event, self.trace_events, self.moments[0])

    @property
    def interest(self) -> tuple[int, ...]:
        """The more that it has to tell, the higher."""
        event = self.event
        match event:
            case events.Copy():
                return _interest_of_walk(event.walks[self.part], event.sources[self.part])
            case events.Apply():
                return (any(each.written for each in event.lists), len(event.lists))
            case events.Dispatch():
                decision = event.decision
                counts = decision.transforms, decision.parsed.arguments, decision.lookups
                return (decision.kernel is None, *map(len, counts))
            case events.ContinuityCheck():
                return (2 * (event.failed_at is not None),)
        return (1,)

    @property
    def weight(self) -> int:
        plan = getattr(self.event, "plan", None)
        marks = min(getattr(plan, "block_count", 0), launches.MOST_BLOCKS)
        return 1 + max(marks, len(getattr(plan, "lengths", ()))) // _MARKS_IN_A_PICTURE


def occurrences(view: str, index: EventIndex) -> Iterator[tuple[int, int, Any]]:
    """The moment, the part and the event of each thing that the view could draw."""
    moments = index.moments(*VIEWS[view][1])
    for moment, event in zip(moments.tolist(), index.at(moments), strict=True):
        for part in range(len(event.walks) if view == "walk" else 1):
            yield moment, part, event


def distinct_pictures(view: str, index: EventIndex) -> list[Picture]:
    """A loop that repeats a call a million times has one picture of it."""
    moments = index.moments(*VIEWS[view][1])
    if view == "dispatch":
        decisions, which = index.decisions
        looks = Numbering().of(map(_as_drawn, decisions))[which]
    elif view == "walk":
        looks, counts = _Looks().of_walks(index.events[moments])
        moments = np.repeat(moments, counts)
    else:
        looks = Numbering().of(map(_Looks().of, index.at(moments), moments.tolist()))

    order = np.argsort(looks, kind="stable")
    alike = np.split(order, np.flatnonzero(np.diff(looks[order])) + 1) if len(order) else []
    parts = np.arange(len(moments)) - np.searchsorted(moments, moments)
    return [
        Picture(view, index.events, int(numbers[0]), int(parts[numbers[0]]), moments[numbers])
        for numbers in sorted(alike, key=itemgetter(0))
    ]


def within_limit(pictures: list[Picture], most: int) -> tuple[list[Picture], list[Picture]]:
    """Those that fit, and the rest. Each line of user code gets one before any gets a second."""
    if sum(picture.weight for picture in pictures[: most + 1]) <= most:
        return pictures, []
    turns: Counter[Source] = Counter()

    def turn(picture: Picture) -> int:
        turns[picture.event.source] += 1
        return turns[picture.event.source]

    kept: set[int] = set()
    for picture in sorted(pictures, key=turn):
        if most <= 0:
            break
        kept.add(picture.number)
        most -= picture.weight
    return (
        [picture for picture in pictures if picture.number in kept],
        [picture for picture in pictures if picture.number not in kept],
    )


class _Looks:
    """All that an event's picture depends on, in a form that is quick to compare."""

    def __init__(self) -> None:
        self._by_id: dict[int, int] = {}
        self._by_value: dict[Hashable, int] = {}

    def of_walks(self, copies: Array) -> tuple[Array, list[int]]:
        """A number for each walk's picture, and how many walks each copy has."""
        numbering, numbers, counts = Numbering(), [], []
        for _, batch in batches(copies):
            for copy in batch:
                common = _layout(copy.dst), copy.note, copy.execution
                for plan, source in zip(copy.walks, copy.sources, strict=True):
                    key = self._number(plan), _layout(source), source.values, common
                    numbers.append(numbering[key])
                counts.append(len(copy.walks))
        return np.array(numbers, np.int64), counts

    def of(self, event: Any, moment: int) -> Hashable:
        if isinstance(event, events.Apply):
            how = event.place, event.note, event.observed, event.execution
            return self._number(event.plan), event.kernel, event.names, how
        if isinstance(event, events.Exchange):  # All ranks and steps add up in one picture.
            return self._number(event.plan), event.dtype, event.names
        if isinstance(event, events.ContinuityCheck) and event.failed_at is None:
            places = tuple([(x.name, x.chunk, x.chunk_offset, x.offset) for x in event.inputs])
            return self._number(event.plan), places
        return (moment,)

    def _number(self, plan: Any) -> int:
        """Plans are slow to hash, but events mostly share a few objects."""
        if id(plan) not in self._by_id:
            self._by_id[id(plan)] = self._by_value.setdefault(plan, len(self._by_value))
        return self._by_id[id(plan)]


def _as_drawn(decision: Decision) -> Decision:
    """A tensor's rank and contiguity show only in the transforms that they cause."""
    arguments = tuple(
        each._replace(traits=each.traits._replace(rank=1, contiguous=True))
        for each in decision.parsed.arguments
    )
    return replace(decision, parsed=replace(decision.parsed, arguments=arguments))


def _about_decision(decision: Decision) -> str:
    traits = [argument.traits for argument in decision.parsed.arguments]
    kinds = list(dict.fromkeys(f"{x.dtype} on {x.place or 'no place'}" for x in traits))
    outcome = f"{decision.kernel.backend} kernel" if decision.kernel else "no kernel"
    outcome += f", run by {decision.executor}" * bool(decision.kernel and decision.executor)
    return f"{decision.name} of {words.listing(kinds, most=2) or 'no tensor'}: {outcome}"


def _interest_of_walk(plan: Walk, source: TensorInfo) -> tuple[int, ...]:
    """A strided copy that is small enough to show every value is best. A fill tells least."""
    is_strided = len(plan) > 1 and any(plan.src_strides)
    is_small = plan.nbytes <= MOST_VALUES * plan.itemsize
    return is_strided, is_strided and is_small, is_strided and source.name is not None


def _as_it_ran(make: Callable[[], Scene], event: events.Copy | events.Apply) -> Scene:
    return execution.with_execution(make(), event)


def _continuity_scene(
    check: events.ContinuityCheck, trace_events: Sequence[Event], moment: int
) -> Scene:
    moved_on: dict[int, Source] = {}
    for event in trace_events[:moment] if check.failed_at is not None else ():
        if isinstance(event, events.TensorChange):
            if event.action.startswith(("reset_holder", "share_")) or event.note.startswith(
                "gets a new holder"
            ):
                moved_on[event.tensor.id] = event.source
            elif event.action == "rebind":
                moved_on.pop(event.tensor.id, None)
    return coalescing.continuity_scene(check, moved_on)

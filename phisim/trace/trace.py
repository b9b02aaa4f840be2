"""The trace object."""

import os
from collections import Counter

from phisim._support import words
from phisim._support.arguments import brief
from phisim._support.display import Displayable
from phisim.errors import InvalidArgument
from phisim.plans.launches import LaunchPlan
from phisim.plans.packing import Packing
from phisim.plans.walk import Walk
from phisim.trace import file
from phisim.trace.events import Allocate, Apply, Coalesce, Copy, Dispatch, Event, Exchange


class Trace(Displayable):
    """What happened inside `with ps.record()`: a list of events, oldest first.

    >>> with ps.record() as trace:
    ...     x = ps.empty(75, "float32", ps.device("sim"), name="x")
    >>> [event.block.size for event in trace.of(ps.events.Allocate)]
    [512]
    >>> trace.summary(), trace.plans
    ('1 allocation, 0 copies, 0 launches, 0 dispatches', [])
    >>> trace.save("run.phisim")
    """

    def __init__(self, events: list[Event] | None = None, default_view: str = "trace") -> None:
        if not isinstance(events, list | None) or (events and not isinstance(events[0], Event)):
            raise InvalidArgument(f"A trace is a list of ps.events, not {brief(events)}.")
        self.events: list[Event] = events or []
        self.default_view = default_view

    def of[E: Event](self, event_type: type[E]) -> list[E]:
        """The events of one type, from `ps.events`."""
        if not (isinstance(event_type, type) and issubclass(event_type, Event)):
            raise InvalidArgument(
                f"Expected a type such as ps.events.Copy, not {brief(event_type)}."
            )
        return [event for event in self.events if isinstance(event, event_type)]

    @property
    def plans(self) -> list[Walk | LaunchPlan | Packing]:
        """The walks, packings and launch plans that ran, in order."""
        plans: list[Walk | LaunchPlan | Packing] = []
        for event in self.events:
            if isinstance(event, Copy):
                plans += event.walks
            elif isinstance(event, Coalesce | Apply):
                plans.append(event.plan)
        return plans

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the trace. An existing file is replaced only once the new one has loaded."""
        file.write(self.events, path)

    def summary(self) -> str:
        """Its key numbers, in one line."""
        kinds = Counter(map(type, self.events))
        return summary_of(kinds, self.of(Apply) if kinds[Apply] else [])

    def __repr__(self) -> str:
        return f"<Trace: {self.summary()}>"


def summary_of(kinds: Counter[type], runs: list[Apply]) -> str:
    """`kinds` counts the events of each type."""
    counts = [
        (kinds[Allocate], "allocation"),
        (kinds[Copy], "copy"),
        (sum(len(run.plan.launches) for run in runs), "launch"),
        (kinds[Dispatch], "dispatch"),
    ]
    counts += [(kinds[Exchange], "exchange")] * bool(kinds[Exchange])
    return ", ".join(words.count(number, noun) for number, noun in counts)


def load(path: str | os.PathLike[str]) -> Trace:
    """Read a trace that `Trace.save` wrote. Nothing in the file is ever executed.

    >>> with ps.record() as trace:
    ...     x = ps.tensor([1, 2, 3])
    >>> trace.save("run.phisim")
    >>> ps.load("run.phisim").events == trace.events
    True
    """
    return Trace(file.read(path))

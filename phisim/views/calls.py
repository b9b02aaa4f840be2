"""A trace cut into calls, and what each call is about.

A trace does not say where a call ends, and one line may make thousands. But work goes in a fixed
order: get memory, make a tensor, dispatch, run, count the write, let go. So a new call begins when
the line changes or that order starts again. An optimizer's step, which does several pieces of work,
counts as several calls. Each then has at most one dispatch and one kernel. A packing is the
exception: it copies, zeroes the padding and rebinds each input, and is one call all the same.
"""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from phisim.dtypes import Array
from phisim.trace import events
from phisim.views.event_index import EventIndex, Numbering, column
from phisim.views.scenes import history
from phisim.views.text import Lookup

_STAGES: dict[type, int] = {
    events.PoolState: 1,
    events.Reserve: 2,
    events.Allocate: 3,
    events.OutOfMemory: 3,
    events.Dispatch: 5,
    events.Copy: 6,
    events.Apply: 6,
    events.ContinuityCheck: 6,
    events.Coalesce: 6,
    events.Exchange: 6,
    events.TensorChange: 7,
    events.VersionChange: 8,
    events.Free: 9,
}  # Other events stay with the one before.
_MAKES_A_TENSOR = 4
# What a call is named after, if not its block or its dispatch. A later entry beats an earlier one.
_SUBJECTS: dict[type, str] = {
    events.OutOfMemory: "name",
    events.TensorChange: "tensor.name",
    events.Copy: "dst.name",
    events.Coalesce: "fused.name",
    events.Apply: "kernel",
    events.Exchange: "collective",
}


class Calls:
    def __init__(self, index: EventIndex) -> None:
        self.index = index
        stage = np.array([_STAGES.get(kind, 0) for kind in index.kinds], np.int8)[index.kind]
        changes = index.moments(events.TensorChange)
        is_new = column(index.at(changes), lambda change: change.action == "new")
        stage[changes[is_new > 0]] = _MAKES_A_TENSOR

        starts = np.zeros(len(stage), bool)
        staged = np.flatnonzero(stage)
        starts[staged[1:][np.diff(stage[staged]) <= 0]] = True
        for first, last in _packings(index):
            starts[first + 1 : last + 1] = False
        starts |= np.diff(index.source, prepend=np.int32(-1)) != 0
        self.of_event = np.cumsum(starts, dtype=np.int32) - 1
        self.first_event = np.flatnonzero(starts)
        self.source = index.source[self.first_event]

    def __len__(self) -> int:
        return len(self.first_event)

    def subjects(self, pools: Sequence[history.History]) -> Lookup:
        """The tensor or the kernel that each call works on, or "" if that has no name."""
        names, subject = Numbering({"": 0}), np.zeros(len(self), np.int32)

        def name(moments: Array, numbers: Array) -> None:
            is_named = numbers > 0
            subject[self.of_event[moments[is_named]]] = numbers[is_named]

        for pool in pools:
            of_block = (pool.kind >= history.ALLOCATE) & (pool.kind < history.OTHER)
            numbers = names.of(each or "" for each in pool.names).astype(np.int32)[pool.name]
            name(pool.moments[of_block], numbers[pool.subject[of_block]])
        decisions, which = self.index.decisions
        name(self.index.moments(events.Dispatch), names.of(d.name for d in decisions)[which])
        for kind, field in _SUBJECTS.items():
            moments = self.index.moments(kind)
            given = map(attrgetter(field), self.index.at(moments))
            name(moments, names.of(each or "" for each in given))
        own_name = np.array([names.get(source.call, 0) for source in self.index.sources], np.int32)
        subject[subject == own_name[self.source]] = 0  # A kernel of the call's name says no more.
        return Lookup(list(names), subject)


def _packings(index: EventIndex) -> list[list[int]]:
    """For each, the moments from making its buffer to the last input that is pointed at it."""
    moments = index.moments(events.Coalesce)
    packings = zip(moments.tolist(), index.at(moments), strict=True)
    spans = {packing.fused.id: [moment, moment] for moment, packing in packings}
    if not spans:
        return []
    moments = index.moments(events.TensorChange)
    for moment, change in zip(moments.tolist(), index.at(moments), strict=True):
        if change.action == "new" and change.tensor.id in spans:
            spans[change.tensor.id][0] = moment
        elif change.action == "rebind" and change.other and change.other.id in spans:
            spans[change.other.id][1] = moment
    return list(spans.values())

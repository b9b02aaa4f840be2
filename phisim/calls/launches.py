"""The path of every multi-tensor call: plan the launches, dispatch, run the blocks, record them."""

from collections.abc import Sequence
from functools import lru_cache, partial
from operator import attrgetter, is_
from typing import Any, NamedTuple

import numpy as np

from phisim import executors
from phisim._support.arguments import integer
from phisim.calls.lists import TensorList, have_leftovers
from phisim.calls.route import Route, calls_before_compiling
from phisim.calls.transforms import StandIn
from phisim.dispatch.built_ins import decide_built_in
from phisim.dispatch.flags import Flags, current_flags
from phisim.dtypes import Array
from phisim.executors import Job, Norms
from phisim.executors.later import Later
from phisim.functors.functor import Traced
from phisim.memory.device import as_device
from phisim.plans import launches
from phisim.plans.decision import Decision
from phisim.plans.geometry import is_row_major, memory_order
from phisim.plans.launches import LaunchPlan
from phisim.plans.program import Program
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Metas
from phisim.trace import events, recorder
from phisim.trace.events import Execution, ListInfo, StridedInfo

# Stepwise, a job of this size takes about a millisecond. Compiling takes a second.
_SMALL_ELEMENTS, _SMALL_BLOCKS = 2**16, 64
_ALWAYS = np.array(True)
_described = attrgetter("role", "metas")


class Limits(NamedTuple):
    """The planner's settings."""

    chunk_size: int
    max_tensors: int
    max_chunks: int

    @classmethod
    def checked(cls, *given: Any) -> "Limits":
        if all(map(is_, given, _USUAL_LIMITS)):
            return _USUAL_LIMITS
        limits = cls._make(map(integer, given, cls._fields))
        launches.plan_launches((), *limits)  # It knows the allowed ranges.
        return limits


_USUAL_LIMITS = Limits(launches.CHUNK_SIZE, launches.MAX_TENSORS, launches.MAX_CHUNKS)
type ApplyRoute = Route[Job, executors.Apply]


def route_for(
    kernel: str, program: Program, lists: Sequence[TensorList], limits: Limits
) -> ApplyRoute:
    return _route(kernel, program, limits, current_flags(), *map(_described, lists))


def launch(
    route: ApplyRoute,
    traced: Traced,
    lists: Sequence[TensorList],
    note: str = "",
    only_if: Later | None = None,
) -> Norms:
    """Run a program over checked lists. `only_if` is a condition that a GPU has yet to decide."""
    apply, job, decision = route.take(), route.plan, route.decision
    has_leftovers = have_leftovers(lists)
    holds_values = not has_leftovers or all(lists[k].is_written() for k in job.program.lists_read())

    # With no kernel for their device, the tensors go to one that has, and the results come back.
    working, stand_ins = lists, []
    if decision.transforms:
        moves, device = decision.transforms, as_device(job.place)
        stand_ins = [
            [StandIn(x, [move], device) for x in each.tensors()]
            for each, move in zip(lists, moves, strict=True)
        ]
        working = [TensorList.of([x.tensor for x in each], "") for each in stand_ins]

    addresses, scalars = b"".join([each.packed for each in working]), traced.scalars
    if decision.executor == "cuda":
        scalars = (*scalars, _ALWAYS if only_if is None else only_if.astype(_ALWAYS.dtype))
    outcome = apply.run(addresses, scalars, bool(recorder.active) and recorder.is_observing())
    if recorder.active:
        _record(
            job,
            traced.name,
            lists,
            job.rows_of(addresses),
            apply.execution(),
            note,
            outcome.observed,
        )

    if has_leftovers or stand_ins:
        for list_id, _ in job.program.stores:
            for stand_in in stand_ins[list_id] if stand_ins else ():
                stand_in.write_back()
            lists[list_id].mark(holds_values)
    return outcome.norms


def _record(
    job: Job,
    name: str,
    lists: Sequence[TensorList],
    addresses: Array,
    how: Execution,
    note: str,
    observed: Array | None,
) -> None:
    written = [list_id for list_id, _ in job.program.stores]
    infos = tuple(
        ListInfo(each.role, dtype, i in written, addresses[i].astype("<i8").tobytes())
        for i, (each, dtype) in enumerate(zip(lists, job.program.list_dtypes, strict=True))
    )
    what = job.plan, name, lists[0].names, infos, job.strided, job.place
    new = [x for each in lists if each.holders and recorder.meet(each.items) for x in each.items]
    first_seen = tuple([x.info() for x in new if isinstance(x, DenseTensor)])
    recorder.emit(events.Apply, *what, how.backend, note, pack_times(observed), how, first_seen)


@lru_cache(maxsize=128)
def _route(
    kernel: str, program: Program, limits: Limits, flags: Flags, *lists: tuple[str, Metas]
) -> ApplyRoute:
    metas = tuple([each for _, each in lists])
    plan = LaunchPlan(tuple([meta.numel for meta in metas[0]]), *limits, launches.BLOCK_DIM)
    strided = _strided(metas, leader=min((list_id for list_id, _ in program.stores), default=0))
    if not program.can_be_compiled():
        flags = flags._replace(executor="stepwise")
    arguments = tuple([(role, each[0].traits) for role, each in lists])
    decide = partial(decide_built_in, kernel, arguments, flags=flags)
    decision, elements = decide("stepwise"), int(plan.offsets[-1])
    strided = () if decision.transforms else strided  # Copies are contiguous.
    job = Job(program, plan, strided, str(decision.context))

    def prepare(decision: Decision) -> executors.Apply:
        return executors.prepare_apply(str(decision.executor), job)

    if elements >= _SMALL_ELEMENTS:
        return Route(job, decide, prepare, "numba")
    # A simulated device is there to be watched, and so are chunks that the caller has chosen.
    if metas[0][0].place != "cpu" or plan.chunk_size != launches.CHUNK_SIZE:
        is_small = plan.block_count < _SMALL_BLOCKS
        return Route(job, decide, prepare, "stepwise" if is_small else "numba")
    patience = calls_before_compiling(4 * elements * len(lists), len(plan.lengths) * len(lists))
    suits = "stepwise" if strided or plan.block_count < 2 else "numpy"
    return Route(job, decide, prepare, suits, patience)


def _strided(metas: tuple[Metas, ...], leader: int) -> tuple[StridedInfo, ...]:
    """Number each tensor's elements in the memory order of the leading list.

    Elementwise work may go in any order, so tensors that are all transposed alike count as flat.
    """
    strided = []
    for tensor_id, position in enumerate(zip(*metas, strict=True)):
        if all(meta.is_row_major for meta in position):
            continue
        order = [a for a in memory_order(position[leader].strides) if position[0].shape[a] != 1]
        shape = tuple(position[0].shape[axis] for axis in order)
        for list_id, meta in enumerate(position):
            strides = tuple(meta.strides[axis] for axis in order)
            if not is_row_major(shape, strides):
                strided.append(StridedInfo(list_id, tensor_id, shape, strides))
    return tuple(strided)


def pack_times(observed: Array | None) -> bytes | None:
    if observed is None:
        return None
    if len(observed):
        observed[:, 1:3] -= observed[:, 1:3].min()
    return observed.astype("<i8").tobytes()

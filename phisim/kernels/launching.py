"""The kernel under every multi-tensor call: arrange the lists, dispatch, run the blocks, record."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from phisim import backends, dtypes
from phisim.arguments import integer
from phisim.backends.base import Arrangement, Job, Outcome
from phisim.dispatch.decide import built_in
from phisim.dispatch.registry import register_built_in
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.kernels.copying import gathered
from phisim.kernels.functor import Traced
from phisim.kernels.lists import TensorList
from phisim.kernels.walking import write_back
from phisim.plans import launches
from phisim.plans.geometry import is_row_major, memory_order
from phisim.plans.launches import LaunchPlan
from phisim.tensors.form import Form
from phisim.trace import events, recorder
from phisim.trace.events import ListInfo, StridedInfo

_ELEMENTWISE = ("multi_tensor_apply", "l2_norms")


@register_built_in(_ELEMENTWISE, ("CPU",), dtypes.COMPLEX)
@register_built_in(_ELEMENTWISE, ("CPU", "GPU"), (*dtypes.FLOATS, *dtypes.INTEGERS))
@register_built_in(("sgd", "adam", "adamw", "lamb"), ("CPU", "GPU"), dtypes.FLOATS)
def _multi_tensor_kernel(place: str, job: Job) -> tuple[str, Outcome]:
    backend = backends.for_job(place, job)
    return backend.name, backend.apply(job)


class Limits(NamedTuple):
    """The planner's settings."""

    chunk_size: int
    max_tensors: int
    max_chunks: int

    @classmethod
    def checked(cls, chunk_size: Any, max_tensors: Any, max_chunks: Any) -> Self:
        given = (chunk_size, max_tensors, max_chunks)
        limits = cls(
            *(integer(value, name) for value, name in zip(given, cls._fields, strict=True))
        )
        if limits != DEFAULT_LIMITS:
            launches.plan_launches((), *limits[:3])  # It knows the allowed ranges.
        return limits


DEFAULT_LIMITS = Limits(launches.CHUNK_SIZE, launches.MAX_TENSORS, launches.MAX_CHUNKS)


def require_matching(
    lists: Sequence[TensorList], parts: tuple[str, ...] = ("place", "shape")
) -> None:
    """Every list must agree with the first in length and, position by position, in `parts`."""
    first = lists[0]
    for other in lists[1:]:
        if len(other.forms) != len(first.forms):
            raise InvalidArgument(
                f"{first.role} has {len(first.forms)} tensors but {other.role} has"
                f" {len(other.forms)}."
            )
        if other.forms is not first.forms and (
            odd := _first_mismatch(first.forms, other.forms, parts)
        ):
            i, part = odd
            raise InvalidArgument(
                f"{other.describe(i)} must have the {part} of {first.describe(i)}, but they are "
                f"{other.forms[i]} and {first.forms[i]}."
            )


@lru_cache(maxsize=64)
def _first_mismatch(
    first: tuple[Form, ...], other: tuple[Form, ...], parts: tuple[str, ...]
) -> tuple[int, str] | None:
    for i, (a, b) in enumerate(zip(first, other, strict=True)):
        for part in parts:
            if getattr(a, part) != getattr(b, part):
                return i, part
    return None


@lru_cache(maxsize=64)
def arrange(forms: tuple[tuple[Form, ...], ...], leader: int, limits: Limits) -> Arrangement:
    """Plan the launches, and number each tensor's elements in the memory order of the leading list.

    Elementwise work may go in any order, so tensors that are all transposed alike count as flat.
    """
    strided = []
    for tensor_id, position in enumerate(zip(*forms, strict=True)):
        if all(form.is_row_major for form in position):
            continue
        order = memory_order(position[leader].strides)
        for list_id, form in enumerate(position):
            shape = tuple(form.shape[axis] for axis in order if form.shape[axis] != 1)
            strides = tuple(form.strides[axis] for axis in order if form.shape[axis] != 1)
            if not is_row_major(shape, strides):
                strided.append(StridedInfo(list_id, tensor_id, shape, strides))
    plan = LaunchPlan(tuple([form.numel for form in forms[0]]), *limits, launches.BLOCK_DIM)
    return Arrangement(plan, tuple(strided))


def launch(
    kernel: str, traced: Traced, lists: Sequence[TensorList], limits: Limits, note: str = ""
) -> Array:
    """Run a program over checked lists. Returns a row for each norm that it asks for."""
    roles = tuple([each.role for each in lists])
    decision, function = built_in(kernel, roles, tuple([each.forms[0] for each in lists]))
    written = [list_id for list_id, _ in traced.program.stores]
    read = traced.program.lists_read()
    holds_values = all(lists[list_id].is_written() for list_id in read)

    # With no kernel for their device, the tensors go to one that has, and the results come back.
    working = list(lists)
    if decision.transforms:
        working = [_moved(each, decision.context) for each in lists]

    arrangement = arrange(tuple([each.forms for each in working]), min(written, default=0), limits)
    addresses = np.array([each.addresses for each in working])
    observe = bool(recorder.active) and recorder.is_observing()
    backend, outcome = function(
        decision.context, Job(traced.program, arrangement, addresses, traced.scalars, observe)
    )

    if recorder.active:
        infos = [
            ListInfo(
                each.role, each.forms[0].dtype, i in written, addresses[i].astype("<i8").tobytes()
            )
            for i, each in enumerate(lists)
        ]
        what = (arrangement.plan, traced.name, lists[0].names(), tuple(infos), arrangement.strided)
        recorder.emit(
            events.Apply, *what, decision.context, backend, note, pack_times(outcome.observed)
        )
    for list_id in written:
        if decision.transforms:
            working[list_id].mark(holds_values)
            for original, result in zip(
                lists[list_id].tensors(), working[list_id].items, strict=True
            ):
                write_back(original, result)
        lists[list_id].mark(holds_values)
    return _norms_by_tensor(outcome.block_norms, arrangement.plan)


def _moved(original: TensorList, place: str | None) -> TensorList:
    note = f"The kernel runs on {place}."
    return TensorList.of(
        [gathered(x, x.name, note, place) for x in original.tensors()], original.role
    )


def pack_times(observed: Array | None) -> bytes | None:
    if observed is None:
        return None
    if len(observed):
        observed[:, 1:3] -= observed[:, 1].min()
    return observed.astype("<i8").tobytes()


def _norms_by_tensor(block_norms: Array, plan: LaunchPlan) -> Array:
    """Stage two of a norm: combine each tensor's blocks, always in the same order."""
    norms = np.zeros((len(block_norms), len(plan.lengths)))
    if block_norms.size:
        blocks_each = np.diff(plan.first_block)
        norms[:, blocks_each > 0] = combine_norms(block_norms, blocks_each[blocks_each > 0])
    return norms


def combine_norms(norms: Array, group_sizes: Array) -> Array:
    """The norm of each group of consecutive norms, scaled so that no square overflows."""
    starts = np.cumsum(group_sizes) - group_sizes
    with np.errstate(all="ignore"):
        largest = np.maximum.reduceat(norms, starts, axis=-1)
        scale = np.where((largest > 0) & (largest < np.inf), largest, 1.0)
        squares = np.square(norms / np.repeat(scale, group_sizes, axis=-1))
        combined: Array = scale * np.sqrt(np.add.reduceat(squares, starts, axis=-1))
    return combined

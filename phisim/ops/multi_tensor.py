"""Multi-tensor apply: one kernel over many tensors, in as few launches as their table allows."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import brief, integers
from phisim._support.interrupts import uninterrupted
from phisim.calls.launches import ApplyRoute, Limits, launch, route_for
from phisim.calls.lists import TensorList, describe, note_writes
from phisim.calls.overlaps import require_no_overlap
from phisim.dispatch.flags import current_flags
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.executors import Norms
from phisim.functors.functor import Functor, Traced, functor
from phisim.functors.keywords import as_key, trace_shares
from phisim.functors.symbols import NormOf
from phisim.plans.launches import CHUNK_SIZE, MAX_CHUNKS, MAX_TENSORS
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import meta_of


def multi_tensor_apply(
    function: Callable[..., Any],
    /,
    *lists: Any,
    chunk_size: int = CHUNK_SIZE,
    max_tensors: int = MAX_TENSORS,
    max_chunks: int = MAX_CHUNKS,
    offsets: Any = None,
    **keywords: Any,
) -> None:
    """Run a functor on every element of some lists of tensors, in place.

    With `offsets`, each argument is one flat buffer instead, and tensor i is its elements
    `offsets[i]` to `offsets[i + 1]`. See `ps.functor` for the keywords.

    >>> @ps.functor
    ... def scale(x, *, by):
    ...     return {"x": x * by}
    >>> flat = np.ones(5)
    >>> ps.multi_tensor_apply(scale, flat, offsets=[0, 2, 5], by=[10, 20])
    >>> flat
    array([10., 10., 20., 20., 20.])
    """
    kernel = functor(function)
    limits = Limits.checked(chunk_size, max_tensors, max_chunks)
    if not 0 < len(lists) <= len(kernel.lists):
        raise InvalidArgument(
            f"{kernel.name} takes {words.count(len(kernel.lists), 'list')} of tensors "
            f"({', '.join(kernel.lists)}), but got {len(lists)}. Scalars go in as keywords."
        )
    named = [_as_tensor_list(each, kernel.lists[k], offsets) for k, each in enumerate(lists)]
    kept, key = kernel._kept(), as_key(keywords)
    if kept is None or key is None:
        shares, written_ids = _plan(kernel, named, keywords, limits)
    else:
        call = key, limits, current_flags(), *[each.metas for each in named]
        planned = kept.get(call) or kept.setdefault(call, _plan(kernel, named, keywords, limits))
        shares, written_ids = planned
    if not shares:
        return
    require_no_overlap(named, written_ids)

    written, (_, route, traced) = [named[list_id] for list_id in written_ids], shares[0]
    if len(shares) == 1 and route.is_one_call():
        # No signal handler can run during it. If one raises just after, the versions are up.
        note_writes(written)
        launch(route, traced, named)
        return
    with uninterrupted():
        for positions, route, traced in shares:
            launch(route, traced, [each.take(positions) for each in named], _note_on(offsets))
        note_writes(written)


def _plan(
    kernel: Functor, lists: list[TensorList], keywords: dict[str, Any], limits: Limits
) -> tuple[list[tuple[Array, ApplyRoute, Traced]], tuple[int, ...]]:
    """All that addresses play no part in: the checks, the launches, and the lists they write."""
    for each in lists:
        each.require_uniform()
    for other in lists[1:]:
        other.require_like(lists[0])
    if not lists[0].items:
        return [], ()
    list_dtypes = {each.role: each.metas[0].dtype for each in lists}
    if len(set(map(dtypes.widened, list_dtypes.values()))) > 1:
        found = words.listing([f"{role} is {dtype}" for role, dtype in list_dtypes.items()])
        raise InvalidArgument(
            f"The lists must have one dtype (16-bit floats may join float32), but {found}."
        )
    traces = trace_shares(kernel, list_dtypes, keywords, len(lists[0]))
    written_ids = sorted({k for _, traced in traces for k, _ in traced.program.stores})
    for list_id in written_ids:
        lists[list_id].require_writable()
    shares = []
    for positions, traced in traces:
        theirs = [each.take(positions) for each in lists]
        route = route_for("multi_tensor_apply", traced.program, theirs, limits)
        shares.append((positions, route, traced))
    return shares, tuple(written_ids)


@functor
def l2_norm(x: Any) -> dict[str, Any]:
    if x.dtype.name in dtypes.COMPLEX:
        return {"norm": NormOf(abs(x.astype("complex128")))}
    return {"norm": NormOf(x if x.dtype.name in dtypes.FLOATS else x.astype("float64"))}


def l2_norms(
    xs: Any,
    chunk_size: int = CHUNK_SIZE,
    max_tensors: int = MAX_TENSORS,
    max_chunks: int = MAX_CHUNKS,
    *,
    offsets: Any = None,
) -> Array:
    """The L2 norm of each tensor, in two stages: each block's own, and then each tensor's blocks.

    There are no atomics, so the result does not depend on which block finishes first. It is
    float32 for float32 and 16-bit tensors, and float64 otherwise.

    >>> ps.l2_norms([np.float32([3, 4]), np.float32([3e30, 4e30])])
    array([5.e+00, 5.e+30], dtype=float32)
    """
    limits = Limits.checked(chunk_size, max_tensors, max_chunks)
    tensors = _as_tensor_list(xs, "xs", offsets)
    if not tensors.metas:
        return np.zeros(0)
    tensors.require_uniform()
    is_single = dtypes.widened(tensors.metas[0].dtype) in ("float32", "complex64")
    norms = np.asarray(norms_of(tensors, limits).by_tensor()[0])
    return _as_singles(norms) if is_single else norms.copy()


@np.errstate(over="ignore")
def _as_singles(norms: Array) -> Array:
    return norms.astype(np.float32)


def norms_of(tensors: TensorList, limits: Limits) -> Norms:
    traced, lists = _norm_program(tensors.metas[0].dtype), (tensors,)
    return launch(route_for("l2_norms", traced.program, lists, limits), traced, lists)


@cache
def _norm_program(dtype: str) -> Traced:
    return l2_norm.trace({"x": dtype}, {})


def _as_tensor_list(argument: Any, role: str, offsets: Any) -> TensorList:
    if offsets is None:
        return TensorList.of(argument, role)

    buffer, bounds = as_dense(argument, f"With offsets, {role}"), integers(offsets, "offsets", 0)
    whole = buffer.region().meta
    who = describe(buffer, role)
    if not whole.is_row_major:
        raise InvalidArgument(f"{who} has strides {whole.strides}, so it is not a flat buffer.")
    if not bounds or any(end < start for start, end in pairwise(bounds)):
        raise InvalidArgument(
            f"offsets must never go down, as in [0, 5, 8], but are {brief(bounds)}."
        )
    total = bounds[-1] - bounds[0]
    if total > whole.numel or (bounds[0] and total != whole.numel):
        advice = f" {_note_on(bounds)} Pass flat[{bounds[0]}:{bounds[-1]}]." if bounds[0] else ""
        raise InvalidArgument(
            f"offsets cover {total:,} elements, but {who} has {whole.numel:,}.{advice}"
        )
    tags = (whole.dtype, whole.place, whole.read_only)
    metas = [meta_of((end - start,), (1,), *tags) for start, end in pairwise(bounds)]
    starts = [buffer.offset + (start - bounds[0]) * whole.itemsize for start in bounds[:-1]]
    piece = partial(DenseTensor.of, buffer.holder, name=buffer.name, counter=buffer.version_counter)
    pieces = TensorList.of(map(piece, starts, metas), role)
    pieces.given_names = [None] * len(pieces)
    return pieces


def _note_on(offsets: Any) -> str:
    if offsets is None or offsets[0] == 0:
        return ""
    return f"As in Paddle, offsets count from the first, {offsets[0]}, where the buffer must start."

"""The calls that keep nothing from one time to the next."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from phisim._support.arguments import brief
from phisim.calls.lists import TensorList, as_list
from phisim.calls.overlaps import require_no_overlap
from phisim.distributed.lists import RowMajor, buckets_for, claims_about
from phisim.distributed.ranks import TIMEOUT, together
from phisim.errors import InvalidArgument
from phisim.plans.shards import BUCKET_BYTES
from phisim.trace.events import Exchange
from phisim.trace.trace import Trace

_NOTHING = np.empty(0, "float32")  # It stands in for None, so that messages keep their positions.


def all_reduce(
    grads: Any, comm: Any, bucket_bytes: int | str = BUCKET_BYTES, *, timeout: float = TIMEOUT
) -> None:
    """Replace each gradient by its mean over all ranks, in place. All get the same bits.

    `grads` is a list, or a dict by name. An entry may be None, if it is so on every rank.
    `timeout` is how many seconds to wait for the other ranks.

    >>> from mpi4py import MPI
    >>> all_reduce([np.ones((2, 3)).T, None], MPI.COMM_WORLD)
    """
    with together(comm, "all_reduce", timeout) as ranks:
        is_named = isinstance(grads, Mapping)
        items = as_list(grads.values() if is_named else grads, "grads")
        tensors = TensorList.of([_NOTHING if x is None else x for x in items], "grads")
        tensors.given_names = list(map(str, grads)) if is_named else None
        tensors.require_writable()
        if items:
            require_no_overlap([tensors], (0,))
        by_dtype, flat = buckets_for(tensors, ranks.size, bucket_bytes), RowMajor(tensors)
        claims = claims_about(tensors, bucket_bytes)
        pairs = zip(items, claims["grads"], strict=True)
        ranks.agree(claims | {"grads": [None if x is None else text for x, text in pairs]})
        for ids, buckets in by_dtype:
            if buckets.plan.share:
                buckets.all_reduce(ranks, flat.addresses[ids])
        flat.write_back()


def gather_traces(trace: Trace, comm: Any, *, timeout: float = TIMEOUT) -> Trace:
    """One trace of what all the ranks exchanged, on every rank. It shows as the Ranks view.

    >>> from mpi4py import MPI
    >>> with ps.record() as trace:
    ...     all_reduce([np.ones(5)], MPI.COMM_WORLD)
    >>> ps.show(gather_traces(trace, MPI.COMM_WORLD))
    <Ranks view: 1 tensor on 1 rank, in 1 bucket>
    """
    with together(comm, "gather_traces", timeout) as ranks:
        if not isinstance(trace, Trace):
            raise InvalidArgument(f"Expected a trace from ps.record(), not {brief(trace)}.")
        by_rank = ranks.from_each(trace.of(Exchange))
        return Trace([event for each in by_rank for event in each], "ranks")

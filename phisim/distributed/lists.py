"""A caller's list of tensors, in the form that buckets take: by dtype, and in row-major order."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import byte_count
from phisim.calls.lists import TensorList, note_writes
from phisim.calls.walks import transfer
from phisim.distributed.buckets import Buckets
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.ops.copying import contiguous
from phisim.plans.shards import ShardPlan, plan_shards
from phisim.tensors.meta import Metas


class RowMajor:
    """Ranks may differ in their strides, so a tensor in any other order gets a stand-in."""

    def __init__(self, tensors: TensorList, is_wanted: Array | bool = True) -> None:
        self._tensors = tensors
        self.addresses = np.frombuffer(tensors.packed, np.int64) * is_wanted
        strided = [i for i in _survey(tensors.metas).strided if self.addresses[i]]
        self._stand_ins = {i: contiguous(tensors.items[i]) for i in strided}
        self.addresses[strided] = [each.address for each in self._stand_ins.values()]

    def write_back(self, has_changed: Any = None) -> None:
        tensors = self._tensors
        for i, x in self._stand_ins.items():
            transfer("strided_copy", tensors.items[i], tensors.regions[i], x, x.region())
        note_writes([tensors if has_changed is None else tensors.take(np.flatnonzero(has_changed))])


def buckets_for(tensors: TensorList, ranks: int, bucket_bytes: Any) -> list[tuple[Array, Buckets]]:
    """For each dtype, the positions of its tensors and their buckets."""
    if (i := _survey(tensors.metas).first_unfit) is not None:
        raise InvalidArgument(
            f"{tensors.describe(i)} is {tensors.metas[i]}, but ranks exchange only floats of 16 to"
            " 64 bits, on 'cpu' or 'sim'."
        )
    names = np.array(tensors.names, object)
    plans = _plans(tensors.metas, ranks, byte_count(bucket_bytes, "bucket_bytes"))
    return [(ids, Buckets(plan, dtype, tensors.device(), names[ids])) for dtype, ids, plan in plans]


def claims_about(tensors: TensorList, bucket_bytes: Any) -> dict[str, Any]:
    """All that the ranks' layouts depend on."""
    return {
        f"the names of {tensors.role}": tensors.given_names,
        tensors.role: _survey(tensors.metas).typed_shapes,
        "bucket_bytes": byte_count(bucket_bytes, "bucket_bytes"),
    }


class _Survey(NamedTuple):
    typed_shapes: list[str]
    strided: list[int]
    first_unfit: int | None


@lru_cache(maxsize=16)
def _survey(metas: Metas) -> _Survey:
    fits = [meta.dtype in dtypes.FLOATS and meta.place in ("cpu", "sim") for meta in metas]
    return _Survey(
        [words.typed_shape(meta.dtype, meta.shape) for meta in metas],
        [i for i, meta in enumerate(metas) if meta.numel and not meta.is_row_major],
        None if all(fits) else fits.index(False),
    )


@lru_cache(maxsize=16)
def _plans(metas: Metas, ranks: int, bucket_bytes: int) -> list[tuple[str, Array, ShardPlan]]:
    plans = []
    for dtype in dict.fromkeys(column := metas.columns["dtype"]):
        ids = np.flatnonzero(np.array(column) == dtype)
        lengths, itemsize = [metas[i].numel for i in ids], dtypes.named(dtype).itemsize
        plans.append((dtype, ids, plan_shards(lengths, ranks, itemsize, bucket_bytes)))
    return plans

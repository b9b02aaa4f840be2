"""Moving tensors between ranks, a bucket at a time, as plans/shards.py lays them out.

MPI only moves bytes. It cannot add 16-bit floats, and its order of adding depends on the network.
So each rank is sent its own row of everyone's bucket, and adds those up itself.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from phisim import dtypes
from phisim.calls.launches import Limits, launch, route_for
from phisim.calls.lists import TensorList
from phisim.calls.walks import allocate
from phisim.distributed.ranks import Ranks
from phisim.dtypes import Array
from phisim.functors.functor import Traced, functor
from phisim.memory.device import Device
from phisim.plans.launches import CHUNK_SIZE, MAX_CHUNKS, MAX_TENSORS
from phisim.plans.shards import ShardPlan
from phisim.tensors.meta import Metas, dense_meta, metas_of
from phisim.trace import events, recorder

_FITS_THE_CACHE = 2**22


@functor
def mean(to: Any, a: Any, b: Any, *, a_by: Any, b_by: Any, over: Any) -> dict[str, Any]:
    return {"to": (a * a_by + b * b_by) / over}


class Buckets:
    """One rank's means to exchange the tensors of one dtype.

    A list of tensors is given as the address of each, in row-major order, or 0 for one of zeros.
    """

    def __init__(self, plan: ShardPlan, dtype: str, device: Device, names: Iterable[Any]) -> None:
        self.plan, self.dtype, self._place, self._names = plan, dtype, device.name, tuple(names)
        table = dense_meta((plan.ranks * plan.width,), dtype, device.name)
        sums = dense_meta((plan.width * (plan.ranks > 2),), dtypes.widened(dtype), device.name)
        self._bucket = allocate(table, device, "bucket")
        self._arrivals = allocate(table, device, "arrivals")
        self._sums = allocate(sums, device, "sums")

    def reduce_scatter(self, ranks: Ranks, tensors: Array, shard: int) -> None:
        """Leave this rank's shard of the mean at the address `shard`."""
        for columns, table in self._each(ranks, "reduce-scatter"):
            self._average(
                ranks, tensors, columns, table, shard + columns.start * self.plan.itemsize
            )

    def all_gather(self, ranks: Ranks, tensors: Array, into: Array) -> None:
        """Give every rank's shard of `tensors` to all. `into` may be `tensors` itself."""
        rows = ranks.others if into is tensors else range(ranks.size)
        for columns, table in self._each(ranks, "all-gather"):
            self._pack(tensors, columns, table, [ranks.rank])
            self._gather(ranks, table)
            self._unpack(into, columns, table, rows)

    def all_reduce(self, ranks: Ranks, tensors: Array) -> None:
        """Both of those, one straight after the other."""
        for columns, table in self._each(ranks, "all-reduce"):
            self._average(ranks, tensors, columns, table, table[ranks.rank].ctypes.data)
            self._gather(ranks, table)
            self._unpack(tensors, columns, table, range(ranks.size))

    def broadcast(self, ranks: Ranks, tensors: Array) -> None:
        """Give rank 0's tensors to all."""
        for columns, table in self._each(ranks, "broadcast"):
            if ranks.rank == 0:
                self._pack(tensors, columns, table, range(ranks.size))
                self._sent += table.nbytes * len(ranks.others)
            ranks.agree()
            ranks.comm.Bcast(table)
            if ranks.rank > 0:
                self._unpack(tensors, columns, table, range(ranks.size))

    def _each(self, ranks: Ranks, collective: str) -> Iterator[tuple[range, Array]]:
        """Each bucket's columns, and its bytes with a row for each rank."""
        plan, self._sent = self.plan, 0
        for columns in map(plan.columns, range(plan.bucket_count)):
            shape = plan.ranks, len(columns) * plan.itemsize
            yield columns, dense_meta(shape, "uint8", "cpu").array_at(self._bucket.address)
        what = collective, plan, self.dtype, self._names
        recorder.emit(events.Exchange, *what, ranks.rank, self._sent)

    def _pack(self, tensors: Array, columns: range, table: Array, rows: Sequence[int]) -> None:
        for rank in rows:
            pieces, row = _pieces(self.plan, rank, columns), table[rank]
            row[pieces.nbytes.sum() if tensors[pieces.ids].all() else 0 :] = 0  # Or only padding.
            addresses, slots, nbytes = pieces.between(tensors, row)
            _move(slots, addresses, nbytes, table)

    def _unpack(self, tensors: Array, columns: range, table: Array, rows: Sequence[int]) -> None:
        for rank in rows:
            pieces = _pieces(self.plan, rank, columns)
            addresses, slots, nbytes = pieces.between(tensors, table[rank])
            _move(addresses, slots, nbytes, table)

    def _gather(self, ranks: Ranks, table: Array) -> None:
        ranks.agree()
        ranks.comm.Allgather(ranks.in_place, table)
        self._sent += table[ranks.rank].nbytes * len(ranks.others)

    def _average(self, ranks: Ranks, tensors: Array, columns: range, table: Array, to: int) -> None:
        self._pack(tensors, columns, table, ranks.others)
        arrivals = dense_meta(table.shape, "uint8", "cpu").array_at(self._arrivals.address)
        counts, starts = np.full(ranks.size, table.shape[1]), np.arange(ranks.size) * table.shape[1]
        counts[ranks.rank] = 0
        ranks.agree()
        ranks.comm.Alltoallv([table, (counts, starts)], [arrivals, (counts, starts)])
        self._sent += int(counts.sum())

        # This rank's own pieces are read where they lie, and missing ones from a row of zeros.
        mine = _pieces(self.plan, ranks.rank, columns)
        if not (is_here := tensors[mine.ids] != 0).all():
            arrivals[ranks.rank] = 0
        table[ranks.rank, mine.nbytes.sum() :] = 0
        terms = [self._arrivals.address + start + mine.slots for start in starts]
        terms[ranks.rank] = np.where(is_here, tensors[mine.ids] + mine.starts, terms[ranks.rank])
        if len(mine.ids):
            self._add_up(mine, terms if ranks.others else terms * 2, to + mine.slots)

    def _add_up(self, mine: "_Pieces", terms: list[Array], to: Array) -> None:
        """In the order of the ranks, with one multi-tensor kernel for each but the first."""
        names = [self._names[i] for i in mine.ids.tolist()] if recorder.active else None
        wide = self._sums.meta
        sums = self._sums.address + mine.slots * (wide.itemsize // self.plan.itemsize)

        def as_list(role: str, addresses: Array, dtype: str) -> TensorList:
            """Thousands of pieces would take longer to make into tensors than to send."""
            metas, nobody = _metas(mine.lengths, dtype, self._place), [None] * len(addresses)
            pieces = TensorList(role, nobody, (addresses.tobytes(), metas, nobody, ()))
            pieces.given_names = names
            return pieces

        # Shrunk by a power of two, the terms lose no digit, and their sum cannot overflow.
        shrink, total = 0.5 ** (len(terms) - 1).bit_length(), (terms[0], self.dtype)
        for k, term in enumerate(terms[1:], 1):
            is_last = k == len(terms) - 1
            into = (to, self.dtype) if is_last else (sums, wide.dtype)
            lists = as_list("to", *into), as_list("a", *total), as_list("b", term, self.dtype)
            numbers = shrink if k == 1 else 1.0, shrink, len(terms) * shrink if is_last else 1.0
            traced, total = _traced(into[1], total[1], self.dtype, *numbers), into
            limits = Limits(CHUNK_SIZE, MAX_TENSORS, MAX_CHUNKS)
            launch(route_for("multi_tensor_apply", traced.program, lists, limits), traced, lists)


def _move(dst: Array, src: Array, nbytes: Array, table: Array) -> None:
    from phisim.executors.numba import moves  # Importing this package must need only NumPy.

    moves.run(dst, src, nbytes, streams=table.nbytes > _FITS_THE_CACHE)


class _Pieces(NamedTuple):
    """Those in one row of one bucket. All but `ids` and `lengths` count bytes."""

    ids: Array
    starts: Array  # In their tensors.
    slots: Array  # In the row.
    nbytes: Array
    lengths: tuple[int, ...]

    def between(self, tensors: Array, row: Array) -> Array:
        """Their addresses in the tensors and in the row, and their sizes: for those that exist."""
        found = np.array(
            [tensors[self.ids] + self.starts, row.ctypes.data + self.slots, self.nbytes]
        )
        return found[:, tensors[self.ids] != 0]


@lru_cache(maxsize=2**12)
def _pieces(plan: ShardPlan, rank: int, columns: range) -> _Pieces:
    starts, lengths = plan.cut(rank, columns)
    ids = np.flatnonzero(lengths)
    starts, nbytes = starts[ids] * plan.itemsize, lengths[ids] * plan.itemsize
    return _Pieces(ids, starts, np.cumsum(nbytes) - nbytes, nbytes, tuple(lengths[ids].tolist()))


@lru_cache(maxsize=2**10)
def _metas(lengths: tuple[int, ...], dtype: str, place: str) -> Metas:
    return metas_of(tuple([dense_meta((length,), dtype, place) for length in lengths]))


@lru_cache(maxsize=64)
def _traced(to: str, a: str, b: str, a_by: float, b_by: float, over: float) -> Traced:
    return mean.trace({"to": to, "a": a, "b": b}, {"a_by": a_by, "b_by": b_by, "over": over})

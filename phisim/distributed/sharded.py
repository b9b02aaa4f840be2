"""An optimizer of which each rank runs one shard.

Every rank has an ordinary optimizer, over its piece of every tensor. Most pieces are empty, but
keeping them means that tensor i is tensor i on all ranks, for its settings and for its norms.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from phisim import dtypes
from phisim._support.arguments import brief, integer
from phisim.calls.lists import TensorList
from phisim.distributed.buckets import Buckets
from phisim.distributed.lists import RowMajor, buckets_for, claims_about
from phisim.distributed.ranks import TIMEOUT, Ranks, together
from phisim.errors import InvalidArgument
from phisim.memory.holder import Holder
from phisim.ops.create import empty
from phisim.optim import Optimizer, StepReport, checkpoint, param_attr
from phisim.optim.parameters import Parameters
from phisim.plans.shards import BUCKET_BYTES
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import dense_meta


class Sharded:
    """`rule(params, **settings)` on the mean gradient, with a share of its state on each rank.

    Every rank starts from rank 0's parameters. `lr` and the other settings are attributes, which
    may change between steps if they do so on every rank.

    >>> from mpi4py import MPI
    >>> optimizer = Sharded(ps.optim.Lamb, [np.ones(4)], MPI.COMM_WORLD, lr=1e-3)
    >>> optimizer.lr = 0.01
    >>> optimizer.step([np.ones(4)])
    <Step 1: 1 tensor updated>
    >>> ps.optim.Lamb(optimizer.params).load_state_dict(optimizer.state_dict())
    >>> optimizer.load_state_dict(ps.optim.Lamb(optimizer.params).state_dict())
    """

    def __init__(
        self, rule: type[Optimizer], params: Any, comm: Any, *,
        bucket_bytes: int | str = BUCKET_BYTES, timeout: float = TIMEOUT, **settings: Any,
    ) -> None:  # fmt: skip
        self._comm, self._timeout = comm, timeout
        with together(comm, "Sharded", timeout) as ranks:
            if not (isinstance(rule, type) and issubclass(rule, Optimizer)):
                raise InvalidArgument(
                    f"Sharded takes a class such as ps.optim.AdamW, not {brief(rule)}."
                )
            self._params = Parameters.of(params)
            whole = self._params.read()
            self._by_dtype = buckets_for(whole, ranks.size, bucket_bytes)
            self._claims = {"the optimizer": rule.__name__} | claims_about(whole, bucket_bytes)

            # Where each piece starts in its tensor, its length, and the address of its gradient.
            self._starts, self._lengths, means = np.zeros((3, len(whole)), np.int64)
            self._shards = []
            for ids, buckets in self._by_dtype:
                plan = buckets.plan
                shard = empty(plan.share, buckets.dtype, whole.device(), "mean gradient")
                starts, lengths = plan.cut(ranks.rank, range(plan.share))
                self._starts[ids], self._lengths[ids] = starts, lengths
                means[ids] = shard.address + (np.cumsum(lengths) - lengths) * plan.itemsize
                self._shards.append(shard)
            self._means = self._pieces(whole, means, self._shards)

            flat = self._flat = RowMajor(whole)
            self._optimizer = rule(self._pieces_in(flat, whole), **settings)
            self._agree(ranks, whole)
            for ids, buckets in self._by_dtype:
                buckets.broadcast(ranks, flat.addresses[ids])
            flat.write_back()

    def _pieces(self, whole: TensorList, addresses: Any, owner: Any) -> list[DenseTensor]:
        device, pieces = whole.device(), []
        columns = addresses.tolist(), self._lengths.tolist(), whole.metas, whole.names
        for address, length, its_meta, name in zip(*columns, strict=True):
            meta = dense_meta((length,), its_meta.dtype, device.name)
            holder = Holder(device, address * bool(length), meta.nbytes, owner)
            pieces.append(DenseTensor.of(holder, 0, meta, name))
        return pieces

    def _pieces_in(self, flat: RowMajor, whole: TensorList) -> list[DenseTensor]:
        """Views of the parameters themselves, so that the update needs no copy."""
        skipped = self._starts * [meta.itemsize for meta in whole.metas]
        return self._pieces(whole, flat.addresses + skipped, flat)

    def _agree(self, ranks: Ranks, whole: TensorList) -> None:
        if self._params.are_paddles and param_attr.attributes(whole, takes_l2_decay=True):
            raise InvalidArgument("Sharded does not apply the settings of Paddle's ParamAttr.")
        optimizer = self._optimizer
        ranks.agree(self._claims | _history(optimizer._settings(), optimizer._state.steps.counted))

    def step(self, grads: Any = None) -> StepReport:
        """Average the gradients, update this rank's shard, and gather the parameters.

        Gradients are only read. One that is None on some ranks counts as zeros there.
        """
        with together(self._comm, "Sharded.step", self._timeout) as ranks:
            whole, optimizer = self._params.read(), self._optimizer
            has_gradient, gradients = self._params.gradients(whole, grads)
            # Messages are cut from row-major memory, so any other tensor gets a row-major copy.
            flat, flat_gradients = RowMajor(whole), RowMajor(gradients, has_gradient)
            if not np.array_equal(flat.addresses, self._flat.addresses):
                self._flat, optimizer._params.items = flat, self._pieces_in(flat, whole)
            self._agree(ranks, whole)
            is_used = np.any(ranks.from_each(has_gradient), axis=0)

            # 1. Get the mean gradient of this rank's shard. Each dtype has shards of its own.
            for (ids, buckets), shard in zip(self._by_dtype, self._shards, strict=True):
                buckets.reduce_scatter(ranks, flat_gradients.addresses[ids], shard.address)

            # 2. Update the shard. The optimizer asks its peers for their pieces' norms.
            optimizer._peers = ranks
            means = [x if used else None for x, used in zip(self._means, is_used, strict=True)]
            report = optimizer.step(means)

            # 3. Swap the new weights. An address of 0 leaves out a tensor that had no gradient.
            if report.updated:
                for ids, buckets in self._by_dtype:
                    addresses = (flat.addresses * is_used)[ids]
                    buckets.all_gather(ranks, addresses, into=addresses)
                flat.write_back(is_used)
            return report

    def state_dict(self, root: int | None = None) -> dict[str, Any] | None:
        """The whole state, as the plain optimizer would give it. Every rank must call this.

        With a `root`, only that rank spends the memory, and the others get None.
        """
        with together(self._comm, "Sharded.state_dict", self._timeout) as ranks:
            root = None if root is None else integer(root, "root", 0, ranks.size - 1)
            whole, state = self._params.read(), self._optimizer._state
            ranks.agree({"root": root})
            self._agree(ranks, whole)
            # A rank that ran out of memory may lack a kind of which the others have made zeros.
            by_rank = ranks.from_each([set(each) for each in state.tensors])
            kinds = [set().union(*each) for each in zip(*by_rank, strict=True)]
            arrays: list[dict[str, Any]] = [{} for _ in kinds]
            for ids, buckets in self._by_dtype:
                dtype = dtypes.named(dtypes.widened(buckets.dtype))
                plan = replace(buckets.plan, itemsize=dtype.itemsize)
                wide = Buckets(plan, dtype.name, whole.device(), [whole.names[i] for i in ids])
                for kind in sorted({kind for i in ids for kind in kinds[i]}):
                    # The addresses at which the pieces' tensors would start, and the results'.
                    mine, into = np.zeros((2, len(whole)), np.int64)
                    for i in (i for i in ids if kind in kinds[i]):
                        if piece := state.tensors[i].get(kind):
                            mine[i] = piece.address - self._starts[i] * dtype.itemsize
                        if root in (None, ranks.rank):
                            arrays[i][kind] = np.empty(whole.metas[i].shape, dtype)
                            into[i] = arrays[i][kind].ctypes.data
                    wide.all_gather(ranks, mine[ids], into[ids])
            saved = checkpoint.save(state, self._optimizer._settings(), self._params.names, arrays)
            return saved if root in (None, ranks.rank) else None

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Every rank gives it the same whole state: of any number of ranks, or a plain one."""
        with together(self._comm, "Sharded.load_state_dict", self._timeout) as ranks:
            whole, optimizer = self._params.read(), self._optimizer
            found, steps, arrays = checkpoint.read(
                saved, optimizer._state, optimizer._CHECKS, whole
            )
            for i, entry in enumerate(arrays):
                piece = slice(self._starts[i], self._starts[i] + self._lengths[i])
                entry |= {
                    kind: as_dense(x.peek().ravel()[piece], kind) for kind, x in entry.items()
                }
            ranks.agree(self._claims | _history(found, steps))
            optimizer._state.restore(steps, arrays)
            vars(optimizer).update(found)

    @property
    def params(self) -> list[Any]:
        """The whole parameters, in order."""
        return list(self._params.items)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            return super().__setattr__(name, value)
        return setattr(self._optimizer, name, value)

    def __reduce__(self) -> NoReturn:
        raise InvalidArgument("One rank has only a part of this optimizer. Save its state_dict().")

    def __repr__(self) -> str:
        return f"<Rank {self._comm.rank} of {self._comm.size}: {repr(self._optimizer)[1:]}"


def _history(settings: Mapping[str, Any], steps: Sequence[int] | Any) -> dict[str, Any]:
    """All that a step's arithmetic depends on, besides the tensors."""
    claims = {**settings, "the step counts of params": steps}
    return {name: np.asarray(value).tolist() for name, value in claims.items()}

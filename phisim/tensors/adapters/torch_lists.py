"""Knowing the layouts of new PyTorch tensors, such as each step's gradients, in one call.

torch.compile has a guard for just this. It compares each tensor's type, dispatch keys, dtype,
device, shape and strides with those it was made from, and holds no tensor. It is private to
PyTorch, and was tested with 2.16, so it is put through a trial before it is trusted.
"""

import sys
from functools import cache, lru_cache
from typing import Any

from phisim.tensors.adapters.watch import Test, Watch

_by_looks = lru_cache(maxsize=64)(Watch)


def watch_on_layouts(tensors: list[Any]) -> Watch:
    """Not by the tensors' ids, since gradients are new tensors on every step."""
    first, last = tensors[0], tensors[-1]
    return _by_looks(len(tensors), first.numel(), last.numel(), first.requires_grad, first.dtype)


def quick_test(tensors: list[Any]) -> Test | None:
    if not _guards_work():
        return None
    guard = _guard(tensors)
    return lambda others: guard.check(*others)


def _guard(tensors: list[Any]) -> Any:
    guards = sys.modules["torch"]._C._dynamo.guards
    return guards.TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None)


@cache
def _guards_work() -> bool:
    try:
        x = sys.modules["torch"].zeros((2, 2), device="cpu").cfloat()
        guard, others = (
            _guard([x]),
            (x.T, x[:1], x.cdouble(), x.conj(), x._neg_view(), x.to("meta")),
        )
        return bool(guard.check(x.clone())) and not any(map(guard.check, others))
    except (AttributeError, TypeError, RuntimeError):
        return False

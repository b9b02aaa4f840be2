"""What Paddle's parameters say about their own training."""

import sys
from typing import Any, NamedTuple

import numpy as np

from phisim.calls.lists import TensorList
from phisim.dtypes import Array
from phisim.errors import InvalidArgument


class Attributes(NamedTuple):
    """What `ParamAttr` sets, with one value for each parameter."""

    lr_factor: Array
    need_clip: Array
    l2_decay: Array  # NaN where the parameter has no regularizer of its own.

    def applied_to(self, numbers: dict[str, Any]) -> dict[str, Any]:
        return numbers | {
            "lr": numbers["lr"] * self.lr_factor,
            "scale": np.where(self.need_clip, numbers["scale"], 1.0),
            "decay": np.where(np.isnan(self.l2_decay), numbers["decay"], self.l2_decay),
        }


def attributes(params: TensorList, takes_l2_decay: bool) -> Attributes | None:
    """None if every parameter is trained in the ordinary way."""
    items = params.items
    factors = [(getattr(p, "optimize_attr", None) or {}).get("learning_rate", 1.0) for p in items]
    need_clip = [getattr(param, "need_clip", True) for param in items]
    l2_decay = np.full(len(items), np.nan)
    for i, regularizer in enumerate(getattr(param, "regularizer", None) for param in items):
        if regularizer is None:
            continue
        is_l2 = isinstance(regularizer, sys.modules["paddle"].regularizer.L2Decay)
        coefficient = getattr(regularizer, "_coeff", None)
        if coefficient != 0 and not (is_l2 and takes_l2_decay):
            raise InvalidArgument(
                f"{params.describe(i)} has the regularizer {regularizer}. Only SGD and Adam can"
                " apply one, and only L2Decay. Remove it, and give weight_decay as a list."
            )
        l2_decay[i] = coefficient if takes_l2_decay else np.nan
    if set(factors) == {1.0} and all(need_clip) and np.isnan(l2_decay).all():
        return None
    return Attributes(np.array(factors, float), np.array(need_clip, bool), l2_decay)


def is_left_over(grad: Any, param: Any) -> bool:
    """Paddle keeps a frozen parameter's `.grad`, as zeros. That is no gradient to follow."""
    if not getattr(param, "stop_gradient", False) or param.grad is None:
        return False
    return hasattr(grad, "stop_gradient") and grad.data_ptr() == param.grad.data_ptr()

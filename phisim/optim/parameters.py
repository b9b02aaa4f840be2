"""What PyTorch's and Paddle's parameters say about their own training."""

import sys
from typing import Any, NamedTuple

import numpy as np

from phisim.calls.lists import TensorList
from phisim.dtypes import Array
from phisim.errors import InvalidArgument


def own_gradients(params: TensorList) -> list[Any]:
    """Each parameter's `.grad`, or None where its own library's optimizers would skip it."""
    if not all(hasattr(kind, "grad") for kind in set(map(type, params.items))):
        raise InvalidArgument("These parameters have no .grad, so step needs a list of gradients.")
    for i, param in enumerate(params.items):
        if not (getattr(param, "is_leaf", True) or getattr(param, "retains_grad", True)):
            raise InvalidArgument(
                f"{params.describe(i)} was computed from other tensors, so backward() gives it no"
                " .grad. Pass model.parameters() themselves."
            )
    return [param.grad for param in params.items]


def without_frozen(params: list[Any], grads: list[Any]) -> list[Any]:
    """Paddle keeps a frozen parameter's `.grad`, as zeros. That is no gradient to follow."""
    if not _has_paddle_tensors(params):
        return grads

    def is_left_over(param: Any, grad: Any) -> bool:
        if not getattr(param, "stop_gradient", False) or param.grad is None:
            return False
        return hasattr(grad, "stop_gradient") and grad.data_ptr() == param.grad.data_ptr()

    return [None if is_left_over(p, g) else g for p, g in zip(params, grads, strict=True)]


def could_get_a_gradient(param: Any) -> bool:
    """A frozen parameter may be thawed, but a detached tensor has left its model for good."""
    parameter = getattr(sys.modules.get("torch.nn"), "Parameter", ())
    is_parameter = isinstance(param, parameter) or hasattr(param, "trainable")
    return is_parameter or (getattr(param, "requires_grad", False) and param.is_leaf)


class Attributes(NamedTuple):
    """What Paddle's `ParamAttr` sets, with one value for each parameter."""

    lr_factor: Array
    need_clip: Array
    l2_decay: Array  # NaN where the parameter has no regularizer of its own.


def paddle_attributes(params: TensorList, takes_l2_decay: bool) -> Attributes | None:
    """None if every parameter is trained in the ordinary way."""
    items = params.items
    if not _has_paddle_tensors(items):
        return None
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


def _has_paddle_tensors(params: list[Any]) -> bool:
    paddle = sys.modules.get("paddle")
    return paddle is not None and any(issubclass(t, paddle.Tensor) for t in set(map(type, params)))

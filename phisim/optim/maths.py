"""What each optimizer does to one element. Every executor's kernel is made from these functions.

`scale` is the clipping factor. It is folded in here, so that gradients are never written.
`master` is the float32 copy of a 16-bit parameter. A list that is None is not in use.
"""

from typing import Any

import numpy as np

from phisim.functors.functor import functor
from phisim.functors.symbols import NormOf

Value = Any  # One element while tracing, or a whole NumPy array when called directly.
Writes = dict[str, Value]


def _weight(param: Value, master: Value) -> Value:
    """The master copy, unless it no longer rounds to the parameter: then that has been changed."""
    if master is None:
        return param
    return np.where(master.astype(param.dtype) == param, master, param)


@functor
def sgd(
    param: Value, grad: Value, velocity: Value = None, master: Value = None, *,
    lr: Value, decay: Value, scale: Value, momentum: Value, nesterov: bool,
) -> Writes:  # fmt: skip
    weight = _weight(param, master)
    direction = _with_decay(grad * scale, weight, decay)
    if velocity is not None:
        velocity = momentum * velocity + direction
        direction = direction + momentum * velocity if nesterov else velocity
    weight = weight - lr * direction
    return {"param": weight, "master": weight, "velocity": velocity}


@functor
def adam(
    param: Value, grad: Value, m: Value, v: Value, v_max: Value = None, master: Value = None, *,
    lr: Value, decay: Value, scale: Value, beta1: Value, beta2: Value, eps: Value, step: Value,
    decoupled: bool,
) -> Writes:  # fmt: skip
    weight, gradient = _weight(param, master), grad * scale
    if decoupled:  # AdamW shrinks the weight itself, where Adam lets the moments absorb the decay.
        weight = weight * (1 - lr * decay)
    else:
        gradient = _with_decay(gradient, weight, decay)
    m, v = _moments(m, v, gradient, beta1, beta2)
    v_max = v if v_max is None else np.maximum(v_max, v)
    weight = weight - lr * _direction(m, v_max, beta1, beta2, eps, step)
    return {"param": weight, "master": weight, "m": m, "v": v, "v_max": v_max}


@functor
def lamb_moments(
    param: Value, grad: Value, m: Value, v: Value, master: Value = None, *,
    decay: Value, scale: Value, beta1: Value, beta2: Value, eps: Value, step: Value,
) -> Writes:  # fmt: skip
    """LAMB's first pass. The step size depends on two norms, so no weight can move yet."""
    weight = _weight(param, master)
    m, v = _moments(m, v, grad * scale, beta1, beta2)
    update = _with_decay(_direction(m, v, beta1, beta2, eps, step), weight, decay)
    return {"m": m, "v": v, "weight norm": NormOf(weight), "update norm": NormOf(update)}


@functor
def lamb_update(
    param: Value, m: Value, v: Value, master: Value = None, *,
    rate: Value, decay: Value, beta1: Value, beta2: Value, eps: Value, step: Value,
) -> Writes:  # fmt: skip
    """LAMB's second pass. Working the update out again is cheaper than having stored it."""
    weight = _weight(param, master)
    weight = weight - rate * _with_decay(_direction(m, v, beta1, beta2, eps, step), weight, decay)
    return {"param": weight, "master": weight}


def _moments(
    m: Value, v: Value, gradient: Value, beta1: Value, beta2: Value
) -> tuple[Value, Value]:
    return beta1 * m + (1 - beta1) * gradient, beta2 * v + (1 - beta2) * gradient * gradient


def _direction(m: Value, v: Value, beta1: Value, beta2: Value, eps: Value, step: Value) -> Value:
    """The moments start at 0, so early on they are too small by a factor of 1 - beta ** step."""
    return m * (1 / (1 - beta1**step)) / (np.sqrt(v) * (1 - beta2**step) ** -0.5 + eps)


def _with_decay(direction: Value, weight: Value, decay: Value) -> Value:
    # Adding 0 x weight would cost time, and would turn an infinite weight into NaN.
    return direction if isinstance(decay, float) and decay == 0 else direction + decay * weight

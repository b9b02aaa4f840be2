"""Each optimizer's settings, which may change between steps, and the check that each must pass."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from phisim._support import words
from phisim._support.arguments import brief, flag, real, suggestion
from phisim.errors import InvalidArgument
from phisim.functors.keywords import per_tensor


def _reals(value: Any, name: str) -> Any:
    if not isinstance(value, np.ndarray):
        return real(value, name)
    for extreme in (value.min(), value.max()):
        real(extreme.item(), name)
    return value


def _limit(value: Any, name: str) -> Any:
    return value if value is None or value == math.inf else real(value, name)


def _betas(value: Any, name: str) -> tuple[float, ...]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise InvalidArgument(f"{name} must be a pair, such as (0.9, 0.999), not {brief(value)}.")
    return tuple([real(beta, f"Each of {name}", below=1) for beta in value])


Checks = dict[str, Callable[[Any, str], Any]]
SHARED: Checks = {"lr": real, "weight_decay": _reals, "max_grad_norm": _limit}
SGD: Checks = {**SHARED, "momentum": real, "nesterov": flag}
ADAM: Checks = {**SHARED, "betas": _betas, "eps": real, "amsgrad": flag}
LAMB: Checks = {**SHARED, "betas": _betas, "eps": real, "always_adapt": flag}

# What other libraries call a setting.
OTHER_NAMES = {
    **{"learning_rate": "lr", "param_groups": "lr", "beta1": "betas", "beta2": "betas"},
    **{"epsilon": "eps", "grad_clip": "max_grad_norm", "use_nesterov": "nesterov"},
}


def checked(given: dict[str, Any], checks: Checks, tensor_count: int) -> dict[str, Any]:
    """Plain floats and bools, though `weight_decay` may be an array with one for each tensor."""
    if not isinstance(decay := given["weight_decay"], float):
        given = given | {"weight_decay": per_tensor(decay, "weight_decay", tensor_count)}
    return {name: check(given[name], name) for name, check in checks.items()}


def cannot_change(values: Sequence[Any]) -> bool:
    """Unlike a list or an array, which must be checked again on each step."""
    return all(
        cannot_change(each) if type(each) is tuple else isinstance(each, float | int | None)
        for each in values
    )


def hint(misspelt: str, checks: Checks) -> str:
    guess = suggestion(OTHER_NAMES.get(misspelt, misspelt), checks)
    return f"{guess} Its settings are {words.listing(list(checks), most=9)}."

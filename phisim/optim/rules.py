"""The four optimizers: their settings, their state, and which functors make up a step."""

from typing import Any, Unpack

import numpy as np

from phisim._support.arguments import brief, flag, real
from phisim.errors import InvalidArgument
from phisim.functors.symbols import PerTensor
from phisim.optim import maths
from phisim.optim.optimizer import Optimizer, Options, Update


class SGD(Optimizer):
    """Gradient descent, with momentum if asked for. See `ps.optim.Optimizer`.

    >>> w = np.float32([1, 2])
    >>> ps.optim.SGD([w], lr=0.5).step([np.float32([1, 1])])
    <Step 1: 1 tensor updated>
    >>> w
    array([0.5, 1.5], dtype=float32)
    """

    kernel = "sgd"
    _SETTINGS = (*Optimizer._SETTINGS, "momentum", "nesterov")
    _OPTIONAL_STATE = (("velocity", "momentum"),)
    _ADDS_DECAY_TO_GRADIENT = True

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        momentum: float = 0.0,
        weight_decay: Any = 0.0,
        nesterov: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self.momentum, self.nesterov = real(momentum, "momentum"), flag(nesterov, "nesterov")
        if nesterov and not momentum:
            raise InvalidArgument("nesterov needs a momentum above 0.")
        super().__init__(params, lr, weight_decay, (), **options)

    def _rule(self) -> dict[str, Any]:
        return {
            "momentum": real(self.momentum, "momentum"),
            "nesterov": flag(self.nesterov, "nesterov"),
        }

    def _update(self, update: Update) -> None:
        update.run(maths.sgd)


class _WithMoments(Optimizer):
    _SETTINGS = (*Optimizer._SETTINGS, "betas", "eps")
    betas: tuple[float, float]
    eps: float

    def _rule(self) -> dict[str, Any]:
        if not isinstance(self.betas, list | tuple) or len(self.betas) != 2:
            raise InvalidArgument(
                f"betas must be a pair, such as (0.9, 0.999), not {brief(self.betas)}."
            )
        beta1, beta2 = (real(beta, "Each of betas", below=1) for beta in self.betas)
        return {"betas": (beta1, beta2), "eps": real(self.eps, "eps")}


class Adam(_WithMoments):
    """Adam, as in PyTorch: weight decay is added to the gradient. See `ps.optim.Optimizer`.

    >>> w = np.float32([1, 2])
    >>> report = ps.optim.Adam([w], lr=0.1).step([np.float32([5, -5])])
    >>> w.round(3)
    array([0.9, 2.1], dtype=float32)
    """

    kernel = "adam"
    _SETTINGS = (*_WithMoments._SETTINGS, "amsgrad")
    _OPTIONAL_STATE = (("v_max", "amsgrad"),)
    _ADDS_DECAY_TO_GRADIENT = True

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: Any = 0.0,
        amsgrad: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self.betas, self.eps, self.amsgrad = betas, eps, amsgrad
        super().__init__(params, lr, weight_decay, ("m", "v"), **options)

    def _rule(self) -> dict[str, Any]:
        return {**super()._rule(), "amsgrad": flag(self.amsgrad, "amsgrad")}

    def _update(self, update: Update) -> None:
        update.run(maths.adam, decoupled=not self._ADDS_DECAY_TO_GRADIENT)


class AdamW(Adam):
    """Adam with decoupled weight decay. See `ps.optim.Optimizer`.

    >>> w = np.float32([1, 2])
    >>> ps.optim.AdamW([w], max_grad_norm=1.0).step([np.float32([3, 4])])
    <Step 1: 1 tensor updated, gradient norm 5 clipped to 1>
    """

    kernel = "adamw"
    _ADDS_DECAY_TO_GRADIENT = False

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: Any = 0.01,
        amsgrad: bool = False,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, **options)


class Lamb(_WithMoments):
    """LAMB: each tensor's step is scaled by its trust ratio, |weights| / |update|.

    As in Paddle, a tensor with no weight decay gets the ratio only if `always_adapt` is set.

    >>> w = np.float32([3, 4])
    >>> report = ps.optim.Lamb([w], lr=0.1).step([np.float32([1, 0])])
    >>> np.linalg.norm(w - [3, 4]).round(3)  # A tenth of the weights' own norm.
    np.float64(0.5)
    """

    kernel = "lamb"
    _SETTINGS = (*_WithMoments._SETTINGS, "always_adapt")

    def __init__(
        self,
        params: Any,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: Any = 0.01,
        always_adapt: bool = False,
        **options: Unpack[Options],
    ) -> None:
        self.betas, self.eps, self.always_adapt = betas, eps, always_adapt
        super().__init__(params, lr, weight_decay, ("m", "v"), **options)

    def _rule(self) -> dict[str, Any]:
        return {**super()._rule(), "always_adapt": flag(self.always_adapt, "always_adapt")}

    def _update(self, update: Update) -> None:
        weight_norm, update_norm = update.run(maths.lamb_moments)
        decays = np.asarray(update.scalars["decay"]) > 0
        adapts = (weight_norm > 0) & (update_norm > 0) & (decays | bool(self.always_adapt))
        with np.errstate(all="ignore"):
            rate = update.scalars["lr"] * np.where(adapts, weight_norm / update_norm, 1.0)
        update.run(maths.lamb_update, rate=rate.view(PerTensor))

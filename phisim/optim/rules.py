"""The four optimizers: their settings, their state, and which functors make up a step."""

from typing import Any, TypedDict, Unpack

import numpy as np

from phisim._support.arguments import flag, real
from phisim.errors import InvalidArgument
from phisim.optim import maths, settings
from phisim.optim.optimizer import Lists, Numbers, Optimizer


class Options(TypedDict, total=False):
    max_grad_norm: float | None
    chunk_size: int
    max_tensors: int
    max_chunks: int


class SGD(Optimizer):
    """Gradient descent, with momentum if asked for. See `ps.optim.Optimizer`.

    >>> w = np.float32([1, 2])
    >>> ps.optim.SGD([w], lr=0.5).step([np.float32([1, 1])])
    <Step 1: 1 tensor updated>
    >>> w
    array([0.5, 1.5], dtype=float32)
    """

    kernel = "sgd"
    _CHECKS = settings.SGD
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

    def _update(self, lists: Lists, numbers: Numbers) -> None:
        self._launch(maths.sgd, lists, numbers)


class Adam(Optimizer):
    """Adam, as in PyTorch: weight decay is added to the gradient. See `ps.optim.Optimizer`.

    >>> w = np.float32([1, 2])
    >>> report = ps.optim.Adam([w], lr=0.1).step([np.float32([5, -5])])
    >>> w.round(3)
    array([0.9, 2.1], dtype=float32)
    """

    kernel = "adam"
    _CHECKS = settings.ADAM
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

    def _update(self, lists: Lists, numbers: Numbers) -> None:
        numbers = {"decoupled": not self._ADDS_DECAY_TO_GRADIENT} | numbers
        self._launch(maths.adam, lists, numbers, name=self.kernel)  # AdamW shares this functor.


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


class Lamb(Optimizer):
    """LAMB: each tensor's step is scaled by its trust ratio, |weights| / |update|.

    As in Paddle, a tensor with no weight decay gets the ratio only if `always_adapt` is set.

    >>> w = np.float32([3, 4])
    >>> report = ps.optim.Lamb([w], lr=0.1).step([np.float32([1, 0])])
    >>> np.linalg.norm(w - [3, 4]).round(3)  # A tenth of the weights' own norm.
    np.float64(0.5)
    """

    kernel = "lamb"
    _CHECKS = settings.LAMB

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

    def _update(self, lists: Lists, numbers: Numbers) -> None:
        norms = self._launch(maths.lamb_moments, lists, numbers).by_tensor()
        weight_norm, update_norm = self._of_whole(norms)
        may_adapt = (numbers["decay"] > 0) | numbers["always_adapt"]
        adapts = may_adapt & (weight_norm > 0) & (update_norm > 0)
        with np.errstate(all="ignore"):
            rate = numbers["lr"] * np.where(adapts, weight_norm / update_norm, 1.0)
        self._launch(maths.lamb_update, lists, numbers | {"rate": rate})

"""The tensors that an optimizer trains, and the checks on them and on their gradients."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import brief
from phisim.calls.lists import TensorList, as_list
from phisim.calls.overlaps import require_no_overlap
from phisim.dtypes import Array
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.optim import param_attr


class Parameters:
    """They are read again on each step, since their own library may have moved them."""

    def __init__(self, items: list[Any], names: list[str] | None) -> None:
        if not items:
            raise InvalidArgument("An optimizer needs at least one parameter.")
        if names and len(set(names)) < len(names):
            raise InvalidArgument("Two of the parameters' names are the same as text.")
        self.items, self.names = items, names
        params = self._as_tensor_list(items, "param")
        params.require_uniform(("place",))
        params.require_writable()
        require_no_overlap([params], (0,))
        for i, meta in enumerate(params.metas):
            if meta.dtype not in dtypes.FLOATS:
                raise InvalidArgument(
                    f"{params.describe(i)} is {meta}, but only floats of 16 to 64 bits can be"
                    " trained."
                )
        self.metas = params.metas
        paddle = sys.modules.get("paddle")
        self.are_paddles = paddle is not None and any(isinstance(x, paddle.Tensor) for x in items)
        self._could_train = any(map(_could_get_a_gradient, items))

    @classmethod
    def of(cls, params: Any) -> "Parameters":
        """From a list, or from a dict by name."""
        names = list(map(str, params)) if isinstance(params, Mapping) else None
        return cls(as_list(params if names is None else params.values(), "params"), names)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parameters, (self.items, self.names)

    def read(self) -> TensorList:
        """The parameters as they are now, which must still fit the optimizer's state."""
        params = self._as_tensor_list(self.items, "param")
        if params.metas is not self.metas:
            params.require_writable()
            for i, (now, then) in enumerate(zip(params.metas, self.metas, strict=True)):
                if str(now) != str(then):
                    raise PreconditionNotMet(
                        f"{params.describe(i)} was {then} when the optimizer was made, and is now"
                        f" {now}. Make a new optimizer."
                    )
            self.metas = params.metas
        return params

    def gradients(self, params: TensorList, given: Any) -> tuple[Array, TensorList]:
        """Which parameters have a gradient, and the gradients as a list of full length."""
        grads = self._own_gradients(params) if given is None else self._in_order(given)
        if self.are_paddles:
            pairs = zip(grads, self.items, strict=True)
            grads = [None if param_attr.is_left_over(g, p) else g for g, p in pairs]
        has_gradient = np.frombuffer(bytes([grad is not None for grad in grads]), bool)
        if 0 in has_gradient.tobytes():
            # A parameter stands in for its missing gradient, so that messages keep their positions.
            grads = [p if g is None else g for g, p in zip(grads, self.items, strict=True)]
        gradients = self._as_tensor_list(grads, "grad")
        gradients.require_like(params, ("place", "shape", "dtype"))
        require_no_overlap([params, gradients], (0,))
        return has_gradient, gradients

    def _in_order(self, given: Any) -> list[Any]:
        if self.names is not None and isinstance(given, Mapping):
            by_name = {str(name): grad for name, grad in given.items()}
            if strangers := by_name.keys() - set(self.names):
                stranger = brief(min(strangers))
                raise InvalidArgument(f"There is a gradient for {stranger}, but no such parameter.")
            return [by_name.get(name) for name in self.names]
        grads = as_list(given, "grads")
        if len(grads) != len(self.items):
            raise InvalidArgument(
                f"There are {words.count(len(self.items), 'parameter')} but "
                f"{words.count(len(grads), 'gradient')}. Pass None for one that has no gradient."
            )
        return grads

    def _own_gradients(self, params: TensorList) -> list[Any]:
        """Each parameter's `.grad`, as PyTorch and Paddle keep it."""
        if not all(hasattr(kind, "grad") for kind in set(map(type, self.items))):
            raise InvalidArgument(
                "These parameters have no .grad, so step needs a list of gradients."
            )
        for i, param in enumerate(self.items):
            if not (getattr(param, "is_leaf", True) or getattr(param, "retains_grad", True)):
                raise InvalidArgument(
                    f"{params.describe(i)} was computed from other tensors, so backward() gives it"
                    " no .grad. Pass model.parameters() themselves."
                )
        self._could_train = self._could_train or any(
            param.grad is not None or _could_get_a_gradient(param) for param in self.items
        )
        if not self._could_train:
            raise PreconditionNotMet(
                "No parameter has a .grad, and backward() cannot give one any: they are"
                " detached, as those in model.state_dict() are. Make the optimizer from"
                " model.parameters() or dict(model.named_parameters())."
            )
        return [param.grad for param in self.items]

    def _as_tensor_list(self, items: list[Any], role: str) -> TensorList:
        tensors = TensorList.of(items, role)
        tensors.given_names = self.names
        return tensors


def _could_get_a_gradient(param: Any) -> bool:
    """A frozen parameter may be thawed, but a detached tensor has left its model for good."""
    parameter = getattr(sys.modules.get("torch.nn"), "Parameter", ())
    is_parameter = isinstance(param, parameter) or hasattr(param, "trainable")
    return is_parameter or (getattr(param, "requires_grad", False) and param.is_leaf)

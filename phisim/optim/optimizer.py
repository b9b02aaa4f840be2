"""What all optimizers share: checking, clipping, counting steps, and saving their state."""

import math
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import brief, real, suggestion
from phisim._support.interrupts import uninterrupted
from phisim.calls.launches import Limits, launch
from phisim.calls.lists import TensorList, as_list, note_writes
from phisim.calls.overlaps import require_no_overlap
from phisim.dtypes import Array
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.executors.norms import combine
from phisim.functors.functor import Functor
from phisim.functors.keywords import per_tensor
from phisim.functors.symbols import PerTensor
from phisim.ops.multi_tensor import norms_of
from phisim.optim import checkpoint, parameters
from phisim.optim.state import State, by_dtype
from phisim.plans.launches import CHUNK_SIZE, MAX_CHUNKS, MAX_TENSORS
from phisim.trace import events, recorder

# What other libraries call a setting.
_OTHER_NAMES = {
    **{"learning_rate": "lr", "param_groups": "lr", "beta1": "betas", "beta2": "betas"},
    **{"epsilon": "eps", "grad_clip": "max_grad_norm", "use_nesterov": "nesterov"},
}


class Options(TypedDict, total=False):
    max_grad_norm: float | None
    chunk_size: int
    max_tensors: int
    max_chunks: int


@dataclass(frozen=True, repr=False)
class StepReport:
    """What one step did. `grad_norm` is the norm before clipping, and None without clipping.

    >>> report = ps.optim.SGD([np.ones(2)], max_grad_norm=10).step([np.array([3.0, 4.0])])
    >>> report.step, report.updated, report.grad_norm, report.scale, report.skipped
    (1, 1, 5.0, 1.0, False)
    """

    step: int
    updated: int
    grad_norm: float | None = None
    scale: float = 1.0
    skipped: bool = False

    def __repr__(self) -> str:
        if self.skipped:
            return f"<Step skipped: the gradient norm is {self.grad_norm}>"
        norm = "" if self.grad_norm is None else f", gradient norm {self.grad_norm:.4g}"
        clipped = f" clipped to {(self.grad_norm or 0) * self.scale:.4g}" if self.scale < 1 else ""
        return f"<Step {self.step}: {words.count(self.updated, 'tensor')} updated{norm}{clipped}>"


@dataclass
class Update:
    """One group's share of a step: its lists and scalars, from which each functor takes its own."""

    kernel: str
    lists: dict[str, TensorList]
    scalars: dict[str, Any]
    limits: Limits

    def run(self, functor: Functor, **extra: Any) -> Array:
        lists = [self.lists[name] for name in functor.lists if name in self.lists]
        known = {**self.scalars, **extra}
        list_dtypes = {each.role: each.metas[0].dtype for each in lists}
        traced = functor.trace(list_dtypes, {name: known[name] for name in functor.keywords})
        return launch(self.kernel, traced, lists, self.limits)


class Optimizer:
    """Updates its parameters in place: DenseTensors or other libraries' arrays, in any layout.

    `params` is a list, or a dict by name. `weight_decay` is one number, or one for each parameter.
    With `max_grad_norm`, gradients are scaled so that their joint L2 norm is at most that.
    `lr` and the other settings are attributes that may change between steps.
    16-bit parameters are updated through float32 master copies.

    >>> params = {"w": np.ones(4), "b": np.ones(2)}
    >>> optimizer = ps.optim.AdamW(params, weight_decay=[0.1, 0.0])
    >>> optimizer.lr = 0.01
    >>> optimizer.step([np.ones(4), None])
    <Step 1: 1 tensor updated>
    >>> ps.optim.AdamW(optimizer.params).load_state_dict(optimizer.state_dict())
    """

    kernel: str
    # The attributes that may change between steps.
    _SETTINGS: tuple[str, ...] = ("lr", "weight_decay", "max_grad_norm")
    # The kinds of state that only some settings use, each with the setting that asks for it.
    _OPTIONAL_STATE: tuple[tuple[str, str], ...] = ()
    _ADDS_DECAY_TO_GRADIENT = False

    def __init__(
        self,
        params: Any,
        lr: float,
        weight_decay: Any,
        state_names: Sequence[str],
        max_grad_norm: float | None = None,
        chunk_size: int = CHUNK_SIZE,
        max_tensors: int = MAX_TENSORS,
        max_chunks: int = MAX_CHUNKS,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise self._no_such("option", next(iter(unknown)))
        self._names = list(map(str, params)) if isinstance(params, Mapping) else None
        self._params = as_list(params if self._names is None else params.values(), "params")
        self.lr, self.weight_decay, self.max_grad_norm = lr, weight_decay, max_grad_norm
        self._limits = Limits.checked(chunk_size, max_tensors, max_chunks)
        self._state_names = tuple(state_names)
        if not self._params:
            raise InvalidArgument("An optimizer needs at least one parameter.")
        if self._names and len(set(self._names)) < len(self._names):
            raise InvalidArgument("Two of the parameters' names are the same as text.")
        self._settings()
        self._start()

    def _start(self) -> None:
        tensors = self._read(self._params, "param")
        tensors.require_uniform(("place",))
        tensors.require_writable()
        require_no_overlap([tensors], ["param"])
        for i, meta in enumerate(tensors.metas):
            if meta.dtype not in dtypes.FLOATS:
                raise InvalidArgument(
                    f"{tensors.describe(i)} is {meta}, but only floats of 16 to 64 bits can be"
                    " trained."
                )
        self._metas = tensors.metas
        self._groups = by_dtype(tensors.metas)
        self._state = State(tensors, self.kernel)
        self._could_train = any(map(parameters.could_get_a_gradient, self._params))
        self._lock, self._is_busy = threading.RLock(), False

    def __setattr__(self, name: str, value: Any) -> None:
        """A misspelt setting would do nothing, in silence. A subclass may add attributes."""
        is_known = name.startswith("_") or name in self._SETTINGS or hasattr(type(self), name)
        is_subclass = not type(self).__module__.startswith("phisim.")
        if not is_known and (name in _OTHER_NAMES or not is_subclass):
            raise self._no_such("setting", name)
        super().__setattr__(name, value)

    def _no_such(self, what: str, name: str) -> InvalidArgument:
        hint = suggestion(_OTHER_NAMES.get(name, name), self._SETTINGS)
        return InvalidArgument(
            f"{type(self).__name__} has no {what} {name!r}.{hint} Its settings are"
            f" {words.listing(self._SETTINGS, most=9)}."
        )

    @property
    def params(self) -> list[Any]:
        """The parameters, in order."""
        return list(self._params)

    def _rule(self) -> dict[str, Any]:
        """The settings that are particular to this optimizer, checked."""
        raise NotImplementedError

    def _update(self, update: Update) -> None:
        raise NotImplementedError

    def _settings(self) -> dict[str, Any]:
        decay = per_tensor(self.weight_decay, "weight_decay", len(self._params))
        if isinstance(decay, PerTensor):
            for extreme in (np.asarray(decay).min(), np.asarray(decay).max()):
                real(extreme.item(), "weight_decay")
        else:
            decay = real(decay, "weight_decay")
        limit = self.max_grad_norm
        if limit is not None and limit != math.inf:
            limit = real(limit, "max_grad_norm")
        return {
            "lr": real(self.lr, "lr"),
            "weight_decay": decay,
            "max_grad_norm": limit,
            **self._rule(),
        }

    def _read(self, tensors: list[Any], role: str) -> TensorList:
        result = TensorList.of(tensors, role)
        result.given_names = self._names
        return result

    @contextmanager
    def _alone(self) -> Iterator[None]:
        """No signal handler or other thread sees this optimizer until the block has ended."""
        with uninterrupted(), self._lock:
            if self._is_busy:
                raise PreconditionNotMet(
                    "This optimizer is in the middle of a call, so a finalizer or a hook that the"
                    " call set off cannot use it."
                )
            try:
                self._is_busy = True
                yield
            finally:
                self._is_busy = False

    def step(self, grads: Any = None) -> StepReport:
        """Update every parameter whose gradient is not None. Gradients are only read.

        With no argument, each parameter's own `.grad` is used, as PyTorch and Paddle keep it.
        """
        with self._alone():
            report = self._step(grads)
        if report.skipped:
            text = f"The gradient norm is {report.grad_norm}, so this step is skipped"
            if recorder.active:
                recorder.emit(events.Note, f"{text} and nothing changes.")
            warnings.warn(f"{text} and nothing changes.", RuntimeWarning, stacklevel=2)
        return report

    def _step(self, grads: Any) -> StepReport:
        settings, steps = self._settings(), self._state.steps
        params = self._read(self._params, "param")
        if params.metas is not self._metas:
            self._require_unchanged(params)
        attributes = parameters.paddle_attributes(params, self._ADDS_DECAY_TO_GRADIENT)
        has_gradient, gradients = self._checked(params, self._gradient_list(params, grads))

        norm, scale = None, 1.0
        if settings["max_grad_norm"] is not None and has_gradient.any():
            clipped = has_gradient & attributes.need_clip if attributes else has_gradient
            norm = self._joint_norm(gradients, clipped)
            if not math.isfinite(norm):
                return StepReport(int(steps.max()), 0, norm, skipped=True)
            scale = min(1.0, settings["max_grad_norm"] / (norm + 1e-6))

        # All the state is found first, so that running out of memory leaves no step half done.
        updates = [
            (positions, self._lists(positions, params, gradients, settings))
            for positions in self._grouped(has_gradient)
        ]
        for positions, lists in updates:
            scalars = self._scalars(settings, positions, scale, attributes)
            self._update(Update(self.kernel, lists, scalars, self._limits))
            steps[positions] += 1
        note_writes([lists["param"] for _, lists in updates])
        return StepReport(int(steps.max()), int(has_gradient.sum()), norm, scale)

    def _gradient_list(self, params: TensorList, grads: Any) -> list[Any]:
        if grads is None:
            grads = parameters.own_gradients(params)
            self._could_train = self._could_train or any(
                grad is not None or parameters.could_get_a_gradient(param)
                for param, grad in zip(self._params, grads, strict=True)
            )
            if not self._could_train:
                raise PreconditionNotMet(
                    "No parameter has a .grad, and backward() cannot give one any: they are"
                    " detached, as those in model.state_dict() are. Make the optimizer from"
                    " model.parameters() or dict(model.named_parameters())."
                )
        elif isinstance(grads, Mapping) and self._names is not None:
            by_name = {str(name): grad for name, grad in grads.items()}
            if strangers := by_name.keys() - set(self._names):
                stranger = brief(min(strangers))
                raise InvalidArgument(f"There is a gradient for {stranger}, but no such parameter.")
            grads = [by_name.get(name) for name in self._names]
        grads = as_list(grads, "grads")
        if len(grads) != len(self._params):
            raise InvalidArgument(
                f"There are {words.count(len(self._params), 'parameter')} but "
                f"{words.count(len(grads), 'gradient')}. Pass None for one that has no gradient."
            )
        return parameters.without_frozen(self._params, grads)

    def _checked(self, params: TensorList, grads: list[Any]) -> tuple[Array, TensorList]:
        """Which parameters have a gradient, and the gradients as a list of full length."""
        has_gradient = np.ones(len(grads), bool)
        if type(None) in set(map(type, grads)):
            has_gradient[:] = [grad is not None for grad in grads]
            # A parameter stands in for its missing gradient, so that messages keep their positions.
            grads = [p if g is None else g for p, g in zip(self._params, grads, strict=True)]
        gradients = self._read(grads, "grad")
        gradients.require_like(params, ("place", "shape", "dtype"))
        require_no_overlap([params, gradients], ["param"])
        return has_gradient, gradients

    def _require_unchanged(self, params: TensorList) -> None:
        params.require_writable()
        for i, (now, then) in enumerate(zip(params.metas, self._metas, strict=True)):
            if str(now) != str(then):
                raise PreconditionNotMet(
                    f"{params.describe(i)} was {then} when the optimizer was made, and is now"
                    f" {now}. Make a new optimizer."
                )
        self._metas = params.metas

    def _grouped(self, is_chosen: Array) -> list[Array]:
        """The positions of the chosen parameters, for each dtype that has any."""
        chosen = [group[is_chosen[group]] for group in self._groups]
        return [positions for positions in chosen if len(positions)]

    def _joint_norm(self, gradients: TensorList, is_chosen: Array) -> float:
        each = [norms_of(gradients.take(group), self._limits) for group in self._grouped(is_chosen)]
        norms = np.concatenate([*each, [0.0]])
        return float(combine(norms, np.array([len(norms)]))[0])

    def _lists(
        self, positions: Array, params: TensorList, gradients: TensorList, settings: dict[str, Any]
    ) -> dict[str, TensorList]:
        kinds = [*self._state_names, *(k for k, on in self._OPTIONAL_STATE if settings[on])]
        if params.metas[positions[0]].dtype in dtypes.HALVES:
            # A master of 0 rounds to no other weight, so the first step takes the parameter.
            kinds.append("master")
        state = {kind: self._state.list_for(kind, positions) for kind in kinds}
        return {"param": params.take(positions), "grad": gradients.take(positions), **state}

    def _scalars(
        self,
        settings: dict[str, Any],
        positions: Array,
        scale: float,
        attributes: parameters.Attributes | None,
    ) -> dict[str, Any]:
        decay, steps = settings["weight_decay"], self._state.steps[positions] + 1
        scalars = {
            "decay": decay[positions] if isinstance(decay, PerTensor) else decay,
            "step": int(steps[0]) if steps.min() == steps.max() else steps.view(PerTensor),
            "scale": scale,
            **dict(zip(("beta1", "beta2"), settings.get("betas", ()), strict=False)),
        }
        if attributes:
            lr_factor, need_clip, l2_decay = (each[positions] for each in attributes)
            own = {
                "lr": settings["lr"] * lr_factor,
                "scale": np.where(need_clip, scale, 1.0),
                "decay": np.where(np.isnan(l2_decay), scalars["decay"], l2_decay),
            }
            scalars |= {name: values.view(PerTensor) for name, values in own.items()}
        return settings | scalars

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings, and of each parameter's step count and state as NumPy arrays.

        A parameter that has never had a gradient has only its step count.
        """
        with self._alone():
            return checkpoint.save(self.kernel, self._settings(), self._names, self._state)

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`. If it does not fit, nothing changes.

        Parameters are matched by name if both optimizers have names, and otherwise by position.
        """
        with self._alone():
            params = self._read(self._params, "param")
            self._require_unchanged(params)
            kinds = self._state_names, [kind for kind, _ in self._OPTIONAL_STATE]
            found = checkpoint.read(saved, self.kernel, self._SETTINGS, params, *kinds)
            trial = object.__new__(type(self))
            vars(trial).update(vars(self), **found.settings)
            trial._settings()
            checkpoint.restore(found, params, self._state)
            vars(self).update(found.settings)

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """For pickle and copy: the state goes as values, since its addresses are this object's."""
        made_by_start = ("_metas", "_groups", "_state", "_lock")
        return {k: v for k, v in vars(self).items() if k not in made_by_start}, self.state_dict()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(state[0])
        self._start()
        self.load_state_dict(state[1])

    def __repr__(self) -> str:
        elements = sum(meta.numel for meta in self._metas)
        return (
            f"<{type(self).__name__} over {words.count(len(self._params), 'tensor')}, "
            f"{words.count(elements, 'element')}, on {self._metas[0].place}>"
        )

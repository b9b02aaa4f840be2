"""What all optimizers share: checking, clipping, counting steps, and saving their state."""

import copy
import math
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from phisim import dtypes, words
from phisim.arguments import brief, real
from phisim.dtypes import Array
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.interrupts import uninterrupted
from phisim.kernels import checks
from phisim.kernels.apply import norms_of, per_tensor
from phisim.kernels.copying import copy as copy_into
from phisim.kernels.functor import Functor
from phisim.kernels.launching import Limits, combine_norms, launch, require_matching
from phisim.kernels.lists import TensorList, note_writes
from phisim.kernels.optim import checkpoint
from phisim.kernels.optim.state import Group, group_by_dtype
from phisim.kernels.overlaps import require_no_overlap
from phisim.kernels.symbols import PerTensor
from phisim.plans.launches import CHUNK_SIZE, MAX_CHUNKS, MAX_TENSORS
from phisim.trace import events, recorder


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
        list_dtypes = {each.role: each.forms[0].dtype for each in lists}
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
            raise InvalidArgument(f"{type(self).__name__} has no option {next(iter(unknown))!r}.")
        self.names = list(map(str, params)) if isinstance(params, Mapping) else None
        self._params = checks.as_list(
            params.values() if self.names is not None else params, "params"
        )
        self.lr, self.weight_decay, self.max_grad_norm = lr, weight_decay, max_grad_norm
        self._limits = Limits.checked(chunk_size, max_tensors, max_chunks)
        if not self._params:
            raise InvalidArgument("An optimizer needs at least one parameter.")
        self._settings()

        tensors = self._read(self._params, "param")
        tensors.require_uniform(("place",))
        tensors.require_writable()
        require_no_overlap([tensors], ["param"])
        for i, form in enumerate(tensors.forms):
            if form.dtype not in dtypes.FLOATS:
                raise InvalidArgument(
                    f"{tensors.describe(i)} is {form}, but only floats can be trained."
                )
        self._forms = tensors.forms
        self._groups = group_by_dtype(tensors, state_names, self.kernel)
        self._steps = np.zeros(len(self._params), np.int64)
        self._lock = threading.Lock()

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
        result.given_names = self.names
        return result

    def step(self, grads: Any = None) -> StepReport:
        """Update every parameter whose gradient is not None. Gradients are only read.

        With no argument, each parameter's own `.grad` is used, as PyTorch and Paddle keep it.
        """
        with uninterrupted(), self._lock:
            settings = self._settings()
            present, params, gradients = self._checked(self._gradient_list(grads))
            shares = [self._share(group, present, params, gradients) for group in self._groups]
            shares = [(positions, lists) for positions, lists in shares if len(positions)]

            norm, scale = None, 1.0
            if settings["max_grad_norm"] is not None and shares:
                norms = np.concatenate(
                    [norms_of(lists["grad"], self._limits) for _, lists in shares]
                )
                norm = float(combine_norms(norms, np.array([len(norms)]))[0])
                if not math.isfinite(norm):
                    return self._skip(norm)
                scale = min(1.0, settings["max_grad_norm"] / (norm + 1e-6))

            for positions, lists in shares:
                scalars = self._scalars(settings, positions, scale)
                self._update(Update(self.kernel, lists, scalars, self._limits))
                self._steps[positions] += 1
            note_writes([lists["param"] for _, lists in shares])
            return StepReport(int(self._steps.max()), len(present), norm, scale)

    def _gradient_list(self, grads: Any) -> list[Any]:
        if grads is None:
            if not all(hasattr(kind, "grad") for kind in set(map(type, self._params))):
                raise InvalidArgument(
                    "These parameters have no .grad, so step needs a list of gradients."
                )
            return [param.grad for param in self._params]
        if isinstance(grads, Mapping) and self.names is not None:
            if strangers := grads.keys() - set(self.names):
                stranger = brief(min(strangers, key=str))
                raise InvalidArgument(f"There is a gradient for {stranger}, but no such parameter.")
            return [grads.get(name) for name in self.names]
        grads = checks.as_list(grads, "grads")
        if len(grads) != len(self._params):
            raise InvalidArgument(
                f"There are {words.count(len(self._params), 'parameter')} but "
                f"{words.count(len(grads), 'gradient')}. Pass None for one that has no gradient."
            )
        return list(grads)

    def _checked(self, grads: list[Any]) -> tuple[Sequence[int], TensorList, TensorList]:
        """The positions that have a gradient, and both lists at full length."""
        params = self._read(self._params, "param")
        if params.forms is not self._forms:
            self._require_unchanged(params)

        present: Sequence[int] = range(len(grads))
        if type(None) in set(map(type, grads)):
            present = [i for i, grad in enumerate(grads) if grad is not None]
            # A parameter stands in for its missing gradient, so that messages keep their positions.
            grads = [p if g is None else g for p, g in zip(self._params, grads, strict=True)]
        gradients = self._read(grads, "grad")
        require_matching([params, gradients], ("place", "shape", "dtype"))
        require_no_overlap([params, gradients], ["param"])
        return present, params, gradients

    def _require_unchanged(self, params: TensorList) -> None:
        params.require_writable()
        for i, (now, then) in enumerate(zip(params.forms, self._forms, strict=True)):
            if str(now) != str(then):
                raise PreconditionNotMet(
                    f"{params.describe(i)} was {then} when the optimizer was made, and is now"
                    f" {now}. Make a new optimizer."
                )
        self._forms = params.forms

    def _share(
        self, group: Group, present: Sequence[int], params: TensorList, gradients: TensorList
    ) -> tuple[Any, dict[str, TensorList]]:
        slots = np.arange(len(group.positions))
        if len(present) < len(self._params):
            slots = np.flatnonzero(np.isin(group.positions, present))
        positions = group.positions[slots]
        lists = {"param": params.take(positions), "grad": gradients.take(positions)}
        return positions, lists | {name: each.take(slots) for name, each in group.state.items()}

    def _scalars(self, settings: dict[str, Any], positions: Array, scale: float) -> dict[str, Any]:
        decay, steps = settings["weight_decay"], self._steps[positions] + 1
        scalars = {
            "decay": decay[positions] if isinstance(decay, PerTensor) else decay,
            "step": int(steps[0]) if steps.min() == steps.max() else steps.view(PerTensor),
            "scale": scale,
        }
        return (
            settings
            | scalars
            | dict(zip(("beta1", "beta2"), settings.get("betas", ()), strict=False))
        )

    def _skip(self, norm: float) -> StepReport:
        text = f"The gradient norm is {norm}, so this step is skipped and nothing changes."
        if recorder.active:
            recorder.emit(events.Note, text)
        warnings.warn(text, RuntimeWarning, stacklevel=3)
        return StepReport(int(self._steps.max()), 0, norm, skipped=True)

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings, and of each parameter's step count and state as NumPy arrays."""
        with uninterrupted(), self._lock:
            return checkpoint.save(self.kernel, self._settings(), self._groups, self._steps)

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`. If it does not fit, nothing changes."""
        with uninterrupted(), self._lock:
            settings, steps, copies = checkpoint.check(
                saved, self.kernel, self._settings(), self._groups
            )
            trial = copy.copy(self)
            vars(trial).update(settings)
            trial._settings()
            for slot, array in copies:
                copy_into(slot, array)
            vars(self).update(settings)
            self._steps = steps

    def __repr__(self) -> str:
        elements = sum(form.numel for form in self._forms)
        return (
            f"<{type(self).__name__} over {words.count(len(self._params), 'tensor')}, "
            f"{words.count(elements, 'element')}, on {self._forms[0].place}>"
        )

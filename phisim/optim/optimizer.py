"""What all optimizers share: a step, from the gradients to a launch for each dtype."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from operator import is_, itemgetter
from typing import Any, Protocol

import numpy as np

from phisim._support import words
from phisim._support.interrupts import uninterrupted
from phisim.calls.launches import Limits, launch, route_for
from phisim.calls.lists import TensorList, note_writes
from phisim.dtypes import Array
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.executors import Norms
from phisim.executors.later import Later, of_some
from phisim.functors.functor import Functor, Traced
from phisim.functors.scalars import Setting
from phisim.ops.multi_tensor import norms_of
from phisim.optim import checkpoint, param_attr, settings
from phisim.optim.parameters import Parameters
from phisim.optim.report import LateReport, StepReport, warn_if_skipped
from phisim.optim.state import State
from phisim.plans.launches import CHUNK_SIZE, MAX_CHUNKS, MAX_TENSORS

# A functor's arguments by name. Each functor takes those that it needs.
Lists = dict[str, TensorList]
Numbers = dict[str, Any]  # A Python number, an array with one for each tensor, or a Later.
# Which parameters are in a group, and the numbers that replace the optimizer's own for them.
Group = tuple[Array | bool, Numbers]


class Peers(Protocol):
    """The other ranks, if the parameters are one shard of a `phisim.distributed.Sharded`."""

    def agree(self) -> None:
        """Go on only once all have come this far."""

    def whole_norms(self, norms: Any) -> Any:
        """The norms of whole tensors, from those of this rank's pieces."""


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
    _CHECKS = settings.SHARED
    # The kinds of state that only some settings use, each with the setting that asks for it.
    _OPTIONAL_STATE: tuple[tuple[str, str], ...] = ()
    _ADDS_DECAY_TO_GRADIENT = False
    # The settings as they were last given, and as they came out of their checks.
    _checked: tuple[Sequence[Any], dict[str, Any]] = (), {}
    _peers: Peers | None = None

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
        self._params, self._state_names = Parameters.of(params), tuple(state_names)
        self._limits = Limits.checked(chunk_size, max_tensors, max_chunks)
        self.lr, self.weight_decay, self.max_grad_norm = lr, weight_decay, max_grad_norm
        self._settings()
        self._start()

    def _start(self) -> None:
        """Make the parts that a copy cannot share."""
        params = self._params.read()
        self._state = State(params, self.kernel, self._state_names, dict(self._OPTIONAL_STATE))
        self._traces: dict[tuple[Any, ...], Traced] = {}
        self._lock, self._is_busy = threading.RLock(), False

    def __setattr__(self, name: str, value: Any) -> None:
        """A misspelt setting would do nothing, in silence. A subclass may add attributes."""
        if not (name.startswith("_") or name in self._CHECKS or hasattr(type(self), name)):
            is_subclass = not type(self).__module__.startswith("phisim.")
            if name in settings.OTHER_NAMES or not is_subclass:
                raise self._no_such("setting", name)
        super().__setattr__(name, value)

    def _no_such(self, what: str, name: str) -> InvalidArgument:
        hint = settings.hint(name, self._CHECKS)
        return InvalidArgument(f"{type(self).__name__} has no {what} {name!r}.{hint}")

    def _settings(self) -> dict[str, Any]:
        values, (before, checked) = [getattr(self, name) for name in self._CHECKS], self._checked
        if not (before and all(map(is_, values, before))):
            given = dict(zip(self._CHECKS, values, strict=True))
            checked = settings.checked(given, self._CHECKS, len(self._params.items))
            self._checked = values if settings.cannot_change(values) else [], checked
        return checked.copy()

    @property
    def params(self) -> list[Any]:
        """The parameters, in order."""
        return list(self._params.items)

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
        return self._step_in(((True, {}),), grads)

    def _step_in(self, groups: Sequence[Group], grads: Any) -> StepReport:
        with self._alone():
            report = self._step(groups, grads)
            arrived = self._state.steps.arrived()
        for earlier in arrived:
            _ = earlier.skipped  # Reading a late report gives its warning.
        if not isinstance(report, LateReport):
            warn_if_skipped(report, stacklevel=4)
        return report

    def _step(self, groups: Sequence[Group], grads: Any) -> StepReport:
        numbers, params, steps = self._settings(), self._params.read(), self._state.steps
        attributes = None
        if self._params.are_paddles:
            attributes = param_attr.attributes(params, self._ADDS_DECAY_TO_GRADIENT)
        has_gradient, gradients = self._params.gradients(params, grads)

        norm: Any = None
        if numbers["max_grad_norm"] is not None and has_gradient.any():
            clipped = has_gradient & attributes.need_clip if attributes else has_gradient
            norm = self._joint_norm(gradients, clipped)
        if not isinstance(norm, Later):
            steps.settled()
            if norm is not None and not math.isfinite(norm):
                return StepReport(steps.most(), 0, norm, skipped=True)

        # All the state is found first, so that running out of memory leaves no step half done.
        batches = [
            (positions, given, self._state.lists_for(positions, numbers | given, group))
            for group, (is_member, given) in enumerate(groups)
            for positions in self._state.by_dtype(has_gradient & is_member)
        ]
        if self._peers:
            self._peers.agree()

        scale_for, report = partial(_clipping_scale, numbers["max_grad_norm"]), None
        if isinstance(norm, Later):
            norm, report = steps.expect(params.metas[0].place, norm, has_gradient, scale_for)
            numbers["only_if"] = np.isfinite(norm)
        scale = 1.0 if norm is None else scale_for(norm)
        numbers |= {"scale": scale, "decay": numbers["weight_decay"]}
        if "betas" in numbers:
            numbers["beta1"], numbers["beta2"] = numbers["betas"]
        if attributes:
            numbers = attributes.applied_to(numbers)

        updated = []
        for positions, given, state in batches:
            lists = {"param": params.take(positions), "grad": gradients.take(positions), **state}
            own = numbers | given
            if "sign" in own:  # To maximize is to follow the negated gradient.
                own["scale"] = own["scale"] * own["sign"]
            if len(positions) < len(has_gradient):
                own = {name: of_some(each, positions) for name, each in own.items()}
            self._update(lists, own | {"step": steps.next_of(positions)})
            steps.counted[positions] += 1
            updated.append(lists["param"])
        note_writes(updated)
        return report or StepReport(steps.most(), sum(map(len, updated)), norm, scale)

    def _joint_norm(self, gradients: TensorList, is_chosen: Array) -> float | Later:
        groups = self._state.by_dtype(is_chosen)
        each = [norms_of(gradients.take(group), self._limits).together()[0] for group in groups]
        norm = self._of_whole(reduce(np.hypot, each) if each else 0.0)
        return norm if isinstance(norm, Later) else float(norm)

    def _of_whole(self, norms: Any) -> Any:
        return self._peers.whole_norms(norms) if self._peers else norms

    def _update(self, lists: Lists, numbers: Numbers) -> None:
        """Launch this optimizer's functors on parameters of one dtype."""
        raise NotImplementedError

    def _launch(self, functor: Functor, lists: Lists, numbers: Numbers, name: str = "") -> Norms:
        """The functor is traced once for each set of dtypes and of choices that shape its code."""
        used = [lists[name] for name in functor.lists if name in lists]
        choices = {name: numbers[name] for name in functor.keywords if type(numbers[name]) is bool}
        if isinstance(numbers["decay"], float) and numbers["decay"] == 0:
            choices["decay"] = 0.0  # It is left out of the kernel.
        key = functor, used[0].metas[0].dtype, *lists, *choices.items()
        if key not in self._traces:
            list_dtypes = {each.role: each.metas[0].dtype for each in used}
            unknowns = {name: Setting(itemgetter(name)) for name in functor.keywords}
            traced = functor.trace(list_dtypes, unknowns | choices)
            self._traces[key] = traced._replace(name=name or functor.name)
        traced = self._traces[key].given(numbers)
        route = route_for(self.kernel, traced.program, used, self._limits)
        return launch(route, traced, used, "", numbers.get("only_if"))

    def state_dict(self) -> dict[str, Any]:
        """A copy of the settings, and of each parameter's step count and state as NumPy arrays.

        A parameter that has never had a gradient has only its step count.
        """
        with self._alone():
            state = self._state
            arrays = [{kind: x.peek().copy() for kind, x in each.items()} for each in state.tensors]
            return checkpoint.save(state, self._settings(), self._params.names, arrays)

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`. If it does not fit, nothing changes.

        Parameters are matched by name if both optimizers have names, and otherwise by position.
        """
        with self._alone():
            params = self._params.read()
            found, steps, arrays = checkpoint.read(saved, self._state, self._CHECKS, params)
            self._state.restore(steps, arrays)
            vars(self).update(found)

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """For pickle and copy: the state goes as values, since its addresses are this object's."""
        made_by_start = ("_state", "_traces", "_lock", "_checked")
        return {k: v for k, v in vars(self).items() if k not in made_by_start}, self.state_dict()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
        vars(self).update(state[0])
        self._start()
        self.load_state_dict(state[1])

    def __repr__(self) -> str:
        metas = self._params.metas
        elements = sum(meta.numel for meta in metas)
        return (
            f"<{type(self).__name__} over {words.count(len(metas), 'tensor')}, "
            f"{words.count(elements, 'element')}, on {metas[0].place}>"
        )


def _clipping_scale(max_norm: float, norm: Any) -> Any:
    scale = max_norm / (norm + 1e-6)
    return np.minimum(1.0, scale) if isinstance(scale, Later) else min(1.0, scale)

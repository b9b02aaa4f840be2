"""An optimizer's state as plain Python and NumPy objects, and back. See docs/optimizers.md."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import brief, integer
from phisim.calls.lists import TensorList
from phisim.errors import InvalidArgument
from phisim.ops import create
from phisim.optim.settings import Checks, checked
from phisim.optim.state import State
from phisim.tensors.adapters import adapter_of, as_dense

VERSION = 2
_PROTOCOL_OF_TORCH_SAVE = 2


class StateArray(np.ndarray[Any, Any]):
    """A NumPy array that `torch.save` stores as a tensor, since `torch.load` refuses NumPy's."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        plain, torch = np.asarray(self), sys.modules.get("torch")
        if torch and protocol == _PROTOCOL_OF_TORCH_SAVE:
            return torch.from_numpy(plain).__reduce_ex__(protocol)
        return plain.__reduce_ex__(protocol)


def save(
    state: State, settings: dict[str, Any], names: list[str] | None, arrays: list[dict[str, Any]]
) -> dict[str, Any]:
    """`arrays` has each parameter's state, by kind."""
    entries = [
        {"step": step, **{kind: x.view(StateArray) for kind, x in by_kind.items()}}
        for step, by_kind in zip(state.steps.settled().tolist(), arrays, strict=True)
    ]
    plain = {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in settings.items()}
    saved = {"version": VERSION, "optimizer": state.kernel, "settings": plain, "state": entries}
    return saved if names is None else saved | {"names": list(names)}


def read(
    saved: Any, state: State, checks: Checks, params: TensorList
) -> tuple[dict[str, Any], list[int], list[dict[str, Any]]]:
    """Check all that was saved. Returns the settings, and each parameter's steps and arrays."""
    kernel = state.kernel
    if not (
        isinstance(saved, Mapping)
        and saved.get("optimizer") == kernel
        and isinstance(saved.get("settings"), Mapping)
        and isinstance(saved.get("state"), list)
        and all(isinstance(entry, Mapping) for entry in saved["state"])
    ):
        raise InvalidArgument(f"This is not the state_dict of a phisim {kernel!r} optimizer.")
    version = integer(saved.get("version", 1), "The state's version", 1)
    if version > VERSION:
        raise InvalidArgument(
            f"This state has format version {version}, which is newer than the {VERSION} that this "
            "phisim reads. Upgrade phisim."
        )
    found = dict(saved["settings"])
    if version == 1 and "amsgrad" in checks:  # It showed only in the kinds of state.
        found["amsgrad"] = any("v_max" in entry for entry in saved["state"])
    if odd := sorted(map(str, found.keys() ^ checks.keys())):
        raise InvalidArgument(f"The state's settings differ from {kernel}'s in {odd[0]!r}.")

    order = _order(saved.get("names"), params.given_names, len(saved["state"]), len(params.metas))
    if isinstance(found["weight_decay"], list) and len(found["weight_decay"]) == len(order):
        found["weight_decay"] = [found["weight_decay"][i] for i in order]
    entries = [saved["state"][i] for i in order]
    steps = [integer(entry.get("step"), "A step count", 0) for entry in entries]
    arrays = [_arrays(entry, state, params, i) for i, entry in enumerate(entries)]
    checked(found, checks, len(order))
    return found, steps, arrays


def _order(theirs: Any, mine: Sequence[str | None] | None, count: int, wanted: int) -> list[int]:
    """For each parameter, the position of its saved state: by name, if both sides have names."""
    if theirs is None or mine is None:
        if count != wanted:
            raise InvalidArgument(f"The state is for {count} parameters, not {wanted}.")
        return list(range(count))
    are_names = isinstance(theirs, list) and all(isinstance(name, str) for name in theirs)
    if not are_names or not len(set(theirs)) == len(theirs) == count:
        raise InvalidArgument(f"The state needs a name for each entry, not {brief(theirs)}.")
    position = {name: i for i, name in enumerate(theirs)}
    if position.keys() != set(mine):
        missing = [repr(name) for name in mine if name not in position]
        extra = sorted(map(repr, position.keys() - set(mine)))
        faults = [f"has nothing for {words.listing(missing)}"] * bool(missing)
        faults += [f"has {words.listing(extra)}, which this optimizer lacks"] * bool(extra)
        raise InvalidArgument(
            f"The state {', and '.join(faults)}. To load it by position, delete its 'names'."
        )
    return [position[name] for name in mine]


def _arrays(entry: Mapping[str, Any], state: State, params: TensorList, i: int) -> dict[str, Any]:
    meta, who, needed = params.metas[i], params.describe(i), state.names_for(i)
    dtype = dtypes.widened(meta.dtype)
    arrays = {kind: array for kind, array in entry.items() if kind != "step"}
    if not set(needed if entry["step"] else ()) <= arrays.keys() <= {*needed, *state.optional}:
        raise InvalidArgument(
            f"The state of {who} must hold {['step', *needed]}, not {brief(list(entry))}."
        )
    for kind, array in arrays.items():
        # Each library's loader gives back its own kind of array.
        tensor = adapter_of(array) and as_dense(create.readable(array, None), kind)
        if not tensor or (tensor.shape, tensor.meta.dtype) != (meta.shape, dtype):
            raise InvalidArgument(
                f"{kind!r} of {who} must be a {dtype} array of shape {meta.shape}."
            )
        arrays[kind] = tensor
    # Format 1 holds zeros for a parameter that never trained, and they need no memory.
    return {kind: x for kind, x in arrays.items() if entry["step"] or x.peek().any()}

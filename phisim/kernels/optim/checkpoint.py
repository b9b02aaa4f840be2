"""An optimizer's state as plain Python and NumPy objects, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from phisim.arguments import integer
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.kernels.optim.state import Group
from phisim.tensors.dense import DenseTensor


def _slots(groups: list[Group]) -> list[dict[str, DenseTensor]]:
    """Each parameter's state tensors, by name."""
    slots: list[dict[str, DenseTensor]] = [{} for group in groups for _ in group.positions]
    for group in groups:
        for name, pieces in group.state.items():
            for position, tensor in zip(group.positions, pieces.tensors(), strict=True):
                slots[position][name] = tensor
    return slots


def save(
    kernel: str, settings: dict[str, Any], groups: list[Group], steps: Array
) -> dict[str, Any]:
    state = [
        {"step": step, **{name: np.array(tensor.numpy()) for name, tensor in slot.items()}}
        for step, slot in zip(steps.tolist(), _slots(groups), strict=True)
    ]
    plain = {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in settings.items()}
    return {"optimizer": kernel, "settings": plain, "state": state}


def check(
    saved: Any, kernel: str, settings: dict[str, Any], groups: list[Group]
) -> tuple[dict[str, Any], Array, list[tuple[DenseTensor, Array]]]:
    """The saved settings and step counts, and the copies that would restore the state."""
    shape_is_right = (
        isinstance(saved, Mapping)
        and isinstance(saved.get("state"), list)
        and isinstance(saved.get("settings"), Mapping)
    )
    if (
        not shape_is_right
        or saved.get("optimizer") != kernel
        or set(saved["settings"]) != set(settings)
    ):
        raise InvalidArgument(f"This is not the state_dict of a phisim {kernel!r} optimizer.")
    slots = _slots(groups)
    if len(saved["state"]) != len(slots):
        raise InvalidArgument(
            f"The state is for {len(saved['state'])} parameters, not {len(slots)}."
        )

    copies = []
    for i, (entry, slot) in enumerate(zip(saved["state"], slots, strict=True)):
        if not isinstance(entry, Mapping) or set(entry) != {"step", *slot}:
            raise InvalidArgument(
                f"The state of parameter {i} must hold exactly {['step', *slot]}."
            )
        for name, tensor in slot.items():
            array = entry[name]
            if not isinstance(array, np.ndarray) or (array.shape, array.dtype) != (
                tensor.shape,
                tensor.dtype,
            ):
                raise InvalidArgument(
                    f"{name!r} of parameter {i} must be a {tensor.dtype} array of shape"
                    f" {tensor.shape}."
                )
            copies.append((tensor, np.require(array, requirements="A")))
    steps = np.array(
        [integer(entry["step"], "A step count", 0) for entry in saved["state"]], np.int64
    )
    return dict(saved["settings"]), steps, copies

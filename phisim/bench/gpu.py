"""The same work on a GPU, beside CuPy, PyTorch and a device-to-device copy."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from phisim.bench.copies import Cases, View, random_array
from phisim.bench.measure import FLOOR, Case, peer
from phisim.bench.optimizers import SMALL, pytorch_adamw, shapes_of
from phisim.course.reference import adamw_in_numpy, random_arrays
from phisim.memory.device import Device, device
from phisim.ops.copying import copy
from phisim.ops.create import empty, tensor
from phisim.optim import AdamW
from phisim.validation import validate


def _peers(dev: Device) -> tuple[Any, Any]:
    """CuPy and PyTorch, each if it can use this card. All three then work on the default stream."""
    cupy, torch = find_spec("cupy") and import_module("cupy"), peer("torch")
    if cupy and cupy.cuda.is_available():
        cupy.cuda.Device(dev.index).use()
    else:
        cupy = None
    return cupy, torch if torch and torch.cuda.is_available() else None


def copy_case(place: str, shape: tuple[int, ...], dtype: str, view: View) -> Case:
    dev, buffer = device(place), random_array(shape, dtype)
    expected = view(buffer)
    strides = [stride // buffer.itemsize for stride in expected.strides]
    src = tensor(buffer, dev).as_strided(
        expected.shape, strides, expected.ctypes.data - buffer.ctypes.data
    )
    dst, flat = empty(expected.shape, dtype, dev), empty(expected.shape, dtype, dev)
    contenders: dict[str, Callable[[], object]] = {
        "phisim": partial(copy, dst, src),
        FLOOR: partial(copy, dst, flat),
    }
    cupy, torch = _peers(dev)
    if cupy:
        contenders["CuPy"] = partial(cupy.copyto, cupy.asarray(dst), cupy.asarray(src))
    if torch and min(strides) >= 0:
        contenders["PyTorch"] = partial(torch.from_dlpack(dst).copy_, torch.from_dlpack(src))

    def check() -> None:
        copy(dst, src)
        validate(dst, expected, exact=True)

    return Case(contenders, check, dev.synchronize)


def adamw_case(place: str, model: str, max_grad_norm: float | None) -> Case:
    dev = device(place)
    weights, gradients = (random_arrays(shapes_of(model), seed) for seed in (0, 1))
    params, grads = (
        [tensor(array, dev) for array in arrays.values()] for arrays in (weights, gradients)
    )
    step = partial(AdamW(params, max_grad_norm=max_grad_norm).step, grads)
    contenders: dict[str, Callable[[], object]] = {"phisim": step}
    if _peers(dev)[1]:
        contenders["PyTorch"] = pytorch_adamw(
            weights, gradients, max_grad_norm, f"cuda:{dev.index}"
        )

    def check() -> None:
        step()
        expected = adamw_in_numpy(weights, gradients, max_grad_norm=max_grad_norm or np.inf)[0]
        validate(params, list(expected.values()))

    return Case(contenders, check, dev.synchronize)


def optimizers(place: str, models: list[str]) -> Cases:
    return {
        f"AdamW{' with clipping' * bool(limit)}, {model}": partial(adamw_case, place, model, limit)
        for model in (SMALL, *models)
        for limit in (None, 1.0)
    }

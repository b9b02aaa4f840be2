"""Which of a model's tensors an optimizer sees. A state dict or a checkpoint also holds others."""

import re
from collections.abc import Hashable
from typing import NamedTuple

from phisim._support import words
from phisim.formats import precision
from phisim.formats.shapes import Tensor

# Statistics, frequencies and masks, as PyTorch's and Paddle's layers name them.
_BUFFER = re.compile(r"(^|\.)(running_mean|running_var|_mean|_variance|inv_freq|masked_bias)$")


class Parameters(NamedTuple):
    trained: list[Tensor]
    left_out: list[str]
    tied: dict[str, str]  # From each further name of a tensor to its first.
    is_quantized: bool
    notes: list[str]


def parameters_among(tensors: list[Tensor], notes: list[str]) -> Parameters:
    tensors, tied = _untied(tensors)
    weights, scales = _quantized(tensors)
    trained, left_out = [], []
    for tensor in tensors:
        if _is_trained(tensor, tensor.name in scales):
            trained.append(tensor)
        else:
            left_out.append(tensor.name)
    if tied:
        pairs = [f"{name} is {first}" for name, first in tied.items()]
        notes = [*notes, f"Tied tensors are counted once: {words.listing(pairs, most=2)}."]
    if weights or scales:
        notes = [*notes, _about_quantization(weights, list(scales.values()))]
    return Parameters(trained, left_out, tied, bool(weights or scales), notes)


def _untied(tensors: list[Tensor]) -> tuple[list[Tensor], dict[str, str]]:
    first_of: dict[Hashable, Tensor] = {}
    distinct, tied = [], {}
    for tensor in tensors:
        key = tensor.identity, tensor.shape, tensor.dtype
        if tensor.identity is None or first_of.setdefault(key, tensor) is tensor:
            distinct.append(tensor)
        else:
            tied[tensor.name] = first_of[key].name
    return distinct, tied


def _is_trained(tensor: Tensor, is_scale: bool) -> bool:
    if tensor.is_trained is not None:
        return tensor.is_trained
    is_mask = tensor.name.endswith(".attn.bias") and len(tensor.shape) == 4
    is_buffer = is_mask or is_scale or _BUFFER.search(tensor.name)
    return precision.is_float(tensor.dtype) and not is_buffer


def _quantized(tensors: list[Tensor]) -> tuple[list[Tensor], dict[str, Tensor]]:
    """The weights of 8 bits or fewer, and by name the scales that go with them."""
    scales = {t.name: t for t in tensors if precision.is_exponent(t.dtype)}
    weights = [
        t
        for t in tensors
        if precision.is_quantized_weight(t.name, t.dtype, len(t.shape), bool(scales))
    ]
    # An ordinary layer may have a "scale" too. This kind lies beside its weight, or under it.
    owners = {name for t in weights for name in (t.name, _layer_of(t.name))}
    owners |= {name.removesuffix("._packed_params._packed_params") for name in owners}
    for t in tensors if weights else ():
        if precision.is_named_as_scale(t.name) and _layer_of(t.name) in owners:
            scales[t.name] = t
    return [t for t in weights if t.name not in scales], scales


def _layer_of(name: str) -> str:
    return name.rpartition(".")[0]


def _about_quantization(weights: list[Tensor], scales: list[Tensor]) -> str:
    def described(tensors: list[Tensor], noun: str) -> str:
        dtypes = words.listing(sorted({tensor.dtype for tensor in tensors}))
        nbytes = words.size(sum(tensor.nbytes for tensor in tensors))
        return f"{nbytes} of {noun} ({dtypes}) in {words.count(len(tensors), 'tensor')}"

    parts = [described(*part) for part in ((weights, "weights"), (scales, "scales")) if part[0]]
    return (
        f"This model is quantized: it has {words.listing(parts)}. Scales, and weights that are"
        " packed into integers, are left out. To plan its training, pass the unquantized model."
    )

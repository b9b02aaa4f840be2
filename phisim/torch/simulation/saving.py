"""Checkpoints. Simulated weights have no values, and must never replace real ones on disk."""

from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch

from phisim._support import optional
from phisim.torch.simulation import internals
from phisim.torch.simulation.card import CUDA, Card
from phisim.torch.simulation.functions import place_named


def patches(card: Card) -> Iterator[Any]:
    real_load, real_address = torch.load, torch.UntypedStorage.data_ptr

    def skip(*_: Any, **__: Any) -> None:
        card.guess("A checkpoint was not written")

    def load(f: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        places: set[str] = set()

        def keep_on_the_cpu(storage: Any, saved_from: str) -> Any:
            is_device = isinstance(map_location, str | torch.device)
            places.add(place_named(map_location) if is_device else saved_from.partition(":")[0])
            return storage

        loaded = real_load(f, keep_on_the_cpu, *args, **kwargs)
        goes_to_cuda = CUDA in places and not callable(map_location)
        return internals.mapped(torch.Tensor, torch.Tensor.cuda, loaded) if goes_to_cuda else loaded

    def address(storage: Any) -> int:
        """Before they save, libraries find tied weights by it. A meta storage's is always 0."""
        return id(storage) if storage.device.type == "meta" else int(real_address(storage))

    yield mock.patch.object(torch.UntypedStorage, "data_ptr", address)
    yield mock.patch.object(torch, "save", skip)
    yield mock.patch.object(torch, "load", load)
    if optional.has("safetensors"):  # Hugging Face's libraries save with it.
        yield from internals.patches_of_safetensors(skip)

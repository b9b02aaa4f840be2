"""Getting a kernel's scalars into device memory, also those that the GPU must first work out."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from phisim.dtypes import Array
from phisim.executors.cuda import sources
from phisim.executors.later import Later, Stored
from phisim.memory.cuda import Card
from phisim.memory.gpu_stream import GpuQueue, KeptTable
from phisim.plans.geometry import ceil_div
from phisim.plans.program import Step


class Sent(NamedTuple):
    address: int  # Of the table that scalars.cu reads.
    first_value: int  # Where the values start, after the table's directory.
    memory: object


def send(queue: GpuQueue, scalars: Sequence[Array | Later], count: int, table: KeptTable) -> Sent:
    """A scalar is one value, or one for each of `count` tensors."""
    # A Later gets an empty slot, and the numbers that it is made of get slots after all the others.
    slots: list[Any] = list(scalars)
    steps: list[Step] = []
    noted: dict[int, tuple[int, bool]] = {}

    def note(value: Any) -> tuple[int, bool]:
        """Its step, and whether it differs from tensor to tensor."""
        if id(value) in noted:
            return noted[id(value)]
        if type(value) is Later:
            operands, differs = zip(*map(note, value.operands), strict=True)
            steps.append(Step(value.function.__name__, operands, "float64"))
            return noted.setdefault(id(value), (len(steps) - 1, any(differs)))
        if isinstance(value, Stored) and value.queue is queue:
            steps.append(Step("load", (len(slots), len(value.shape)), "float64"))
            slots.append(np.array(value.address, np.int64))
            return len(steps) - 1, bool(value.shape)
        number = np.asarray(value)  # This waits for what another stream is working out.
        kind = "bool" if number.dtype == bool else "float64"
        steps.append(Step("scalar", (len(slots),), kind))
        slots.append(number.astype(kind))
        return len(steps) - 1, bool(number.ndim)

    stores = []
    for slot, scalar in enumerate(scalars):
        if isinstance(scalar, Later):
            step, differs = note(scalar)
            slots[slot] = np.zeros(count if differs else (), scalar.dtype)
            stores.append((slot, step, scalar.dtype, differs))
    packed = _packed(slots)
    address, memory = table.on(queue, packed.tobytes())
    if stores:
        kernel, threads = _compiled(queue.card, tuple(steps), tuple(stores)), sources.SMALL_BLOCK
        queue.launch(kernel, ceil_div(count, threads), threads, address, count)
    return Sent(address, address + int(packed[0]), memory)


def store(queue: GpuQueue, numbers: Sequence[Later]) -> list[Stored]:
    """Have the GPU work out some single numbers. They come to lie side by side."""
    _, start, memory = send(queue, numbers, 1, KeptTable())
    return [Stored(queue, start + 8 * k, (), memory) for k in range(len(numbers))]


@cache
def _compiled(card: Card, steps: tuple[Step, ...], stores: sources.Stores) -> Any:
    return card.compile(sources.work_out_source(steps, stores), "work_out")


def _packed(scalars: Sequence[Array]) -> Array:
    """Where each scalar starts and its stride by tensor, and then all their bytes."""
    directory, contents, position = [], [], 16 * len(scalars)
    for scalar in scalars:
        directory += [position, scalar.itemsize * scalar.ndim]
        contents.append(scalar.tobytes() + bytes(-scalar.nbytes % 8))
        position += len(contents[-1])
    return np.frombuffer(b"".join([np.array(directory, np.int64).tobytes(), *contents]), np.int64)

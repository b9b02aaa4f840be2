"""Calling a registered kernel: prepare the inputs that dispatch asked for, run it, copy back."""

import inspect
from typing import Any

import numpy as np

from phisim.calls.lists import require_writable
from phisim.calls.overlaps import first_clash
from phisim.calls.transforms import StandIn, moved_to
from phisim.dispatch import context
from phisim.dispatch.context import DeviceContext
from phisim.dispatch.decide import Input, checked_name, commit, decide, inputs_of
from phisim.dispatch.registry import Kernel, Registry, phisim_registry
from phisim.errors import InvalidArgument
from phisim.memory.device import Device, own_device
from phisim.place import Place
from phisim.plans.decision import Transform
from phisim.tensors import host_copies
from phisim.tensors.adapters import DENSE, adapter_of, as_dense
from phisim.tensors.adapters.base import as_columns
from phisim.tensors.dense import DenseTensor
from phisim.tensors.kinds import StringTensor, dense_parts, with_parts
from phisim.tensors.meta import Region


class Argument:
    """One tensor as the caller passed it, and its `value` for the kernel."""

    def __init__(self, given: Input, kernel: Kernel) -> None:
        self.given, self.is_written = given, kernel.parameter_for(given.slot) in kernel.writes
        is_array = adapter_of(given.value) is not None
        self.original = self.value = as_dense(given.value, given.label) if is_array else given.value
        self.parts = dense_parts(self.original)
        self.stand_ins: list[StandIn] = []

    def prepare(self, steps: list[Transform], device: Device) -> None:
        # A sparse tensor's indices move with its values, but keep their dtype and layout.
        moves = [step for step in steps if step.kind == "place"]
        only_moved = bool(moves) and all(step.kind in ("contiguous", "place") for step in steps)
        for i, part in enumerate(self.parts):
            stand_in = StandIn(part, moves if i else steps, device)
            x = stand_in.tensor
            if only_moved and part.place == "pinned" and not self.is_written:
                part.share_data_with(x)  # As in Paddle, it is not uploaded twice.
            # The kernel's own object counts writes by itself, and allows only those declared.
            holder = x.holder.as_read_only() if x.holder and not self.is_written else x.holder
            stand_in.tensor = DenseTensor.of(holder, x.offset, x.meta, x.name, lod=x._lod)
            self.stand_ins.append(stand_in)
        self.value = with_parts(self.original, [each.tensor for each in self.stand_ins])
        if isinstance(self.original, StringTensor) and steps:
            self.value = StringTensor(self.original.strings, device)

    def write_back(self, home: Device) -> None:
        for part, stand_in in zip(self.parts, self.stand_ins, strict=True):
            result = stand_in.tensor
            if result.is_initialized and part.is_initialized:
                stand_in.write_back()
            elif result.is_initialized:  # An output that the kernel allocated.
                part.share_data_with(moved_to(result, home, "Written back."))
            if result.lod != part.lod:
                part.set_lod(result.lod)


def call_kernel(
    name: str,
    /,
    *arguments: Any,
    backend: Any = None,
    layout: Any = None,
    dtype: Any = None,
    registry: Registry | None = None,
    **keywords: Any,
) -> Any:
    """Dispatch a kernel from `ps.register_kernel`, run it, and return what it returns.

    After a fallback to the CPU, what it wrote and what it returns go back to the inputs' device.

    >>> @ps.register_kernel("negate")
    ... def negate(context, x):
    ...     return ps.tensor(-x.numpy(), context.place)
    >>> ps.call_kernel("negate", ps.tensor([1.0, 2.0], "sim"))
    <DenseTensor float64[2] on sim>
    """
    checked_name(name)
    registry = phisim_registry() if registry is None else registry
    if not isinstance(registry, Registry) or registry.name == "paddle":
        raise InvalidArgument(
            "Only phisim's registry, or one of your own, has kernels that can run."
        )
    if registry.is_built_in(name):
        raise InvalidArgument(
            f"{name!r} is one of phisim's own kernels: call it through its function."
        )
    inputs = inputs_of(arguments, keywords)
    decision, kernel, needs = decide(name, inputs, registry, backend, layout, dtype)
    assert kernel.function is not None
    try:
        inspect.signature(kernel.function).bind(None, *arguments, **keywords)
    except TypeError as error:
        raise InvalidArgument(f"{name!r} cannot take these arguments: {error}.") from None
    tensors = [Argument(each, kernel) for each in inputs]
    _check(tensors)

    commit(decision)
    # The inputs' own devices come first, so that copies and outputs are from the same pools.
    places = [part.place for each in tensors for part in each.parts if part.place]
    device = home = own_device(decision.context, [backend, *places])
    if decision.fell_back_to_cpu:
        keyed = [Place(each.traits.place) for each in inputs if each.traits.place]
        home = own_device(context.context_place(decision.key.backend, keyed), [backend, *places])
    slots: dict[Any, Any] = {**dict(enumerate(arguments)), **keywords}
    lists = {each.slot for each in inputs if each.element is not None}
    slots |= {slot: list(slots[slot]) for slot in lists}
    for each, steps in zip(tensors, needs, strict=True):
        each.prepare(steps, device)
        if each.given.element is None:
            slots[each.given.slot] = each.value
        else:
            slots[each.given.slot][each.given.element] = each.value
    if decision.device_switch:  # The copies were dispatched too, and may have switched again.
        context.switch_to(decision.device_switch)

    written = [each for each in tensors if each.is_written]
    positional = [slots.pop(position) for position in range(len(arguments))]
    try:
        with host_copies.watching() as copies:
            result = kernel.function(DeviceContext(device), *positional, **slots)
        _require_no_lost_write(name, copies, [[each.value for each in written], result])
        for each in written:
            each.write_back(home)
    finally:  # A kernel that fails half-way has still written something.
        if parts := [part for each in written for part in each.parts if part.is_initialized]:
            DENSE.note_writes(parts)
    return _returned(result, tensors, home if decision.fell_back_to_cpu else None)


def _check(tensors: list[Argument]) -> None:
    """The identical view may be passed twice, unless at different positions of lists."""
    views: dict[tuple[Any, ...], tuple[Argument, Region]] = {}
    for each in sorted(tensors, key=lambda each: not each.is_written):
        for region in [part.region() for part in each.parts if part.is_initialized]:
            meta = region.meta
            if each.is_written:
                require_writable(meta, each.given.label)
            view = each.given.element, region.address, meta.shape, meta.byte_strides, meta.dtype
            views.setdefault(view, (each, region))
    owners = [each for each, _ in views.values()]
    addresses, metas, *_ = as_columns([region for _, region in views.values()])
    written = np.array([each.is_written for each in owners], bool)
    if clash := first_clash(
        np.frombuffer(addresses, np.int64), [metas], written, np.zeros_like(written)
    ):
        first, second = (owners[i].given.label for i in clash)
        raise InvalidArgument(f"{first} is written and overlaps {second}. Pass a copy of one.")


def _require_no_lost_write(name: str, copies: list[host_copies.HostCopy], outputs: Any) -> None:
    if isinstance(outputs, list | tuple | dict):
        for each in outputs.values() if isinstance(outputs, dict) else outputs:
            _require_no_lost_write(name, copies, each)
    for tensor in dense_parts(outputs):
        if any(copy.holder is tensor.holder and copy.has_lost_a_write() for copy in copies):
            raise InvalidArgument(
                f"The kernel {name!r} wrote to the result of numpy() on {tensor.label}. On"
                f" {tensor.place} that is a copy, so the tensor did not change. Write it with"
                " ps.copy(tensor, array)."
            )


def _returned(result: Any, tensors: list[Argument], home: Device | None) -> Any:
    """The kernel's result as the caller should get it. `home` is set after a fallback."""
    if type(result) in (list, tuple):
        return type(result)(_returned(each, tensors, home) for each in result)
    if type(result) is dict:
        return {key: _returned(each, tensors, home) for key, each in result.items()}
    for each in tensors:
        if result is each.value:
            return each.original
    if home is None or adapter_of(result) is None:
        return result
    note = "The result goes back to the inputs' device."
    return moved_to(as_dense(result, "The result"), home, note)

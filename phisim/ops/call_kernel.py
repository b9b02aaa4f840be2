"""Calling a registered kernel: prepare the inputs that dispatch asked for, run it, copy back."""

import inspect
from typing import Any

import numpy as np

from phisim.calls.overlaps import first_clash
from phisim.calls.transforms import StandIn, moved_to
from phisim.dispatch import context
from phisim.dispatch.context import DeviceContext
from phisim.dispatch.decide import Input, checked_name, commit, decide, inputs_of
from phisim.dispatch.registry import Kernel, Registry, phisim_registry
from phisim.errors import InvalidArgument
from phisim.memory.device import Device, as_device
from phisim.place import Place
from phisim.plans.decision import Transform
from phisim.tensors import host_copies, unwritten
from phisim.tensors.adapters import DENSE, adapter_of, as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.kinds import StringTensor, dense_parts, with_parts
from phisim.tensors.meta import Metas


class Prepared:
    """An argument as the caller passed it, and its `value` for the kernel."""

    def __init__(
        self, original: Any, steps: list[Transform], device: Device, written: bool
    ) -> None:
        # A sparse tensor's indices move with its values, but keep their dtype and layout.
        moves = [step for step in steps if step.kind == "place"]
        parts = enumerate(dense_parts(original))
        self.original = original
        self.parts = [StandIn(part, moves if i else steps, device) for i, part in parts]
        only_moved = bool(moves) and all(step.kind in ("contiguous", "place") for step in steps)
        for part in self.parts:
            x = part.tensor
            if only_moved and part.original.place == "pinned" and not written:
                part.original.share_data_with(x)  # As in Paddle, it is not uploaded twice.
            # The kernel's own object counts writes by itself, and allows only those declared.
            holder = x.holder.as_read_only() if x.holder and not written else x.holder
            part.tensor = DenseTensor.of(holder, x.offset, x.meta, x.name, lod=x._lod)
        self.value = with_parts(original, [part.tensor for part in self.parts])
        if isinstance(original, StringTensor) and steps:
            self.value = StringTensor(original.strings, device)

    def write_back(self, home: Device) -> None:
        for part in self.parts:
            original, result = part.original, part.tensor
            if not result.is_initialized:
                continue
            unwritten.mark(result.region(), written=True)
            if original.is_initialized:
                part.write_back()
            else:  # An output that the kernel allocated.
                original.share_data_with(moved_to(result, home, "Written back."))
            if result.lod != original.lod:
                original.set_lod(result.lod)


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
    inputs = [_wrapped(each) for each in inputs_of(arguments, keywords)]
    decision, kernel, needs = decide(name, inputs, registry, backend, layout, dtype)
    assert kernel.function is not None
    try:
        inspect.signature(kernel.function).bind(None, *arguments, **keywords)
    except TypeError as error:
        raise InvalidArgument(
            f"The kernel {name!r} cannot take these arguments: {error}."
        ) from None
    is_written = [kernel.parameter_for(each.slot) in kernel.writes for each in inputs]
    _check(inputs, is_written)

    commit(decision)
    device = _device_for(Place(decision.context), inputs, backend)
    home = device
    if decision.fell_back_to_cpu:
        places = [Place(each.traits.place) for each in inputs if each.traits.place]
        home = _device_for(context.context_place(decision.key.backend, places), inputs, backend)
    prepared = [
        Prepared(each.value, need, device, written)
        for each, need, written in zip(inputs, needs, is_written, strict=True)
    ]
    written = [each for each, writes in zip(prepared, is_written, strict=True) if writes]
    if decision.device_switch:  # The copies were dispatched too, and may have switched again.
        context.switch_to(decision.device_switch)
    try:
        with host_copies.watching() as copies:
            result = _run(kernel, DeviceContext(device), arguments, keywords, inputs, prepared)
        _require_no_lost_write(name, copies, [[each.value for each in written], result])
        for each in written:
            each.write_back(home)
    finally:  # A kernel that fails half-way has still written something.
        _note_writes(written)
    return _returned(result, prepared, home if decision.fell_back_to_cpu else None)


def _wrapped(given: Input) -> Input:
    is_array = adapter_of(given.value) is not None
    return given._replace(value=as_dense(given.value, given.label)) if is_array else given


def _check(inputs: list[Input], is_written: list[bool]) -> None:
    parts = [
        (each, part.region(), written)
        for each, written in zip(inputs, is_written, strict=True)
        for part in dense_parts(each.value)
        if part.is_initialized
    ]
    written = np.array([writes for _, _, writes in parts], bool)
    repeated = np.zeros(len(parts), bool)
    first_at: dict[tuple[Any, ...], int] = {}
    for i, (each, (address, meta, _), writes) in enumerate(parts):
        if writes and meta.why_not_writable:
            raise InvalidArgument(f"{each.label} {meta.why_not_writable}")
        first = first_at.setdefault(
            (each.element, address, meta.shape, meta.byte_strides, meta.dtype), i
        )
        repeated[i] = first != i
        written[first] |= writes

    metas = [region.meta for _, region, _ in parts]
    addresses = np.array([region.address for _, region, _ in parts], np.int64)
    if clash := first_clash(addresses, [Metas(metas)], written, repeated):
        first_label, second_label = (parts[i][0].label for i in clash)
        raise InvalidArgument(
            f"{first_label} is written and overlaps {second_label}. Pass a copy of one."
        )


def _device_for(place: Place, inputs: list[Input], override: Any) -> Device:
    """The inputs' own device of that name, so that copies and outputs come from the same pool."""
    known = [override, *(part.place for each in inputs for part in dense_parts(each.value))]
    return next((d for d in known if isinstance(d, Device) and d == place), None) or as_device(
        place
    )


def _run(
    kernel: Kernel,
    device_context: DeviceContext,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    inputs: list[Input],
    prepared: list[Prepared],
) -> Any:
    slots: dict[Any, Any] = {**dict(enumerate(arguments)), **keywords}
    for slot in {each.slot for each in inputs if each.element is not None}:
        slots[slot] = list(slots[slot])
    for each, ready in zip(inputs, prepared, strict=True):
        if each.element is None:
            slots[each.slot] = ready.value
        else:
            slots[each.slot][each.element] = ready.value
    assert kernel.function is not None
    positional = [slots[position] for position in range(len(arguments))]
    return kernel.function(device_context, *positional, **{name: slots[name] for name in keywords})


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


def _note_writes(written: list[Prepared]) -> None:
    tensors = [
        part for each in written for part in dense_parts(each.original) if part.is_initialized
    ]
    if tensors:
        DENSE.note_writes(tensors)


def _returned(result: Any, prepared: list[Prepared], home: Device | None) -> Any:
    """The kernel's result as the caller should get it. `home` is set after a fallback."""
    if type(result) in (list, tuple):
        return type(result)(_returned(each, prepared, home) for each in result)
    for each in prepared:
        if result is each.value:
            return each.original
    if home is None or adapter_of(result) is None:
        return result
    note = "The result goes back to the inputs' device."
    return moved_to(as_dense(result, "The result"), home, note)

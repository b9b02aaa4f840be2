"""The whole decision for one call: key, ladder, context, and what each input needs first."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from phisim._support import words
from phisim._support.arguments import brief, flag, one_of, suggestion
from phisim.dispatch import context, keys
from phisim.dispatch.flags import current_flags
from phisim.dispatch.overrides import parse_backend, parse_dtype, parse_layout
from phisim.dispatch.registry import Kernel, Registry, paddle_registry, phisim_registry
from phisim.errors import InvalidArgument, NotFound
from phisim.mechanisms.kernel_dispatch import KernelKey, select_kernel
from phisim.place import Place
from phisim.plans.decision import Decision, Traits, Transform
from phisim.tensors.kinds import traits_of
from phisim.trace import events, recorder


class Input(NamedTuple):
    """One tensor of a call."""

    slot: int | str  # The position or keyword of its argument.
    element: int | None  # Its position in that argument, if that is a list.
    label: str
    value: Any
    traits: Traits


def inputs_of(arguments: Sequence[Any], keywords: dict[str, Any]) -> list[Input]:
    found = []
    slots: list[tuple[int | str, Any]] = [*enumerate(arguments), *keywords.items()]
    for slot, argument in slots:
        is_list = keys.is_list(argument)
        for element, value in enumerate(argument) if is_list else [(None, argument)]:
            if traits := traits_of(value):
                position = slot if isinstance(slot, str) else f"argument {slot}"
                label = getattr(value, "_name", None) or position + f"[{element}]" * is_list
                found.append(Input(slot, element, str(label), value, traits))
    return found


def decide(
    name: str,
    inputs: Sequence[Input],
    registry: Registry,
    backend: Any = None,
    layout: Any = None,
    dtype: Any = None,
    use_strided: bool = True,
) -> tuple[Decision, Kernel, list[list[Transform]]]:
    """The decision, the kernel, and the transforms for each input. Raises if there is no kernel."""
    kernels = registry.kernels.get(name)
    if kernels is None:
        hint = suggestion(name, registry.kernels)
        raise NotFound(f"The {registry.name} registry has no kernel named {name!r}.{hint}")

    keyed = [(each.label, each.traits) for each in inputs if not each.element]
    overrides = KernelKey(parse_backend(backend), parse_layout(layout), parse_dtype(dtype))
    parsed = keys.parse_named(keyed, overrides)
    places = [Place(traits.place) for _, traits in keyed if traits.place]
    if isinstance(backend, Place) or (isinstance(backend, str) and not backend.isupper()):
        places = [Place(backend)]
    switch = context.last_custom_place(places)

    may_stride, may_fall_back, *_ = current_flags()
    lookups = tuple(select_kernel(kernels, parsed.key, use_strided and may_stride, may_fall_back))
    decision = Decision(
        name, registry.name, parsed, lookups, device_switch=switch.name if switch else None
    )
    if decision.kernel is None:
        raise NotFound(_why_none(decision, registry), decision)

    kernel = kernels[decision.kernel]
    runs_as = parsed.key.backend if lookups[-1].rung == "custom" else decision.kernel.backend
    decision = replace(decision, context=context.context_place(runs_as, places).name)
    needs = [_transforms(each, kernel, decision) for each in inputs]
    return replace(decision, transforms=tuple(t for need in needs for t in need)), kernel, needs


def _transforms(given: Input, kernel: Kernel, decision: Decision) -> list[Transform]:
    """Paddle's four steps of input preparation, in its order."""
    traits, parameter = given.traits, kernel.parameter_for(given.slot)
    if traits.place is None:
        return []
    steps = []
    if not traits.contiguous and not decision.is_stride_kernel and not kernel.executors:
        steps.append(("contiguous", "strided", "contiguous"))

    if parameter not in kernel.skip_transform and "*" not in kernel.skip_transform:
        layouts = {traits.layout, kernel.input_layout}
        layouts_clash = len(layouts) == 2 and "ALL_LAYOUT" not in layouts
        is_exempt = traits.rank == 1 or Place(traits.place).is_gpu
        if layouts_clash and kernel.input_layout != "STRIDED" and not is_exempt:
            steps.append(("layout", traits.layout, kernel.input_layout))

        dtype = decision.key.dtype
        promotes = dtype.startswith("complex") and traits.dtype not in ("int32", "int64", "bool")
        if traits.dtype not in (dtype, "undefined", "pstring") and (
            kernel.transform_dtype or promotes
        ):
            if parameter in kernel.writes:
                raise InvalidArgument(
                    f"{decision.name!r} runs in {dtype} and writes {given.label}, which is "
                    f"{traits.dtype}. A written tensor is never converted: pass one of {dtype}."
                )
            steps.append(("cast", traits.dtype, dtype))

        if traits.place != decision.context:
            steps.append(("place", traits.place, str(decision.context)))
    return [Transform(given.label, *step) for step in steps]


def _why_none(decision: Decision, registry: Registry) -> str:
    dtypes_by_place: dict[str, list[str]] = {}
    for key in registry.keys(decision.name):
        dtypes_by_place.setdefault(f"({key.backend}, {key.layout})", []).append(key.dtype)
    registered = [f"{where} for {', '.join(names)}" for where, names in dtypes_by_place.items()]
    tried = words.listing([str(lookup.key) for lookup in decision.lookups], most=5)
    hint = "A dtype never falls back, so cast the inputs to one of those."
    if decision.key in registry.keys(decision.name):
        hint = "The selector ignores the key's layout, so register the kernel for ALL_LAYOUT."
    elif any(key.dtype == decision.key.dtype for key in registry.keys(decision.name)):
        hint = "Move the inputs to a backend that has one, or allow the CPU fallback."
    return (
        f"{decision.name!r} has no kernel for the key {decision.key}. Tried {tried}. "
        f"It is registered on {'; '.join(registered)}. {hint}"
    )


def explain_dispatch(
    name: str,
    /,
    *arguments: Any,
    registry: str | Registry | None = None,
    backend: Any = None,
    layout: Any = None,
    dtype: Any = None,
    use_strided: bool = True,
    **keywords: Any,
) -> Decision:
    """How a call would find its kernel. Nothing runs, and nothing is copied.

    `registry` is "phisim" or "paddle"; by default, the first of them that knows the name.
    `backend` (or a place), `layout` and `dtype` override what the tensors say.

    >>> ps.explain_dispatch("abs", ps.empty(3, "float32", "sim", name="x"))
    Dispatch of 'abs' in the paddle registry: key (GPUDNN, NCHW, float32)
      miss (GPU, STRIDED, float32): strided
      miss (GPUDNN, ALL_LAYOUT, float32): gpudnn
      miss (GPU, ALL_LAYOUT, float32): backend
      hit  (CPU, ALL_LAYOUT, float32): cpu fallback
      x: place, sim -> cpu
      runs on cpu
    """
    checked_name(name)
    if registry is None:
        registry = "phisim" if name in phisim_registry().kernels else "paddle"
    if not isinstance(registry, Registry):
        is_paddle = one_of(registry, "registry", ("phisim", "paddle")) == "paddle"
        registry = paddle_registry() if is_paddle else phisim_registry()
    inputs = inputs_of(arguments, keywords)
    use_strided = flag(use_strided, "use_strided")
    return decide(name, inputs, registry, backend, layout, dtype, use_strided)[0]


def checked_name(name: Any) -> None:
    if not isinstance(name, str):
        raise InvalidArgument(f"The first argument is the kernel's name, not {brief(name)}.")


def commit(decision: Decision) -> None:
    """Act on a decision that is about to be carried out."""
    if decision.device_switch:
        context.switch_to(decision.device_switch)
    if recorder.active:
        recorder.emit(events.Dispatch, decision)

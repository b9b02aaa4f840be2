"""The device context: where a chosen kernel runs."""

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from phisim.dispatch.codes import is_plug_in
from phisim.memory.device import Device
from phisim.place import Place

# The kinds of place that each backend can run on, best first. The last is used if no tensor says.
_PLACES = {
    **dict.fromkeys(("GPU", "GPUDNN", "KPS"), ("gpu", "sim")),
    **{"XPU": ("xpu",), "IPU": ("ipu",)},
}
_switches: ContextVar[tuple[Place, ...]] = ContextVar("current_custom_devices", default=())


@dataclass(frozen=True)
class DeviceContext:
    """A kernel's first argument. Outputs belong on `context.place`.

    >>> @ps.register_kernel("where_am_i", "GPU")
    ... def where_am_i(context, x):
    ...     return context.place
    >>> ps.call_kernel("where_am_i", ps.empty(1, place="sim"))
    Device('sim')
    """

    place: Device


def current_device(kind: Any) -> Place:
    """The card of a custom device type that kernels run on. Dispatch switches it.

    >>> ps.fill(ps.empty(1, place="custom:npu:1"), 0)
    >>> ps.dispatch.current_device("custom:npu")
    Place('custom:npu:1')
    """
    wanted = Place(kind).kind
    return next((place for place in _switches.get() if place.kind == wanted), Place(wanted))


def switch_to(name: str) -> None:
    place = Place(name)
    _switches.set((place, *[other for other in _switches.get() if other.kind != place.kind]))


def last_custom_place(places: Sequence[Place]) -> Place | None:
    """A backend has no card number, so parsing a custom place makes that card the current one."""
    return next((place for place in reversed(places) if is_plug_in(place.kind)), None)


def context_place(backend: str, places: Sequence[Place]) -> Place:
    """Where a kernel of this backend runs, for a call whose tensors are on these places."""
    if is_plug_in(backend):
        of_this_type = [place for place in places if place.kind == backend]
        return last_custom_place(of_this_type) or current_device(backend)
    kinds = _PLACES.get(backend, ("cpu",))
    return next((p for kind in kinds for p in places if p.kind == kind), Place(kinds[-1]))

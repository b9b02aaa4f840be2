"""Which view each kind of object gets."""

from typing import Any

from phisim.arguments import brief, integer, one_of
from phisim.errors import Error, InvalidArgument
from phisim.memory import guard, reports
from phisim.memory.device import Device
from phisim.memory.pool import Pool
from phisim.plans.audit import Audit
from phisim.plans.decision import Decision
from phisim.plans.difference import Difference
from phisim.plans.launches import LaunchPlan
from phisim.plans.packing import Packing
from phisim.plans.walk import Walk
from phisim.tensors import values
from phisim.tensors.adapters import adapter_for_type, as_dense
from phisim.tensors.dense import DenseTensor
from phisim.trace.events import TensorInfo
from phisim.trace.trace import Trace
from phisim.views.of_trace import trace_view
from phisim.views.scene import Scene
from phisim.views.scenes import (
    coalescing,
    difference,
    dispatch,
    launches,
    sharing,
    strategies,
    tensor,
    walk,
)
from phisim.views.view import View


def view_of(subject: Any, view: str | None = None, **options: Any) -> View:
    for name in options:
        one_of(name, "An option of show", ("index", "cache_lines"))
    if "cache_lines" in options:
        integer(options["cache_lines"], "cache_lines", 1)
    if isinstance(subject, Error) and subject.evidence is not None:
        subject = subject.evidence
    if isinstance(subject, Device | Pool):
        pool = subject.pool if isinstance(subject, Device) else subject
        subject, view = Trace([guard.run_now(reports.state_of, pool)]), view or "memory"
    if isinstance(subject, Trace):
        return trace_view(subject, view, **options)
    if view is not None or "index" in options:
        raise InvalidArgument(
            f"Only a trace has several views to choose from, and this is {brief(subject)}."
        )
    return subject if isinstance(subject, View) else View([_scene_of(subject, options)])


def _scene_of(subject: Any, options: dict[str, Any]) -> Scene:
    match subject:
        case Walk():
            return walk.walk_scene(subject, **options)
        case LaunchPlan():
            return launches.launches_scene(subject)
        case Audit():
            return launches.launches_scene(subject.plan, problems=subject.problems)
        case Packing():
            return coalescing.packing_scene(subject)
        case Decision():
            return dispatch.dispatch_scene(subject)
        case Difference():
            return difference.difference_scene(subject)
        case list() | tuple() if subject and all(isinstance(each, Walk) for each in subject):
            return strategies.strategies_scene(subject, **options)
        case list() | tuple():
            return sharing.snapshot_scene(_infos(dict(enumerate(subject))))
        case dict():
            return sharing.snapshot_scene(
                _infos({str(name): each for name, each in subject.items()})
            )
    if adapter_for_type(type(subject)):  # type: ignore[arg-type]
        return tensor.tensor_scene(_with_values_if_sound(as_dense(subject, "The subject")))
    raise InvalidArgument(
        f"There is no view of {brief(subject)}. ps.show takes a trace, plan, audit, decision, "
        "device, pool, tensor, list of tensors or walks, or an error that carries evidence."
    )


def _infos(arrays: dict[Any, Any]) -> list[TensorInfo]:
    # All are wrapped before any is let go, so that views of one buffer get one holder.
    tensors = {key: as_dense(array, f"Item {key!r}") for key, array in arrays.items()}
    return [
        x.info()._replace(name=key) if isinstance(key, str) else x.info()
        for key, x in tensors.items()
    ]


def _with_values_if_sound(x: DenseTensor) -> TensorInfo:
    try:
        return values.with_values(x)
    except Error:  # A tensor that no kernel would take is just what a student needs to see.
        return x.info()

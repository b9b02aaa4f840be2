"""Which view each kind of object gets."""

from collections.abc import Mapping
from typing import Any

from phisim._support.arguments import brief, flag, integer, one_of
from phisim._support.display import Displayable
from phisim.analysis.allocations.breakdown import Breakdown
from phisim.analysis.allocations.comparison import Comparison
from phisim.analysis.allocations.copies import Copies
from phisim.analysis.allocations.growth import Growth
from phisim.analysis.arrays import ArrayReport, CopyCost, explain_arrays
from phisim.analysis.layouts import layout_of
from phisim.analysis.model import ModelPlan
from phisim.analysis.report import MemoryReport
from phisim.analysis.snapshot import Snapshot
from phisim.analysis.what_if import Replay
from phisim.errors import Error, InvalidArgument
from phisim.formats.models import is_module
from phisim.memory import reports
from phisim.memory.device import Device
from phisim.memory.pool import Pool
from phisim.plans.audit import Audit
from phisim.plans.decision import Decision
from phisim.plans.difference import Difference
from phisim.plans.launches import LaunchPlan
from phisim.plans.packing import Packing
from phisim.plans.shards import ShardPlan
from phisim.plans.walk import Walk
from phisim.tensors import unwritten
from phisim.tensors.adapters import adapter_of, as_dense
from phisim.tensors.dense import DenseTensor
from phisim.trace.events import TensorInfo
from phisim.trace.trace import Trace
from phisim.views import of_analysis, of_snapshot, of_traffic
from phisim.views.of_trace import trace_view
from phisim.views.scene import Scene
from phisim.views.scenes import (
    coalescing,
    difference,
    dispatch,
    findings,
    launches,
    ranks,
    strategies,
    tensor,
    usage,
    walk,
)
from phisim.views.view import View


def view_of(
    subject: Any,
    view: str | None = None,
    code: bool = False,
    step: int | None = None,
    **options: Any,
) -> View:
    chosen = _view_of(subject, view, options)
    if step is not None:
        chosen.open_at(step)
    if flag(code, "code"):
        if not any(scene.code for scene in chosen.scenes):
            raise InvalidArgument(
                f"{chosen!r} has no code to show. Views of walks, launches, pools, packings,"
                " continuity checks and dispatches do."
            )
        chosen.shows_code = True
    return chosen


def _view_of(subject: Any, view: str | None, options: dict[str, Any]) -> View:
    for name in options:
        one_of(name, "An option of show", ("index", "cache_lines", "code", "step"))
    if "cache_lines" in options:
        integer(options["cache_lines"], "cache_lines", 1)
    if not isinstance(view, str | None):
        raise InvalidArgument(
            f"view is the name of one of a trace's views, and not {brief(view)}."
            " To show several arrays, put them in a list."
        )
    if isinstance(subject, Displayable):
        subject = subject._to_show()
    if isinstance(subject, Error) and subject.evidence is not None:
        subject = subject.evidence
    if view == "threads" or (view is None and of_traffic.holds_traffic(subject)):
        return of_traffic.traffic_view(subject, options.get("index"))
    if isinstance(subject, Device | Pool):
        pool = subject.pool if isinstance(subject, Device) else subject
        subject, view = Trace([pool.alone(reports.state_of, pool)]), view or "memory"
    if isinstance(subject, Replay):
        return of_snapshot.replay_view(subject)
    if isinstance(subject, Trace):
        return trace_view(subject, view, **options)
    if isinstance(subject, Snapshot) and view is None:
        return of_snapshot.snapshot_view(subject, options.get("index"))
    if view is not None or "index" in options:
        raise InvalidArgument(
            f"Only a trace has several views to choose from, and this is {brief(subject)}."
        )
    is_walks = (
        isinstance(subject, list | tuple) and subject and all(isinstance(w, Walk) for w in subject)
    )
    if is_walks:
        return View([strategies.strategies_scene(subject, **options)])
    if isinstance(subject, list | tuple | Mapping) or is_module(subject):
        subject = explain_arrays(subject)
    if isinstance(subject, ArrayReport):
        return of_analysis.arrays_view(subject)
    if isinstance(subject, ModelPlan):
        return of_analysis.model_view(subject)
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
        case ShardPlan():
            return ranks.ranks_scene(subject)
        case Decision():
            return dispatch.dispatch_scene(subject)
        case Difference():
            return difference.difference_scene(subject)
        case MemoryReport():
            return usage.usage_scenes(subject)[0]
        case Breakdown():
            return findings.breakdown_scene(subject)
        case Growth():
            return findings.growth_scene(subject)
        case Copies():
            return findings.copies_scene(subject)
        case Comparison():
            return findings.comparison_scene(subject)
        case CopyCost():
            return of_analysis.copy_scene(subject)
    if adapter_of(subject):
        layout = layout_of(subject, "The subject")
        if layout.refusal:
            return of_analysis.layout_scene(layout)
        return tensor.tensor_scene(_with_values_if_sound(as_dense(subject, "The subject")))
    raise InvalidArgument(
        f"There is no view of {brief(subject)}. ps.show takes a trace, plan, audit, decision, "
        "device, pool, snapshot, replay, array, model, list of arrays or walks, or an error that"
        " carries evidence."
    )


def _with_values_if_sound(x: DenseTensor) -> TensorInfo:
    try:
        return unwritten.info_with_values(x)
    except Error:  # A tensor that no kernel would take is just what a student needs to see.
        return x.info()

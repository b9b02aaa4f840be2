"""The scenes of a snapshot, a replay, a model's plan and a report on arrays."""

from phisim._support import collector, words
from phisim.analysis.arrays import ArrayReport, CopyCost
from phisim.analysis.layouts import Layout
from phisim.analysis.model import ModelPlan
from phisim.analysis.snapshot import Snapshot
from phisim.analysis.what_if import Replay
from phisim.trace.trace import Trace
from phisim.views.event_index import EventIndex
from phisim.views.of_trace import pool_scenes
from phisim.views.scene import Scene
from phisim.views.scenes import coalescing, flat, launches, presets, sharing, usage, walk
from phisim.views.view import View

_MOST_DEVICES = 8
_BLOCKS_IN_ALL = 2**17  # For the launch scenes after the first, which is always drawn.


def snapshot_view(snapshot: Snapshot, device: int | None = None) -> View:
    others = [each for each in snapshot.devices if each != snapshot.device]
    scenes = []
    for each in [snapshot.device, *others][:_MOST_DEVICES] if device is None else [device]:
        scenes += _memory(snapshot.trace(each)) + usage.usage_scenes(snapshot.report(each))
    return View(scenes)


def replay_view(replay: Replay) -> View:
    scenes = _memory(replay.trace)
    for scene in scenes:
        scene.title = f"cuda:{replay.device} under {replay.title}"
    scenes[0].view = "Replay"
    if replay.allocations:
        matched = words.percent(replay.baseline_same_address / replay.allocations)
        scenes[0].summary += f"; with nothing changed, {matched} of addresses match"
        scenes[0].title += f" (baseline: {matched} match)"
    return View(scenes)


def _memory(trace: Trace) -> list[Scene]:
    with collector.paused():
        return pool_scenes(EventIndex(trace.events), None)


def model_view(plan: ModelPlan) -> View:
    """The table of presets, the launches behind its rows, and the fused buffers."""
    details: list[Scene] = []
    opens: dict[str, int] = {}
    for result in sorted(plan.rows, key=lambda result: not result.problems):
        if details and sum(scene.steps for scene in details) + details[-1].steps > _BLOCKS_IN_ALL:
            break
        name, findings = result.name, result.findings
        rank, dtype = findings[0][:2] if findings else (0, next(iter(plan.groups)))
        audit = plan.audit(name, rank, dtype)
        names = plan.names_in(name, rank, dtype)
        scene = launches.launches_scene(audit.plan, None, audit.problems or None, names)
        scene.title = f"{name}, {dtype}{f', rank {rank}' * (plan.shards > 1)}: {scene.title}"
        details.append(scene)
        opens[name] = len(details)
    for dtype, packing in plan.packings.items():
        details.append(
            coalescing.packing_scene(packing, names=[t.name for t in plan.groups[dtype]])
        )
        details[-1].title = f"{dtype}: {details[-1].title}"
    return View([presets.presets_scene(plan, opens), *details])


def arrays_view(report: ArrayReport) -> View:
    scenes = [sharing.snapshot_scene(report.tensors)]
    if report.flat:
        scenes.append(flat.flat_scene(report.flat))
    if report.first_copy:
        scenes.append(copy_scene(report.first_copy))
    # With a flat buffer that one has left, that is the news.
    return View(scenes, first=int(bool(report.flat and report.flat.vacated)))


def layout_scene(layout: Layout) -> Scene:
    """An array whose elements phisim cannot read."""
    info, scene = layout.info, sharing.snapshot_scene([layout.info])
    scene.title = scene.summary = (
        f"{words.typed_shape(info.dtype, info.shape)}, strides {info.strides}, offset"
        f" {info.offset:,} B"
    )
    scene.tell([words.one_line(f"Only its bytes are drawn, not its values. {layout.refusal}")])
    return scene


def copy_scene(cost: CopyCost) -> Scene:
    note = "They overlap, so the copy goes through a temporary first." * cost.needs_temporary
    scene = walk.walk_scene(cost.walk, cost.src, cost.dst, note)
    scene.title = f"What a copy would cost ({words.size(cost.walk.nbytes)}): {scene.title}"
    return scene

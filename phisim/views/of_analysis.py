"""The scenes of a model's plan and of a report on arrays."""

from collections.abc import Iterable
from functools import partial
from itertools import groupby

from phisim._support import words
from phisim.analysis.arrays import ArrayReport, CopyCost
from phisim.analysis.layouts import Layout
from phisim.analysis.model import ModelPlan
from phisim.analysis.sharding import Shares
from phisim.views import palette
from phisim.views.later import POSTER, Later
from phisim.views.scene import Scene
from phisim.views.scenes import coalescing, flat, launches, presets, ranks, sharing, walk
from phisim.views.scenes.presets import Part
from phisim.views.view import View

_MOST_PARTS, _MOST_BLOCKS = 4096, 2**24  # In all of a model's launch scenes.


def model_view(plan: ModelPlan) -> View:
    """The table of presets, the launches behind its rows, the fused buffers and the shards."""
    last_rank = _last_equal_ranks(plan)
    parts = _parts_by_interest(plan, last_rank)
    blocks_a_part = max(row.blocks for row in plan.rows) / plan.shards / len(plan.groups)
    most = min(_MOST_PARTS, int(_MOST_BLOCKS / max(blocks_a_part, 1)))
    names, dtypes = [row.name for row in plan.rows], list(plan.groups)
    kept = sorted(
        parts[: max(most, 1)], key=lambda p: (names.index(p.preset), p.rank, dtypes.index(p.dtype))
    )
    opens = {part: (number, POSTER) for number, part in enumerate(kept, 1)}
    scenes: list[Scene | Later] = [presets.presets_scene(plan, opens, parts=len(parts))]

    for part in kept:
        last = last_rank[part.rank]
        which = f", rank {part.rank}" if last == part.rank else f", ranks {part.rank} to {last}"
        title = f"{part.preset}, {part.dtype}" + which * (plan.shards > 1)
        scenes.append(Later(launches.VIEW, title, partial(_launches_of, plan, part, title)))
    for dtype, packing in plan.packings.items():
        make = partial(
            coalescing.packing_scene, packing, None, [t.name for t in plan.groups[dtype]]
        )
        scenes.append(Later(coalescing.VIEW, f"{dtype}: {coalescing.summary_of(packing)}", make))
    for dtype, shards in plan.exchanges.items():
        make = partial(ranks.ranks_scene, shards, [t.name for t in plan.groups[dtype]])
        scenes.append(Later(ranks.VIEW, f"{dtype}: {shards.summary()}", make))
    return View(scenes)


def _last_equal_ranks(plan: ModelPlan) -> dict[int, int]:
    """From the first to the last of each stretch of ranks that have the same work to do."""
    shares = [
        Shares([tensor.shape for tensor in group], plan.shards, plan.sharding)
        for group in plan.groups.values()
    ]
    stretches = groupby(range(plan.shards), lambda rank: [each.lengths(rank) for each in shares])
    return {each[0]: each[-1] for each in (list(stretch) for _, stretch in stretches)}


def _parts_by_interest(plan: ModelPlan, firsts: Iterable[int]) -> list[Part]:
    """First those that the table's rows speak of, and then the rest, a rank at a time."""
    rows = sorted(plan.rows, key=lambda row: not row.problems)
    spoken_of = [part for row in rows for part in presets.parts_behind(plan, row)]
    rest = [Part(row.name, rank, dtype) for rank in firsts for row in rows for dtype in plan.groups]
    return list(dict.fromkeys(spoken_of + rest))


def _launches_of(plan: ModelPlan, part: Part, title: str) -> Scene:
    audit = plan.audit(*part)
    scene = launches.launches_scene(audit.plan, None, audit.problems or None, plan.names_in(*part))
    others = [f"for {dtype}" for dtype in plan.groups if dtype != part.dtype]
    others += ["of the other ranks"] * (plan.shards > 1)
    if others:
        scene.with_footnote(f"The menu has the launches {words.listing(others)}.", palette.MUTED)
    scene.title = f"{title}: {scene.title}"
    return scene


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

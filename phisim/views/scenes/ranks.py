"""The ranks view: each rank's shard, the buckets that cut across them, and what was sent."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from phisim._support import words
from phisim.dtypes import Array
from phisim.plans.shards import ShardPlan
from phisim.trace.events import Exchange
from phisim.views import palette
from phisim.views.scene import MARGIN, NARROW, WIDTH, Axis, Scene, message_scene
from phisim.views.text import Lookup, Text

VIEW = "Ranks"
MOST_RANKS, MOST_BUCKETS = 64, 1000
_FEW_RANKS, _MOST_CELLS = 8, 2**17  # More than a few get thinner rows, to fit a projector.
_LEFT, _RIGHT, _TOP = 76, WIDTH - MARGIN - 120, 52


def ranks_scene(
    plan: ShardPlan, names: Sequence[str | None] = (), exchanges: Sequence[Exchange] = ()
) -> Scene:
    """With no `exchanges`, the bytes are those that one step would send."""
    summary = plan.summary()
    if not plan.share:
        return message_scene(VIEW, summary, summary, "There is nothing to share out.")
    rows = min(plan.ranks, MOST_RANKS, max(_MOST_CELLS // len(plan.lengths), _FEW_RANKS))
    pitch = 44 if rows <= 4 else min(24, 288 / rows)
    list_pitch = 24 if rows <= _FEW_RANKS else 96 / rows
    middle = _TOP + rows * pitch + 40
    bottom = middle + 28 + rows * list_pitch + 36
    scene = Scene(VIEW, summary, summary, bottom)
    for top, end in (0, middle), (middle, bottom):
        scene.band(top, end, (_LEFT, 58), (_RIGHT, NARROW - 76))

    # Every tensor on every rank that is drawn.
    cuts = np.array([plan.cut(rank, range(plan.share)) for rank in range(rows)])
    first, length = cuts[:, 0], cuts[:, 1]
    rank, tensor = np.meshgrid(range(rows), range(len(plan.lengths)), indexing="ij")
    whole = np.array(plan.lengths)[tensor]
    given = list(names) or [None] * len(plan.lengths)
    shown = [f"tensor {i}" if name is None else name for i, name in enumerate(given)]
    color = np.array([palette.color_of(name, i) for i, name in enumerate(given)])[tensor]

    def about(which: Array, template: str) -> Text:
        columns = {"n": length, "whole": whole, "first": first, "rank": rank}
        name = Lookup(shown, tensor[which])
        return Text(template, name=name, **{key: each[which] for key, each in columns.items()})

    has, size = length > 0, _RIGHT - _LEFT
    hover = about(has, "{name} on rank {rank}\n{n} of its {whole:element}, from element {first}")
    scene.heading(MARGIN, 13, ("Shards: the tensors end to end, in a row for each rank", "Shards"))
    upper = _LEFT, _TOP, size, rows * pitch
    shards = scene.panel(upper, (0, plan.share), (0, rows), "x", Axis("element"))
    place = (np.cumsum(length, axis=1) - length)[has], rank[has] + 0.06, length[has], 0.88
    shards.marks("box", *place, color[has], hover=hover)
    shards.marks("text", *place, palette.INK, label=about(has, "{name}"), plate=True, size=13)
    filled = length.sum(axis=1)
    short = np.flatnonzero(filled < plan.share)
    padding = filled[short], short + 0.06, plan.share - filled[short], 0.88
    shards.marks("hatch", *padding, palette.MUTED, hover="Padding")

    scene.heading(MARGIN, middle + 13, ("How many elements of each tensor a rank has", "Lists"))
    lower = _LEFT, middle + 28, size, rows * list_pitch
    lists = scene.panel(lower, (0, len(shown)), (0, rows), "x", Axis("tensor", "index"))
    for which, fill, text in (
        (~has, palette.WELL, about(~has, "{name} on rank {rank}\nempty")),
        (has, color[has], hover),
    ):
        cell = tensor[which] + 0.03, rank[which] + 0.08, 0.94, 0.84
        lists.marks("box", *cell, fill, label=about(which, "{n}"), hover=text, size=13)
    is_cut = has & (length < whole)
    cell = tensor[is_cut] + 0.03, rank[is_cut] + 0.08, 0.94, 0.84
    lists.marks("frame", *cell, palette.BAD, weight=2)

    sent: Counter[int] = Counter()
    for each in exchanges:
        sent[each.rank] += each.sent
    for r in range(rows):
        verb, nbytes = ("sent", sent[r]) if exchanges else ("sends", plan.sent_bytes)
        traffic = f"{verb} {words.size(nbytes)}", words.size(nbytes)
        empty = f"{np.count_nonzero(~has[r]):,} empty"
        for top, step, label in (
            (_TOP, pitch, ("not recorded", "?") if sent and r not in sent else traffic),
            (middle + 28, list_pitch, (empty, empty.split()[0])),
        ):
            if r % math.ceil(18 / step):  # There is room to name only some of the thin rows.
                continue
            y = top + (r + 0.5) * step
            scene.page.text(4, y, _LEFT - 10, f"rank {r}", palette.MUTED, size=13, align="right")
            scene.page.text(_RIGHT + 8, y, WIDTH - _RIGHT - 12, label, size=13)

    _draw_buckets(scene, plan, rows, _verdict(plan, exchanges))
    entries = [("tensor", "box", palette.TENSORS), ("padding", "hatch", palette.MUTED)]
    entries += [("empty here", "box", palette.WELL), ("cut between ranks", "frame", palette.BAD)]
    left_out = [f"{rows} of {plan.ranks:,} ranks"] * (rows < plan.ranks)
    left_out += [f"{MOST_BUCKETS:,} of the buckets"] * (plan.bucket_count > MOST_BUCKETS)
    scene.legend(entries, f"Only the first {words.listing(left_out)} are drawn." * bool(left_out))
    return scene


def _draw_buckets(scene: Scene, plan: ShardPlan, rows: int, verdict: str) -> None:
    """A step for each, and then one for the verdict."""
    count = min(plan.bucket_count, MOST_BUCKETS)
    buckets = range(count)
    first, width = np.array([(each.start, len(each)) for each in map(plan.columns, buckets)]).T
    columns = {"k": buckets, "first": first, "last": first + width - 1}
    columns |= {"row": width * plan.itemsize, "all": width * plan.itemsize * plan.ranks}
    about = "Bucket {k} has {all:size}: elements {first} to {last} of every shard."
    hover = Text(about, **columns)
    label = Text.of_labels([(str(k), "") for k in buckets])
    scene.page.text(4, _TOP - 11, _LEFT - 10, "bucket", palette.MUTED, size=13, align="right")

    shards = scene.panels[0]
    x, y, w, h = shards.box
    above = 22 * rows / h  # A strip of the panel, for the buckets' names.
    shards.box, shards.y_range = (x, y - 22, w, h + 22), (-above, rows)
    strip = first, -above, width, above, palette.PLAIN
    shards.marks("box", *strip, label=label, hover=hover, size=13, group=buckets)
    shards.marks("frame", first, -above, width, above + rows, palette.MUTED)

    trade = " A rank sends {row:size} to each of the others for the mean, and as much again after."
    scene.captions = Text(about + trade * (plan.ranks > 1), **columns).followed_by(count, [verdict])
    scene.steps, scene.poster, scene.focus = count + 1, count, np.append(np.arange(count), -1)


def _verdict(plan: ShardPlan, exchanges: Sequence[Exchange]) -> str:
    shard = f"Each shard has {words.count(plan.share, 'element')}."
    if not exchanges:
        return f"{shard} In a step, each rank sends {words.size(plan.sent_bytes)}."
    calls = Counter(each.collective for each in exchanges if each.rank == exchanges[0].rank)
    total, ranks = sum(each.sent for each in exchanges), len({each.rank for each in exchanges})
    return (
        f"{shard} In {words.listing([words.count(n, name) for name, n in calls.items()])},"
        f" {words.count(ranks, 'rank')} sent {words.size(total)} in all."
    )

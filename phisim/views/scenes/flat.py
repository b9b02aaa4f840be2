"""A flat buffer, the arrays that lie in it, and those that have left."""

from typing import Any

from phisim._support import words
from phisim.analysis.flatness import FlatBuffer, nbytes_of, start_of
from phisim.views import palette
from phisim.views.scene import MARGIN, WIDTH, Axis, Scene
from phisim.views.text import Lookup, Text

VIEW = "Flat buffer"
_MOST_LEFT = 5


def flat_scene(flat: FlatBuffer) -> Scene:
    members, size = flat.members, flat.members[0].holder_size
    summary = f"{words.count(len(members), 'array')} in it, {len(flat.left):,} outside"
    shown = flat.left[:_MOST_LEFT]
    scene = Scene(VIEW, summary, summary, height=142 + 76 * bool(shown))
    scene.heading(MARGIN, 13, f"One buffer of {words.size(size)} on {members[0].place}")
    box = (MARGIN + 8, 30, WIDTH - 2 * MARGIN - 16, 54)
    panel = scene.panel(box, (0, size), (0, 1), "x", Axis("offset", "bytes"))
    panel.marks("box", 0, 0, size, 1, palette.WELL)

    names = [str(each.name) for each in members]
    starts, sizes = list(map(start_of, members)), list(map(nbytes_of, members))
    columns = {"name": Lookup(names, range(len(names))), "size": sizes, "start": starts}
    text = {
        "label": Text("{name}\n{size:size}", **columns),
        "hover": Text("{name}\n{size:size} from byte {start}", **columns),
    }
    panel.marks("box", starts, 0, sizes, 1, list(map(palette.color_of, names)), **text)
    for group, each in enumerate(flat.left):
        if each.name in flat.vacated:
            slot = (flat.vacated[each.name], 0.02, nbytes_of(each), 0.96)
            about: dict[str, Any] = {
                "label": f"{each.name}\nhas left",
                "hover": f"The slot of {each.name}",
            }
            panel.mark("dashed", *slot, palette.BAD, weight=2, group=group, **about)

    if shown:
        more = len(flat.left) - len(shown)
        scene.heading(MARGIN, 128, "In other buffers" + f", with {more:,} more" * bool(more))
    for group, each in enumerate(shown):
        label = f"{each.name}\n{words.size(nbytes_of(each))} on {each.place}"
        place = (MARGIN + 8 + 184 * group, 142, 174, 44, palette.color_of(each.name))
        scene.page.mark("box", *place, label=label, hover=label, group=group)
    entries = [("array", "box", palette.BLUE), ("padding, or unused", "box", palette.WELL)]
    scene.legend(entries + [("empty slot", "dashed", palette.BAD)] * bool(flat.vacated))
    scene.tell([flat.verdict()])
    return scene

"""Scenes as one compressed block of bytes, which is all that the player is given.

The block is a 4-byte length, that much JSON, and then the arrays that the JSON refers to.
"""

import json
from collections.abc import Hashable, Sequence
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np

from phisim._support import collector
from phisim._support.words import printable
from phisim._support.workers import workers
from phisim.dtypes import Array
from phisim.views import deflate, palette
from phisim.views.code.follow import MOST_STOPS, Code
from phisim.views.scene import COLUMNS, NARROW, WIDTH, Layer, Panel, Ranking, Scene, Section, Stacks
from phisim.views.stored_columns import Stored, store
from phisim.views.text import Lookup, Text, Via

_SHORT = 64  # A column up to this length is simply a JSON list.
_LONG = 2**14  # A longer one is worth a thread.
_FEWEST_STOPS = 120  # Following code is slow, so the scenes of one view share MOST_STOPS.


@collector.paused()
def pack(scenes: Sequence[Scene], **opening: Any) -> bytes:
    """`opening` says how the player starts: at which scene, and so on."""
    with_code = sum(scene.code is not None for scene in scenes)
    # NumPy and zlib let go of the interpreter, so long columns are stored while the rest goes on.
    with workers(8) as threads:
        packer = _Packer(threads, max(MOST_STOPS // max(with_code, 1), _FEWEST_STOPS))
        header = _header(packer, scenes, opening)
        text = json.dumps(header, separators=(",", ":"), allow_nan=False, default=packer.finish)
        start = len(text).to_bytes(4, "little") + text.encode()
        pieces = threads.map(deflate.piece, [start, b"".join(packer.short_columns)])
        return b"".join([*pieces, *packer.long_columns, deflate.END])


def _header(packer: "_Packer", scenes: Sequence[Scene], opening: dict[str, Any]) -> dict[str, Any]:
    return {
        **opening,
        "width": WIDTH,
        "narrow": NARROW,
        "themes": palette.THEMES,
        "roles": {
            name.lower(): getattr(palette, name)
            for name in ("PAPER", "INK", "MUTED", "RULE", "WELL", "ACCENT", "GOOD", "BAD")
        },
        "labelOn": palette.LABEL_ON,
        "scenes": [packer.scene(scene) for scene in scenes],
        "strings": packer.strings,
        "listings": packer.listings,
    }


def _stored_and_deflated(array: Array) -> tuple[Stored, bytes]:
    stored = store(array)
    return stored, b"".join(map(deflate.piece, stored.planes))


def _floats(numbers: Sequence[float]) -> list[float]:
    return list(map(float, numbers))


class _Packer:
    def __init__(self, threads: Executor, stops_a_scene: int) -> None:
        self.threads, self.stops_a_scene = threads, stops_a_scene
        self.listings: dict[str, Any] = {}
        # Their bytes, and where those start. Long ones follow the short ones, already deflated.
        self.short_columns: dict[bytes, int] = {}
        self.long_columns: dict[bytes, int] = {}
        self.strings: list[Any] = []  # Lists of strings, their shorter forms, and stacks.
        self.length = 0
        # By id, so that what several layers share is sent once. The entry keeps that id in use.
        self._seen: dict[int, tuple[object, Any]] = {}
        # By content, since the calls of a trace have much in common.
        self._equal: dict[Hashable, Any] = {}

    def scene(self, scene: Scene) -> dict[str, Any]:
        panels = [(panel, panel.layers()) for panel in (*scene.panels, scene.page)]
        layers = [layer for _, its_layers in panels for layer in its_layers]
        return {
            "view": scene.view,
            "title": printable(scene.title),
            "height": scene.height,
            "steps": scene.steps,
            "poster": int(scene.poster),
            "captions": self.text(scene.captions),
            "focus": self.column(scene.focus),
            "moments": self.column(np.asarray(scene.moments)) if len(scene.moments) else None,
            "events": self.column(np.asarray(scene.events)) if len(scene.events) else None,
            "source": printable(scene.source),
            "landmarks": [
                {"step": int(step), "kind": kind, "label": printable(label)}
                for step, kind, label in scene.landmarks
            ],
            "sections": [
                {"box": _floats(box), "columns": list(map(_floats, columns)), "taller": taller}
                for box, columns, taller in scene.sections or [Section(scene.page.box)]
            ],
            "legend": [entry._asdict() for entry in scene.true_legend(layers)],
            "notes": [(printable(text), color) for text, color in scene.notes],
            "panels": [self.panel(panel, its_layers) for panel, its_layers in panels],
            "code": scene.code and self.code(scene.code(self.stops_a_scene)),
            "ranking": scene.ranking and self.ranking(scene.ranking, layers),
            "links": [
                [layers.index(link.source), layers.index(link.target), link.lane]
                for link in scene.links
                if link.source.count and link.target.count
            ],
        }

    def ranking(self, ranking: Ranking, layers: list[Layer]) -> dict[str, Any]:
        layer, by, row = ranking
        return {"layer": layers.index(layer), "by": self.column(by), "row": self.text(row)}

    def stacks(self, stacks: Stacks) -> dict[str, Any]:
        if id(stacks) not in self._seen:
            self._seen[id(stacks)] = (stacks, len(self.strings))
            self.strings.append(stacks.lists)
        return {
            "frames": self.table(stacks.frames),
            "python": stacks.python,
            "lists": self._seen[id(stacks)][1],
            "which": self.column(stacks.which),
        }

    def code(self, code: Code) -> dict[str, Any]:
        self.listings[code.file] = code.listing
        return {
            "file": code.file,
            "main": code.main.__name__,
            "notes": [code.note_at(step) for step in range(len(code.steps) + 1)],
            "steps": [[stop._asdict() for stop in stops] for stops in code.steps],
        }

    def panel(self, panel: Panel, layers: list[Layer]) -> dict[str, Any]:
        return {
            "box": _floats(panel.box),
            "home": _floats((*panel.x_range, *panel.y_range)),
            "zoom": panel.zoom,
            "xAxis": panel.x_axis and panel.x_axis._asdict(),
            "yAxis": panel.y_axis and panel.y_axis._asdict(),
            "layers": [self.layer(layer) for layer in layers],
        }

    def layer(self, layer: Layer) -> dict[str, Any]:
        return {
            **layer.style._asdict(),
            "count": layer.count,
            "columns": {name: self.column(getattr(layer, name)) for name in COLUMNS},
            "label": layer.label and self.label(layer.label),
            "hover": layer.hover and self.text(layer.hover),
            **({"stacks": self.stacks(layer.stacks)} if layer.stacks else {}),
        }

    def label(self, text: Text) -> dict[str, Any]:
        packed: dict[str, Any] = self.text(text) | {"forms": text.forms}
        for name, forms in text.shorter.items():
            if forms and id(forms) not in self._seen:
                self._seen[id(forms)] = (forms, len(self.strings))
                self.strings.append({k: list(map(printable, each)) for k, each in forms.items()})
            packed["columns"][name]["shorter"] = self._seen[id(forms)][1] if forms else None
        return packed

    def text(self, text: Text) -> dict[str, Any]:
        return {
            "templates": text.templates,
            "which": self.column(text.which),
            "columns": {
                name: {
                    "strings": self.table(column.strings),
                    "values": self.column(column.positions),
                }
                if isinstance(column, Lookup)
                else {"values": self.column(column)}
                for name, column in text.columns.items()
            },
            "tail": text.tail and [text.tail[0], self.table(text.tail[1])],
        }

    def table(self, strings: Sequence[str]) -> Any:
        if id(strings) not in self._seen:
            number = self._equal.setdefault(tuple(strings), len(self.strings))
            self._seen[id(strings)] = (strings, number)
            if number == len(self.strings):
                self.strings.append(list(map(printable, strings)))
        return self._seen[id(strings)][1]

    def column(self, column: Any) -> Any:
        if isinstance(column, range):
            fits_int32 = max(abs(column.start), abs(column.stop)) < 2**31
            line = {"starts": [0], "firsts": [column.start], "slopes": [column.step]}
            return {"length": len(column), "fitsInt32": fits_int32, **line}
        if isinstance(column, Via):
            return {"of": self.column(column.values), "via": self.column(column.positions)}
        if id(column) not in self._seen:
            self._seen[id(column)] = (column, self._array(np.asarray(column)))
        return self._seen[id(column)][1]

    def _array(self, array: Any) -> Any:
        if array.dtype.kind == "b":
            array = array.astype(np.uint8)
        if array.size <= _SHORT:
            return array.tolist()
        if array.size > _LONG:
            return self.threads.submit(_stored_and_deflated, array)
        key = array.dtype, array.tobytes()
        if key not in self._equal:
            stored = store(array)
            self._equal[key] = self._placed(stored, b"".join(stored.planes), self.short_columns)
        return self._equal[key]

    def finish(self, long_column: Future[tuple[Stored, bytes]]) -> Any:
        """Call only once all the short columns are in place."""
        return self._placed(*long_column.result(), self.long_columns)

    def _placed(self, stored: Stored, content: bytes, among: dict[bytes, int]) -> Any:
        if not stored.planes:
            return stored.form
        if content not in among:
            among[content] = self.length
            self.length += sum(map(len, stored.planes))
        return stored.form | {"at": among[content]}

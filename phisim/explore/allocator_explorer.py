"""The allocator explorer. It keeps the actions so far, and replays them on a fresh device."""

from collections.abc import Callable
from string import ascii_lowercase
from types import SimpleNamespace
from typing import Any

import numpy as np

from phisim._support.arguments import integer
from phisim.dtypes import Array
from phisim.errors import ResourceExhausted
from phisim.explore import explorer as controls
from phisim.explore.explorer import MOST_ELEMENTS, Explorer
from phisim.memory.device import device
from phisim.ops.create import tensor
from phisim.tensors.dense import DenseTensor
from phisim.trace.recorder import record
from phisim.validation import validate
from phisim.views.choose import view_of

_OPENING = (
    ("allocate", "a", 300),
    ("allocate", "b", 700),
    ("allocate", "c", 200),
    ("free", "b", False),
)


class AllocatorExplorer(Explorer):
    title = "Memory"

    def make_controls(self) -> dict[str, Any]:
        self.script: list[tuple[str, str, Any]] = list(_OPENING)
        return {
            "capacity": controls.number("capacity", 4096, step=1024),
            "chunk_size": controls.number("chunk size", 2048, step=512),
            "nbytes": controls.number("bytes to allocate", 400, step=100),
            "to_free": controls.choice("to free", "a  "),
            "side_stream": controls.switch("a side stream uses the one to free", False),
        }

    def actions(self) -> dict[str, Callable[[], object]]:
        def value(name: str) -> Any:
            return self.controls[name].value

        return {
            "Allocate": lambda: self.script.append(
                ("allocate", self._next_name(), value("nbytes"))
            ),
            "Free": lambda: self.script.append(("free", value("to_free"), value("side_stream"))),
            "Synchronize": lambda: self.script.append(("synchronize", "", None)),
            "Release idle chunks": lambda: self.script.append(("release", "", None)),
            "Undo": lambda: self.script and self.script.pop(),
            "Clear": self.script.clear,
        }

    def _next_name(self) -> str:
        lap, letter = divmod(sum(action == "allocate" for action, _, _ in self.script), 26)
        return ascii_lowercase[letter] + str(lap or "")

    def run(self, settings: SimpleNamespace) -> object:
        capacity = integer(
            settings.capacity, "In this explorer, the capacity", 0, 64 * MOST_ELEMENTS
        )
        dev = device("sim", capacity, settings.chunk_size)
        side_stream = dev.stream()
        live: dict[str, DenseTensor] = {}
        expected: dict[str, Array] = {}
        failure = None
        with record(values=False) as trace:
            dev.pool.release()  # So that even an empty script shows the pool.
            for number, (action, name, detail) in enumerate(self.script):
                failure = None
                if action == "allocate":
                    nbytes = self._checked_size(number, detail)
                    expected[name] = np.random.default_rng(number).integers(
                        0, 256, nbytes, np.uint8
                    )
                    try:
                        live[name] = tensor(expected[name], dev, name)
                    except ResourceExhausted as error:
                        failure = str(error)
                elif action == "free" and name in live:
                    if detail:
                        live[name].holder.record_stream(side_stream)  # type: ignore[union-attr]
                    del live[name]
                elif action == "synchronize":
                    dev.synchronize()
                elif action == "release":
                    dev.pool.release()

        self.view = view_of(trace, "memory")
        for scene in self.view.scenes:
            scene.poster = scene.steps - 1
        chosen, self.controls["to_free"].options = settings.to_free, list(live)
        self.controls["to_free"].value = chosen if chosen in live else next(iter(live), None)
        if failure:
            raise ResourceExhausted(failure)
        if not live:
            return "No tensor is alive, so there is nothing to compare."
        return validate(live, {name: expected[name] for name in live}, exact=True)

    def _checked_size(self, number: int, nbytes: int) -> int:
        if not 0 <= nbytes <= 64 * MOST_ELEMENTS:
            del self.script[number]  # Or every later replay would stop here too.
        return integer(nbytes, "In this explorer, the size", 0, 64 * MOST_ELEMENTS)

"""The coalescing explorer."""

from string import ascii_lowercase
from types import SimpleNamespace
from typing import Any

import numpy as np

from phisim._support.arguments import integer
from phisim.explore import explorer as controls
from phisim.explore.explorer import MOST_ELEMENTS, Explorer, typed_integers
from phisim.memory.device import device
from phisim.ops.coalesce import coalesce
from phisim.ops.continuity import check_memory_continue
from phisim.ops.create import tensor
from phisim.trace.events import ContinuityCheck
from phisim.trace.recorder import record
from phisim.validation import validate
from phisim.views.choose import view_of


class CoalescingExplorer(Explorer):
    title = "Coalescing"

    def make_controls(self) -> dict[str, Any]:
        return {
            "lengths": controls.text("lengths", "24, 100, 6", width=160),
            "dtype": controls.choice("dtype", "float32", "float16", "float64"),
            "place": controls.choice("place", *controls.places("cpu", "xpu")),
            "reallocate": controls.choice("then reallocate", "nothing", "a", "b", "c"),
            "pack_align": controls.number("pack to a multiple of (0 for the default)", 0, step=32),
            "check_align": controls.number("check for a multiple of", 0, step=32),
        }

    def run(self, settings: SimpleNamespace) -> object:
        lengths = typed_integers(settings.lengths, "The lengths", len(ascii_lowercase))
        for alignment in (settings.pack_align, settings.check_align):
            integer(alignment, "In this explorer, an alignment", 0, MOST_ELEMENTS)
        rng, dev = np.random.default_rng(0), device(settings.place)
        arrays = [
            rng.normal(size=integer(n, "A length", 0, MOST_ELEMENTS)).astype(settings.dtype)
            for n in lengths
        ]
        xs = [
            tensor(array, dev, name) for array, name in zip(arrays, ascii_lowercase, strict=False)
        ]
        with record() as trace:
            coalesce(xs, rebind=True, align_size=settings.pack_align)
            try:
                for x in xs:
                    if x.name == settings.reallocate:
                        x.share_data_with(tensor(x, dev, x.name))
                flat = check_memory_continue(xs, settings.check_align)
            finally:
                self.view = view_of(trace, "coalescing")
                # A check that fails is the news. Otherwise the packing is.
                self.view.first = int(
                    any(check.failed_at is not None for check in trace.of(ContinuityCheck))
                )

        elements = flat.numpy()
        starts = [(x.address - flat.address) // x.dtype.itemsize for x in xs]
        found = [elements[start : start + n] for start, n in zip(starts, lengths, strict=True)]
        return validate(found, arrays, exact=True)

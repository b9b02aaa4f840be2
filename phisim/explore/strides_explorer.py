"""The stride explorer."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from phisim._support.arguments import integer
from phisim.errors import OutOfRange
from phisim.explore import explorer as controls
from phisim.explore.explorer import MOST_ELEMENTS, Explorer, typed_integers
from phisim.memory.device import device
from phisim.ops.copying import copy
from phisim.ops.create import tensor
from phisim.trace.recorder import record
from phisim.validation import validate
from phisim.views.choose import view_of


class StridesExplorer(Explorer):
    title = "Stride walk"

    def make_controls(self) -> dict[str, Any]:
        return {
            "shape": controls.text("shape", "3, 4"),
            "src_strides": controls.text("source strides", "8, 1"),
            "src_start": controls.number("source start", 2),
            "dst_strides": controls.text("destination strides", "4, 1"),
            "buffer": controls.number("buffer length", 32, step=8),
            "dtype": controls.choice("dtype", "float32", "int16", "float64", "complex128"),
            "strategy": controls.choice("strategy", "rows", "merged", "tiled"),
            "place": controls.choice("place", *controls.places("cpu")),
        }

    def run(self, settings: SimpleNamespace) -> object:
        shape = typed_integers(settings.shape, "The shape", 20)
        integer(math.prod(shape), "In this explorer, the number of elements", high=MOST_ELEMENTS)
        length = integer(settings.buffer, "The buffer length", 1, MOST_ELEMENTS)
        source, expected = (
            np.arange(length).astype(settings.dtype),
            np.full(length, -1, settings.dtype),
        )
        dev, itemsize = device(settings.place), source.itemsize
        src, dst = tensor(source, dev, "src"), tensor(expected, dev, "dst")

        src_strides = typed_integers(settings.src_strides, "The source strides", 20)
        dst_strides = typed_integers(settings.dst_strides, "The destination strides", 20)
        src_view = src.as_strided(shape, src_strides, settings.src_start * itemsize)
        dst_view = dst.as_strided(shape, dst_strides)
        src_view.name, dst_view.name = "src", "dst"
        for view in (src_view, dst_view):
            # A pool pads its blocks, so the holder may have room that the buffer does not.
            if (end := (view.offset + view.meta.high) // itemsize) > length:
                raise OutOfRange(f"{view.label} reaches element {end - 1} of a buffer of {length}.")
        with record() as trace:
            copy(dst_view, src_view, settings.strategy)
        self.view = view_of(trace, "walk")

        # NumPy makes the same copy by fancy indexing. The bytes around it are compared too.
        indices = np.indices(shape).reshape(len(shape), math.prod(shape)).T
        reads, writes = (
            indices @ np.array(strides, np.int64) for strides in (src_strides, dst_strides)
        )
        expected[writes] = source[settings.src_start + reads]
        return f"{validate(dst, expected, exact=True)} That is the whole destination buffer."

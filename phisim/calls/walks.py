"""The path of every call that moves bytes: dispatch, run the walks, record them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from phisim import executors
from phisim.calls.lists import TensorList
from phisim.dispatch.built_ins import decide_built_in
from phisim.dispatch.decide import commit
from phisim.dispatch.flags import current_flags
from phisim.dtypes import Array
from phisim.mechanisms.dense_tensor import calc_strides
from phisim.memory.device import Device
from phisim.plans.decision import Decision
from phisim.plans.geometry import Shape
from phisim.plans.walk import Walk, make_walk
from phisim.tensors import unwritten
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, Region, meta_of
from phisim.trace import events, recorder

# Compiling takes a second. Stepwise, a copy below these limits takes a few milliseconds at most.
_SMALL_BYTES, _SMALL_RUNS, _SMALL_WALKS, _FEW_RUNS = 2**20, 2**13, 64, 16


class Walks:
    """Those of one call. A caller that keeps this is spared dispatching and compiling again."""

    def __init__(self, walks: Iterable[Walk] = ()) -> None:
        self.each = tuple(walks)
        self._prepared: dict[tuple[Any, ...], tuple[Decision, executors.Copy]] = {}

    def prepared(self, kernel: str, dst: Meta, src: Meta) -> tuple[Decision, executors.Copy]:
        key = kernel, dst, src, current_flags()
        if key not in self._prepared:
            arguments, suits = (("dst", dst.traits), ("src", src.traits)), self._suits(dst, src)
            decision = decide_built_in(kernel, arguments, suits, current_flags())
            copy = executors.prepare_copy(str(decision.executor), self.each, dst.place, src.place)
            self._prepared[key] = decision, copy
        return self._prepared[key]

    def _suits(self, dst: Meta, src: Meta) -> str:
        nbytes, runs = sum(walk.nbytes for walk in self.each), sum(map(len, self.each))
        if nbytes >= _SMALL_BYTES or runs >= _SMALL_RUNS or len(self.each) >= _SMALL_WALKS:
            return "numba"
        # A simulated device is there to be watched, and so is Paddle's own walk.
        is_watched = not dst.place == src.place == "cpu" or self.each[0].strategy == "rows"
        return "stepwise" if is_watched or runs <= _FEW_RUNS * len(self.each) else "numpy"


def run_walks(
    kernel: str,
    walks: Walks,
    dst: Any,
    dst_region: Region,
    sources: Sequence[Any],
    src_addresses: executors.Addresses,
    src_meta: Meta,
    note: str = "",
) -> None:
    """One walk from each source. Its offsets count from the source's address and from dst's."""
    decision, copy = walks.prepared(kernel, dst_region.meta, src_meta)
    commit(decision)
    if not recorder.active:
        return copy.run(dst_region.address, src_addresses)
    look = unwritten.info_with_values if recorder.wants_values() else DenseTensor.info
    distinct = {id(source): source for source in sources}
    info_of = {key: look(as_dense(source, "src")) for key, source in distinct.items()}
    copy.run(dst_region.address, src_addresses)
    infos, how = tuple([info_of[id(source)] for source in sources]), copy.execution()
    return recorder.emit(
        events.Copy, walks.each, as_dense(dst, "dst").info(), infos, how.backend, note, how
    )


@lru_cache(maxsize=4096)
def walk_between(dst: Meta, src: Meta, strategy: str = "auto") -> Walks:
    on_gpu = dst.is_on_gpu and src.is_on_gpu
    return Walks([make_walk(dst.shape, src.strides, dst.strides, dst.itemsize, strategy, on_gpu)])


def transfer(
    kernel: str, dst: Any, to: Region, src: Any, start: Region, note: str = "", how: str = "auto"
) -> None:
    """Copy between two regions that are known to match and not to overlap."""
    walks = walk_between(to.meta, start.meta, how)
    run_walks(kernel, walks, dst, to, (src,), (start.address,), start.meta, note)
    unwritten.mark(to, unwritten.is_written(start))


def fill_region(dst: Any, region: Region, element: Array) -> None:
    shape = region.meta.shape
    everywhere = meta_of(shape, (0,) * len(shape), region.meta.dtype, "cpu")
    transfer("fill", dst, region, element, Region(element.ctypes.data, everywhere, element))


def gather(
    kernel: str, walks: Walks, dst: DenseTensor, sources: TensorList, padding: Walks
) -> None:
    """Write all of `dst`: a walk from each source, and zeros along the walks for padding."""
    region = dst.region()
    run_walks(kernel, walks, dst, region, sources.items, sources.addresses, sources.metas[0])
    if padding.each:
        zero, count = np.zeros((), dst.dtype), len(padding.each)
        zeros = (
            [zero] * count,
            [zero.ctypes.data] * count,
            meta_of((), (), region.meta.dtype, "cpu"),
        )
        run_walks("fill", padding, dst, region, *zeros, "This zeroes the padding.")
    unwritten.mark(region, sources.is_written())


def allocate(
    shape: Shape, dtype: str, device: Device, name: str | None, lod: Any = (), **tags: Any
) -> DenseTensor:
    meta = meta_of(shape, calc_strides(shape), dtype, device.name, **tags)
    holder = device.allocate(meta.nbytes, name)
    tensor = DenseTensor.of(holder, 0, meta, name, lod=lod)
    tensor._region = Region(holder.address, tensor.meta, holder)  # Fresh memory needs no checking.
    tensor._report("new")
    return tensor


def contiguous_copy(
    x: DenseTensor, name: str | None, note: str = "", device: Device | None = None
) -> DenseTensor:
    """With the same layout tag and LoD, and by default on the same device."""
    region, device = x.region(), device or x._allocated_holder().place
    tags = {"layout": x.layout, "use_gpudnn": x.use_gpudnn}
    result = allocate(region.meta.shape, region.meta.dtype, device, name, x._lod, **tags)
    transfer("contiguous", result, result.region(), x, region, note)
    return result

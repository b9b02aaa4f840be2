"""The path of every call that moves bytes: dispatch, run the walks, record them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from phisim import executors
from phisim._support.hashed_tuple import HashedTuple
from phisim.calls.lists import TensorList
from phisim.dispatch.built_ins import decide_built_in
from phisim.dispatch.decide import commit
from phisim.dispatch.flags import Flags, current_flags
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

Walks = HashedTuple[Walk]  # Those of one call.
# Compiling takes a second. Stepwise, a copy below these limits takes a few milliseconds at most.
_SMALL_BYTES, _SMALL_RUNS, _SMALL_WALKS, _FEW_RUNS = 2**20, 2**13, 64, 16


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
    decision, copy = _prepare(kernel, walks, dst_region.meta, src_meta, current_flags())
    commit(decision)
    if not recorder.active:
        return copy.run(dst_region.address, src_addresses)
    look = unwritten.info_with_values if recorder.wants_values() else DenseTensor.info
    distinct = {id(source): source for source in sources}
    info_of = {key: look(as_dense(source, "src")) for key, source in distinct.items()}
    copy.run(dst_region.address, src_addresses)
    infos, how = tuple([info_of[id(source)] for source in sources]), copy.execution()
    return recorder.emit(
        events.Copy, walks, as_dense(dst, "dst").info(), infos, how.backend, note, how
    )


@lru_cache(maxsize=1024)
def _prepare(
    kernel: str, walks: Walks, dst: Meta, src: Meta, flags: Flags
) -> tuple[Decision, executors.Copy]:
    nbytes, runs = sum(walk.nbytes for walk in walks), sum(map(len, walks))
    if nbytes >= _SMALL_BYTES or runs >= _SMALL_RUNS or len(walks) >= _SMALL_WALKS:
        suits = "numba"
    elif dst.place == src.place == "cpu" and walks[0].strategy != "rows":
        suits = "numpy" if runs > _FEW_RUNS * len(walks) else "stepwise"
    else:  # A simulated device is there to be watched, and so is Paddle's own walk.
        suits = "stepwise"
    decision = decide_built_in(kernel, (("dst", dst.traits), ("src", src.traits)), suits, flags)
    return decision, executors.prepare_copy(str(decision.executor), walks, dst.place, src.place)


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
    if padding:
        zero, count = np.zeros((), dst.dtype), len(padding)
        zeros = (
            [zero] * count,
            [zero.ctypes.data] * count,
            meta_of((), (), region.meta.dtype, "cpu"),
        )
        run_walks("fill", padding, dst, region, *zeros, "This zeroes the padding.")
    unwritten.mark(region, sources.is_written())


def allocate(
    shape: Shape, dtype: str, device: Device, name: str | None, lod: Any = ()
) -> DenseTensor:
    return allocate_as(meta_of(shape, calc_strides(shape), dtype, device.name), device, name, lod)


def allocate_as(meta: Meta, device: Device, name: str | None, lod: Any) -> DenseTensor:
    holder = device.allocate(meta.nbytes, name)
    tensor = DenseTensor.of(holder, 0, meta, name, lod=lod)
    tensor._region = Region(holder.address, tensor.meta, holder)  # Fresh memory needs no checking.
    tensor._report("new")
    return tensor


def contiguous_copy(
    x: DenseTensor, name: str | None, note: str = "", device: Device | None = None
) -> DenseTensor:
    """With the same layout tag and LoD, and by default on the same device."""
    region = x.region()
    meta = region.meta.contiguous(region.meta.shape)
    result = allocate_as(meta, device or x._allocated_holder().place, name, x._lod)
    transfer("contiguous", result, result.region(), x, region, note)
    return result

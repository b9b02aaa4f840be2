"""The path of every call that moves bytes: dispatch, run the walks, record them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from phisim import executors
from phisim.calls.lists import TensorList
from phisim.calls.route import Route, calls_before_compiling
from phisim.dispatch.built_ins import decide_built_in
from phisim.dispatch.flags import Flags, current_flags
from phisim.dtypes import Array
from phisim.memory.device import Device
from phisim.memory.raw import address_of
from phisim.plans.decision import Decision
from phisim.plans.walk import Walk, make_walk
from phisim.tensors import unwritten
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, Region, dense_meta
from phisim.trace import events, recorder

# Compiling takes a second. Stepwise, a copy below these limits takes a few milliseconds at most.
_SMALL_BYTES, _SMALL_RUNS, _SMALL_WALKS, _FEW_RUNS = 2**20, 2**13, 64, 16
type CopyRoute = Route[tuple[Walk, ...], executors.Copy]


class Walks:
    """Those of one call. A caller that keeps this is spared dispatching and compiling again."""

    def __init__(self, walks: Iterable[Walk] = ()) -> None:
        self.each = tuple(walks)
        self._routes: dict[tuple[Any, ...], CopyRoute] = {}

    def route(self, kernel: str, dst: Meta, src: Meta) -> CopyRoute:
        key = kernel, dst, src, current_flags()
        return self._routes.get(key) or self._routes.setdefault(key, _route(self.each, *key))


def _route(walks: tuple[Walk, ...], kernel: str, dst: Meta, src: Meta, flags: Flags) -> CopyRoute:
    def decide(suits: str) -> Decision:
        return decide_built_in(kernel, (("dst", dst.traits), ("src", src.traits)), suits, flags)

    def prepare(decision: Decision) -> executors.Copy:
        return executors.prepare_copy(str(decision.executor), walks, dst.place, src.place)

    nbytes, runs = sum(walk.nbytes for walk in walks), sum(map(len, walks))
    if nbytes >= _SMALL_BYTES:
        return Route(walks, decide, prepare, "numba")
    # A simulated device is there to be watched, and so is Paddle's own walk.
    if not dst.place == src.place == "cpu" or walks[0].strategy == "rows":
        is_small = runs < _SMALL_RUNS and len(walks) < _SMALL_WALKS
        return Route(walks, decide, prepare, "stepwise" if is_small else "numba")
    suits = "stepwise" if runs <= _FEW_RUNS else "numpy"
    return Route(walks, decide, prepare, suits, calls_before_compiling(nbytes, len(walks)))


@lru_cache(maxsize=4096)
def route_between(kernel: str, dst: Meta, src: Meta, strategy: str, flags: Flags) -> CopyRoute:
    on_gpu = dst.is_on_gpu and src.is_on_gpu
    walk = make_walk(dst.shape, src.strides, dst.strides, dst.itemsize, strategy, on_gpu)
    return _route((walk,), kernel, dst, src, flags)


def run_walks(
    route: CopyRoute,
    dst: Any,
    dst_address: int,
    sources: Sequence[Any],
    src_addresses: executors.Addresses,
    note: str = "",
) -> None:
    """One walk from each source. Its offsets count from the source's address and from dst's."""
    copy = route.take()
    if not recorder.active:
        return copy.run(dst_address, src_addresses)
    look = unwritten.info_with_values if recorder.wants_values() else DenseTensor.info
    distinct = {id(source): source for source in sources}
    info_of = {key: look(as_dense(source, "src")) for key, source in distinct.items()}
    copy.run(dst_address, src_addresses)
    infos, how = tuple([info_of[id(source)] for source in sources]), copy.execution()
    return recorder.emit(
        events.Copy, route.plan, as_dense(dst, "dst").info(), infos, how.backend, note, how
    )


def transfer(
    kernel: str, dst: Any, to: Region, src: Any, start: Region, note: str = "", how: str = "auto"
) -> None:
    """Copy between two regions that are known to match and not to overlap."""
    route = route_between(kernel, to.meta, start.meta, how, current_flags())
    run_walks(route, dst, to.address, (src,), (start.address,), note)
    unwritten.pass_on(start, to)


def fill_region(dst: Any, region: Region, element: Array) -> None:
    route = route_between("fill", region.meta, region.meta.broadcast, "auto", current_flags())
    run_walks(route, dst, region.address, (element,), (address_of(element),))
    unwritten.mark(region, True)


def gather(
    kernel: str, walks: Walks, dst: DenseTensor, sources: TensorList, padding: Walks | None = None
) -> None:
    """Write all of `dst`: a walk from each source, and zeros along the walks for padding."""
    region = dst.region()
    route = walks.route(kernel, region.meta, sources.metas[0])
    run_walks(route, dst, region.address, sources.items, sources.addresses)
    if padding and (count := len(padding.each)):
        zero = np.zeros((), dst.dtype)
        route = padding.route("fill", region.meta, dense_meta((), region.meta.dtype, "cpu"))
        zeros = [zero] * count, [address_of(zero)] * count
        run_walks(route, dst, region.address, *zeros, "This zeroes the padding.")
    unwritten.mark(region, sources.is_written())


def allocate(meta: Meta, device: Device, name: str | None, lod: Any = ()) -> DenseTensor:
    """A tensor in fresh memory. `meta` is contiguous."""
    holder = device.pool._lend(device, meta.nbytes, name) or device.allocate(meta.nbytes, name)
    tensor = DenseTensor.of(holder, 0, meta, name, None, lod)
    tensor._region = Region(holder._address, tensor._meta, holder)  # It needs no checking.
    if recorder.active:
        tensor._report("new")
    return tensor


def contiguous_copy(
    x: DenseTensor, name: str | None, note: str = "", device: Device | None = None
) -> DenseTensor:
    """With the same layout tag and LoD, and by default on the same device."""
    region = x.region()
    result = allocate(region.meta.of_a_copy, device or x._allocated_holder().place, name, x._lod)
    transfer("contiguous", result, result.region(), x, region, note)
    return result

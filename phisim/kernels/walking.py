"""The kernel under everything that moves bytes: dispatch, run the walks, record them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from phisim import backends, dtypes
from phisim.backends.base import Addresses
from phisim.dispatch.decide import built_in
from phisim.dispatch.registry import register_built_in
from phisim.kernels.lists import TensorList
from phisim.plans.walk import Walk, Walks, make_walk
from phisim.tensors import values
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form, Region, form_of
from phisim.trace import events, recorder

KERNELS = ("strided_copy", "strided_memcpy", "contiguous", "fill", "concat", "coalesce_tensor")
# Every device must be able to copy, or nothing on it could fall back to the CPU.
EVERY_BACKEND = ("CPU", "GPU", "XPU", "IPU", "CUSTOM")


@register_built_in(KERNELS, EVERY_BACKEND, dtypes.STORABLE, moves_data=True)
def _walk_kernel(
    forms: tuple[Form, Form], walks: tuple[Walk, ...], dst: int, sources: Addresses
) -> str:
    backend = backends.for_walks(forms[0].place, forms[1].place, walks)
    backend.copy(walks, dst, sources)
    return backend.name


def run_walk(
    kernel: str,
    walk: Walk,
    dst: Any,
    dst_region: Region,
    src: Any,
    src_region: Region,
    note: str = "",
) -> None:
    """Run a walk that writes all of `dst_region`. The regions start at the walk's origins."""
    forms, addresses = (dst_region[1], src_region[1]), (src_region[0] - walk.src_origin,)
    _run(kernel, forms, (walk,), dst, dst_region[0] - walk.dst_origin, (src,), addresses, note)
    values.mark(dst_region, values.is_written(src_region))


def run_walks(
    kernel: str, walks: Walks, dst: DenseTensor, sources: TensorList, padding: Walks | None = None
) -> None:
    """Fill `dst` with a walk from each source, and with zeros along the walks for padding."""
    address, form, _ = region = dst.region()
    _run(
        kernel, (form, sources.forms[0]), walks, dst, address, sources.items, sources.addresses, ""
    )
    if padding:
        zero, count = np.zeros((), dst.dtype), len(padding)
        forms, addresses = (form, form_of((), (), form.dtype, "cpu")), [zero.ctypes.data] * count
        _run(
            "fill",
            forms,
            padding,
            dst,
            address,
            [zero] * count,
            addresses,
            "This zeroes the padding.",
        )
    values.mark(region, sources.is_written())


def _run(
    kernel: str,
    forms: tuple[Form, Form],
    walks: tuple[Walk, ...],
    dst: Any,
    dst_address: int,
    sources: Sequence[Any],
    addresses: Addresses,
    note: str,
) -> None:
    _, function = built_in(kernel, ("dst", "src"), forms)
    if not recorder.active:
        function(forms, walks, dst_address, addresses)
        return
    look = values.with_values if recorder.wants_values() else DenseTensor.info
    distinct = {id(source): source for source in sources}
    info_of = {key: look(as_dense(source, "src")) for key, source in distinct.items()}
    infos = tuple(map(info_of.__getitem__, map(id, sources)))
    backend = function(forms, walks, dst_address, addresses)
    recorder.emit(events.Copy, walks, as_dense(dst, "dst").info(), infos, backend, note)


@lru_cache(maxsize=4096)
def walk_between(dst: Form, src: Form, strategy: str = "auto") -> Walk:
    return make_walk(
        dst.shape, src.strides, dst.strides, dst.itemsize, strategy, dst.is_on_gpu and src.is_on_gpu
    )


def write_back(original: DenseTensor, result: DenseTensor) -> None:
    """A kernel worked on a copy, so what it wrote must go back."""
    transfer("strided_copy", original, original.region(), result, result.region(), "Written back.")


def transfer(
    kernel: str, dst: Any, dst_region: Region, src: Any, src_region: Region, note: str = ""
) -> None:
    """Copy between tensors that are known to match and not to overlap."""
    walk = walk_between(dst_region[1], src_region[1])
    run_walk(kernel, walk, dst, dst_region, src, src_region, note)

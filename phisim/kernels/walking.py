"""The kernel under everything that moves bytes: dispatch, run the walks, record them."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from phisim import backends, dtypes
from phisim.dispatch.decide import built_in
from phisim.dispatch.registry import register_built_in
from phisim.plans.walk import Walk, make_walk
from phisim.tensors import values
from phisim.tensors.adapters import as_dense
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form, Region
from phisim.trace import events, recorder

KERNELS = ("strided_copy", "strided_memcpy", "contiguous", "fill", "concat", "coalesce_tensor")
# Every device must be able to copy, or nothing on it could fall back to the CPU.
EVERY_BACKEND = ("CPU", "GPU", "XPU", "IPU", "CUSTOM")


@register_built_in(KERNELS, EVERY_BACKEND, dtypes.ALL, moves_data=True)
def _walk_kernel(place: str, walks: tuple[Walk, ...], dst: int, sources: Sequence[int]) -> str:
    backend = backends.choose(place)
    backend.copy(walks, dst, sources)
    return backend.name


def run_walks(
    kernel: str,
    walks: tuple[Walk, ...],
    dst: Any,
    dst_region: Region,
    sources: Sequence[Any],
    source_regions: Sequence[Region],
    note: str = "",
    origins: tuple[int, int] = (0, 0),
) -> None:
    """Run one walk from each source. Together they must write all of `dst_region`.

    `origins` is how far into their tensors the source and destination regions start.
    """
    decision, function = built_in(kernel, ("dst", "src"), (dst_region[1], source_regions[0][1]))
    arguments = (
        walks,
        dst_region[0] - origins[1],
        [region[0] - origins[0] for region in source_regions],
    )
    if not recorder.active:
        function(decision.context, *arguments)
    else:
        look = values.with_values if recorder.wants_values() else DenseTensor.info
        infos = tuple([look(as_dense(source, "src")) for source in sources])
        backend = function(decision.context, *arguments)
        recorder.emit(events.Copy, walks, as_dense(dst, "dst").info(), infos, backend, note)
    values.mark(dst_region, all(map(values.is_written, source_regions)))


@lru_cache(maxsize=4096)
def walk_between(dst: Form, src: Form, strategy: str = "auto") -> Walk:
    return make_walk(dst.shape, src.strides, dst.strides, dst.itemsize, strategy)


def transfer(
    kernel: str, dst: Any, dst_region: Region, src: Any, src_region: Region, note: str = ""
) -> None:
    """Copy between tensors that are known to match and not to overlap."""
    walk = walk_between(dst_region[1], src_region[1])
    run_walks(kernel, (walk,), dst, dst_region, (src,), (src_region,), note)

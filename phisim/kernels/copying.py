"""Copies between any two layouts."""

import numbers
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from phisim import dtypes
from phisim.arguments import brief, integer, one_of
from phisim.dtypes import Array
from phisim.errors import InvalidArgument, OutOfRange
from phisim.kernels import checks
from phisim.kernels.create import allocate
from phisim.kernels.walking import run_walk, transfer, walk_between
from phisim.memory.device import as_device
from phisim.plans.geometry import checked_shape, checked_strides
from phisim.plans.walk import STRATEGIES, make_walk
from phisim.tensors.adapters import adapter_for, as_dense
from phisim.tensors.adapters.base import Adapter
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form, Region, form_of, regions_overlap


def copy(dst: Any, src: Any, strategy: str = "auto") -> None:
    """Copy `src` into `dst`: any layouts and places, but the same shape and dtype.

    If they overlap, the result is as if `src` had been read first. See `ps.plan_copy` for the
    strategies "rows", "merged" and "tiled".

    >>> x = ps.tensor([0, 1, 2, 3])
    >>> ps.copy(x[1:], x[:-1])
    >>> x.numpy(), x.version
    (array([0, 0, 1, 2]), 1)
    """
    dst_adapter = adapter_for(dst, "dst")
    dst_region, src_region = dst_adapter.region(dst), adapter_for(src, "src").region(src)
    dst_form, src_form = dst_region[1], src_region[1]
    if not _can_copy(dst_form, src_form):
        checks.require_writable(dst, "dst", dst_form)
        raise InvalidArgument(
            f"copy neither broadcasts nor converts, but {checks.describe(dst, 'dst')} is {dst_form}"
            f" and {checks.describe(src, 'src')} is {src_form}."
        )
    one_of(strategy, "strategy", STRATEGIES)

    note = ""
    if regions_overlap(dst_region, src_region):
        if checks.is_same_view(dst_region, src_region):
            return dst_adapter.note_writes((dst,))
        note = "The source overlaps the destination, so it goes through a temporary."
        src = gathered(as_dense(src, "src"), "temporary", note)
        src_region = src.region()
    walk = walk_between(dst_form, src_region[1], strategy)
    return _write(
        dst_adapter, dst, run_walk, "strided_copy", walk, dst, dst_region, src, src_region, note
    )


def _write(adapter: Adapter, dst: Any, action: Callable[..., None], *arguments: Any) -> None:
    """Run the action and raise dst's version, also if Ctrl-C stops it part of the way through."""
    try:
        action(*arguments)
        adapter.note_writes((dst,))
    except KeyboardInterrupt:
        adapter.note_writes((dst,))
        raise


@lru_cache(maxsize=4096)
def _can_copy(dst: Form, src: Form) -> bool:
    return dst.shape == src.shape and dst.dtype == src.dtype and not checks.why_not_writable(dst)


def contiguous(x: Any) -> DenseTensor:
    """`x` with row-major strides. Its elements are copied only if they are not in that order.

    >>> x = ps.empty((2, 3))
    >>> ps.contiguous(x) is x, ps.contiguous(x.T).strides
    (True, (2, 1))
    """
    source = as_dense(x, "x")
    form = source.region()[1]
    if not form.is_row_major:
        return gathered(source, source.name and f"contiguous({source.name})")
    return source if source.is_contiguous else source.as_strided(form.shape, form.dense_strides)


def gathered(x: DenseTensor, name: str | None, note: str = "", place: Any = None) -> DenseTensor:
    """A contiguous copy, with the same layout tag and LoD."""
    region, meta = x.region(), x.meta
    tags = {"layout": meta.layout, "use_gpudnn": meta.use_gpudnn, "lod": meta.lod}
    result = allocate(region[1].shape, meta.dtype, as_device(place or x.place), name, **tags)
    transfer("contiguous", result, result.region(), x, region, note)
    return result


def fill(dst: Any, value: Any) -> None:
    """Set every element to `value`. It is a copy from a source whose strides are all 0.

    >>> x = ps.tensor([1, 2, 3])
    >>> ps.fill(x[::2], 0)
    >>> x.numpy()
    array([0, 2, 0])
    """
    adapter = adapter_for(dst, "dst")
    region = adapter.region(dst)
    checks.require_writable(dst, "dst", region[1])
    _write(adapter, dst, fill_region, dst, region, as_element(value, region[1].dtype))


def fill_region(dst: Any, region: Region, element: Array) -> None:
    form = region[1]
    everywhere = form_of(form.shape, (0,) * len(form.shape), form.dtype, "cpu")
    transfer("fill", dst, region, element, (element.ctypes.data, everywhere, element))


def as_element(value: Any, dtype: str) -> Array:
    """The number as one element of `dtype`. Fractions are cut off, as a C cast does."""
    number = (
        value.item() if isinstance(value, np.generic | np.ndarray) and not value.ndim else value
    )
    try:
        if isinstance(number, numbers.Number):
            with np.errstate(over="ignore"):
                return np.array(number, dtypes.named(dtype))
    except (TypeError, ValueError, OverflowError):
        pass
    raise InvalidArgument(f"{brief(value)} is not a number that {dtype} can hold.")


def strided_memcpy(
    dst: Any,
    src: Any,
    box: Any,
    src_strides: Any,
    dst_strides: Any,
    src_start: int = 0,
    dst_start: int = 0,
) -> None:
    """Paddle's StridedMemcpy: copy a box between two flat buffers, one memcpy for each row.

    Strides and starts count elements. The tensors' own shapes play no part.

    >>> src, dst = np.arange(12), np.zeros(4, np.int64)
    >>> ps.strided_memcpy(dst, src, box=(2, 2), src_strides=(4, 1), dst_strides=(2, 1), src_start=5)
    >>> dst
    array([ 5,  6,  9, 10])
    """
    box = checked_shape(box, "box")
    dst_box, dst_origin = _box_in(dst, "dst", box, dst_strides, dst_start)
    src_box, src_origin = _box_in(src, "src", box, src_strides, src_start)
    dst_form, src_form = dst_box[1], src_box[1]
    if dst_form.dtype != src_form.dtype:
        raise InvalidArgument(
            f"{checks.describe(dst, 'dst')} is {dst_form.dtype} but {checks.describe(src, 'src')} "
            f"is {src_form.dtype}, and a memcpy does not convert."
        )
    checks.require_writable(dst, "dst", dst_form)
    if regions_overlap(dst_box, src_box) and not checks.is_same_view(dst_box, src_box):
        raise InvalidArgument("The two boxes overlap, which a memcpy does not allow. Use ps.copy.")

    walk = make_walk(box, src_form.strides, dst_form.strides, dst_form.itemsize, "rows")
    note = ""
    if box and len(walk.loops) == len(box):
        note = (
            "Paddle never reads the innermost strides and takes them to be 1, so it would copy "
            "other elements. phisim follows them, one element at a time."
        )
    walk = walk.starting_at(src_origin, dst_origin)
    _write(
        adapter_for(dst, "dst"),
        dst,
        run_walk,
        "strided_memcpy",
        walk,
        dst,
        dst_box,
        src,
        src_box,
        note,
    )


def _box_in(buffer: Any, role: str, box: Any, strides: Any, start: Any) -> tuple[Region, int]:
    """The box as a view of the buffer, and the byte of the buffer at which it starts."""
    address, whole, keeper = adapter_for(buffer, role).region(buffer)
    if not whole.is_row_major:
        raise InvalidArgument(
            f"strided_memcpy takes flat buffers, but {checks.describe(buffer, role)} has strides "
            f"{whole.strides}. To copy between views, use ps.copy."
        )
    strides = checked_strides(strides, box, f"{role}_strides")
    origin = integer(start, f"{role}_start", -(2**50), 2**50) * whole.itemsize
    form = form_of(box, strides, whole.dtype, whole.place, whole.read_only)
    if origin + form.low < 0 or origin + form.high > whole.nbytes:
        first, end = ((origin + edge) // whole.itemsize for edge in (form.low, form.high))
        raise OutOfRange(
            f"Box {box} with strides {strides} reaches elements {first:,} to {end - 1:,} of "
            f"{checks.describe(buffer, role)}, which has {whole.numel:,}."
        )
    return (address + origin, form, keeper), origin

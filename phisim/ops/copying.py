"""Copies between any two layouts."""

import numbers
from functools import lru_cache
from typing import Any

import numpy as np

from phisim import dtypes
from phisim._support.arguments import brief, integer, one_of
from phisim.calls.lists import describe, require_writable
from phisim.calls.walks import Walks, allocate, contiguous_copy, fill_region, run_walks, transfer
from phisim.dtypes import Array
from phisim.errors import Error, InvalidArgument, OutOfRange
from phisim.memory.device import as_device
from phisim.memory.holder import Holder
from phisim.plans.geometry import checked_shape, checked_strides
from phisim.plans.walk import STRATEGIES, make_walk
from phisim.tensors import unwritten
from phisim.tensors.adapters import adapter_for, as_dense
from phisim.tensors.adapters.base import Adapter
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Region, meta_of


def copy(dst: Any, src: Any, strategy: str = "auto") -> None:
    """Copy `src` into `dst`: any layouts and places, but the same shape and dtype.

    If they overlap, the result is as if `src` had been read first. See `ps.plan_copy` for the
    strategies "rows", "merged" and "tiled".

    >>> x = ps.tensor([0, 1, 2, 3])
    >>> ps.copy(x[1:], x[:-1])
    >>> x.numpy(), x.version
    (array([0, 0, 1, 2]), 1)
    """
    adapter = adapter_for(dst, "dst")
    to, start = adapter.region(dst), adapter_for(src, "src").region(src)
    require_writable(to.meta, "dst", dst)
    if to.meta.shape != start.meta.shape or to.meta.dtype != start.meta.dtype:
        raise InvalidArgument(
            f"copy neither broadcasts nor converts, but {describe(dst, 'dst')} is {to.meta}"
            f" and {describe(src, 'src')} is {start.meta}."
        )
    one_of(strategy, "strategy", STRATEGIES)

    note = ""
    if to.overlaps(start):
        if to.is_same_view(start):
            return adapter.note_write(dst)
        note = "The source overlaps the destination, so it goes through a temporary."
        src = contiguous_copy(as_dense(src, "src"), "temporary", note)
        start = src.region()
    try:
        transfer("strided_copy", dst, to, src, start, note, strategy)
        return adapter.note_write(dst)
    except BaseException as error:
        _note_if_stopped(error, adapter, dst)
        raise


def _note_if_stopped(error: BaseException, adapter: Adapter, dst: Any) -> None:
    """A signal may stop a copy part of the way through. An Error comes before any write."""
    if not isinstance(error, Error):
        adapter.note_write(dst)


def contiguous(x: Any) -> DenseTensor:
    """`x` with row-major strides. Its elements are copied only if they are not in that order.

    >>> x = ps.empty((2, 3))
    >>> ps.contiguous(x) is x, ps.contiguous(x.T).strides
    (True, (2, 1))
    """
    if not isinstance(x, DenseTensor):
        region = adapter_for(x, "x").region(x)
        if not (region.meta.is_row_major or isinstance(region.owner, Holder)):
            # Another library's array is only read, so there is no need to wrap it.
            result = allocate(region.meta.of_a_copy, as_device(region.meta.place), None)
            transfer("contiguous", result, result.region(), x, region)
            return result
    source = as_dense(x, "x")
    meta = source.region().meta
    if not meta.is_row_major:
        return contiguous_copy(source, source.name and f"contiguous({source.name})")
    return source if source.is_contiguous else source.as_strided(meta.shape, meta.dense_strides)


def fill(dst: Any, value: Any) -> None:
    """Set every element to `value`. It is a copy from a source whose strides are all 0.

    >>> x = ps.tensor([1, 2, 3])
    >>> ps.fill(x[::2], 0)
    >>> x.numpy()
    array([0, 2, 0])
    """
    adapter = adapter_for(dst, "dst")
    region = adapter.region(dst)
    require_writable(region.meta, "dst", dst)
    element = as_element(value, region.meta.dtype)
    try:
        fill_region(dst, region, element)
        adapter.note_write(dst)
    except BaseException as error:
        _note_if_stopped(error, adapter, dst)
        raise


def as_element(value: Any, dtype: str) -> Array:
    """The number as one element of `dtype`. Fractions are cut off, as a C cast does."""
    if type(value) is int or type(value) is float:
        return _kept_element(value, value or repr(value), dtype)  # 0.0 and -0.0 are equal keys.
    return _element(value, dtype)


@lru_cache(maxsize=64, typed=True)
def _kept_element(value: float, _: object, dtype: str) -> Array:
    return _element(value, dtype)


def _element(value: Any, dtype: str) -> Array:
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
    dst_meta, src_meta = dst_box.meta, src_box.meta
    if dst_meta.dtype != src_meta.dtype:
        raise InvalidArgument(
            f"{describe(dst, 'dst')} is {dst_meta.dtype} but {describe(src, 'src')} "
            f"is {src_meta.dtype}, and a memcpy does not convert."
        )
    require_writable(dst_meta, "dst", dst)
    if dst_box.overlaps(src_box) and not dst_box.is_same_view(src_box):
        raise InvalidArgument("The two boxes overlap, which a memcpy does not allow. Use ps.copy.")

    walk = make_walk(box, src_meta.strides, dst_meta.strides, dst_meta.itemsize, "rows")
    note = ""
    if box and len(walk.loops) == len(box):
        note = (
            "Paddle never reads the innermost strides and takes them to be 1, so it would copy "
            "other elements. phisim follows them, one element at a time."
        )
    walks = Walks([walk.starting_at(src_origin, dst_origin)])
    route, to = walks.route("strided_memcpy", dst_meta, src_meta), dst_box.address - dst_origin
    adapter = adapter_for(dst, "dst")
    try:
        run_walks(route, dst, to, (src,), (src_box.address - src_origin,), note)
        adapter.note_write(dst)
    except BaseException as error:
        _note_if_stopped(error, adapter, dst)
        raise
    unwritten.pass_on(src_box, dst_box)


def _box_in(buffer: Any, role: str, box: Any, strides: Any, start: Any) -> tuple[Region, int]:
    """The box as a view of the buffer, and the byte of the buffer at which it starts."""
    address, whole, owner = adapter_for(buffer, role).region(buffer)
    if not whole.is_row_major:
        raise InvalidArgument(
            f"strided_memcpy takes flat buffers, but {describe(buffer, role)} has strides "
            f"{whole.strides}. To copy between views, use ps.copy."
        )
    strides = checked_strides(strides, box, f"{role}_strides")
    origin = integer(start, f"{role}_start", -(2**50), 2**50) * whole.itemsize
    meta = meta_of(box, strides, whole.dtype, whole.place, whole.read_only)
    if origin + meta.low < 0 or origin + meta.high > whole.nbytes:
        first, end = ((origin + edge) // whole.itemsize for edge in (meta.low, meta.high))
        raise OutOfRange(
            f"Box {box} with strides {strides} reaches elements {first:,} to {end - 1:,} of "
            f"{describe(buffer, role)}, which has {whole.numel:,}."
        )
    return Region(address + origin, meta, owner), origin

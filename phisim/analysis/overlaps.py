"""Which bytes of a buffer a tensor reaches, and which it has in common with another."""

import math
import sys

import numpy as np

from phisim.dtypes import Array
from phisim.mechanisms.dense_tensor import reach
from phisim.plans.geometry import is_dense
from phisim.plans.walk import make_walk
from phisim.tensors.meta import Region, meta_of
from phisim.trace.events import TensorInfo

_FEW_RUNS = 256
_NONE = np.zeros((0, 2), np.int64)


def byte_ranges(tensor: TensorInfo) -> tuple[Array, bool]:
    """Rows of (start, end) in the holder, and whether they are exact or span gaps."""
    shape, strides = tensor.shape, tensor.strides
    if shape is None or strides is None or min(shape, default=1) <= 0:
        return _NONE, True
    span = tensor.offset + np.array([reach(shape, strides, tensor.itemsize)])
    shape = tuple(n if stride else 1 for n, stride in zip(shape, strides, strict=True))
    if is_dense(shape, strides):
        return span, True
    run = make_walk(shape, strides, strides, tensor.itemsize, "merged")
    if len(run) > _FEW_RUNS:
        return span, False
    starts = np.unique(tensor.offset + run.runs()[:, 0])
    return _merged(np.stack([starts, starts + run.run_bytes], axis=1)), True


def _merged(ranges: Array) -> Array:
    """Ranges of one length, in order, with those that touch made one."""
    is_first = np.concatenate([[True], ranges[1:, 0] > ranges[:-1, 1]])
    return np.stack([ranges[is_first, 0], ranges[np.roll(is_first, -1), 1]], axis=1)


def as_region(tensor: TensorInfo) -> Region:
    """As raw bytes at a made-up address, which serve as well, since none is read."""
    meta = meta_of(tensor.shape or (), tensor.strides or (), f"V{tensor.itemsize}", "cpu")
    return Region(sys.maxsize // 4 + 1 + tensor.offset, meta, None)


def shared_ranges(a: TensorInfo, b: TensorInfo, most_cells: int = 0) -> tuple[Array, bool]:
    """The bytes of their holder that both reach, and whether those are exact or span gaps.

    Large tensors with gaps are exact only if a map of their bytes takes at most `most_cells`.
    """
    (first, first_is_exact), (second, second_is_exact) = byte_ranges(a), byte_ranges(b)
    starts = np.maximum(first[:, None, 0], second[None, :, 0]).ravel()
    ends = np.minimum(first[:, None, 1], second[None, :, 1]).ravel()
    found = np.stack([starts, ends], axis=1)[starts < ends]
    if not len(found) or (first_is_exact and second_is_exact):
        return found, True
    if not as_region(a).overlaps(as_region(b)):
        return _NONE, True
    start, end = int(min(first[0, 0], second[0, 0])), int(max(first[-1, 1], second[-1, 1]))
    grain = math.gcd(a.itemsize, b.itemsize, a.offset - b.offset)
    if max((end - start) // grain, _visits(a), _visits(b)) > most_cells:
        return found, False
    # One cell spare at each end, so that every range has two edges.
    maps = np.zeros((2, (end - start) // grain + 2), bool)
    for painted, tensor in zip(maps, (a, b), strict=True):
        as_region(tensor).meta.cells_in(painted[1:], tensor.offset - start, grain)[...] = True
    both = np.logical_and(maps[0], maps[1], out=maps[0])
    return start + grain * np.flatnonzero(both[1:] != both[:-1]).reshape(-1, 2), True


def _visits(tensor: TensorInfo) -> int:
    return math.prod(n for n, s in zip(tensor.shape or (), tensor.strides or (), strict=True) if s)

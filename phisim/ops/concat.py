"""Joining tensors along an axis."""

from functools import lru_cache
from typing import Any

from phisim._support.arguments import integer, optional_name
from phisim.calls.lists import TensorList
from phisim.calls.walks import Walks, allocate, gather
from phisim.errors import InvalidArgument
from phisim.mechanisms.dense_tensor import calc_strides
from phisim.plans.geometry import checked_axis, checked_shape
from phisim.plans.walk import make_walk, plan_copy_with_axis
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, Metas, dense_meta


def concat(xs: Any, axis: int = 0, name: str | None = None) -> DenseTensor:
    """A new tensor with the inputs one after another along `axis`.

    >>> ps.concat([np.zeros((2, 1)), np.ones((2, 2))], axis=1).numpy()
    array([[0., 1., 1.],
           [0., 1., 1.]])
    """
    inputs = TensorList.of(xs, "xs")
    if not inputs.metas:
        raise InvalidArgument("concat needs at least one tensor.")
    inputs.require_uniform()
    meta, walks = _plan(inputs.metas, integer(axis, "axis"))
    result = allocate(meta, inputs.device(), optional_name(name))
    gather("concat", walks, result, inputs)
    return result


@lru_cache(maxsize=64)
def _plan(metas: Metas, axis: int) -> tuple[Meta, Walks]:
    first = metas[0].shape
    axis = checked_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for i, meta in enumerate(metas):
        others = meta.shape[:axis], meta.shape[axis + 1 :]
        if len(meta.shape) != len(first) or others != (before, after):
            raise InvalidArgument(
                f"Only axis {axis} may differ, but xs[{i}] has shape {meta.shape} and xs[0] has"
                f" {first}."
            )
    shape = checked_shape((*before, sum(meta.shape[axis] for meta in metas), *after))
    strides, itemsize = calc_strides(shape), metas[0].itemsize

    walk_for = {
        meta: (
            plan_copy_with_axis(meta.shape, shape, axis, itemsize)
            if meta.is_row_major
            else make_walk(meta.shape, meta.strides, strides, itemsize, "auto", meta.is_on_gpu)
        )
        for meta in set(metas)
    }
    walks, position = [], 0
    for meta in metas:
        walks.append(walk_for[meta].starting_at(0, position * strides[axis] * itemsize))
        position += meta.shape[axis]
    return dense_meta(shape, metas[0].dtype, metas[0].place), Walks(walks)

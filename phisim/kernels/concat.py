"""Joining tensors along an axis."""

from functools import lru_cache
from typing import Any

from phisim.arguments import integer, optional_name
from phisim.errors import InvalidArgument
from phisim.hashing import interned
from phisim.kernels.create import allocate
from phisim.kernels.lists import TensorList
from phisim.kernels.walking import run_walks
from phisim.plans.geometry import Shape, calc_strides, checked_axis, checked_shape
from phisim.plans.walk import Walks, make_walk, plan_copy_with_axis
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form


def concat(xs: Any, axis: int = 0, name: str | None = None) -> DenseTensor:
    """A new tensor with the inputs one after another along `axis`.

    >>> ps.concat([np.zeros((2, 1)), np.ones((2, 2))], axis=1).numpy()
    array([[0., 1., 1.],
           [0., 1., 1.]])
    """
    inputs = TensorList.of(xs, "xs")
    if not inputs.forms:
        raise InvalidArgument("concat needs at least one tensor.")
    inputs.require_uniform()
    shape, walks = _plan(inputs.forms, integer(axis, "axis"))
    result = allocate(shape, inputs.forms[0].dtype, inputs.device(), optional_name(name))
    run_walks("concat", walks, result, inputs)
    return result


@lru_cache(maxsize=64)
def _plan(forms: tuple[Form, ...], axis: int) -> tuple[Shape, Walks]:
    first = forms[0].shape
    axis = checked_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for i, form in enumerate(forms):
        if len(form.shape) != len(first) or (form.shape[:axis], form.shape[axis + 1 :]) != (
            before,
            after,
        ):
            raise InvalidArgument(
                f"Only axis {axis} may differ, but xs[{i}] has shape {form.shape} and xs[0] has"
                f" {first}."
            )
    shape = checked_shape((*before, sum(form.shape[axis] for form in forms), *after))
    strides, itemsize = calc_strides(shape), forms[0].itemsize

    walk_for = {
        form: (
            plan_copy_with_axis(form.shape, shape, axis, itemsize)
            if form.is_row_major
            else make_walk(form.shape, form.strides, strides, itemsize, "auto", form.is_on_gpu)
        )
        for form in set(forms)
    }
    walks, position = [], 0
    for form in forms:
        walks.append(walk_for[form].starting_at(0, position * strides[axis] * itemsize))
        position += form.shape[axis]
    return shape, interned(tuple(walks))

"""An optimizer's state: for each kind, one fused buffer with a slot per parameter."""

from collections.abc import Sequence

import numpy as np

from phisim import dtypes
from phisim.kernels.copying import as_element, fill_region
from phisim.kernels.create import allocate
from phisim.kernels.lists import Pieces, TensorList
from phisim.plans.geometry import Shape, dense_strides_like
from phisim.plans.packing import plan_packing
from phisim.tensors.form import Form, form_of

_SLOT_ALIGNMENT = 64  # A cache line. A place's own alignment would mostly hold padding.


class Group:
    """The parameters of one dtype, which one kernel can update, and their state."""

    def __init__(
        self, params: TensorList, positions: list[int], state_names: Sequence[str], prefix: str
    ) -> None:
        self.positions = np.array(positions)
        forms = [params.forms[i] for i in positions]
        dtype = dtypes.widened(forms[0].dtype)
        if dtype != forms[0].dtype:
            # A master of 0 rounds to no other weight, so the first step takes the parameter.
            state_names = [*state_names, "master"]

        packing = plan_packing(
            [form.numel for form in forms], dtypes.named(dtype).itemsize, _SLOT_ALIGNMENT
        )
        slots = [form_of(form.shape, _strides_like(form), dtype, form.place) for form in forms]
        self.state: dict[str, Pieces] = {}
        for name in state_names:
            buffer = allocate((packing.numel,), dtype, params.device(), f"{prefix}.{name}")
            fill_region(buffer, buffer.region(), as_element(0, dtype))
            self.state[name] = Pieces.cut(name, buffer, packing.byte_offsets, slots)


def _strides_like(form: Form) -> Shape:
    """Dense strides in the parameter's own memory order, so that a kernel walks both alike."""
    return form.dense_strides if form.is_row_major else dense_strides_like(form.shape, form.strides)


def group_by_dtype(params: TensorList, state_names: Sequence[str], prefix: str) -> list[Group]:
    positions: dict[str, list[int]] = {}
    for i, form in enumerate(params.forms):
        positions.setdefault(form.dtype, []).append(i)
    return [Group(params, each, state_names, prefix) for each in positions.values()]

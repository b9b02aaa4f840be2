"""An optimizer's state: for each kind, fused buffers with a slot for each parameter that trains."""

from collections.abc import Sequence

import numpy as np

from phisim import dtypes
from phisim.calls.lists import TensorList
from phisim.calls.walks import allocate, fill_region
from phisim.dtypes import Array
from phisim.ops.copying import as_element
from phisim.plans.geometry import Shape, dense_strides_like
from phisim.plans.packing import plan_packing
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, meta_of

_SLOT_ALIGNMENT = 64  # A cache line. A place's own alignment would mostly hold padding.


class State:
    """Each parameter's step count and its tensors, such as "m" and "v".

    A tensor is made, full of zeros, when it is first asked for. So a frozen parameter costs
    nothing, and those that start training together share one buffer.
    """

    def __init__(self, params: TensorList, prefix: str) -> None:
        self.steps = np.zeros(len(params.metas), np.int64)
        self.tensors: list[dict[str, DenseTensor]] = [{} for _ in params.metas]
        self._metas, self._device, self._prefix = params.metas, params.device(), prefix
        self._last_lists: dict[tuple[str, str], tuple[bytes, TensorList]] = {}

    def list_for(self, name: str, positions: Array) -> TensorList:
        """One kind of state, for some parameters of one dtype."""
        key = name, self._metas[positions[0]].dtype
        # Step after step asks for the same list, and thousands of tensors take time to gather.
        if key not in self._last_lists or self._last_lists[key][0] != positions.tobytes():
            self._allocate(name, [i for i in positions.tolist() if name not in self.tensors[i]])
            tensors = TensorList.of([self.tensors[i][name] for i in positions.tolist()], name)
            self._last_lists[key] = positions.tobytes(), tensors
        return self._last_lists[key][1]

    def keep_only(self, names: Sequence[Sequence[str]]) -> None:
        """Forget each parameter's other tensors."""
        self._last_lists.clear()
        self.tensors = [
            {name: tensors[name] for name in kept}
            for tensors, kept in zip(self.tensors, names, strict=True)
        ]

    def _allocate(self, name: str, positions: list[int]) -> None:
        if not positions:
            return
        metas = [self._metas[i] for i in positions]
        dtype = dtypes.widened(metas[0].dtype)
        lengths = [meta.numel for meta in metas]
        packing = plan_packing(lengths, dtypes.named(dtype).itemsize, _SLOT_ALIGNMENT)
        buffer = allocate((packing.numel,), dtype, self._device, f"{self._prefix}.{name}")
        fill_region(buffer, buffer.region(), as_element(0, dtype))
        for i, meta, offset in zip(positions, metas, packing.byte_offsets, strict=True):
            slot = meta_of(meta.shape, _strides_like(meta), dtype, meta.place)
            self.tensors[i][name] = DenseTensor.of(buffer.holder, offset, slot)


def _strides_like(meta: Meta) -> Shape:
    """Dense strides in the parameter's own memory order, so that a kernel walks both alike."""
    return meta.dense_strides if meta.is_row_major else dense_strides_like(meta.shape, meta.strides)


def by_dtype(metas: Sequence[Meta]) -> list[Array]:
    """The positions of the parameters of each dtype. One kernel can update such a group."""
    positions: dict[str, list[int]] = {}
    for i, meta in enumerate(metas):
        positions.setdefault(meta.dtype, []).append(i)
    return [np.array(each) for each in positions.values()]

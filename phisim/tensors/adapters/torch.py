"""PyTorch tensors. They are read through `data_ptr`, since DLPack refuses Parameters."""

import sys
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

from phisim import dtypes
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.memory.device import as_device
from phisim.memory.gpu_stream import other_libraries
from phisim.memory.holder import Holder
from phisim.plans.geometry import Shape
from phisim.tensors.adapters import torch_lists, torch_structs
from phisim.tensors.adapters.base import (
    Adapter,
    Columns,
    aligned_region,
    as_columns,
    framework_meta,
    packed,
    shared_holder,
)
from phisim.tensors.adapters.watch import watch_on
from phisim.tensors.meta import Meta, Metas, Region


class TorchAdapter(Adapter):
    def region(self, array: Any) -> Region:
        if type(array) not in _plain_types():
            return self._asked(array)
        return torch_structs.if_unchanged(array) or torch_structs.noted(array, self._asked(array))

    def _asked(self, array: Any) -> Region:
        try:
            device = "cpu" if array.is_cpu else array.device
            meta = _meta(array.shape, array.stride(), array.dtype, device)
            storage = array.untyped_storage()
            # A subclass itself may name any device.
            if type(array) not in _plain_types() and storage.device.type == "meta":
                raise RuntimeError("it is a fake tensor, which has only a shape")
            address, start = array.data_ptr(), storage.data_ptr()
        except RuntimeError as error:
            raise InvalidArgument(
                f"This PyTorch tensor has no plain strided memory: {error}"
            ) from None
        if array.is_neg() or (meta.dtype in dtypes.COMPLEX and array.is_conj()):
            raise InvalidArgument(
                "This PyTorch tensor is lazily negated or conjugated, so its memory does not hold "
                "its values. Call resolve_neg() or resolve_conj() on it."
            )
        if not _fits(meta, address, start, storage.nbytes()):
            raise PreconditionNotMet(
                "This PyTorch tensor's storage has been shrunk or freed, or never had any memory."
            )
        return aligned_region(address, meta, storage)

    def columns(self, arrays: list[Any]) -> Columns:
        if not _plain_types().issuperset(map(type, arrays)):
            return super().columns(arrays)  # A subclass may have no memory of its own.
        watch = watch_on("torch", arrays)
        if known := watch.if_unchanged(arrays):
            return known[0], known[1], arrays, ()
        columns = self._all_asked(arrays)
        watch.remember(columns[:2], partial(torch_structs.quick_test, arrays, columns[1]))
        return columns

    def _all_asked(self, arrays: list[Any]) -> Columns:
        seen = torch_lists.watch_on_layouts(arrays)
        if (metas := seen.if_unchanged(arrays)) and (columns := _found_in_memory(arrays, metas)):
            return columns
        columns = as_columns(list(map(self._asked, arrays)))
        seen.remember(columns[1], partial(torch_lists.quick_test, arrays))
        return columns

    def holder(self, array: Any) -> Holder:
        # Views share their base's version counter, so the base is part of a holder's identity.
        root = array if array._base is None else array._base
        storage = array.untyped_storage()
        return shared_holder((id(root), storage._cdata), lambda: _StorageHolder(root, storage))

    def note_writes(self, arrays: Sequence[Any]) -> None:
        _increment_version()(arrays)

    def note_write(self, array: Any) -> None:
        _increment_version()(array)


class _StorageHolder(Holder):
    can_move = True  # `resize_` reallocates a storage in place.

    def __init__(self, root: Any, storage: Any) -> None:
        super().__init__(as_device(_place(storage.device)), 0, 0, storage, read_only=False)
        self._root, self._storage = root, storage

    @property
    def address(self) -> int:
        return int(self._storage.data_ptr())

    @property
    def size(self) -> int:
        return int(self._storage.nbytes())

    def track_up_to(self, end: int) -> None:
        pass  # PyTorch's bytes are the user's own, whatever their number is now.

    def note_write(self) -> None:
        TorchAdapter().note_writes([self._root])

    def pin(self) -> None:
        # PyTorch stops a storage from being resized once NumPy has seen it.
        torch = sys.modules["torch"]
        if self.place == "cpu":
            torch.empty(0, dtype=torch.uint8, device="cpu").set_(self._storage).numpy()


@cache
def _plain_types() -> frozenset[type]:
    return frozenset((sys.modules["torch"].Tensor, sys.modules["torch"].nn.Parameter))


@cache
def _increment_version() -> Any:
    """Without it, autograd would use the new values as if they were the ones that it had saved."""
    return sys.modules["torch"].autograd.graph.increment_version


def _found_in_memory(arrays: list[Any], metas: Metas) -> Columns | None:
    """The layouts have passed before, but memory can move and shrink. None if any is unsound."""
    torch = sys.modules["torch"]
    tensor, storage = torch.Tensor, torch.UntypedStorage
    try:
        storages = list(map(tensor.untyped_storage, arrays))
        starts, sizes = map(storage.data_ptr, storages), map(storage.nbytes, storages)
        where = tuple(map(tensor.data_ptr, arrays)), tuple(starts), tuple(sizes)
    except RuntimeError:
        return None
    addresses = _if_sound(metas, *where)
    return (addresses, metas, storages, ()) if addresses else None


@lru_cache(maxsize=16)
def _if_sound(metas: Metas, addresses: Any, starts: Any, sizes: Any) -> bytes | None:
    """The addresses, if each tensor is aligned and fits its storage."""
    for meta, address, start, size in zip(metas, addresses, starts, sizes, strict=True):
        if address % meta.alignment or not _fits(meta, address, start, size):
            return None
    return packed(addresses)


def _fits(meta: Meta, address: int, start: int, size: int) -> bool:
    """Whether the tensor lies inside a storage that has memory."""
    return not meta.numel or (start != 0 and address + meta.high <= start + size)


def _place(device: Any) -> str:
    if device.type not in ("cpu", "cuda"):
        raise InvalidArgument(f"phisim cannot reach PyTorch tensors on {device.type!r}.")
    if device.type == "cpu":
        return "cpu"
    other_libraries["torch"] = lambda index: (
        sys.modules["torch"].cuda.current_stream(index).cuda_stream
    )
    return as_device(f"gpu:{device.index or 0}").name


@lru_cache(maxsize=2**14)
def _meta(shape: Shape, strides: Shape, dtype: Any, device: Any) -> Meta:
    return framework_meta(shape, strides, dtype, "cpu" if device == "cpu" else _place(device))

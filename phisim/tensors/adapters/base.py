"""What phisim needs to know about a library's arrays."""

import struct
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

from phisim import dtypes
from phisim.errors import InvalidArgument
from phisim.memory.holder import Holder
from phisim.plans.geometry import Shape, checked_shape
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, Metas, Region, meta_of, metas_of

# The regions of a list: their packed addresses, their metas, their owners, and those owners that
# are phisim's own holders.
type Columns = tuple[bytes, Metas, Sequence[object], Collection[Holder]]
# A holder keeps its root buffer alive, so the id in a key cannot be reused while the entry exists.
_holders: WeakValueDictionary[Hashable, Holder] = WeakValueDictionary()


def packed(addresses: Sequence[int]) -> bytes:
    """As int64s, which a kernel can read and a cache can take as its key."""
    return struct.pack(f"{len(addresses)}q", *addresses)


def as_columns(regions: Sequence[Region]) -> Columns:
    owners = [region.owner for region in regions]
    return (
        packed([region.address for region in regions]),
        metas_of(tuple([region.meta for region in regions])),
        owners,
        [owner for owner in owners if isinstance(owner, Holder)],
    )


class Adapter:
    def region(self, array: Any) -> Region:
        """Where the elements are right now. Raises if they cannot safely be used as raw bytes."""
        raise NotImplementedError

    def columns(self, arrays: list[Any]) -> Columns:
        """`region` for a whole list. An adapter may do that faster than one at a time."""
        return as_columns(list(map(self.region, arrays)))

    def holder(self, array: Any) -> Holder:
        """The array's root buffer."""
        raise NotImplementedError

    def note_writes(self, arrays: Sequence[Any]) -> None:
        """Tell the library that the arrays were written behind its back."""

    def note_write(self, array: Any) -> None:
        self.note_writes((array,))

    def wrap(self, array: Any, name: str | None) -> DenseTensor:
        (address, meta, _), holder = self.region(array), self.holder(array)

        def follow(tensor: DenseTensor) -> None:
            """`module.double()`, for one, gives a PyTorch tensor other storage."""
            if self.holder(array) is not tensor._holder:
                now = self.wrap(array, None)
                tensor._set(now._holder, now._offset, now._meta)

        tensor = DenseTensor.of(holder, address - holder.address if meta.numel else 0, meta, name)
        tensor._follow = follow if holder.can_move else None
        return tensor


def aligned_region(address: int, meta: Meta, owner: object) -> Region:
    if address % meta.alignment:
        raise InvalidArgument(f"This array's {meta.dtype} elements are misaligned. Pass a copy.")
    return Region(address, meta, owner)


@lru_cache(maxsize=2**14)
def framework_meta(shape: Shape, strides: Shape, dtype: Any, place: str) -> Meta:
    """PyTorch's and Paddle's dtypes print as "torch.float32" and "paddle.float32"."""
    name = dtypes.checked_name(str(dtype).rpartition(".")[2])
    return meta_of(checked_shape(shape), strides, name, place)


def shared_holder(key: Hashable, make: Callable[[], Holder]) -> Holder:
    """One holder for each root buffer, however often it is wrapped."""
    return _holders.get(key) or _holders.setdefault(key, make())

"""What phisim needs to know about a library's arrays."""

from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from phisim.dtypes import Array
from phisim.memory.holder import Holder
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form, Region
from phisim.tensors.meta import Meta

# A holder keeps its root buffer alive, so the id in a key cannot be reused while the entry exists.
_holders: WeakValueDictionary[Hashable, Holder] = WeakValueDictionary()
_address, _form, _keeper = map(itemgetter, range(3))


class Columns(NamedTuple):
    """The regions of a list, with each part in a column of its own."""

    addresses: Array
    forms: tuple[Form, ...]
    keepers: Sequence[object]


def as_columns(regions: Sequence[Region]) -> Columns:
    addresses = np.fromiter(map(_address, regions), np.int64, len(regions))
    return Columns(addresses, tuple(map(_form, regions)), list(map(_keeper, regions)))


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

    def wrap(self, array: Any, name: str | None) -> DenseTensor:
        return DenseTensor.of(self.meta(array), name)

    def meta(self, array: Any) -> Meta:
        address, form, _ = self.region(array)
        holder = self.holder(array)
        offset = address - holder.address if form.numel else 0
        return Meta(holder, offset, form.shape, form.strides, form.dtype)


class RebindingAdapter(Adapter):
    """For libraries whose tensors can swap their storage, as `module.double()` makes them do."""

    def wrap(self, array: Any, name: str | None) -> DenseTensor:
        def follow(meta: Meta) -> Meta | None:
            return None if self.holder(array) is meta.holder else self.meta(array)

        tensor = super().wrap(array, name)
        tensor._lender = follow
        return tensor


def shared_holder(key: Hashable, make: Callable[[], Holder]) -> Holder:
    """One holder for each root buffer, however often it is wrapped."""
    return _holders.get(key) or _holders.setdefault(key, make())

"""A list of tensors, held as columns so that thousands can be checked at the cost of a few."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, Self

from phisim._support.arguments import brief
from phisim.dtypes import Array
from phisim.errors import Error, InvalidArgument
from phisim.memory.device import Device, as_device
from phisim.memory.holder import Holder
from phisim.tensors import unwritten
from phisim.tensors.adapters import DENSE, adapter_for, adapter_for_type, adapter_of, as_dense
from phisim.tensors.adapters.base import Adapter, Columns, as_columns, packed
from phisim.tensors.dense import DenseTensor
from phisim.tensors.meta import Meta, Region, metas_of

_name = attrgetter("_name")


class TensorList:
    """One list argument of a call, as it is at this moment."""

    given_names: Sequence[str | None] | None = None

    def __init__(
        self, role: str, items: list[Any], columns: Columns, adapter: Adapter | None = None
    ) -> None:
        self.role, self.items = role, items
        self.packed, self.metas, self.owners, self.holders = columns
        self.adapter = adapter  # None if the list mixes libraries.

    @classmethod
    def of(cls, tensors: Any, role: str) -> Self:
        items = as_list(tensors, role)
        if adapter := _adapter_for_all(frozenset(map(type, items))):
            try:
                return cls(role, items, adapter.columns(items), adapter)
            except Error:
                pass  # The slower way, below, says which one it was.
        regions = [region_of(x, f"{role}[{i}]") for i, x in enumerate(items)]
        return cls(role, items, as_columns(regions), adapter)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def addresses(self) -> Sequence[int]:
        return memoryview(self.packed).cast("q")

    @cached_property
    def regions(self) -> list[Region]:
        return list(map(Region, self.addresses, self.metas, self.owners))

    @cached_property
    def names(self) -> tuple[str | None, ...]:
        if self.given_names is not None:
            return tuple(self.given_names)
        if self.adapter is DENSE:
            return tuple(map(_name, self.items))
        if self.adapter:
            return (None,) * len(self.items)
        return tuple([x.name if isinstance(x, DenseTensor) else None for x in self.items])

    def describe(self, position: int) -> str:
        return named(self.names[position], f"{self.role}[{position}]")

    def device(self) -> Device:
        """Where results belong: with the first tensor that has a pool of its own."""
        for holder in self.holders:
            return holder.place
        return as_device(self.metas[0].place)

    def require_uniform(self, parts: tuple[str, ...] = ("place", "dtype")) -> None:
        for part in parts:
            if i := self.metas.first_to_differ[part]:
                raise InvalidArgument(
                    f"Every tensor in {self.role} must have the same {part}, but {self.describe(i)}"
                    f" is {self.metas[i]} and {self.describe(0)} is {self.metas[0]}."
                )

    def require_like(self, first: Self, parts: tuple[str, ...] = ("place", "shape")) -> None:
        """It must agree with `first` in length and, position by position, in `parts`."""
        if self.metas is first.metas:
            return
        if len(self) != len(first):
            raise InvalidArgument(
                f"{first.role} has {len(first)} tensors but {self.role} has {len(self)}."
            )
        for part in parts:
            mine, theirs = self.metas.columns[part], first.metas.columns[part]
            if mine != theirs:
                i = next(i for i in range(len(self)) if mine[i] != theirs[i])
                raise InvalidArgument(
                    f"{self.describe(i)} must have the {part} of {first.describe(i)}, but they are "
                    f"{self.metas[i]} and {first.metas[i]}."
                )

    def require_writable(self) -> None:
        if (i := self.metas.first_not_writable) is not None:
            require_writable(self.metas[i], self.describe(i))

    def take(self, positions: Array) -> Self:
        """Some of the tensors, in order."""
        if len(positions) == len(self.items):
            return self

        def picked(column: Sequence[Any]) -> list[Any]:
            return list(map(column.__getitem__, positions.tolist()))

        metas, owners = metas_of(tuple(picked(self.metas))), picked(self.owners)
        holders = [owner for owner in owners if isinstance(owner, Holder)] if self.holders else ()
        columns = packed(picked(self.addresses)), metas, owners, holders
        part = type(self)(self.role, picked(self.items), columns, self.adapter)
        part.given_names = self.given_names and picked(self.given_names)
        return part

    def tensors(self) -> list[DenseTensor]:
        return [as_dense(x, self.role) for x in self.items]

    def is_written(self) -> bool:
        return not have_leftovers([self]) or all(map(unwritten.is_written, self.regions))

    def mark(self, written: bool) -> None:
        if not written or have_leftovers([self]):
            for region in self.regions:
                unwritten.mark(region, written)


@lru_cache(maxsize=64)
def _adapter_for_all(kinds: frozenset[type]) -> Adapter | None:
    adapters = set(map(adapter_for_type, kinds))
    return adapters.pop() if len(adapters) == 1 else None


def have_leftovers(lists: Sequence[TensorList]) -> bool:
    """Whether any of their holders has bytes that were never written."""
    for each in lists:
        for holder in each.holders:
            if holder.unwritten:
                return True
    return False


def note_writes(lists: Sequence[TensorList]) -> None:
    """Raise the version of every tensor in these lists, once."""
    if len(lists) == 1 and lists[0].adapter:
        return lists[0].adapter.note_writes(lists[0].items)
    by_adapter: dict[Adapter, list[Any]] = {}
    for each in lists:
        if each.adapter:
            by_adapter.setdefault(each.adapter, []).extend(each.items)
        else:
            for x in each.items:
                by_adapter.setdefault(adapter_for(x, each.role), []).append(x)
    for adapter, items in by_adapter.items():
        adapter.note_writes(items)
    return None


def require_writable(meta: Meta, role: str, array: Any = None) -> None:
    if meta.why_not_writable:
        raise InvalidArgument(f"{describe(array, role)} {meta.why_not_writable}")


def region_of(array: Any, role: str) -> Region:
    adapter = adapter_for(array, role)
    try:
        return adapter.region(array)
    except Error as error:
        raise type(error)(f"{role}: {error}") from None


def as_list(tensors: Any, role: str) -> list[Any]:
    if type(tensors) is list:
        return tensors.copy()
    is_one_tensor = adapter_of(tensors) is not None
    if is_one_tensor or isinstance(tensors, str | dict) or not hasattr(tensors, "__iter__"):
        found = "one tensor: put it in a list" if is_one_tensor else brief(tensors)
        raise InvalidArgument(f"{role} must be a list of tensors, not {found}.")
    return list(tensors)


def describe(array: Any, role: str) -> str:
    """How a message refers to an argument: "'w1' (xs[0])", or just "xs[0]"."""
    return named(array.name if isinstance(array, DenseTensor) else None, role)


def named(name: str | None, role: str) -> str:
    return role if name in (None, role) else f"{name!r} ({role})"

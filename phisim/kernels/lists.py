"""Lists of tensors, held as columns so that thousands can be checked at the cost of a few."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any, Self

import numpy as np

from phisim.dtypes import Array
from phisim.errors import Error, InvalidArgument
from phisim.hashing import interned
from phisim.kernels import checks
from phisim.memory.device import Device, as_device
from phisim.memory.holder import Holder
from phisim.plans.geometry import calc_strides, checked_shape
from phisim.tensors import values
from phisim.tensors.adapters import DENSE, adapter_for, adapter_for_type
from phisim.tensors.adapters.base import Adapter, Columns, as_columns
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form, Region, form_of

_name, _unwritten = attrgetter("_name"), attrgetter("unwritten")


class TensorList:
    """One list argument of a call, as it is at this moment."""

    def __init__(
        self, role: str, items: list[Any], columns: Columns, adapter: Adapter | None
    ) -> None:
        self.role = role
        self.items = items
        self.addresses, self.forms, self.keepers = (
            columns.addresses,
            interned(columns.forms),
            columns.keepers,
        )
        self.adapter = adapter  # None if the list mixes libraries.
        self.given_names: Sequence[str | None] | None = None

    @classmethod
    def of(cls, tensors: Any, role: str) -> Self:
        items = checks.as_list(tensors, role)
        adapters = set(map(adapter_for_type, set(map(type, items))))
        adapter = adapters.pop() if len(adapters) == 1 else None
        if adapter:
            try:
                return cls(role, items, adapter.columns(items), adapter)
            except Error:
                pass  # The slower way, below, says which one it was.
        regions = [_region(x, f"{role}[{i}]") for i, x in enumerate(items)]
        return cls(role, items, as_columns(regions), adapter)

    @classmethod
    def of_dims(cls, items: list[Any], role: str, place: Any) -> Self:
        """A list whose memory will not be touched, so that a tensor with no holder may be in it."""
        placed = (x.place for x in items if isinstance(x, DenseTensor) and x.place)
        device = as_device(place or next(placed, "cpu"))
        regions: list[Region] = []
        for i, x in enumerate(items):
            if isinstance(x, DenseTensor) and x.holder is None and x.shape is not None:
                shape = checked_shape(x.shape)
                regions.append(
                    (0, form_of(shape, calc_strides(shape), x.meta.dtype, device.name), None)
                )
            else:
                regions.append(_region(x, f"{role}[{i}]"))
        return cls(role, items, as_columns(regions), None)

    @cached_property
    def regions(self) -> list[Region]:
        return list(zip(self.addresses.tolist(), self.forms, self.keepers, strict=True))

    def names(self) -> tuple[str | None, ...]:
        if self.given_names is not None:
            return tuple(self.given_names)
        if self.adapter is DENSE:
            return tuple(map(_name, self.items))
        return tuple([x.name if isinstance(x, DenseTensor) else None for x in self.items])

    def describe(self, position: int) -> str:
        return checks.named(self._names[position], f"{self.role}[{position}]")

    @cached_property
    def _names(self) -> tuple[str | None, ...]:
        return self.names()

    def device(self) -> Device:
        """Where results belong: with the first tensor that has a pool of its own."""
        if not self._has_holders:
            return as_device(self.forms[0].place)
        return next(keeper.place for keeper in self.keepers if isinstance(keeper, Holder))

    @cached_property
    def _has_holders(self) -> bool:
        if self.adapter is DENSE and self.keepers and isinstance(self.keepers[0], Holder):
            return True
        return any(issubclass(kind, Holder) for kind in set(map(type, self.keepers)))

    def require_uniform(self, parts: tuple[str, ...] = ("place", "dtype")) -> None:
        if odd_one := _first_to_differ(self.forms, parts):
            position, part = odd_one
            raise InvalidArgument(
                f"Every tensor in {self.role} must have the same {part}, but"
                f" {self.describe(position)} is {self.forms[position]} and {self.describe(0)} is"
                f" {self.forms[0]}."
            )

    def require_writable(self) -> None:
        if (position := _first_not_writable(self.forms)) is not None:
            reason = checks.why_not_writable(self.forms[position])
            raise InvalidArgument(f"{self.describe(position)} {reason}")

    def take(self, positions: Array) -> Self:
        """Some of the tensors, in order."""
        if len(positions) == len(self.forms):
            return self

        def picked(column: Sequence[Any]) -> list[Any]:
            return list(map(column.__getitem__, positions.tolist()))

        columns = Columns(
            self.addresses[positions], tuple(picked(self.forms)), picked(self.keepers)
        )
        items = self.items if isinstance(self, Pieces) else picked(self.items)
        part = type(self)(self.role, items, columns, self.adapter)
        part.given_names = self.given_names and picked(self.given_names)
        return part

    def tensors(self) -> list[DenseTensor]:
        return [adapter_for(x, self.role).wrap(x, None) for x in self.items]

    def partly_unwritten(self) -> list[Region]:
        """The tensors whose holders still have leftovers somewhere."""
        if self.adapter is DENSE and not any(map(_unwritten, self.keepers)):
            return []
        if not self._has_holders:
            return []
        return [region for region in self.regions if getattr(region[2], "unwritten", None)]

    def is_written(self) -> bool:
        return all(map(values.is_written, self.partly_unwritten()))

    def mark(self, written: bool) -> None:
        for region in self.partly_unwritten() if written else self.regions:
            values.mark(region, written)


class Pieces(TensorList):
    """Pieces of one flat buffer, which stand for tensors without each being an object."""

    @classmethod
    def cut(
        cls, role: str, buffer: DenseTensor, offsets: Sequence[int], forms: Sequence[Form]
    ) -> Self:
        address, _, holder = buffer.region()
        columns = Columns(
            address + np.array(offsets, np.int64), tuple(forms), [holder] * len(forms)
        )
        return cls(role, [buffer], columns, DENSE)

    def names(self) -> tuple[str | None, ...]:
        return (None,) * len(self.forms)

    def tensors(self) -> list[DenseTensor]:
        (buffer,) = self.items
        return [
            buffer.as_strided(f.shape, f.strides, a - buffer.address) for a, f, _ in self.regions
        ]

    def partly_unwritten(self) -> list[Region]:
        return [] if values.is_written(self.items[0].region()) else self.regions


def note_writes(lists: Sequence[TensorList]) -> None:
    """Raise the version of every tensor in these lists, once."""
    by_adapter: dict[Adapter, list[Any]] = {}
    for each in lists:
        if each.adapter:
            by_adapter.setdefault(each.adapter, []).extend(each.items)
        else:
            for x in each.items:
                by_adapter.setdefault(adapter_for(x, each.role), []).append(x)
    for adapter, items in by_adapter.items():
        adapter.note_writes(items)


def _region(array: Any, role: str) -> Region:
    adapter = adapter_for(array, role)
    try:
        return adapter.region(array)
    except Error as error:
        raise type(error)(f"{role}: {error}") from None


@lru_cache(maxsize=256)
def _first_to_differ(forms: tuple[Form, ...], parts: tuple[str, ...]) -> tuple[int, str] | None:
    for part in parts:
        found = list(map(attrgetter(part), forms))
        if len(set(found)) > 1:
            return next(i for i, value in enumerate(found) if value != found[0]), part
    return None


@lru_cache(maxsize=256)
def _first_not_writable(forms: tuple[Form, ...]) -> int | None:
    return next((i for i, form in enumerate(forms) if checks.why_not_writable(form)), None)

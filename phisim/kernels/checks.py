"""The checks that every kernel makes before it writes anything."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phisim.arguments import brief
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.tensors.adapters import adapter_of
from phisim.tensors.dense import DenseTensor
from phisim.tensors.form import Form, Region, cells_of, regions_overlap

_FEW = 24


def describe(array: Any, role: str) -> str:
    """How a message refers to an argument: "'w1' (xs[0])", or just "xs[0]"."""
    return named(array.name if isinstance(array, DenseTensor) else None, role)


def named(name: str | None, role: str) -> str:
    return role if name in (None, role) else f"{name!r} ({role})"


def as_list(tensors: Any, role: str) -> list[Any]:
    if type(tensors) is list:
        return tensors.copy()
    is_one_tensor = adapter_of(tensors) is not None
    if is_one_tensor or isinstance(tensors, str | dict) or not hasattr(tensors, "__iter__"):
        found = "one tensor: put it in a list" if is_one_tensor else brief(tensors)
        raise InvalidArgument(f"{role} must be a list of tensors, not {found}.")
    return list(tensors)


def why_not_writable(form: Form) -> str | None:
    if form.read_only:
        return "is read-only, so it cannot be written. Pass a writable copy."
    if form.overlaps_itself:
        return (
            f"overlaps itself: with shape {form.shape} and strides {form.strides}, two indices "
            "lead to the same bytes, so it cannot be written."
        )
    return None


def require_writable(array: Any, role: str, form: Form) -> None:
    if reason := why_not_writable(form):
        raise InvalidArgument(f"{describe(array, role)} {reason}")


def is_same_view(first: Region, second: Region) -> bool:
    return first[0] == second[0] and first[1].same_elements_as(second[1])


def first_clash(
    addresses: Array, spans: Array, forms: Sequence[Form], written: Array, ignored: Array
) -> tuple[int, int] | None:
    """Two tensors that share a byte, the first of them written; None if there are none.

    `spans` has a row of lows and a row of highs. Sorting shows in one pass which tensors' spans
    meet at all. Only those get the exact test, which tells interleaving from overlap.
    """
    starts, ends = addresses + spans
    order = np.flatnonzero((ends > starts) & ~ignored)
    order = order[np.argsort(starts[order], kind="stable")]
    apart = starts[order[1:]] >= np.maximum.accumulate(ends[order])[:-1]
    if apart.all():
        return None
    for cluster in np.split(order, np.flatnonzero(apart) + 1):
        if len(cluster) > 1 and written[cluster].any():
            regions: dict[int, Region] = {
                i: (int(addresses[i]), forms[i], None) for i in cluster.tolist()
            }
            writers = [i for i in regions if written[i]]
            for i in writers if len(regions) <= _FEW else _suspects(regions, writers):
                for j, other in regions.items():
                    if i != j and regions_overlap(regions[i], other):
                        return i, j
    return None


def _suspects(regions: dict[int, Region], writers: list[int]) -> list[int]:
    """Paint each tensor's bytes onto a map, which takes linear time where pairs take quadratic."""
    start = min(address + form.low for address, form, _ in regions.values())
    end = max(address + form.high for address, form, _ in regions.values())
    # The map needs only one cell for each group of bytes that no tensor divides.
    grain = int(np.gcd.reduce([n for a, f, _ in regions.values() for n in (a - start, f.itemsize)]))
    painted = np.zeros((end - start) // grain, bool)

    def cells(i: int) -> Array:
        address, form, _ = regions[i]
        return cells_of(painted, address - start, form, grain)

    for i in regions.keys() - set(writers):
        cells(i)[...] = True
    for i in writers:
        if cells(i).any():
            return [i]
        cells(i)[...] = True
    return []

"""Refusing a call in which a written tensor shares bytes with another."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, combinations
from operator import attrgetter

import numpy as np

from phisim.calls.lists import TensorList
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.tensors.meta import Metas, Region

_FEW = 24
_where = attrgetter("packed", "metas")


def require_no_overlap(lists: Sequence[TensorList], written: tuple[int, ...]) -> None:
    """The lists have one length, and `written` counts among them from 0.

    The identical view may stand at the same position in several.
    """
    clash = _clash_in_lists(written, *map(_where, lists))
    if clash is None:
        return
    (list_a, a), (list_b, b) = (divmod(number, len(lists[0])) for number in clash)
    first, second = lists[list_a], lists[list_b]
    if list_a == list_b and first.regions[a].is_same_view(second.regions[b]):
        raise InvalidArgument(
            f"{first.describe(min(a, b))} is listed twice, again as {first.describe(max(a, b))}, "
            "so it would be updated twice. List tied weights once."
        )
    raise InvalidArgument(
        f"{first.describe(a)} is written and overlaps {second.describe(b)}, so the result would "
        "depend on the order of the blocks. Pass a copy of one of them."
    )


@lru_cache(maxsize=16)
def _clash_in_lists(
    written_lists: tuple[int, ...], *where: tuple[bytes, Metas]
) -> tuple[int, int] | None:
    packed, lists = zip(*where, strict=True)
    addresses = np.frombuffer(b"".join(packed), np.int64).reshape(len(lists), -1)
    edges = addresses.ravel() + np.concatenate([metas.spans for metas in lists], axis=1)
    edges.sort()
    if not np.count_nonzero(edges[0, 1:] < edges[1, :-1]):
        return None  # As usual, each span starts only after the one before has ended.
    written, repeated = np.zeros((2, *addresses.shape), bool)
    written[list(written_lists)] = True
    for a, b in combinations(range(len(lists)), 2):
        for i in np.flatnonzero(addresses[a] == addresses[b]).tolist():
            if lists[a][i].same_elements_as(lists[b][i]):
                repeated[b, i] = True
                written[a, i] |= written[b, i]
    return first_clash(addresses.ravel(), lists, written.ravel(), repeated.ravel())


def first_clash(
    addresses: Array, lists: Sequence[Metas], written: Array, ignored: Array
) -> tuple[int, int] | None:
    """Two tensors that share a byte, the first of them written; None if there are none.

    Tensors are numbered through all the lists. Sorting shows in one pass whose spans meet at all.
    Only those get the exact test, which tells interleaving from overlap.
    """
    starts, ends = addresses + np.hstack([metas.spans for metas in lists])
    order = np.flatnonzero((ends > starts) & ~ignored)
    order = order[np.argsort(starts[order], kind="stable")]
    apart = starts[order[1:]] >= np.maximum.accumulate(ends[order])[:-1]
    if apart.all():
        return None
    metas = list(chain(*lists))
    for cluster in np.split(order, np.flatnonzero(apart) + 1):
        if len(cluster) > 1 and written[cluster].any():
            regions = {i: Region(int(addresses[i]), metas[i], None) for i in cluster.tolist()}
            writers = [i for i in regions if written[i]]
            for i in writers if len(regions) <= _FEW else _suspects(regions, writers):
                for j, other in regions.items():
                    if i != j and regions[i].overlaps(other):
                        return i, j
    return None


def _suspects(regions: dict[int, Region], writers: list[int]) -> list[int]:
    """Paint each tensor's bytes onto a map, which takes linear time where pairs take quadratic."""
    start = min(address + meta.low for address, meta, _ in regions.values())
    end = max(address + meta.high for address, meta, _ in regions.values())
    # The map needs only one cell for each group of bytes that no tensor divides.
    grain = int(np.gcd.reduce([n for a, m, _ in regions.values() for n in (a - start, m.itemsize)]))
    painted = np.zeros((end - start) // grain, bool)
    cells = {i: m.cells_in(painted, a - start, grain) for i, (a, m, _) in regions.items()}
    for i in regions.keys() - set(writers):
        cells[i][...] = True
    for i in writers:
        if cells[i].any():
            return [i]
        cells[i][...] = True
    return []

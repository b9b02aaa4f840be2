"""Refusing a multi-tensor call in which a written tensor shares bytes with another."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np

from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.kernels import checks
from phisim.kernels.lists import TensorList
from phisim.tensors.form import Form, spans_of

Forms = tuple[tuple[Form, ...], ...]


def require_no_overlap(lists: Sequence[TensorList], written: Collection[str]) -> None:
    """The lists have one length. The identical view may stand at the same position in several."""
    addresses = b"".join([each.addresses.tobytes() for each in lists])
    is_written = tuple([each.role in written for each in lists])
    clash = _first_clash(addresses, tuple([each.forms for each in lists]), is_written)
    if clash is None:
        return
    (list_a, a), (list_b, b) = (divmod(number, len(lists[0].forms)) for number in clash)
    first, second = lists[list_a], lists[list_b]
    if list_a == list_b and checks.is_same_view(first.regions[a], second.regions[b]):
        raise InvalidArgument(
            f"{first.describe(min(a, b))} is listed twice, again as {first.describe(max(a, b))}, "
            "so it would be updated twice. List tied weights once."
        )
    raise InvalidArgument(
        f"{first.describe(a)} is written and overlaps {second.describe(b)}, so the result would "
        "depend on the order of the blocks. Pass a copy of one of them."
    )


@lru_cache(maxsize=16)
def _first_clash(
    packed: bytes, forms: Forms, is_written: tuple[bool, ...]
) -> tuple[int, int] | None:
    addresses = np.frombuffer(packed, np.int64).reshape(len(forms), -1)
    written = np.repeat(np.array(is_written)[:, None], addresses.shape[1], axis=1)
    repeated = np.zeros_like(written)
    for a, b in combinations(range(len(forms)), 2):
        for i in np.flatnonzero(addresses[a] == addresses[b]).tolist():
            if forms[a][i].same_elements_as(forms[b][i]):
                repeated[b, i] = True
                written[a, i] |= written[b, i]
    flat_forms, spans = _spans(forms)
    return checks.first_clash(
        addresses.ravel(), spans, flat_forms, written.ravel(), repeated.ravel()
    )


@lru_cache(maxsize=16)
def _spans(forms: Forms) -> tuple[list[Form], Array]:
    flat = [form for each in forms for form in each]
    return flat, np.hstack(list(map(spans_of, forms)))

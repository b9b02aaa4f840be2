"""A variable's value in a few words, however much it holds."""

from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from phisim.mechanisms.best_fit import FreeList, Hole

_MOST_ITEMS, _AT_EACH_END = 12, 4


def spelled(name: str, value: Any) -> str:
    return f"{value:#06b}" if name.endswith("bits") else _spelled(value)


def _spelled(value: Any) -> str:
    if isinstance(value, int | np.integer):
        return str(value)
    if isinstance(value, FreeList):
        holes = list(map(_hole, islice(value.by_size, _MOST_ITEMS + 1)))
        return f"[{', '.join(holes[:_MOST_ITEMS])}{', …' * (len(holes) > _MOST_ITEMS)}]"
    if hasattr(value, "_fields"):
        parts = [f"{name}={_spelled(part)}" for name, part in value._asdict().items()]
        return f"{type(value).__name__}({', '.join(parts)})"
    if isinstance(value, list | np.ndarray):
        return f"[{_items(value)}]"
    if isinstance(value, tuple):
        return f"({_items(value)}{',' * (len(value) == 1)})"
    if isinstance(value, set) and value:
        return f"{{{_items(sorted(value))}}}"
    return repr(value)


@lru_cache(maxsize=256)
def _hole(hole: Hole) -> str:
    """A free list is spelled at every line, and few of its holes change."""
    return _spelled(hole)


def _items(items: Any) -> str:
    if len(items) <= _MOST_ITEMS:
        return ", ".join(map(_spelled, items))
    first, last = _items(items[:_AT_EACH_END]), _items(items[-_AT_EACH_END:])
    return f"{first}, … {len(items) - 2 * _AT_EACH_END:,} more …, {last}"

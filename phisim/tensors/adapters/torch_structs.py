"""The words that describe a PyTorch tensor. See watch.py.

A tensor points to a TensorImpl, which has its layout and points to a StorageImpl, which has the
memory. Asking about all that takes ten calls from Python. Here the words are only compared with
what they were when the calls were last made. The structs are private to PyTorch, so they are put
through a trial first, and if they fail it every tensor is asked every time.
"""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from phisim.memory.raw import WORD, reader, word_numbers, words
from phisim.tensors.adapters.watch import Test, same_words
from phisim.tensors.meta import Metas, Region

# Python's object, and each of the two structs, starts with a header that changes all the time.
_HEADER, _TENSOR_WORDS, _STORAGE_WORDS = 2 * WORD, 21, 6
_MOST_AXES = 5  # A TensorImpl keeps more than these elsewhere.
_MOST_KNOWN = 1024
_read_tensor, _read_storage = (reader(_HEADER, n * WORD) for n in (_TENSOR_WORDS, _STORAGE_WORDS))
# By a TensorImpl's words: where its StorageImpl is, the words of that, and what was found.
_known: dict[object, tuple[int, object, Region]] = {}


def if_unchanged(tensor: Any) -> Region | None:
    """Its region, if a tensor with just these words has been seen. That has no owner to keep."""
    known = _known.get(_read_tensor(tensor._cdata))
    return known[2] if known and _read_storage(known[0]) == known[1] else None


def noted(tensor: Any, region: Region) -> Region:
    address, meta, storage = region
    if len(meta.shape) <= _MOST_AXES and _structs_are_as_expected():
        if len(_known) >= _MOST_KNOWN:
            _known.clear()
        where, found = storage._cdata, Region(address, meta, None)
        _known[_read_tensor(tensor._cdata)] = where, _read_storage(where), found
    return region


def quick_test(tensors: list[Any], metas: Metas) -> Test | None:
    if any(len(meta.shape) > _MOST_AXES for meta in metas) or not _structs_are_as_expected():
        return None
    stages, pointers = [], [id(tensor) + object.__basicsize__ for tensor in tensors]
    for count in 1, _TENSOR_WORDS, _STORAGE_WORDS:
        stages.append(word_numbers(pointers, [count] * len(tensors)))
        pointers = (words[stages[-1][::count]] + _HEADER).tolist()  # The first leads to the next.
    return same_words(stages)


_CHANGES: tuple[Callable[[Any], object], ...] = (
    lambda x: x.transpose_(3, 4),
    lambda x: x.as_strided_((1, 1, 1, 2, 1), x.stride()),
    lambda x: x.as_strided_(x.shape, (4, 4, 4, 2, 0)),
    lambda x: x.as_strided_(x.shape, x.stride(), 1),
    lambda x: x.untyped_storage().resize_(0),
    lambda x: x._lazy_clone(),  # From then on, writing must first make a copy.
    lambda x: setattr(x, "data", x.view(sys.modules["torch"].int64)),
    lambda x: sys.modules["torch"]._C._set_neg(x, True),
    lambda x: sys.modules["torch"]._C._set_conj(x, True),
)


@cache
def _structs_are_as_expected() -> bool:
    """Whether the pointers are where they are looked for, and every kind of change shows."""
    torch = sys.modules["torch"]

    def shows(change: Callable[[Any], object]) -> bool:
        x = torch.zeros(5, dtype=torch.complex64, device="cpu").resize_(1, 1, 1, 2, 2)
        tensor, storage = x._cdata, x.untyped_storage()._cdata
        links = word_numbers([id(x) + object.__basicsize__, tensor + _HEADER], [1, 1])
        before = _read_tensor(tensor), _read_storage(storage)
        is_linked = words[links].tolist() == [tensor, storage]
        change(x)
        return is_linked and before != (_read_tensor(tensor), _read_storage(storage))

    try:
        # A user's modes must neither see the trial nor take part in it.
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            return all(map(shows, _CHANGES))
    except (AttributeError, TypeError, RuntimeError):
        return False

"""What an op may declare in place of the rule in keys.py.

Given several candidates, each function takes the first that is defined, which is Paddle's
Parse...WithInputOrder.
"""

from typing import Any

from phisim.dispatch import codes
from phisim.dispatch.keys import backend_of, checked_traits, is_list
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.mechanisms.kernel_dispatch import BACKENDS
from phisim.place import Place
from phisim.tensors.kinds import traits_of


def parse_backend(*candidates: Any) -> str:
    """The backend of a place, or of a tensor.

    >>> ps.dispatch.parse_backend(None, ps.empty(1, place="sim"))
    'GPUDNN'
    """
    found = (_backend_of_candidate(each) for each in candidates if each is not None)
    return next((backend for backend in found if backend != "UNDEFINED"), "UNDEFINED")


def _backend_of_candidate(candidate: Any) -> str:
    if isinstance(candidate, str | Place):
        is_backend = isinstance(candidate, str) and candidate in BACKENDS
        return str(candidate) if is_backend else backend_of(candidate)
    traits = checked_traits(candidate)
    if traits.place is None:
        raise PreconditionNotMet("A tensor with no holder has no place, and so no backend.")
    backend, offers_gpudnn = backend_of(traits.place), traits.kind == "dense" and traits.use_gpudnn
    return "GPUDNN" if backend == "GPU" and offers_gpudnn else backend


def parse_layout(*candidates: Any) -> str:
    """A layout, or a tensor's.

    >>> ps.dispatch.parse_layout("ALL_LAYOUT", ps.empty(1))
    'NCHW'
    """
    found = (
        codes.checked_layout(each) if isinstance(each, str) else checked_traits(each).layout
        for each in candidates
        if each is not None
    )
    return next((layout for layout in found if layout != "ALL_LAYOUT"), "ALL_LAYOUT")


def parse_dtype(*candidates: Any) -> str:
    """A dtype, a tensor's, or the one that all tensors in a list have.

    >>> ps.dispatch.parse_dtype([], [ps.empty(1, "int64")], "float32")
    'int64'
    """
    found = (_dtype_of_candidate(each) for each in candidates if each is not None)
    return next((dtype for dtype in found if dtype != "undefined"), "undefined")


def _dtype_of_candidate(candidate: Any) -> str:
    if is_list(candidate):
        seen = sorted({checked_traits(tensor).dtype for tensor in candidate})
        if len(seen) > 1:
            raise InvalidArgument(
                f"A list of tensors must have one dtype, not {' and '.join(seen)}."
            )
        return seen[0] if seen else "undefined"
    traits = traits_of(candidate)
    return traits.dtype if traits else codes.checked_dtype(candidate)

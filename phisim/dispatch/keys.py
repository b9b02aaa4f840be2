"""From a call's arguments to a kernel key: (backend, layout, dtype).

Each tensor offers a set of backends, one bit for each. The sets are united and the highest bit
wins, so a GPU tensor beats a CPU tensor wherever it stands in the call.
"""

from collections.abc import Sequence
from typing import Any

from phisim.arguments import brief, integer
from phisim.dispatch import codes
from phisim.dispatch.flags import current_flags
from phisim.errors import InvalidArgument
from phisim.place import Place
from phisim.plans.decision import Argument, KernelKey, ParsedKey, Traits
from phisim.tensors.kinds import traits_of
from phisim.tensors.meta import LAYOUTS

_BACKEND_OF_PLACE = {
    **{"cpu": "CPU", "sim": "GPU", "gpu": "GPU", "pinned": "GPU"},
    **{"xpu": "XPU", "xpu_pinned": "XPU", "ipu": "IPU", "undefined": "UNDEFINED"},
}


def backend_of(place: Any) -> str:
    """The backend that runs kernels on a place.

    >>> ps.dispatch.backend_of("sim"), ps.dispatch.backend_of("custom:npu:1")
    ('GPU', 'custom:npu')
    """
    kind = Place(place).kind
    if kind in ("pinned", "xpu_pinned") and current_flags().pinned_memory_as_cpu_backend:
        return "CPU"
    return _BACKEND_OF_PLACE.get(kind, kind)


def bit(backend: str) -> int:
    """The set that holds just this backend. UNDEFINED is the empty set."""
    return (1 << codes.backend_code(backend)) >> 1


def count_leading_zeros(bits: int) -> int:
    """The zeros above the highest bit of a 32-bit backend set.

    >>> ps.dispatch.count_leading_zeros(0b1100)
    28
    """
    return codes.SET_WIDTH - integer(bits, "bits", 0, 2**codes.SET_WIDTH - 1).bit_length()


def has_allocation(tensor: Any) -> bool:
    """Whether the tensor has a holder, even one of 0 bytes.

    >>> ps.dispatch.has_allocation(ps.empty(0)), ps.dispatch.has_allocation(ps.DenseTensor())
    (True, False)
    """
    return checked_traits(tensor).place is not None


def backend_bits(tensor: Any) -> int:
    """The backends that could take this tensor, as a bit set.

    >>> bin(ps.dispatch.backend_bits(ps.empty(1, place="sim")))  # GPUDNN and GPU
    '0b1100'
    """
    traits = checked_traits(tensor)
    if traits.place is None:
        return 0
    backend = backend_of(traits.place)
    has_dnn_library = backend == "GPU" or codes.is_plug_in(backend)
    if has_dnn_library and traits.kind in ("dense", "dist") and traits.use_gpudnn:
        return bit(backend) | bit("GPUDNN")
    return bit(backend)


def parse_named(
    tensors: Sequence[tuple[str, Traits]],
    backend: str = "UNDEFINED",
    layout: str = "ALL_LAYOUT",
    dtype: str = "undefined",
) -> ParsedKey:
    """The key for these tensors. A backend, layout or dtype that is given overrides theirs."""
    arguments = tuple(Argument(name, traits, backend_bits(traits)) for name, traits in tensors)

    bits, gpudnn_disabled = 0, False
    for argument in arguments:
        bits |= argument.backend_bits
        # One device tensor that does not offer GPUDNN rules it out for the whole call.
        gpudnn_disabled |= _is_plain_device(argument.backend_bits)
    if gpudnn_disabled:
        bits &= ~bit("GPUDNN")
    leading_zeros = count_leading_zeros(bits)

    parsed = KernelKey(
        codes.backend_name(codes.SET_WIDTH - leading_zeros),
        max((traits.layout for _, traits in tensors), key=LAYOUTS.index, default="ALL_LAYOUT"),
        _winning_dtype([traits.dtype for _, traits in tensors]),
    )
    given = KernelKey(backend, layout, dtype)
    overrides = {
        part: value
        for part, value in given._asdict().items()
        if value not in ("UNDEFINED", "ALL_LAYOUT", "undefined")
    }
    key = parsed._replace(**overrides)
    bit_names = tuple(map(codes.backend_name, range(1, max(bits.bit_length(), 8) + 1)))
    working = (bits, gpudnn_disabled, leading_zeros)
    return ParsedKey(arguments, *working, key, _codes(key), bit_names, tuple(overrides))


def _is_plain_device(bits: int) -> bool:
    backend = codes.backend_name(bits.bit_length())
    return bits == bit(backend) and (backend == "GPU" or codes.is_plug_in(backend))


def _winning_dtype(seen: list[str]) -> str:
    """The last tensor's dtype. The only promotion at this level is to complex."""
    if "complex128" in seen or ("complex64" in seen and "float64" in seen):
        return "complex128"
    if "complex64" in seen:
        return "complex64"
    return seen[-1] if seen else "undefined"


def _codes(key: KernelKey) -> tuple[int, int, int]:
    return codes.backend_code(key.backend), LAYOUTS.index(key.layout), codes.DTYPES.index(key.dtype)


def key_hash(backend: str, layout: str, dtype: Any) -> int:
    """The three numbers packed into one, by which Paddle compares keys.

    >>> ps.dispatch.key_hash("GPU", "NCHW", "float32")
    41475
    """
    overrides = codes.checked_backend(backend), codes.checked_layout(layout)
    return parse_named((), *overrides, codes.checked_dtype(dtype)).hash


def representative(argument: Any) -> Traits | None:
    """What an argument adds to the key. Of a list only the first element counts."""
    if isinstance(argument, list | tuple) and not isinstance(argument, Traits):
        return traits_of(argument[0]) if argument else None
    return traits_of(argument)


def parse_key(*arguments: Any) -> ParsedKey:
    """The key for a call with these arguments. Those that are not tensors are skipped.

    >>> print(ps.dispatch.parse_key(ps.empty(1, "float64", "sim"), ps.empty(1, "float32")).key)
    (GPUDNN, NCHW, float32)
    """
    found = [(f"argument {i}", representative(value)) for i, value in enumerate(arguments)]
    return parse_named([(name, traits) for name, traits in found if traits])


def checked_traits(tensor: Any) -> Traits:
    traits = traits_of(tensor)
    if traits is None:
        raise InvalidArgument(f"Expected a tensor, not {brief(tensor)}.")
    return traits

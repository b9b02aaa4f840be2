"""A call's arguments, put to `parse_key` in mechanisms/kernel_dispatch.py, and its working kept."""

from collections.abc import Sequence
from typing import Any

from phisim._support.arguments import brief, integer
from phisim.dispatch import codes
from phisim.dispatch.flags import current_flags
from phisim.errors import InvalidArgument
from phisim.mechanisms import kernel_dispatch
from phisim.mechanisms.kernel_dispatch import LAYOUTS, KernelKey
from phisim.place import Place
from phisim.plans.decision import Argument, ParsedKey, Traits
from phisim.tensors.kinds import traits_of

UNDEFINED_KEY = KernelKey("UNDEFINED", "ALL_LAYOUT", "undefined")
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
    backend = backend_of(traits.place or "undefined")
    use_gpudnn = traits.kind in ("dense", "dist") and traits.use_gpudnn
    return kernel_dispatch.backend_set(backend, use_gpudnn, codes.backends(backend))


def parse_named(
    tensors: Sequence[tuple[str, Traits]], given: KernelKey = UNDEFINED_KEY
) -> ParsedKey:
    """The key for these tensors. Each part of `given` that is defined overrides theirs."""
    arguments = tuple(Argument(name, traits, backend_bits(traits)) for name, traits in tensors)
    backends = codes.backends(given.backend)
    key, bits, gpudnn_disabled = kernel_dispatch.parse_key(
        [(bits, traits.layout, traits.dtype) for _, traits, bits in arguments], backends
    )
    overrides = {part: its for part, its in given._asdict().items() if its not in UNDEFINED_KEY}
    key = key._replace(**overrides)
    numbers = backends.index(key.backend), LAYOUTS.index(key.layout), codes.DTYPES.index(key.dtype)
    bit_names = tuple(backends[1 : max(bits.bit_length(), 8) + 1])
    working = (bits, gpudnn_disabled, count_leading_zeros(bits))
    return ParsedKey(arguments, *working, key, numbers, bit_names, tuple(overrides))


def key_hash(backend: str, layout: str, dtype: Any) -> int:
    """The three numbers packed into one, by which Paddle compares keys.

    >>> ps.dispatch.key_hash("GPU", "NCHW", "float32")
    41475
    """
    parts = codes.checked_backend(backend), codes.checked_layout(layout), codes.checked_dtype(dtype)
    return parse_named((), KernelKey(*parts)).hash


def parse_key(*arguments: Any) -> ParsedKey:
    """The key for a call with these arguments. Those that are not tensors are skipped.

    >>> print(ps.dispatch.parse_key(ps.empty(1, "float64", "sim"), ps.empty(1, "float32")).key)
    (GPUDNN, NCHW, float32)
    """
    # Of a list, only the first element counts.
    firsts = [next(iter(each), None) if is_list(each) else each for each in arguments]
    found = [(f"argument {i}", traits_of(value)) for i, value in enumerate(firsts)]
    return parse_named([(name, traits) for name, traits in found if traits])


def is_list(argument: Any) -> bool:
    return isinstance(argument, list | tuple) and not isinstance(argument, Traits)


def checked_traits(tensor: Any) -> Traits:
    traits = traits_of(tensor)
    if traits is None:
        raise InvalidArgument(f"Expected a tensor, not {brief(tensor)}.")
    return traits

"""From a key to a kernel: a ladder of lookups, each less particular than the one before."""

from collections.abc import Collection, Iterator

from phisim.dispatch.codes import is_plug_in
from phisim.dispatch.flags import current_flags
from phisim.plans.decision import KernelKey, Lookup


def climb(
    registered: Collection[KernelKey], key: KernelKey, use_strided: bool
) -> tuple[Lookup, ...]:
    """Every lookup up to the first hit, or all of them if none hits."""
    lookups = []
    for backend, layout, rung in _rungs(key.backend, use_strided):
        # The key's own layout is never tried, and its dtype never falls back.
        candidate = KernelKey(backend, layout, key.dtype)
        lookups.append(Lookup(candidate, candidate in registered, rung))
        if candidate in registered:
            break
    return tuple(lookups)


def _rungs(backend: str, use_strided: bool) -> Iterator[tuple[str, str, str]]:
    flags = current_flags()
    plain_backend = "GPU" if backend == "GPUDNN" else backend
    if use_strided and flags.use_stride_kernel:
        yield plain_backend, "STRIDED", "strided"
    if backend == "GPUDNN":
        yield "GPUDNN", "ALL_LAYOUT", "gpudnn"
    yield plain_backend, "ALL_LAYOUT", "backend"
    if is_plug_in(backend):
        yield "CUSTOM", "ALL_LAYOUT", "custom"
    if backend != "CPU" and flags.enable_api_kernel_fallback:
        yield "CPU", "ALL_LAYOUT", "cpu fallback"

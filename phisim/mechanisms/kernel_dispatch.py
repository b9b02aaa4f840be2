"""One operation has many kernels, or versions. A call's tensors make a key, and the key finds one.

A key is (backend, layout, dtype). A backend is a kind of device or a library for it, and a layout
is a tag for the order of an image's axes. Each tensor offers a set of backends, one bit for each.
The sets are united and the highest bit wins, so a GPU tensor beats a CPU tensor wherever it stands.
Then comes a ladder of lookups, each less particular than the one before, down to the CPU.

Paddle: paddle/phi/api/lib/kernel_dispatch.cc and paddle/phi/core/kernel_factory.cc. Lesson 9.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

# Each name's position is its number. Backend n is bit n - 1, so UNDEFINED is the empty set.
# GPUDNN is the GPU through NVIDIA's cuDNN library. Plug-in devices, "custom:...", come after these.
BACKENDS = ("UNDEFINED", "CPU", "ONEDNN", "GPU", "GPUDNN", "XPU", "IPU", "KPS", "CUSTOM")
LAYOUTS = (
    *("ALL_LAYOUT", "NHWC", "NCHW", "NCDHW", "NDHWC", "ONEDNN"),
    *("SPARSE_COO", "SPARSE_CSR", "PSTRING_UNION", "STRIDED"),
)
GPUDNN_BIT = 1 << (BACKENDS.index("GPUDNN") - 1)


class KernelKey(NamedTuple):
    """What a kernel is registered under.

    >>> print(ps.dispatch.KernelKey("CPU", "NCHW", "float32"))
    (CPU, NCHW, float32)
    """

    backend: str
    layout: str
    dtype: str

    def __str__(self) -> str:
        return f"({self.backend}, {self.layout}, {self.dtype})"


class Lookup(NamedTuple):
    """One rung of the ladder."""

    key: KernelKey
    found: bool
    rung: str


def can_use_gpudnn(backend: str) -> bool:
    return backend == "GPU" or backend.startswith("custom:")


def backend_set(backend: str, use_gpudnn: bool, backends: Sequence[str] = BACKENDS) -> int:
    """What one tensor offers. One that has not been allocated yet is UNDEFINED."""
    bits = (1 << backends.index(backend)) >> 1
    if use_gpudnn and can_use_gpudnn(backend):
        bits |= GPUDNN_BIT
    return bits


def parse_key(
    tensors: Sequence[tuple[int, str, str]], backends: Sequence[str] = BACKENDS
) -> tuple[KernelKey, int, bool]:
    """The key, the united set, and whether GPUDNN was ruled out.

    Each tensor is given as its backend set, its layout and its dtype.
    """
    bits, gpudnn_disabled = 0, False
    layout, dtype, dtypes_seen = "ALL_LAYOUT", "undefined", set()
    for its_bits, its_layout, its_dtype in tensors:
        bits |= its_bits
        # One tensor that could offer GPUDNN, and does not, rules it out for the whole call.
        if can_use_gpudnn(backends[its_bits.bit_length()]) and not its_bits & GPUDNN_BIT:
            gpudnn_disabled = True
        layout = max(layout, its_layout, key=LAYOUTS.index)
        dtype = its_dtype  # The last tensor decides, unless one is complex.
        dtypes_seen.add(its_dtype)

    if gpudnn_disabled:
        bits &= ~GPUDNN_BIT
    if "complex128" in dtypes_seen or {"complex64", "float64"} <= dtypes_seen:
        dtype = "complex128"
    elif "complex64" in dtypes_seen:
        dtype = "complex64"
    return KernelKey(backends[bits.bit_length()], layout, dtype), bits, gpudnn_disabled


def select_kernel(
    registered: Collection[KernelKey], key: KernelKey, use_strided: bool, may_fall_back: bool
) -> list[Lookup]:
    """Every lookup up to the first hit. If none hits, the call fails. ALL_LAYOUT means any."""
    backend = "GPU" if key.backend == "GPUDNN" else key.backend
    ladder = []
    if use_strided:  # A kernel that follows strides saves a contiguous copy of each input.
        ladder.append((backend, "STRIDED", "strided"))
    if key.backend == "GPUDNN":
        ladder.append(("GPUDNN", "ALL_LAYOUT", "gpudnn"))
    ladder.append((backend, "ALL_LAYOUT", "backend"))
    if backend.startswith("custom:"):  # A kernel that serves every plug-in device.
        ladder.append(("CUSTOM", "ALL_LAYOUT", "custom"))
    if may_fall_back and backend != "CPU":  # The caller then copies the inputs there and back.
        ladder.append(("CPU", "ALL_LAYOUT", "cpu fallback"))

    lookups = []
    for rung_backend, rung_layout, rung in ladder:
        # The key's own layout is never tried, and its dtype never falls back.
        candidate = KernelKey(rung_backend, rung_layout, key.dtype)
        lookups.append(Lookup(candidate, candidate in registered, rung))
        if candidate in registered:
            break
    return lookups

"""A dispatch decision as plain data: the key, each lookup, each transform and the context."""

from dataclasses import dataclass
from typing import NamedTuple

from phisim._support.display import Displayable
from phisim.mechanisms.kernel_dispatch import KernelKey, Lookup


class Traits(NamedTuple):
    """All that dispatch knows about a tensor argument. It can stand in for one.

    >>> ps.dispatch.parse_key(ps.dispatch.Traits("dense", "xpu", "int8")).key.backend
    'XPU'
    """

    kind: str
    place: str | None  # None if the tensor has no allocation.
    dtype: str
    layout: str = "NCHW"
    use_gpudnn: bool = True
    contiguous: bool = True
    rank: int = 1


class Argument(NamedTuple):
    """One tensor's part in the key."""

    name: str
    traits: Traits
    backend_bits: int


@dataclass(frozen=True)
class ParsedKey:
    """The key that a call's arguments make, and the working that led to it."""

    arguments: tuple[Argument, ...]
    backend_bits: int
    gpudnn_disabled: bool
    leading_zeros: int
    key: KernelKey
    # The numbers of the key's backend, layout and dtype.
    codes: tuple[int, int, int]
    # The name of each backend whose bit is in play, by bit.
    bit_names: tuple[str, ...]
    # Parts of the key that the call set outright: "backend", "layout" or "dtype".
    overridden: tuple[str, ...]

    @property
    def hash(self) -> int:
        backend, layout, dtype = self.codes
        return backend + (layout << 8) + (dtype << 12)


class Transform(NamedTuple):
    """One change that an input needs before the kernel can take it."""

    argument: str
    kind: str  # "contiguous", "layout", "cast" or "place"
    before: str
    after: str


@dataclass(frozen=True, repr=False)
class Decision(Displayable):
    """How one call found its kernel. `kernel` is None if it found none.

    >>> decision = ps.explain_dispatch("abs", ps.empty(3, place="sim"))
    >>> decision.key.backend, decision.kernel.backend
    ('GPUDNN', 'CPU')
    >>> decision.fell_back_to_cpu, decision.is_stride_kernel
    (True, False)
    """

    name: str
    registry: str
    parsed: ParsedKey
    lookups: tuple[Lookup, ...]
    transforms: tuple[Transform, ...] = ()
    # The place whose device context runs the kernel.
    context: str | None = None
    # The custom device that became the current one while the key was parsed.
    device_switch: str | None = None
    # For a call of one of phisim's own kernels: "stepwise", "numpy", "numba" or "cuda".
    executor: str | None = None

    @property
    def key(self) -> KernelKey:
        """The key that the arguments made."""
        return self.parsed.key

    @property
    def kernel(self) -> KernelKey | None:
        """The key of the kernel that was found, or None."""
        return self.lookups[-1].key if self.lookups[-1].found else None

    @property
    def fell_back_to_cpu(self) -> bool:
        """Whether only the CPU had one."""
        return self.lookups[-1].found and self.lookups[-1].rung == "cpu fallback"

    @property
    def is_stride_kernel(self) -> bool:
        """Whether it takes inputs that are not contiguous."""
        return self.lookups[-1].found and self.lookups[-1].rung == "strided"

    def __repr__(self) -> str:
        lines = [f"Dispatch of {self.name!r} in the {self.registry} registry: key {self.key}"]
        if self.device_switch:
            lines.append(f"switch to {self.device_switch}")
        lines += [
            f"{'hit ' if found else 'miss'} {key}: {rung}" for key, found, rung in self.lookups
        ]
        lines += [f"{t.argument}: {t.kind}, {t.before} -> {t.after}" for t in self.transforms[:10]]
        if len(self.transforms) > 10:
            lines.append(f"and {len(self.transforms) - 10:,} more transforms")
        by = f", by the {self.executor} executor" if self.executor else ""
        lines.append(f"runs on {self.context}{by}" if self.kernel else "no kernel")
        return "\n  ".join(lines)

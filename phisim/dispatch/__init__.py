"""Dispatch: from a call's arguments to a key, and from the key to a kernel."""

from phisim.dispatch.context import DeviceContext, current_device
from phisim.dispatch.flags import flags
from phisim.dispatch.keys import (
    backend_bits,
    backend_of,
    count_leading_zeros,
    has_allocation,
    key_hash,
    parse_key,
)
from phisim.dispatch.overrides import parse_backend, parse_dtype, parse_layout
from phisim.dispatch.registry import Registry, paddle_registry, phisim_registry
from phisim.mechanisms.kernel_dispatch import KernelKey
from phisim.plans.decision import Traits

__all__ = [
    "DeviceContext",
    "KernelKey",
    "Registry",
    "Traits",
    "backend_bits",
    "backend_of",
    "count_leading_zeros",
    "current_device",
    "flags",
    "has_allocation",
    "key_hash",
    "paddle_registry",
    "parse_backend",
    "parse_dtype",
    "parse_key",
    "parse_layout",
    "phisim_registry",
]

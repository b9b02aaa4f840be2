"""The numbers behind backends, layouts and dtypes. Each is its position in Paddle's enum."""

from typing import Any

from phisim import dtypes
from phisim._support.arguments import one_of
from phisim.errors import InvalidArgument
from phisim.mechanisms.kernel_dispatch import BACKENDS, LAYOUTS
from phisim.place import Place

DTYPES = (
    *("undefined", "bool", "uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64"),
    *("int64", "float32", "float64", "complex64", "complex128", "pstring", "float16", "bfloat16"),
    *dtypes.FLOAT8,  # Paddle has only the first two.
)
SET_WIDTH = 32

# Plug-in devices get type ids from 1, as they are first seen. Their backend is 9 + that id.
_plug_ins: list[str] = []


def is_plug_in(backend: str) -> bool:
    return backend.startswith("custom:")


def backends(needed: str) -> tuple[str, ...]:
    """Every backend by its number, with the one that is needed among them."""
    if is_plug_in(needed) and needed not in _plug_ins:
        if len(BACKENDS) + len(_plug_ins) >= SET_WIDTH:
            raise InvalidArgument(f"A {SET_WIDTH}-bit backend set has no bit left for {needed}.")
        _plug_ins.append(needed)
    return (*BACKENDS, "", *_plug_ins)


def checked_backend(backend: Any) -> str:
    if isinstance(backend, str) and is_plug_in(backend):
        return Place(backend).kind
    return one_of(backend, "backend", (*BACKENDS, "custom:NAME"))


def checked_layout(layout: Any) -> str:
    return one_of(layout, "layout", LAYOUTS)


def checked_dtype(dtype: Any) -> str:
    if isinstance(dtype, str) and dtype in DTYPES:
        return dtype
    return dtypes.checked_name(dtype)

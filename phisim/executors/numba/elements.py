"""What generated elementwise kernels call: 16-bit floats and strided tensors."""

from typing import Any

import numpy as np

from phisim.executors.numba.intrinsics import bits_of, float_from_bits, int64_at
from phisim.executors.numba.jit import helper, shared_helper
from phisim.executors.numba.memcpy import copy_runs

# Numba has no 16-bit floats, and LLVM's need instructions that some processors lack. These work on
# the bits, round to the nearest even as NumPy does, and have no branch that stops vectorisation.


@helper
def from_bfloat16(bits: Any) -> Any:
    return float_from_bits(np.uint32(bits) << np.uint32(16))


@helper
def to_bfloat16(value: Any) -> Any:
    bits = bits_of(value)
    rounded = np.uint32(bits + np.uint32(0x7FFF) + (bits >> np.uint32(16) & np.uint32(1)))
    return np.uint16(
        (rounded if value == value else np.uint32(bits | np.uint32(0x400000))) >> np.uint32(16)
    )


@helper
def from_float16(bits: Any) -> Any:
    magnitude = np.uint32(bits & np.uint32(0x7FFF))
    exponent_gap = (
        np.uint32(0x70000000) if magnitude >= np.uint32(0x7C00) else np.uint32(0x38000000)
    )
    normal = np.uint32((magnitude << np.uint32(13)) + exponent_gap)
    subnormal = bits_of(np.float32(np.int32(magnitude)) * np.float32(2.0**-24))
    sign = np.uint32((bits & np.uint32(0x8000)) << np.uint32(16))
    return float_from_bits((subnormal if magnitude < np.uint32(0x400) else normal) | sign)


@helper
def to_float16(value: Any) -> Any:
    magnitude = bits_of(abs(value))
    is_odd = magnitude >> np.uint32(13) & np.uint32(1)
    normal = np.uint32(np.uint32(magnitude + np.uint32(0xC8000FFF) + is_odd) >> np.uint32(13))
    # Adding 0.5 pushes the bits that a subnormal keeps to the bottom, and rounds them.
    subnormal = np.uint32(bits_of(abs(value) + np.float32(0.5)) - np.uint32(0x3F000000))
    too_large = np.uint32(0x7C00) if value == value else np.uint32(0x7E00)
    finite = subnormal if magnitude < np.uint32(0x38800000) else normal
    sign = np.uint32(bits_of(value) >> np.uint32(16) & np.uint32(0x8000))
    return np.uint16((too_large if magnitude >= np.uint32(0x47800000) else finite) | sign)


@shared_helper
def exchange(
    axes: int, tensor: int, buffer: int, start: int, count: int, itemsize: int, into_buffer: bool
) -> None:
    """Copy elements `start` to `start + count` of a strided tensor into a buffer, or back."""
    layout = int64_at(axes)
    rank = layout[0]
    inner_size, inner_stride = layout[2 * rank - 1], layout[2 * rank]
    while count:
        address, number = tensor, start
        for axis in range(rank, 0, -1):
            address += number % layout[2 * axis - 1] * layout[2 * axis]
            number //= layout[2 * axis - 1]
        stretch = min(inner_size - start % inner_size, count)
        runs, run = (1, stretch * itemsize) if inner_stride == itemsize else (stretch, itemsize)
        if into_buffer:
            copy_runs(buffer, address, runs, itemsize, inner_stride, run, False)
        else:
            copy_runs(address, buffer, runs, inner_stride, itemsize, run, False)
        buffer, start, count = buffer + stretch * itemsize, start + stretch, count - stretch

"""A column of numbers in few bytes. player/columns.js reads it back exactly."""

from typing import Any, NamedTuple

import numpy as np

from phisim.dtypes import Array

_EXACT = 2**52  # JavaScript's numbers hold any integer up to this, and any difference of two.
_SHORTEST_PIECES = 256  # On average. A piece takes some twenty bytes of JSON.


class Stored(NamedTuple):
    """`form` says how to get the numbers from the bytes. It is one number if all are equal."""

    form: Any
    # All the numbers' first bytes, then all the second, and so on. High ones compress to little.
    planes: tuple[bytes, ...] = ()


def store(array: Array) -> Stored:
    low, high = array.min().item(), array.max().item()
    if low == high:
        return Stored(low)
    if max(-low, high) < _EXACT:
        if array.dtype.kind != "f":
            return _integers(array, low, high, unit=1)
        doubled = array * 2  # Halves are common, as the middles of steps.
        if np.array_equal(halves := doubled.astype(np.int64), doubled):
            return _integers(halves, int(2 * low), int(2 * high), unit=0.5)
    floats = array.astype("<f4" if array.dtype == np.float32 else "<f8")
    return Stored(
        {"length": array.size, "floats": floats.itemsize}, _planes(floats, floats.itemsize)
    )


def _integers(array: Array, low: int, high: int, unit: float) -> Stored:
    fits_int32 = unit == 1 and max(-low, high) < 2**31
    form: dict[str, Any] = {"length": array.size, "fitsInt32": fits_int32}
    # Narrow arithmetic is faster, but differences must not overflow.
    array = array.astype("<i4" if max(-low, high) < 2**30 else "<i8", copy=False)
    changes = np.diff(array)
    turns = changes[1:] != changes[:-1]
    if np.count_nonzero(turns) <= array.size // _SHORTEST_PIECES:
        # Straight pieces, as of the steps themselves or of a total that seldom changes.
        starts = np.append(0, np.flatnonzero(turns) + 1)
        firsts, slopes = ((each[starts] * unit).tolist() for each in (array, changes))
        return Stored(form | {"starts": starts.tolist(), "firsts": firsts, "slopes": slopes})

    least, most = changes.min().item(), changes.max().item()
    if least >= 0 or 16 * (most - least) < high - low:  # The changes take fewer bytes.
        form["sumFrom"] = (array[0].item() - least) * unit
        array, low, high = np.insert(changes, 0, least), least, most
    above = array - low
    bits = int(np.bitwise_or.reduce(above))
    zeros = (bits & -bits).bit_length() - 1  # Sizes and offsets are mostly multiples of 256.
    above >>= zeros
    width = -(-(bits >> zeros).bit_length() // 8)
    form |= {"low": low * unit, "unit": unit * 2**zeros, "width": width}
    return Stored(form, _planes(above, width))


def _planes(array: Array, width: int) -> tuple[bytes, ...]:
    rows = np.ascontiguousarray(array).view(np.uint8).reshape(array.size, -1)
    return tuple(rows[:, k].copy().tobytes() for k in range(width))

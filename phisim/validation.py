"""ps.validate: comparing a result with NumPy's, in a way that cannot pass by accident."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from phisim._support import words
from phisim._support.arguments import flag, real
from phisim.calls.lists import TensorList, describe
from phisim.dtypes import Array
from phisim.errors import InvalidArgument, Mismatch
from phisim.ops import create
from phisim.plans.difference import describe_difference
from phisim.tensors.dense import DenseTensor

# About 100 roundings for float32 and float64, and two for the 16-bit floats.
_RTOL = {
    **{"bfloat16": 1.6e-2, "float16": 2e-3},
    **{"float32": 1e-5, "complex64": 1e-5, "float64": 1e-12, "complex128": 1e-12},
}
_AT_ONCE = 2**16


@dataclass(frozen=True, repr=False)
class Validation:
    """A comparison that passed."""

    arrays: int
    elements: int
    tolerance: str
    not_finite: int

    def __repr__(self) -> str:
        where = f" in {self.arrays:,} arrays" if self.arrays > 1 else ""
        odd = f"; {self.not_finite:,} NaN or infinite in both" if self.not_finite else ""
        return (
            f"Matches NumPy: {words.count(self.elements, 'element')}{where}, {self.tolerance}{odd}."
        )


def validate(
    result: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    exact: bool = False,
) -> Validation:
    """Compare an array, or a list or dict of them, with what NumPy gives. Raises `ps.Mismatch`.

    An element passes if it is within `atol + rtol * |expected|`. By default `rtol` suits the less
    precise dtype, and `atol` is `rtol` times the median magnitude in that array, so that small
    values cannot all pass for 0. `exact=True` compares bits. Shapes are never broadcast.

    >>> ps.validate(ps.tensor([1.0, 2.0], "sim"), np.array([1.0, 2.0]), exact=True)
    Matches NumPy: 2 elements, bit for bit.
    """
    if flag(exact, "exact") and (rtol is not None or atol is not None):
        raise InvalidArgument("exact=True compares bits, so it takes no rtol or atol.")
    rtol = None if rtol is None else real(rtol, "rtol")
    atol = None if atol is None else real(atol, "atol")
    results, references, is_list = _paired(result, expected)
    _require_independent(results, references)

    elements = not_finite = 0
    loosest = 0.0
    for i, (found, wanted) in enumerate(zip(results.tensors(), references.tensors(), strict=True)):
        who = results.describe(i) if is_list else describe(found, "The result")
        relative = (
            max(_RTOL.get(x.meta.dtype, 0.0) for x in (found, wanted)) if rtol is None else rtol
        )
        not_finite += _compare(who, found, wanted, relative, atol, exact)
        elements, loosest = elements + found.numel, max(loosest, relative)
    return Validation(len(results.items), elements, _tolerance(loosest, atol, exact), not_finite)


def _tolerance(rtol: float, atol: float | None, exact: bool) -> str:
    if exact or not (rtol or atol):
        return "bit for bit" if exact else "exactly"
    return f"rtol {rtol:g}, atol " + (
        "= rtol x the median magnitude" if atol is None else f"{atol:g}"
    )


def _paired(result: Any, expected: Any) -> tuple[TensorList, TensorList, bool]:
    names = None
    if isinstance(result, dict):
        if not isinstance(expected, dict) or result.keys() != expected.keys():
            raise InvalidArgument(
                "The result is a dict, so expected must be one with the same keys."
            )
        names, expected = list(map(str, result)), [expected[name] for name in result]
        result = list(result.values())
    is_list = isinstance(result, list | tuple)
    if not is_list:
        result, expected = [result], [expected]
    elif not isinstance(expected, list | tuple):
        raise InvalidArgument("The result is a list, so expected must be a list too.")
    if len(result) != len(expected):
        raise Mismatch(f"The result has {words.count(len(result), 'array')}, not {len(expected)}.")
    if not result:
        raise InvalidArgument("Both lists are empty, so nothing would be compared.")
    results = TensorList.of([create.readable(x, None) for x in result], "result")
    results.given_names = names
    return results, TensorList.of([create.readable(x, None) for x in expected], "expected"), is_list


def _require_independent(results: TensorList, references: TensorList) -> None:
    starts, ends = np.array(references.addresses) + references.metas.spans
    order = np.argsort(starts)
    starts, furthest_end = starts[order], np.maximum.accumulate(ends[order])
    for i, region in enumerate(results.regions):
        start, end = region.address + region.meta.low, region.address + region.meta.high
        nearby = slice(furthest_end.searchsorted(start, "right"), starts.searchsorted(end))
        for j in order[nearby].tolist():
            if region.overlaps(references.regions[j]):
                raise InvalidArgument(
                    f"{references.describe(j)} shares memory with {results.describe(i)}, so the "
                    "comparison could not fail. Compute the expected values from a copy."
                )


def _compare(
    who: str,
    result: DenseTensor,
    expected: DenseTensor,
    rtol: float,
    atol: float | None,
    exact: bool,
) -> int:
    """Raise if they differ. Returns how many elements are NaN or infinite in both."""
    found, wanted = result.peek(), expected.peek()
    if found.shape != wanted.shape or (exact and found.dtype != wanted.dtype):
        shapes = [words.typed_shape(array.dtype.name, array.shape) for array in (found, wanted)]
        raise Mismatch(f"{who} is {shapes[0]}, but {shapes[1]} was expected.")
    floor = rtol * _median_magnitude(wanted) if atol is None else atol

    wrong, not_finite = np.empty(found.size, bool), 0
    flat_found, flat_wanted = found.reshape(-1), wanted.reshape(-1)
    for start in range(0, found.size, _AT_ONCE):
        part = slice(start, start + _AT_ONCE)
        wrong[part] = _differs(flat_found[part], flat_wanted[part], rtol, floor, exact)
        not_finite += int(np.count_nonzero(~np.isfinite(flat_wanted[part])))
    if wrong.any():
        tolerance = "bit for bit" if exact else _tolerance(rtol, floor, exact)
        difference = describe_difference(who, found, wanted, wrong.reshape(found.shape), tolerance)
        raise Mismatch(difference.message, difference)
    return not_finite


def _differs(found: Array, wanted: Array, rtol: float, atol: float, exact: bool) -> Any:
    if exact:
        bits = f"V{found.itemsize}"
        return found.view(bits) != wanted.view(bits)
    if not (rtol or atol) and found.dtype.kind in "biu" and wanted.dtype.kind in "biu":
        return found != wanted
    with np.errstate(all="ignore"):
        return ~np.isclose(_widest(found), _widest(wanted), rtol, atol, equal_nan=True)


def _widest(array: Array) -> Array:
    with np.errstate(invalid="ignore"):  # A signalling NaN is still just a NaN.
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _median_magnitude(array: Array) -> float:
    """Of a sample of the elements. An odd stride keeps it from following one column."""
    sample = np.abs(_widest(array.flat[:: array.size // 4096 | 1]))
    usable = np.sort(sample[np.isfinite(sample)])
    return float(usable[(usable.size - 1) // 2]) if usable.size else 0.0

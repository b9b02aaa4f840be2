"""Where two arrays differ, as plain data that is small whatever their size."""

from dataclasses import dataclass

import numpy as np

from phisim._support import words
from phisim._support.display import Displayable
from phisim.dtypes import Array
from phisim.plans.geometry import Shape, ceil_div

_MOST_VALUES = 256
_MOST_CELLS_A_SIDE = 96


@dataclass(frozen=True, eq=False, repr=False)
class Difference(Displayable):
    message: str
    shape: Shape
    wrong: int
    # The array as a matrix (leading axes by last axis), cut into cells of this many elements...
    cell: tuple[int, int]
    # ... and how many elements are wrong in each cell.
    wrong_by_cell: Array
    # Both arrays' values in row-major order, and which are wrong, if they are few.
    values: tuple[list[str], list[str], list[bool]] | None
    sides: tuple[str, str] = ("Result", "NumPy")

    def __repr__(self) -> str:
        return f"<Difference in {self.wrong:,} of the elements of shape {self.shape}>"


def describe_difference(
    who: str, found: Array, wanted: Array, wrong: Array, tolerance: str
) -> Difference:
    count = int(np.count_nonzero(wrong))
    first = tuple(map(int, np.unravel_index(int(wrong.argmax()), wrong.shape)))
    message = (
        f"{who} differs from NumPy in {count:,} of {words.count(wrong.size, 'element')}"
        f" ({tolerance}). The first is at {list(first)}: {found[first]!s}, where {wanted[first]!s}"
        " was expected."
    )
    counts = wrong.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
    rows, columns = (ceil_div(side, _MOST_CELLS_A_SIDE) for side in counts.shape)
    for axis, step in sorted(enumerate((rows, columns)), key=lambda pair: -pair[1]):
        counts = np.add.reduceat(counts, np.arange(0, counts.shape[axis], step), axis, np.int64)
    values = None
    if wrong.size <= _MOST_VALUES:
        values = (
            list(map(str, found.ravel())),
            list(map(str, wanted.ravel())),
            wrong.ravel().tolist(),
        )
    return Difference(message, wrong.shape, count, (rows, columns), counts, values)

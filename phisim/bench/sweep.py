"""Every call at every size, on inputs that are drawn from a seed so that none is tuned for."""

from functools import partial

import numpy as np

from phisim.bench.calls import OF_LISTS, OF_ONE, Inputs, call_case, kinds
from phisim.bench.copies import Cases, shuffled_axes
from phisim.plans.geometry import Shape

SMALLEST, LARGEST = 2**10, 2**26
_SIZES_EACH = 6


def sweep(seed: int) -> Cases:
    """The sizes of each call and kind of array are spread evenly in log over the whole range."""
    rng = np.random.default_rng(seed)
    cases: Cases = {}
    for call in (*OF_ONE, *OF_LISTS):
        for kind in kinds():
            for part in range(_SIZES_EACH):
                nbytes = SMALLEST * (LARGEST / SMALLEST) ** ((part + rng.random()) / _SIZES_EACH)
                inputs = _one(rng, call, nbytes) if call in OF_ONE else _list(rng, call, nbytes)
                cases[f"{call}, {inputs}, {kind}"] = partial(call_case, call, inputs, kind)
    return cases


def _one(rng: np.random.Generator, call: str, nbytes: float) -> Inputs:
    dtype = str(rng.choice(["uint8", "float16", "float32", "float32", "float64"]))
    shape = _shape(rng, nbytes / np.dtype(dtype).itemsize, int(rng.integers(2, 5)))
    layouts = ["flat", "cropped"] if call == "fill" else ["permuted", "cropped", "stepped"]
    layout = rng.choice(layouts, p=None if call == "fill" else [0.5, 0.3, 0.2])
    axes = shuffled_axes(rng, len(shape)) if layout == "permuted" else tuple(range(len(shape)))
    last = {"cropped": slice(1, shape[-1] + 1), "stepped": slice(0, 2 * shape[-1], 2)}
    if layout not in last:
        return Inputs([shape], dtype, axes)
    return Inputs([(*shape[:-1], last[layout].stop + 1)], dtype, axes, last[layout])


def _list(rng: np.random.Generator, call: str, nbytes: float) -> Inputs:
    """Of 2 to 2,000 tensors, whose sizes differ by up to 16 times."""
    elements = nbytes / 4
    count = round(2 * (min(elements / 16, 2000) / 2) ** rng.random())
    shares = 16 ** rng.random(count)
    width = _shape(rng, elements / count, 2)[0]
    heights = np.maximum(np.rint(elements * shares / shares.sum() / width), 1).astype(int).tolist()
    axis = int(rng.integers(2)) if call == "concat" else 0
    return Inputs([(width, n) if axis else (n, width) for n in heights], axis=axis)


def _shape(rng: np.random.Generator, elements: float, rank: int) -> Shape:
    shares = rng.dirichlet(np.full(rank, 3.0)).tolist()
    return tuple(max(round(elements**share), 2) for share in shares)

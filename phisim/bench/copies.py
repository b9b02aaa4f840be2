"""Copies into an existing destination."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from phisim._support import files
from phisim.bench.measure import FLOOR, Case, peer
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.ops.copying import copy
from phisim.validation import validate

Cases = dict[str, Callable[[], Case]]
View = Callable[[Array], Array]
Maker = Callable[[tuple[int, ...], str, View], Case]


def random_array(shape: tuple[int, ...], dtype: str) -> Array:
    """One random stretch of prime length, repeated: quick, and it never lines up with an axis."""
    stretch = np.random.default_rng(0).integers(0, 250, 10007).astype(dtype)
    return np.resize(stretch, math.prod(shape)).reshape(shape)


def copy_case(shape: tuple[int, ...], dtype: str, view: View) -> Case:
    buffer = random_array(shape, dtype)
    src = view(buffer)
    dst = np.zeros(src.shape, dtype)
    flat_src = (buffer if buffer.size >= dst.size else random_array(dst.shape, dtype)).reshape(-1)[
        : dst.size
    ]
    contenders: dict[str, Callable[[], object]] = {
        "phisim": partial(copy, dst, src),
        "NumPy": partial(np.copyto, dst, src),
        f"{FLOOR}, phisim": partial(copy, dst.reshape(-1), flat_src),
        f"{FLOOR}, NumPy": partial(np.copyto, dst.reshape(-1), flat_src),
    }
    if torch := peer("torch"):
        target = torch.from_numpy(dst)
        contenders[f"{FLOOR}, PyTorch"] = partial(target.view(-1).copy_, torch.from_numpy(flat_src))
        if min(src.strides) >= 0:  # PyTorch has no negative strides.
            strides = [stride // src.itemsize for stride in src.strides]
            offset = (src.ctypes.data - buffer.ctypes.data) // src.itemsize
            contenders["PyTorch"] = partial(
                target.copy_, torch.from_numpy(buffer).as_strided(src.shape, strides, offset)
            )

    def check() -> None:
        copy(dst, src)
        validate(dst, src, exact=True)

    return Case(contenders, check)


def _axes(*order: int) -> View:
    return lambda x: x.transpose(order)


_EVERYDAY: dict[str, tuple[tuple[int, ...], str, View]] = {
    "4096 x 4096 transposed": ((4096, 4096), "float32", _axes(1, 0)),
    "3001 x 2999 transposed": ((3001, 2999), "float32", _axes(1, 0)),
    "512 x 512 transposed": ((512, 512), "float32", _axes(1, 0)),
    "2047 x 4099 transposed": ((2047, 4099), "uint8", _axes(1, 0)),
    "2000 x 3000 transposed": ((2000, 3000), "float16", _axes(1, 0)),
    "1500 x 1111 transposed": ((1500, 1111), "float64", _axes(1, 0)),
    "NCHW to NHWC, 32 x 64 x 56 x 56": ((32, 64, 56, 56), "float32", _axes(0, 2, 3, 1)),
    "OHWI to OIHW, 512 x 3 x 3 x 512": ((512, 3, 3, 512), "float32", _axes(0, 3, 1, 2)),
    "HWC to CHW, 2160 x 3840 x 3": ((2160, 3840, 3), "uint8", _axes(2, 0, 1)),
    "CHW to HWC, 3 x 1080 x 1920": ((3, 1080, 1920), "float32", _axes(1, 2, 0)),
    "RGB to BGR, 2160 x 3840 x 3": ((2160, 3840, 3), "uint8", lambda x: x[..., ::-1]),
    "image rotated, 1080 x 1920 x 3": ((1080, 1920, 3), "uint8", np.rot90),
    "heads swapped, 8 x 1024 x 16 x 64": ((8, 1024, 16, 64), "float16", _axes(0, 2, 1, 3)),
    "crop 256 to 224, 64 x 3 images": (
        (64, 3, 256, 256),
        "float32",
        lambda x: x[..., 16:240, 16:240],
    ),
    "first 3 of 8 columns, 2M rows": ((2_000_000, 8), "float32", lambda x: x[:, :3]),
    "16^6, axes (5, 3, 1, 4, 2, 0)": ((16,) * 6, "float32", _axes(5, 3, 1, 4, 2, 0)),
    "every other row and column, 4001 x 4001": ((4001, 4001), "float32", lambda x: x[::2, ::2]),
    "every third of 30M": ((30_000_000,), "int16", lambda x: x[::3]),
    "5M reversed": ((5_000_000,), "float64", lambda x: x[::-1]),
    "a row broadcast to 4000 x 1001": (
        (1001,),
        "float32",
        lambda x: np.broadcast_to(x, (4000, 1001)),
    ),
    "a column broadcast to 4000 x 1001": (
        (4000, 1),
        "float32",
        lambda x: np.broadcast_to(x, (4000, 1001)),
    ),
}


def everyday(make: Maker) -> Cases:
    return {f"{name}, {case[1]}": partial(make, *case) for name, case in _EVERYDAY.items()}


def random_layouts(make: Maker, seed: int, count: int = 24) -> Cases:
    """Layouts that nobody has tuned for: 1 to 64 MB, permuted, and now and then stepped."""
    rng = np.random.default_rng(seed)
    cases: Cases = {}
    for _ in range(count):
        dtype = str(rng.choice(["uint8", "float16", "float32", "float32", "float64"]))
        shares = rng.dirichlet(np.full(rng.integers(2, 7), 2.0))
        elements = 2 ** rng.uniform(20, 26) / np.dtype(dtype).itemsize
        shape = tuple(max(round(elements**share), 2) for share in shares.tolist())
        order = shuffled_axes(rng, len(shape))
        steps = tuple(rng.choice([1] * 10 + [2, -1], len(shape)).tolist())
        name = f"{shape}, steps {steps}, axes {order}, {dtype}"
        cases[name] = partial(make, shape, dtype, partial(_stepped_and_permuted, steps, order))
    return cases


def shuffled_axes(rng: np.random.Generator, rank: int) -> tuple[int, ...]:
    """In any order but their own."""
    order = in_order = tuple(range(rank))
    while order == in_order:
        order = tuple(rng.permutation(rank).tolist())
    return order


def _stepped_and_permuted(steps: tuple[int, ...], order: tuple[int, ...], x: Array) -> Array:
    return x[tuple(slice(None, None, step) for step in steps)].transpose(order)


def transpositions(make: Maker, path: Any) -> Cases:
    """From a JSON file of {"cases": [{"shape": [...], "axes": [...]}, ...]}, in float32."""
    with files.reading(path) as stream:
        try:
            listed = [
                (tuple(case["shape"]), tuple(case["axes"])) for case in json.load(stream)["cases"]
            ]
            for shape, axes in listed:
                np.broadcast_to(np.float32(0), shape).transpose(axes)
        except (ValueError, TypeError, KeyError) as error:
            raise InvalidArgument(
                f'{path} must hold {{"cases": [{{"shape": [...], "axes": [...]}}]}}: {error}'
            ) from None
    return {
        f"{shape}, axes {axes}": partial(make, shape, "float32", _axes(*axes))
        for shape, axes in listed
    }

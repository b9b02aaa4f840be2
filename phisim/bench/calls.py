"""Every public call, on tiny input and on large, with DenseTensors and with plain arrays."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from phisim.bench.copies import Cases, random_array
from phisim.bench.measure import Case, peer
from phisim.functors.functor import functor
from phisim.ops.coalesce import coalesce
from phisim.ops.concat import concat
from phisim.ops.copying import contiguous, copy, fill
from phisim.ops.create import tensor
from phisim.ops.multi_tensor import l2_norms, multi_tensor_apply
from phisim.optim import AdamW
from phisim.validation import validate

# How many tensors a list has, and their shape.
_SIZES = {"tiny": (4, (8, 8)), "many": (2000, (24, 40)), "large": (10, (1900, 1700))}


@functor
def axpy(x: Any, y: Any, *, a: float) -> dict[str, Any]:
    return {"y": a * x + y}


def call_case(call: str, size: str, hold: Callable[[Any], Any]) -> Case:
    count, shape = _SIZES[size]
    arrays = [random_array(shape, "float32") + i for i in range(count)]
    xs, ys = ([hold(array.copy()) for array in arrays] for _ in range(2))
    out, turned = hold(np.zeros(shape[::-1], "float32")), xs[0].T
    optimizer = AdamW(ys)

    def after(action: Callable[[], object], result: Any) -> Callable[[], Any]:
        return lambda: (action(), result)[1]

    flat = np.zeros(shape[::-1], "float32")
    # phisim's call, which gives its result; NumPy's; and what that result should be.
    ways: dict[str, tuple[Any, Any, Any]] = {
        "copy": (
            after(partial(copy, out, turned), out),
            partial(np.copyto, flat, arrays[0].T),
            lambda: arrays[0].T,
        ),
        "fill": (after(partial(fill, out, 2), out), partial(flat.fill, 2), lambda: flat * 0 + 2),
        "contiguous": (
            partial(contiguous, turned),
            partial(np.ascontiguousarray, arrays[0].T),
            None,
        ),
        "concat": (partial(concat, xs, 1), partial(np.concatenate, arrays, 1), None),
        "coalesce": (
            lambda: coalesce(xs, align_size=1)[0],
            partial(_coalesce_in_numpy, arrays),
            partial(np.concatenate, arrays, None),
        ),
        "l2_norms": (
            partial(l2_norms, xs),
            lambda: [np.linalg.norm(a.ravel()) for a in arrays],
            lambda: [np.linalg.norm(a.astype(float)) for a in arrays],
        ),
        "multi_tensor_apply": (
            after(partial(multi_tensor_apply, axpy, xs, ys, a=0.5), ys),
            lambda: [0.5 * a + a for a in arrays],
            None,
        ),
        "step": (
            after(partial(optimizer.step, xs), ys),
            None,
            lambda: [a * (1 - 1e-5) - 1e-3 * np.sign(a) for a in arrays],
        ),
    }
    mine, numpys, expected = ways[call]
    contenders = {"phisim": mine, "NumPy": numpys, "PyTorch": _pytorch_call(call, arrays)}
    reference = expected or numpys
    return Case(
        {who: run for who, run in contenders.items() if run}, lambda: validate(mine(), reference())
    )


def _coalesce_in_numpy(arrays: list[Any]) -> list[Any]:
    parts = np.split(np.concatenate(arrays, None), np.cumsum([array.size for array in arrays])[:-1])
    return [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


def _pytorch_call(call: str, arrays: list[Any]) -> Any:
    torch = peer("torch")
    if torch is None:
        return None
    xs, ys = ([torch.tensor(array) for array in arrays] for _ in range(2))
    out = torch.zeros(xs[0].T.shape)
    for y, x in zip(ys, xs, strict=True):
        y.grad = x
    return {
        "copy": partial(out.copy_, xs[0].T),
        "fill": partial(out.fill_, 2),
        "contiguous": xs[0].T.contiguous,
        "concat": partial(torch.cat, xs, 1),
        # A flat buffer and a view of it for each tensor, as coalesce gives.
        "coalesce": lambda: torch._utils._unflatten_dense_tensors(
            torch._utils._flatten_dense_tensors(xs), xs
        ),
        "l2_norms": partial(torch._foreach_norm, xs),
        "multi_tensor_apply": partial(torch._foreach_add_, ys, xs, alpha=0.5),
        "step": torch.optim.AdamW(ys, fused=True).step,
    }[call]


def calls() -> Cases:
    cases: Cases = {}
    of_one, of_lists = (
        ("copy", "fill", "contiguous"),
        ("concat", "coalesce", "l2_norms", "multi_tensor_apply", "step"),
    )
    holders: dict[str, Callable[[Any], Any]] = {
        "DenseTensors": tensor,
        "NumPy arrays": lambda array: array,
    }
    for call in (*of_one, *of_lists):
        for size in _SIZES if call in of_lists else ("tiny", "large"):
            for kind, hold in holders.items():
                cases[f"{call}, {size}, {kind}"] = partial(call_case, call, size, hold)
    return cases

"""phisim doctor"""

from collections.abc import Iterator

import numpy as np

from phisim._support import optional
from phisim.dispatch.flags import use_backend
from phisim.errors import Error, Mismatch
from phisim.memory import cuda
from phisim.memory.device import device
from phisim.ops.copying import contiguous
from phisim.ops.create import tensor
from phisim.ops.multi_tensor import l2_norms
from phisim.validation import validate


def doctor() -> None:
    """Try a copy and a norm on every place, and say which work and why the others do not."""
    wrong = None
    for what, place, backend in _trials():
        try:
            with use_backend(backend):
                _try(place)
            print(f"{what:15} works")
        except Error as error:
            print(f"{what:15} does not work. {error}")
            wrong = error if isinstance(error, Mismatch) else wrong
    for name, module in {
        "JupyterLab": "jupyterlab",
        "PyTorch": "torch",
        "Paddle": "paddle",
        "mpi4py": "mpi4py",
    }.items():
        print(f"{name:15} is {'' if optional.has(module) else 'not '}installed")
    if wrong:
        raise wrong


def _trials() -> Iterator[tuple[str, str, str]]:
    yield from [
        ("cpu", "cpu", "stepwise"),
        ("sim", "sim", "stepwise"),
        ("cpu, compiled", "cpu", "cpu"),
    ]
    for index in range(1000):
        try:
            name = cuda.card(index).name()
        except Error:
            if index == 0:
                yield "gpu", "gpu", "auto"  # Which fails again, and says why.
            return
        yield f"gpu:{index}, {name}", f"gpu:{index}", "auto"


def _try(place: str) -> None:
    array = np.arange(100 * 120, dtype="float32").reshape(100, 120)
    x = tensor(array, device(place))
    validate([contiguous(x.T), l2_norms([x])], [array.T, [np.linalg.norm(array.astype(float))]])

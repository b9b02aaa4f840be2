"""phisim's own kernels: the keys that each has, and the executors behind each key."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from itertools import product

from phisim import dtypes
from phisim._support import optional
from phisim.dispatch.decide import Input, decide
from phisim.dispatch.flags import Flags
from phisim.dispatch.registry import Kernel, phisim_registry
from phisim.mechanisms.kernel_dispatch import KernelKey
from phisim.plans.decision import Decision, Traits

# Every device must be able to copy, or nothing on it could fall back to the CPU.
_EVERY_BACKEND = ("CPU", "GPU", "XPU", "IPU", "CUSTOM")
_COPIES = ("strided_copy", "strided_memcpy", "contiguous", "fill", "concat", "coalesce_tensor")
_ELEMENTWISE = ("multi_tensor_apply", "l2_norms")
_OPTIMIZERS = ("sgd", "adam", "adamw", "lamb")


def _register(
    names: Collection[str], backends: Collection[str], dtypes: Collection[str], kernel: Kernel
) -> None:
    for name, backend, dtype in product(names, backends, dtypes):
        phisim_registry().add(name, KernelKey(backend, "ALL_LAYOUT", dtype), kernel)


_copy = Kernel(executors=("cuda", "numba", "numpy", "stepwise"), skip_transform=("*",))
_functor = Kernel(executors=("cuda", "numba", "numpy", "stepwise"))
_register(_COPIES, _EVERY_BACKEND, dtypes.ALL, _copy)
_register(
    ["check_memory_continue"], _EVERY_BACKEND, dtypes.ALL, replace(_copy, executors=("stepwise",))
)
_register(_ELEMENTWISE, ["CPU", "GPU"], (*dtypes.FLOATS, *dtypes.INTEGERS), _functor)
_register(_ELEMENTWISE, ["CPU"], dtypes.COMPLEX, Kernel(executors=("stepwise",)))
_register(_OPTIMIZERS, ["CPU", "GPU"], dtypes.FLOATS, _functor)


@lru_cache(maxsize=1024)
def decide_built_in(
    name: str, arguments: tuple[tuple[str, Traits], ...], suits: str, flags: Flags
) -> Decision:
    """The kernel, and the first of its executors that will serve.

    `suits` names the host executor that is best for a job of this size.
    """
    inputs = [Input(role, None, role, None, traits) for role, traits in arguments]
    decision, kernel, _ = decide(name, inputs, phisim_registry(), use_strided=False)
    places = [decision.context] if decision.transforms else [each.place for _, each in arguments]
    wanted = suits if flags.executor == "auto" else flags.executor
    serves = {
        "cuda": any(str(place).startswith("gpu") for place in places),
        "numba": wanted == "numba" and optional.has("numba"),
        "numpy": wanted == "numpy" or (wanted == "numba" and name in _COPIES),
        "stepwise": True,
    }
    return replace(decision, executor=next(filter(serves.get, kernel.executors)))

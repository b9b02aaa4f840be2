"""The dispatch explorer."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from phisim.dispatch import DeviceContext, Registry, flags
from phisim.dispatch.registry import register_kernel
from phisim.explore import explorer as controls
from phisim.explore.explorer import Explorer
from phisim.ops.call_kernel import call_kernel
from phisim.ops.create import tensor
from phisim.tensors.dense import DenseTensor
from phisim.trace.recorder import record
from phisim.validation import validate
from phisim.views.choose import view_of

# Each switch, and the key that it registers. cuDNN-like libraries cover fewer dtypes.
_KERNELS = {
    "gpudnn": ("GPUDNN", "ALL_LAYOUT", ["float32", "float16"]),
    "gpu_strided": ("GPU", "STRIDED", ["float32", "float64"]),
    "gpu": ("GPU", "ALL_LAYOUT", ["float32", "float64", "float16"]),
    "cpu": ("CPU", "ALL_LAYOUT", ["float32", "float64", "complex64", "complex128"]),
}


def add(context: DeviceContext, x: DenseTensor, y: DenseTensor) -> DenseTensor:
    return tensor(x.numpy() + y.numpy(), context.place, "sum")


class DispatchExplorer(Explorer):
    title = "Dispatch"

    def make_controls(self) -> dict[str, Any]:
        places = controls.places("cpu", "pinned", "xpu", "custom:npu")
        dtypes = ("float32", "float64", "float16", "complex64")
        return {
            "x_place": controls.choice("x on", *places),
            "x_dtype": controls.choice("x is", *dtypes),
            "y_place": controls.choice(
                "y on", "cpu", *(place for place in places if place != "cpu")
            ),
            "y_dtype": controls.choice("y is", *dtypes),
            "x_gpudnn": controls.switch("x.use_gpudnn", True),
            "x_transposed": controls.switch("x is transposed", False),
            "gpudnn": controls.switch("GPUDNN kernel", True),
            "gpu_strided": controls.switch("strided GPU kernel", False),
            "gpu": controls.switch("GPU kernel", True),
            "cpu": controls.switch("CPU kernel", True),
            "fallback": controls.switch("CPU fallback", True),
        }

    def run(self, settings: SimpleNamespace) -> object:
        registry = Registry("explorer")
        for name, key in _KERNELS.items():
            if getattr(settings, name):
                register_kernel("add", *key, registry=registry)(add)

        a = np.arange(9).reshape(3, 3).astype(settings.x_dtype)
        b = np.arange(10, 100, 10).reshape(3, 3).astype(settings.y_dtype)
        x, y = tensor(a, settings.x_place, "x"), tensor(b, settings.y_place, "y")
        if settings.x_transposed:
            x, a = x.T, a.T
        x.use_gpudnn = settings.x_gpudnn
        with record() as trace, flags(enable_api_kernel_fallback=settings.fallback):
            result = call_kernel("add", x, y, registry=registry)
        self.view = view_of(trace, "dispatch", index=0)
        return validate(result, a + b, rtol=0, atol=0)

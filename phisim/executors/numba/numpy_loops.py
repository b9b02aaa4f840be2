"""NumPy's own inner loops, called from a kernel.

Each maths library rounds `exp` and its like in its own way. A kernel that calls NumPy's loop gets
NumPy's bits, and its vector instructions too.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from phisim.executors.numba.intrinsics import I32, I64, instruction, load

# This capsule starts with three pointers: the loop, its context and its data. The name says so.
_CAPSULE = b"numpy_1.24_ufunc_call_info"
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Compiled kernels point into these for as long as the process lives.
_capsules: list[object] = []


@cache
def numpy_loop(op: str, dtype: str) -> Any:
    """`loop(address, step, count)`: the operands and then the result lie `step` bytes apart."""
    ufunc, kind = getattr(np, op), np.dtype(dtype)
    _, capsule = ufunc._resolve_dtypes_and_context((kind,) * ufunc.nargs)
    ufunc._get_strided_loop(capsule, fixed_strides=(kind.itemsize,) * ufunc.nargs)
    _capsules.append(capsule)
    # A kernel is cached on disk, so it must hold a name and not this process's address.
    name = f"phisim_numpy_{op}_{dtype}"
    binding.add_symbol(name, _capsule_pointer(capsule, _CAPSULE))

    @instruction(types.void, types.int64, types.int64, types.int64)
    def build(builder: Any, address: Any, step: Any, count: Any) -> None:
        def array_of(values: list[Any]) -> Any:
            array = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, values))
            return builder.ptrtoint(array, I64)

        symbol = cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, []), name)
        start = builder.ptrtoint(symbol, I64)
        loop, context, data = (load(builder, builder.add(start, I64(n)), I64) for n in (0, 8, 16))
        operands = [builder.add(address, builder.mul(step, I64(k))) for k in range(ufunc.nargs)]
        arrays = map(array_of, (operands, [count], [I64(kind.itemsize)] * ufunc.nargs))
        function = builder.inttoptr(loop, ir.FunctionType(I32, [I64] * 5).as_pointer())
        builder.call(function, [context, *arrays, data])

    return build

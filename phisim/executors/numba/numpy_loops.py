"""NumPy's own inner loops, for a kernel to call.

Each maths library rounds `exp` and its like in its own way. A kernel that calls NumPy's loop gets
NumPy's bits, and its vector instructions too.
"""

import ctypes
from functools import cache

import numpy as np

# This capsule starts with three pointers: the loop, its context and its data. The name says so.
_CAPSULE = b"numpy_1.24_ufunc_call_info"
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
# Compiled kernels point into these for as long as the process lives.
_capsules: list[object] = []


@cache
def numpy_loop(op: str, dtype: str) -> int:
    """The address of those three pointers, for `intrinsics.loop_caller`."""
    ufunc, kind = getattr(np, op), np.dtype(dtype)
    _, capsule = ufunc._resolve_dtypes_and_context((kind,) * ufunc.nargs)
    ufunc._get_strided_loop(capsule, fixed_strides=(kind.itemsize,) * ufunc.nargs)
    _capsules.append(capsule)
    return int(_capsule_pointer(capsule, _CAPSULE))

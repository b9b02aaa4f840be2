"""The C structures inside a DLPack capsule (dlpack.h, version 1).

NumPy can make and read capsules, but not for bfloat16 or device memory, which phisim needs.
"""

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

CPU, CUDA = 1, 2
CODES_THAT_NUMPY_LACKS = {
    **{"bfloat16": 4, "float8_e4m3fn": 10, "float8_e4m3fnuz": 11, "float8_e5m2": 12},
    **{"float8_e5m2fnuz": 13, "float8_e8m0fnu": 14},
}
_TYPE_NAMES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_READ_ONLY = 1


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("type_code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )

    @property
    def dtype(self) -> str:
        names = {code: name for name, code in CODES_THAT_NUMPY_LACKS.items()} | _TYPE_NAMES
        return names.get(self.type_code, f"code {self.type_code}").format(self.bits)


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


def contents(capsule: Any) -> tuple[DLTensor, bool]:
    """The capsule's tensor, and whether it is read-only. Both are valid while the capsule lives."""
    name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )(capsule)
    address = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, name)
    if name == b"dltensor_versioned":
        versioned = _Versioned.from_address(address)
        return versioned.tensor, bool(versioned.flags & _READ_ONLY)
    if name != b"dltensor":
        raise BufferError("the capsule has been used already")
    # The older capsule cannot say whether writing is allowed. Like NumPy, assume that it is not.
    return DLTensor.from_address(address), True

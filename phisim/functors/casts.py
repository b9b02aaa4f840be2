"""`astype`, in steps that mean the same on every executor."""

from phisim import dtypes
from phisim.functors.tape import Value

# The bits in the significand, and the power of two that no finite value reaches.
_HALF_FORMATS = {"float16": (11, 16), "bfloat16": (8, 128)}


def cast(value: Value, dtype: str) -> Value:
    if value.dtype == dtype:
        return value
    value = value.cast(dtypes.widened(value.dtype))
    if value.dtype in dtypes.COMPLEX and dtype not in (*dtypes.COMPLEX, "bool"):
        value = value.apply("real")
    if value.dtype in dtypes.FLOATS and dtype in dtypes.INTEGERS:
        return _truncated(value, dtype)
    if dtype in dtypes.HALVES and dtypes.named(value.dtype).itemsize > 2:
        return value.cast(dtype) if value.dtype == "float32" else _rounded_once(value, dtype)
    return value.cast(dtypes.widened(dtype)).cast(dtype)


def _truncated(value: Value, dtype: str) -> Value:
    """C leaves the cast undefined unless the float fits. This is what NumPy gives on x86-64.

    The float goes to int32, or to int64 if that cannot hold all of `dtype`, and then wraps around.
    NaN, and whatever does not fit even there, counts as the lowest int32 or int64.
    """
    bits = 64 if dtype in ("uint32", "int64", "uint64") else 32
    limit = 2.0 ** (bits - 1)

    def signed(number: Value) -> Value:
        return (abs(number) < limit).choose(number, -limit).cast(f"int{bits}").cast(dtype)

    if dtype != "uint64":
        return signed(value)
    return value.apply("greater_equal", limit).choose(signed(value - limit) + 2**63, signed(value))


def _rounded_once(value: Value, dtype: str) -> Value:
    """The nearest 16-bit float, by way of float32.

    Rounding to float32 can land exactly between two 16-bit floats, and the tie may then be broken
    the wrong way. So the one on the other side is tried as well.
    """
    bits, exponent = _HALF_FORMATS[dtype]
    largest, overflows = ((1 - 2.0**-n) * 2.0**exponent for n in (bits, bits + 1))
    exact = value.cast("float64")
    if value.dtype in ("int64", "uint64"):
        # Even float64 may round these. Of the lowest 11 bits, all that matters is if any is set.
        marked = value | ((value & 2047) + 2047)
        exact = (abs(exact) > 2**53).choose((marked - (marked & 2047)).cast("float64"), exact)
    # Infinity has no other side. What lies just short of the tie with it is moved away.
    is_near_the_end = (abs(exact) > largest) & (abs(exact) < overflows)
    end = (exact < 0).choose(exact.like(-largest), largest)
    single = is_near_the_end.choose(end, exact).cast("float32")
    first = single.cast(dtype)
    mirrored = (single + (single - first.cast("float32"))).cast(dtype)

    def error(half: Value) -> Value:
        return abs(exact - half.cast("float32").cast("float64"))

    return (error(mirrored) < error(first)).choose(mirrored, first)

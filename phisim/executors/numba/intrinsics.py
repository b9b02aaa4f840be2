"""The few things that kernels need and Numba lacks, written as LLVM instructions.

LLVM turns a vector of any width into what the processor has, so none of this needs AVX-512.
Addresses are plain int64.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `build(builder, *values)` callable from a kernel, with these Numba types."""

    def decorate(build: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            value = build(builder, *values)
            return context.get_dummy_value() if result is types.void else value

        # Numba reads the number of arguments off the typing function's own signature.
        typed = result(*parameters), generate
        typers: list[Callable[..., Any]] = [
            lambda _: typed,
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        ]
        return intrinsic(typers[len(parameters)])

    return decorate


def load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


def store(builder: Any, address: Any, value: Any, streaming: bool = False) -> None:
    """A streaming store goes round the cache, which saves reading the line that it overwrites."""
    alignment = value.type.count * value.type.element.width // 8 if streaming else 1
    stored = builder.store(
        value, builder.inttoptr(address, value.type.as_pointer()), align=alignment
    )
    if streaming:
        stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))


def vector(itemsize: int, lanes: int) -> Any:
    return ir.VectorType(ir.IntType(8 * itemsize), lanes)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """A vector of these lanes, counted through the first and on into the second."""
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes))
    )


def joined(builder: Any, parts: list[Any]) -> Any:
    """Vectors of one length, end to end. The result may have spare lanes after them."""
    while len(parts) > 1:
        pairs = zip(parts[::2], [*parts[1::2], parts[-1]], strict=False)
        parts = [shuffle(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return parts[0]


@instruction(types.void, types.int64, types.int64, types.int64)
def memcpy(builder: Any, dst: Any, src: Any, nbytes: Any) -> None:
    to, start = (builder.inttoptr(address, I8.as_pointer()) for address in (dst, src))
    cgutils.raw_memcpy(builder, to, start, nbytes, 1)


def streaming_move(nbytes: int) -> Any:
    """`move(dst, src)`, for that many bytes. `dst` must be aligned to them."""

    @instruction(types.void, types.int64, types.int64)
    def build(builder: Any, dst: Any, src: Any) -> None:
        store(builder, dst, load(builder, src, vector(8, nbytes // 8)), streaming=True)

    return build


@intrinsic
def pointer_to(_: Any, kind: Any, address: Any) -> Any:
    """`pointer_to(np.float32, address)[i]` is element i of the float32s there."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[1], context.get_value_type(signature.return_type))

    return types.CPointer(kind.dtype)(kind, types.int64), generate


@instruction(types.CPointer(types.int64), types.int64)
def int64_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I64.as_pointer())


@instruction(types.int64, types.CPointer(types.int64))
def address_of(builder: Any, pointer: Any) -> Any:
    return builder.ptrtoint(pointer, I64)


def record_reader(dtype: Any) -> Any:
    """`read(address)` is the record of this dtype that lies there. Nothing is copied."""

    @instruction(from_dtype(dtype), types.int64)
    def build(builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, ir.ArrayType(I8, dtype.itemsize).as_pointer())

    return build


@instruction(types.void, types.int64, types.int64, types.int64)
def call_kernel(builder: Any, kernel: Any, arguments: Any, share: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [I64, I64])
    builder.call(builder.inttoptr(kernel, signature.as_pointer()), [arguments, share])


def loop_caller(operand_count: int, itemsize: int) -> Any:
    """`call(loop, address, step, count)` runs one of numpy_loops.py on `count` elements.

    Its inputs and then its result lie `step` bytes apart.
    """

    @instruction(types.void, types.int64, types.int64, types.int64, types.int64)
    def build(builder: Any, loop: Any, address: Any, step: Any, count: Any) -> None:
        def array_of(values: list[Any]) -> Any:
            array = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, values))
            return builder.ptrtoint(array, I64)

        code, context, data = (load(builder, builder.add(loop, I64(n)), I64) for n in (0, 8, 16))
        operands = [builder.add(address, builder.mul(step, I64(k))) for k in range(operand_count)]
        arrays = map(array_of, (operands, [count], [I64(itemsize)] * operand_count))
        function = builder.inttoptr(code, ir.FunctionType(I32, [I64] * 5).as_pointer())
        builder.call(function, [context, *arrays, data])

    return build


def fetch(builder: Any, address: Any) -> None:
    """Start fetching a cache line. A bad address is harmless."""
    signature = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), I32, I32, I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, I8.as_pointer()), I32(0), I32(3), I32(1)])


prefetch = instruction(types.void, types.int64)(fetch)


@instruction(types.int64, types.int64, types.int64)
def atomic_add(builder: Any, address: Any, amount: Any) -> Any:
    """Returns the old value. It also makes this thread's stores visible, streaming ones too."""
    return builder.atomic_rmw("add", builder.inttoptr(address, I64.as_pointer()), amount, "seq_cst")


@instruction(types.int64, types.int64)
def atomic_read(builder: Any, address: Any) -> Any:
    return builder.load_atomic(builder.inttoptr(address, I64.as_pointer()), "seq_cst", 8)


@intrinsic
def select(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """`a if condition else b` without the branch, of which Numba compiles many only slowly."""

    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.select(*values)

    return if_true(types.boolean, if_true, if_true), generate


@instruction(types.int64, types.int64)
def nanoseconds(builder: Any, clock: Any) -> Any:
    now = builder.ptrtoint(cgutils.alloca_once(builder, I64, size=2), I64)
    function = builder.inttoptr(clock, ir.FunctionType(I32, [I64, I32]).as_pointer())
    builder.call(function, [now, I32(1)])  # TIME_UTC
    fraction = builder.zext(load(builder, builder.add(now, I64(8)), I32), I64)
    return builder.add(builder.mul(load(builder, now, I64), I64(10**9)), fraction)


@instruction(types.float32, types.uint32)
def float_from_bits(builder: Any, bits: Any) -> Any:
    return builder.bitcast(bits, ir.FloatType())


@instruction(types.uint32, types.float32)
def bits_of(builder: Any, value: Any) -> Any:
    return builder.bitcast(value, I32)


def stack_space(nbytes: int) -> Any:
    """`stack_space(n)()` is the address of n bytes that last until the kernel returns."""

    @instruction(types.int64)
    def build(builder: Any) -> Any:
        space = cgutils.alloca_once(builder, I8, size=nbytes)
        space.align = 64
        return builder.ptrtoint(space, I64)

    return build

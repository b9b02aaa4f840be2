"""A functor's program, printed as the Python source of a Numba kernel.

A block is usually one loop over its elements. It is cut into pieces that stay in the cache if a
tensor is strided, if squares are summed, or if NumPy's loops are called. Those take a whole piece,
so a loop before them writes their operands into buffers, and a later one reads their results.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from phisim import dtypes
from phisim.executors.formulas import formula, from_memory, to_memory
from phisim.executors.norms import LANES
from phisim.executors.numba.jit import Kernel, compile_kernel
from phisim.plans.program import TRANSCENDENTAL, Program, Step

_SIGNATURE = (
    "void(int64[::1], int64, Array(int64, 2, 'C', True), int64, int64[:, ::1], int64[:, ::1], "
    "int64[:, ::1], Array(int64, 1, 'C', True), float64[:, :, ::1], int64[:, ::1], int64)"
)
# A piece has one element for each lane of a sum. Buffers are padded, to spread them over the cache.
_BUFFER_BYTES = 8 * LANES + 64

_SOURCE = """\
import numpy as np

from phisim.executors.numba import work_stealing
from phisim.executors.numba.elements import *
from phisim.executors.numba.intrinsics import nanoseconds, pointer_to, select, stack_space
from phisim.executors.numba.numpy_loops import numpy_loop

{definitions}
buffer_space = stack_space({buffer_bytes})


def kernel(progress, worker, blocks, chunk_size, addresses, layout_of, layouts, scalars, squares,
           times, clock):
    if not work_stealing.join(progress, worker):
        return
    buffers, finished, total = buffer_space(), 0, len(blocks)
    while True:
        first, end_of_claim = work_stealing.claim(progress, worker, total)
        if first == end_of_claim:
            break
        for block in range(first, end_of_claim):
            if clock:
                times[block, 0], times[block, 1] = worker, nanoseconds(clock)
            tensor, start = blocks[block, 0], blocks[block, 1] * chunk_size
            end = start + blocks[block, 3]
            {before_block}
            while start < end:
                size = min(end - start, {piece}) if {is_in_pieces} else end - start
                {each_piece}
                start += size
            {after_block}
            if clock:
                times[block, 2] = nanoseconds(clock)
            finished += 1
    work_stealing.leave(progress, worker, finished, total)
"""
_IN_MEMORY = {"bool": "uint8", **dict.fromkeys(dtypes.HALVES, "uint16")}
_CALLS = {"where": "select({}, {}, {})", "logical_not": "not {}"}


@cache
def kernel_for(program: Program) -> Kernel:
    return compile_kernel(_Printer(program).source(), _SIGNATURE)


class _Printer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.definitions: set[str] = set()
        self.buffer_bytes = 0
        self.before_block: list[str] = []
        self.after_block: list[str] = []
        # For each step that one of NumPy's loops has computed, the buffer that holds it.
        self.computed: dict[int, str] = {}

    def source(self) -> str:
        program = self.program
        self.read_scalars()
        fetch, put_back = self.locate_lists()
        each_piece = fetch
        for numbers in _rounds(program):
            each_piece += self.call_numpy(numbers)
        writes = [
            f"list{k}[i] = {to_memory(f'v{number}', program.list_dtypes[k])}"
            for k, number in program.stores
        ]
        each_piece += self.loop(program.results(), writes + self.sum_squares()) + put_back
        is_strided = f"layout_of[{len(program.list_dtypes)}, tensor]"
        return _SOURCE.format(
            definitions="\n".join(sorted(self.definitions)),
            buffer_bytes=self.buffer_bytes or 1,
            piece=LANES,
            is_in_pieces="True" if program.norms or self.computed else is_strided,
            before_block=_indented(self.before_block, 3),
            each_piece=_indented(each_piece, 4),
            after_block=_indented(self.after_block, 3),
        )

    def new_buffer(self) -> str:
        self.buffer_bytes += _BUFFER_BYTES
        return f"buffers + {self.buffer_bytes - _BUFFER_BYTES}"

    def read_scalars(self) -> None:
        """tables.packed_scalars says how they are laid out."""
        for number in self.program.steps_needed():
            step = self.program.steps[number]
            if step.op == "scalar":
                k = 2 * step.operands[0]
                address = f"scalars.ctypes.data + scalars[{k}] + scalars[{k + 1}] * tensor"
                scalar = _read(f"{_pointer(step.dtype, address)}[0]", step.dtype)
                self.before_block.append(f"v{number} = {scalar}")

    def locate_lists(self) -> tuple[list[str], list[str]]:
        """What comes before a piece and after it. A strided tensor goes through a buffer."""
        read, written = self.program.lists_read(), {k for k, _ in self.program.stores}
        fetch, put_back = [], []
        for k in sorted(read | written):
            dtype, buffer = self.program.list_dtypes[k], self.new_buffer()
            itemsize, layout = dtypes.named(dtype).itemsize, f"layout_of[{k}, tensor]"
            address = f"{buffer} if {layout} else addresses[{k}, tensor] + start * {itemsize}"
            exchange = (
                f"if {layout}: exchange(layouts[{layout}], addresses[{k}, tensor], {buffer},"
                f" start, size, {itemsize}"
            )
            fetch.append(f"list{k} = {_pointer(dtype, address)}")
            fetch += [f"{exchange}, True)"] * (k in read)
            put_back += [f"{exchange}, False)"] * (k in written)
        return fetch, put_back

    def call_numpy(self, numbers: list[int]) -> list[str]:
        steps = [self.program.steps[number] for number in numbers]
        writes, calls, results = [], [], []
        for op, operands, dtype in steps:
            buffers = [self.new_buffer() for _ in range(len(operands) + 1)]
            writes += [
                f"{_pointer(dtype, buffer)}[i] = {to_memory(f'v{operand}', dtype)}"
                for operand, buffer in zip(operands, buffers, strict=False)
            ]
            self.definitions.add(f"{op}_{dtype} = numpy_loop({op!r}, {dtype!r})")
            calls.append(f"{op}_{dtype}({buffers[0]}, {_BUFFER_BYTES}, size)")
            results.append(buffers[-1])
        loop = self.loop([operand for step in steps for operand in step.operands], writes)
        self.computed.update(zip(numbers, results, strict=True))
        return loop + calls

    def sum_squares(self) -> list[str]:
        statements = []
        for k, number in enumerate(self.program.norms):
            dtype = self.program.steps[number].dtype
            parts = (0, 1, 2) if dtype == "float64" else (1,)  # Huge, ordinary and tiny.
            sums = [_pointer("float64", self.new_buffer()) for _ in parts]
            count = "lanes_for(blocks[block, 3])"
            for part, lanes in zip(parts, sums, strict=True):
                self.before_block.append(f"clear({lanes}, {count})")
                self.after_block.append(f"squares[block, {k}, {part}] = total_of({lanes}, {count})")
            statements.append(f"add_square_{dtype}({', '.join(sums)}, i, v{number})")
        return statements

    def loop(self, wanted: Iterable[int], then: list[str]) -> list[str]:
        """Compute these steps for each element of the piece, and then do something with them."""
        body = [
            f"v{number} = {self.expression(number)}"
            for number in self.program.steps_for(wanted, self.computed)
            if self.program.steps[number].op != "scalar"
        ]
        return ["for i in range(size):", *(f"    {line}" for line in body + then or ["pass"])]

    def expression(self, number: int) -> str:
        step = self.program.steps[number]
        if number in self.computed:
            return _read(f"{_pointer(step.dtype, self.computed[number])}[i]", step.dtype)
        if step.op == "load":
            k = step.operands[0]
            return _read(f"list{k}[i]", self.program.list_dtypes[k])
        return _arithmetic(step)


def _rounds(program: Program) -> list[list[int]]:
    """The steps that NumPy's loops compute. Each depends only on those of earlier rounds."""
    rounds: dict[int, list[int]] = defaultdict(list)
    calls_behind: dict[int, int] = {}
    for number in program.steps_needed():
        step = program.steps[number]
        calls_behind[number] = max((calls_behind[each] for each in step.inputs), default=0)
        if step.op in TRANSCENDENTAL:
            rounds[calls_behind[number]].append(number)
            calls_behind[number] += 1
    return list(rounds.values())


def _arithmetic(step: Step) -> str:
    result = formula(step, _CALLS.get(step.op, f"np.{step.op}({{}})"), "np.uint64({})")
    # Numba widens small integers as C does, so every result is put back into its own dtype.
    kind = "bool_" if step.dtype == "bool" else dtypes.widened(step.dtype)
    return f"np.{kind}({result})"


def _pointer(dtype: str, address: str) -> str:
    return f"pointer_to(np.{_IN_MEMORY.get(dtype, dtype)}, {address})"


def _read(element: str, dtype: str) -> str:
    return f"{element} != 0" if dtype == "bool" else from_memory(element, dtype)


def _indented(lines: list[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)

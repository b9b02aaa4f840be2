"""A functor's program, printed as the Python source of a Numba kernel.

A block is usually one loop over its elements. It is cut into pieces that stay in the cache if a
tensor is strided, if a computed value's squares are summed, or if NumPy's loops are called. Those
take a whole piece, so a loop before them writes their operands into buffers, and a later one reads
their results.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

import numpy as np

from phisim import dtypes
from phisim.executors.formulas import formula, from_memory, to_memory
from phisim.executors.norms import LANES
from phisim.executors.tables import STRIDED_ROW
from phisim.plans.program import TRANSCENDENTAL, Program, Step

# Buffers hold one piece each, and are padded to spread them over the cache.
_PIECE = 16 * LANES
_BUFFER_BYTES = 8 * _PIECE + 64

_SOURCE = """\
import numpy as np

from phisim.executors.numba.elements import *
from phisim.executors.numba.intrinsics import (
    address_of, int64_at, loop_caller, nanoseconds, pointer_to, select, stack_space,
)
from phisim.executors.numba.squares import *

{definitions}
buffer_space = stack_space({buffer_bytes})


def kernel(arguments, share):
    {arguments}
    addresses = address_of(arguments) + {addresses_at}
    buffers = buffer_space()
    for block in range(share[0], share[1]):
        row, when = int64_at(blocks + 32 * block), int64_at(times + 24 * block)
        if times:
            when[0], when[1] = share[2], nanoseconds(clock)
        tensor, start = row[0], row[1] * chunk_size
        end = start + row[3]
        {before_block}
        while start < end:
            size = min(end - start, {piece}) if {is_in_pieces} else end - start
            {each_piece}
            start += size
        {after_block}
        if times:
            when[2] = nanoseconds(clock)
"""
_IN_MEMORY = {"bool": "uint8", **dict.fromkeys(dtypes.HALVES, "uint16")}
_CALLS = {"where": "select({}, {}, {})", "logical_not": "not {}"}


@cache
def source_for(program: Program) -> tuple[str, list[tuple[str, str]]]:
    """Also which of NumPy's loops it calls, each as an operation and a dtype."""
    printer = _Printer(program)
    return printer.source(), printer.loops


class _Printer:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.definitions: set[str] = set()
        self.loops: list[tuple[str, str]] = []
        self.buffer_bytes = 0
        self.before_block: list[str] = []
        self.after_block: list[str] = []
        # For each step that one of NumPy's loops has computed, the buffer that holds it.
        self.computed: dict[int, str] = {}
        self.buffers_norms = False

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
        each_piece += self.write_and_sum(writes) + put_back
        names = ["blocks", "layout_of", "layouts", "chunk_size", "tensors"]
        names += [f"{op}_{dtype}" for op, dtype in self.loops]
        names += ["squares", "times", "clock"]
        for k in range(program.scalar_count()):  # Its address, and whether each tensor has its own.
            names += [f"scalar{k}", f"varies{k}"]
        is_strided = _entry("layout_of", len(program.list_dtypes))
        needs_pieces = self.computed or self.buffers_norms
        return _SOURCE.format(
            definitions="\n".join(sorted(self.definitions)),
            buffer_bytes=self.buffer_bytes or 1,
            arguments=_indented([f"{name} = arguments[{k}]" for k, name in enumerate(names)], 1),
            addresses_at=8 * len(names),
            piece=_PIECE,
            is_in_pieces="True" if needs_pieces else is_strided,
            before_block=_indented(self.before_block, 2),
            each_piece=_indented(each_piece, 3),
            after_block=_indented(self.after_block, 2),
        )

    def new_buffer(self) -> str:
        self.buffer_bytes += _BUFFER_BYTES
        return f"buffers + {self.buffer_bytes - _BUFFER_BYTES}"

    def read_scalars(self) -> None:
        for number in self.program.steps_needed():
            step = self.program.steps[number]
            if step.op == "scalar":
                k = step.operands[0]
                element = f"{_pointer(step.dtype, f'scalar{k}')}[varies{k} * tensor]"
                scalar = _read(element, step.dtype)
                self.before_block.append(f"v{number} = {scalar}")

    def locate_lists(self) -> tuple[list[str], list[str]]:
        """What comes before a piece and after it. A strided tensor goes through a buffer."""
        read, written = self.program.lists_read(), {k for k, _ in self.program.stores}
        fetch, put_back = [], []
        for k in sorted(read | written):
            dtype, buffer = self.program.list_dtypes[k], self.new_buffer()
            itemsize, layout = dtypes.named(dtype).itemsize, _entry("layout_of", k)
            origin, axes = _entry("addresses", k), f"layouts + {8 * STRIDED_ROW} * {layout}"
            address = f"{buffer} if {layout} else {origin} + start * {itemsize}"
            exchange = f"if {layout}: exchange({axes}, {origin}, {buffer}, start, size, {itemsize}"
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
            if (op, dtype) not in self.loops:
                self.loops.append((op, dtype))
            caller = f"loop_caller({len(buffers)}, {np.dtype(dtype).itemsize})"
            self.definitions.add(f"call_{op}_{dtype} = {caller}")
            calls.append(f"call_{op}_{dtype}({op}_{dtype}, {buffers[0]}, {_BUFFER_BYTES}, size)")
            results.append(buffers[-1])
        loop = self.loop([operand for step in steps for operand in step.operands], writes)
        self.computed.update(zip(numbers, results, strict=True))
        return loop + calls

    def write_and_sum(self, writes: list[str]) -> list[str]:
        """A norm is summed from memory: from its list if it lies there, or else from a buffer."""
        program, wanted = self.program, [number for _, number in self.program.stores]
        before, after = [], []
        for k, number in enumerate(program.norms):
            op, operands, dtype = program.steps[number]
            sums = self.new_buffer()
            self.before_block.append(f"clear_sums({sums})")
            place = f"squares + 24 * ({len(program.norms)} * block + {k})"
            self.after_block.append(f"total_sums({sums}, {place})")
            if op == "load" and program.list_dtypes[operands[0]] == dtype:
                before.append(f"add_squares_{dtype}({sums}, list{operands[0]}, size)")
            else:
                values, self.buffers_norms = _pointer(dtype, self.new_buffer()), True
                wanted.append(number)
                writes = [*writes, f"{values}[i] = v{number}"]
                after.append(f"add_squares_{dtype}({sums}, {values}, size)")
        return before + self.loop(wanted, writes) + after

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


def _entry(table: str, list_id: int) -> str:
    return f"int64_at({table})[{list_id} * tensors + tensor]"


def _read(element: str, dtype: str) -> str:
    return f"{element} != 0" if dtype == "bool" else from_memory(element, dtype)


def _indented(lines: list[str], depth: int) -> str:
    return ("\n" + "    " * depth).join(lines)

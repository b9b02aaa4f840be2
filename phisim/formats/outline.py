"""The outline of a pickle: its structure, with no code run and no bulk data read.

A pickle is a program for a stack machine, and this is such a machine. Where Python's would import
a name, this one pushes the name as text. Where Python's would call it, this one asks `StandIns`
for plain data instead. Long strings and bytes are stepped over, so weights never enter memory.
"""

import io
import pickletools
import struct
from typing import IO, Any, Protocol

MOST_INSTRUCTIONS = 2**23  # A tensor takes about 30.
_LONGEST_VALUE = 1024
_OPCODES = {opcode.code.encode("latin-1"): opcode for opcode in pickletools.opcodes}
_COUNT_WIDTHS = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
# What a damaged pickle can raise, here or in a stand-in that is given the wrong arguments.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, EOFError, OverflowError, struct.error)


class TooLong(Exception):
    pass


class StandIns(Protocol):
    def call(self, name: str, arguments: Any) -> Any:
        """What takes the place of the result of `name(*arguments)`."""

    def set_state(self, target: Any, state: Any) -> None:
        """What takes the place of `target.__setstate__(state)`."""

    def persistent(self, reference: Any) -> Any:
        """What takes the place of an object that is stored outside the pickle."""


def read(stream: IO[bytes], stand_ins: StandIns) -> Any:
    """The next pickle in the stream. The keys of its dicts become strings."""
    stack: list[Any] = []
    below_marks: list[list[Any]] = []
    memo: dict[int, Any] = {}
    for _ in range(MOST_INSTRUCTIONS):
        name, argument = _instruction(stream)
        if name in ("TUPLE", "FROZENSET", "APPENDS", "SETITEMS", "ADDITEMS", "POP_MARK"):
            argument, stack = stack, below_marks.pop()
        match name:
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "MARK":
                below_marks.append(stack)
                stack = []
            case "TUPLE" | "FROZENSET":
                stack.append(tuple(argument))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(_take(stack, int(name[-1]))))
            case "EMPTY_LIST" | "EMPTY_SET":
                stack.append([])
            case "EMPTY_DICT":
                stack.append({})
            case "APPEND" | "APPENDS" | "ADDITEMS":
                items = _take(stack, 1) if argument is None else argument
                _extend(stack[-1], items)
            case "SETITEM" | "SETITEMS":
                items = _take(stack, 2) if argument is None else argument
                stack[-1].update(zip(map(as_key, items[::2]), items[1::2], strict=True))
            case "STACK_GLOBAL":
                stack.append(".".join(_take(stack, 2))[:_LONGEST_VALUE])
            case "REDUCE" | "NEWOBJ" | "NEWOBJ_EX":
                function, arguments, *_keywords = _take(stack, 2 + (name == "NEWOBJ_EX"))
                stack.append(stand_ins.call(function if type(function) is str else "", arguments))
            case "BUILD":
                state = stack.pop()
                stand_ins.set_state(stack[-1], state)
            case "BINPERSID":
                stack.append(stand_ins.persistent(stack.pop()))
            case "POP":
                stack.pop()
            case "PROTO" | "FRAME" | "POP_MARK" | "READONLY_BUFFER":
                pass
            case "STOP":
                return stack.pop()
            case _ if name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            case _ if argument is not None:  # A number, a string, bytes or a global's name.
                stack.append(argument)
            case _:
                raise ValueError(f"it has the instruction {name}, which no checkpoint does")
    raise TooLong


def as_key(value: Any) -> str:
    """Never the hash or the repr of a tuple: one that is nested deeply can crash Python."""
    is_plain = isinstance(value, str | int | float)
    return str(value) if is_plain else f"key {id(value):x}"


def _take(stack: list[Any], count: int) -> list[Any]:
    return [stack.pop() for _ in range(count)][::-1]


def _extend(target: Any, items: list[Any]) -> None:
    if isinstance(target, dict):  # It stands in for a deque, or for a subclass of list.
        target.update((str(position), item) for position, item in enumerate(items, len(target)))
    else:
        target.extend(items)


def _instruction(stream: IO[bytes]) -> tuple[str, Any]:
    code = stream.read(1)
    if code not in _OPCODES:
        raise ValueError(f"{code!r} is no pickle instruction" if code else "it ends too early")
    name, operand = _OPCODES[code].name, _OPCODES[code].arg
    if name == "GLOBAL":
        lines = [stream.readline(_LONGEST_VALUE).strip() for _ in ("module", "name")]
        return name, b".".join(lines).decode()
    if name == "INT":  # Python 2 wrote its 64-bit integers as text.
        return name, int(stream.readline(_LONGEST_VALUE))
    if operand is None or operand.n == pickletools.UP_TO_NEWLINE or name.startswith("EXT"):
        return name, None
    if operand.n not in _COUNT_WIDTHS:
        return name, operand.reader(stream)
    count = stream.read(_COUNT_WIDTHS[operand.n])
    length = int.from_bytes(count, "little")
    if length > _LONGEST_VALUE:
        stream.seek(min(length, 2**42), io.SEEK_CUR)  # File systems refuse to seek much further.
        return name, b""
    return name, operand.reader(io.BytesIO(count + stream.read(length)))

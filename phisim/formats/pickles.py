"""Loading a pickle of plain data from someone else, with nothing in it executed.

The standard unpickler runs code only through globals, so refusing them all makes it safe. It also
believes every size that it reads: six damaged bytes can make it fill 64 GB. And it hashes any key:
a tuple that is nested deeply enough takes years, or overflows the C stack. So the opcodes are
screened on their way in.
"""

import gzip
import io
import os
import pickle
import pickletools
import zlib
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, NoReturn

from phisim._support import files, optional, progress, words
from phisim.errors import Error, InvalidArgument, ResourceExhausted
from phisim.formats import kinds

LARGEST = 16 * 2**30  # Unpacked.
_LONGEST_ITEM = 2**28
_PIECE = 2**20
_FIXED, _COUNTED, _FRAME, _MEMO, _LAST, _REFUSED = range(6)
_UNSOUND, _NESTED = -1, -2
# What an opcode does to the count of numbers and strings on top of the unpickler's stack.
_ENDS, _KEEPS, _ADDS, _MARKS, _TAKES_ALL, _TAKES_1, _TAKES_2, _TAKES_3 = range(8)
_SINCE_THE_MARK = 2**40


class Loaded(NamedTuple):
    content: Any
    nbytes: int  # Unpacked.


def load(path: Any, wanted: str) -> Loaded:
    """The object in a pickle, gzipped or not. `wanted` says what it should be, for messages."""
    with files.reading(path) as raw:
        return load_from(raw, path, wanted)


def load_from(raw: io.BufferedReader, path: Any, wanted: str) -> Loaded:
    size = os.fstat(raw.fileno()).st_size
    stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
    is_long = size > (2**20 if stream is not raw else 2**25)
    try:
        if size > LARGEST:
            raise OverflowError
        if (kind := kinds.kind_of(stream)) != kinds.PICKLE:
            cause = kind or "not a pickle of protocol 2 or later, nor JSON"
            raise InvalidArgument(f"{path} is not {wanted}: it is {cause}.")
        with progress.bar("Reading", size, is_long) as report:
            screened = _Screened(stream, size, lambda: report(raw.tell()))
            loaded = _PlainUnpickler(io.BufferedReader(screened, _PIECE)).load()
            stream.read(1)  # At its end, gzip compares its checksum.
            return Loaded(loaded, screened.total)
    except _NamesGlobal as named:
        raise InvalidArgument(
            f"{path} is not {wanted}: it names the Python object {named}, as checkpoints and"
            " programs do. Nothing in it was run."
        ) from None
    except _NestsTuples:
        raise InvalidArgument(
            f"{path} is damaged or is not {wanted}: it has a tuple of more than plain numbers."
        ) from None
    except Error:
        raise
    except OverflowError:
        raise InvalidArgument(
            f"{path} is damaged or too large: the limit is {words.size(LARGEST)} unpacked."
        ) from None
    except MemoryError:
        raise ResourceExhausted(f"There is not enough memory to read {path}.") from None
    except (
        *(pickle.UnpicklingError, EOFError, gzip.BadGzipFile, zlib.error),
        *(ValueError, TypeError, AttributeError, LookupError, RecursionError),
    ) as error:
        cause = words.one_line(str(error)).rstrip(".")
        raise InvalidArgument(f"{path} is truncated or damaged: {cause}.") from None


class _NamesGlobal(Exception):
    pass


class _NestsTuples(Exception):
    pass


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise _NamesGlobal(words.one_line(f"{module}.{name}"[:80]))


class _Screened(io.RawIOBase):
    """A stream whose bytes are passed on only once `_screen` has seen them."""

    def __init__(self, stream: Any, file_size: int, report: Callable[[], None]) -> None:
        self._stream, self._file_size, self._report = stream, file_size, report
        self.total = 0
        self._cut_off = b""  # The start of an opcode that the last piece ended in.
        self._skip = self._scalars = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = self._stream.read(min(len(buffer), _PIECE))
        self.total += len(piece)
        if self.total > LARGEST:
            raise OverflowError
        data = self._cut_off + piece
        # A small file is through before the compiler would have started.
        screen = _screen if max(self.total, self._file_size) <= 4 * _PIECE else _compiled_screen()
        reached, self._scalars = screen(data, self._skip, self._scalars, *_opcodes(), self.total)
        if reached == _NESTED:
            raise _NestsTuples
        if reached == _UNSOUND:
            raise pickle.UnpicklingError("it has an instruction or a size that plain data cannot")
        self._cut_off, self._skip = data[reached:], max(reached - len(data), 0)
        if self.total // _PIECE % 8 == 0:
            self._report()
        buffer[: len(piece)] = piece
        return len(piece)


def _screen(
    data: bytes, at: int, scalars: int, roles: bytes, widths: bytes, effects: bytes, total: int
) -> tuple[int, int]:
    """Step from opcode to opcode. Returns where the next one starts, or a fault, and `scalars`."""
    while at < len(data):
        role, width = roles[data[at]], widths[data[at]]
        end = at + 1 + width
        if end > len(data):
            break
        if role == _LAST:
            return 2**62, 0
        effect = effects[data[at]]
        if effect >= _TAKES_ALL and scalars < (effect - _TAKES_ALL or _SINCE_THE_MARK):
            return _NESTED, 0
        if effect == _ADDS:
            scalars += 1
        elif effect != _KEEPS:
            scalars = _SINCE_THE_MARK if effect == _MARKS else 0
        if role != _FIXED:
            number = 0
            for position in range(end - 1, at, -1):
                number = min(number * 256 + data[position], 2**40)
            if role == _REFUSED or number > (total if role == _MEMO else _LONGEST_ITEM):
                return _UNSOUND, 0
            end += number if role == _COUNTED else 0
        at = end
    return at, scalars


@cache
def _compiled_screen() -> Any:
    if not optional.has("numba"):
        return _screen
    import numba

    return numba.njit(_screen)


@cache
def _opcodes() -> tuple[bytes, bytes, bytes]:
    """Each opcode's role, the width of the number that follows it, and its effect on the stack."""
    roles, widths, effects = bytearray([_REFUSED] * 256), bytearray(256), bytearray(256)
    count_widths = {
        pickletools.TAKEN_FROM_ARGUMENT1: 1,
        pickletools.TAKEN_FROM_ARGUMENT4: 4,
        pickletools.TAKEN_FROM_ARGUMENT4U: 4,
        pickletools.TAKEN_FROM_ARGUMENT8U: 8,
    }
    for opcode in pickletools.opcodes:
        code, width = ord(opcode.code), opcode.arg.n if opcode.arg else 0
        effects[code] = _effect(opcode)
        if opcode.name in ("STOP", "GLOBAL", "STACK_GLOBAL", "INST"):  # The unpickler ends there.
            roles[code] = _LAST
        elif width in count_widths:
            roles[code], widths[code] = _COUNTED, count_widths[width]
        elif width >= 0 and not opcode.name.startswith("EXT"):  # EXT is a global by number.
            roles[code] = {"FRAME": _FRAME, "LONG_BINPUT": _MEMO}.get(opcode.name, _FIXED)
            widths[code] = width
    return bytes(roles), bytes(widths), bytes(effects)


def _effect(opcode: pickletools.OpcodeInfo) -> int:
    pushed = [each.name for each in opcode.stack_after]
    if pushed in (["int"], ["bool"], ["float"], ["None"], ["str"], ["bytes"]):
        return _ADDS
    return {
        **dict.fromkeys(("FRAME", "MEMOIZE", "BINPUT", "LONG_BINPUT"), _KEEPS),
        **{"MARK": _MARKS, "TUPLE": _TAKES_ALL, "FROZENSET": _TAKES_ALL},
        **{"TUPLE1": _TAKES_1, "TUPLE2": _TAKES_2, "TUPLE3": _TAKES_3},
    }.get(opcode.name, _ENDS)

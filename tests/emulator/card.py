"""A stand-in for phisim.memory.cuda.Card that runs the real .cu sources on the CPU.

Its "device memory" can be reached only while a copy or a kernel runs, so host code that touches it
crashes, as it would on a GPU. It does not model memory ordering, speed or CuPy's own launch path.
"""

import ctypes
import hashlib
import mmap
import subprocess
import tempfile
import threading
import weakref
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from phisim.errors import ResourceExhausted, Unavailable
from phisim.executors.cuda import sources
from phisim.memory.streams import SimulatedQueue
from phisim.plans.geometry import round_up

_SHIM = (Path(__file__).parent / "shim.h").read_text()
_FLAGS = "-std=c++17 -O1 -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -shared -fPIC -w"
# A wide access that is not aligned is an error on a GPU, so it is made one here. So is arithmetic
# that C leaves undefined, in which a GPU and this processor may differ.
_TRAPS = (
    "-fsanitize=alignment,float-cast-overflow,signed-integer-overflow"
    " -fsanitize-undefined-trap-on-error"
)
_ARENA = 2**33


@cache
def compiled(source, name):
    source = source.replace(sources.read("platform"), "")
    program = f"{_SHIM}\n{source}\nstatic void call_kernel() {{ call({name}); }}\n"
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / f"{hashlib.sha256(program.encode()).hexdigest()[:16]}.so"
        command = [
            "g++",
            *_FLAGS.split(),
            *_TRAPS.split(),
            "-x",
            "c++",
            "-",
            "-o",
            str(library),
        ]
        result = subprocess.run(command, input=program, capture_output=True, text=True)
        if result.returncode:
            raise Unavailable(result.stderr)
        return ctypes.CDLL(str(library)), "__syncthreads" in source


class Memory:
    """Stands for an allocation. When it is let go, so are its pages."""


class EmulatedCard:
    def __init__(self, index):
        self.index = index
        self.backwards = False  # The order of warps, and of blocks.
        self.log = []
        self._lock = threading.RLock()
        self._default = SimulatedQueue()
        self._libc = ctypes.CDLL(None)
        self._libc.mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
        self._arena = mmap.mmap(-1, _ARENA, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self._start = ctypes.addressof(ctypes.c_char.from_buffer(self._arena))
        self._used = 0
        self._libc.mprotect(self._start, _ARENA, 0)

    @contextmanager
    def _reachable(self):
        with self._lock:
            for card in CARDS:
                self._libc.mprotect(card._start, card._used, mmap.PROT_READ | mmap.PROT_WRITE)
            try:
                yield
            finally:
                for card in CARDS:
                    self._libc.mprotect(card._start, card._used, 0)

    def name(self):
        return "emulated"

    def reserve(self, size, alignment):
        offset, size = self._used, round_up(max(size, 1), mmap.PAGESIZE)
        if offset + size > _ARENA:
            raise ResourceExhausted("The emulated card is full.")
        self._used += size
        memory = Memory()
        weakref.finalize(memory, self._arena.madvise, mmap.MADV_DONTNEED, offset, size)
        return self._start + offset, memory

    def scratch(self, size, stream):
        return self.reserve(size, 256)

    def memcpy(self, dst, src, nbytes, stream):
        self.log.append(("memcpy", self.handle(stream)))
        with self._reachable():
            ctypes.memmove(dst, src, nbytes)

    def compile(self, source, name):
        return (*compiled(source, name), name)

    def launch(self, kernel, grid, block, arguments, stream):
        library, has_barriers, name = kernel
        assert grid > 0
        assert all(argument.size == 1 for argument in arguments)
        assert sum(argument.nbytes for argument in arguments) <= 4096
        self.log.append((name, self.handle(stream)))
        pointers = (ctypes.c_void_p * 2)(*(argument.ctypes.data for argument in arguments))
        with self._reachable():
            diverged = library.launch(grid, block, self.backwards, has_barriers, pointers)
        assert not diverged, "some threads wait at a barrier that others never reach"

    def new_stream(self):
        return SimulatedQueue()

    def handle(self, stream):
        return 0 if stream is None else id(stream)

    def record(self, stream):
        return (stream or self._default).record()

    def order(self, first, then):
        self.log.append(("order", first, then))

    def synchronize(self, stream):
        (stream or self._default).synchronize()


CARDS = []


def card(index):
    if not CARDS:
        CARDS.extend(EmulatedCard(number) for number in range(2))
    if index >= len(CARDS):
        raise Unavailable(f"There is no gpu:{index}. Use 'sim'.")
    return CARDS[index]

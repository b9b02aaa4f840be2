"""The one seam to CuPy: allocate, copy, compile, launch, streams and events.

Nothing else in phisim calls CuPy, so the tests can put an emulator in this class's place.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from phisim.errors import Error, ResourceExhausted, Unavailable

# Fused multiply-adds would round differently from NumPy, and these kernels wait for memory anyway.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")
_OUT_OF_MEMORY = 2  # cudaErrorMemoryAllocation
_USE_SIM = "Use 'sim', which behaves like a GPU on any machine."


class Card:
    """One GPU. A stream is CuPy's object, and None is CUDA's default stream."""

    def __init__(self, index: int) -> None:
        try:
            import cupy
        except ImportError as error:
            raise Unavailable(
                f"A GPU needs CuPy, which cannot be imported ({str(error).strip()[:200]}). Install "
                f"phisim with its extra cuda12 or cuda13. {_USE_SIM}"
            ) from None
        self.index, self._cupy, self._runtime = index, cupy, cupy.cuda.runtime
        try:
            count = self._runtime.getDeviceCount()
        except self._runtime.CUDARuntimeError as error:
            raise Unavailable(
                f"CuPy finds no NVIDIA driver with a GPU ({error}). {_USE_SIM}"
            ) from None
        if index >= count:
            raise Unavailable(
                f"There is no gpu:{index}: the numbers go up to {count - 1}. {_USE_SIM}"
            )

    @contextmanager
    def _current(self, stream: Any = None) -> Iterator[Any]:
        """Make this card and stream the current ones, and turn CuPy's errors into phisim's."""
        cuda = self._cupy.cuda
        try:
            with cuda.Device(self.index), stream or cuda.Stream.null as current:
                yield current
        except cuda.memory.OutOfMemoryError as error:
            raise ResourceExhausted(f"Out of memory on gpu:{self.index}: {error}") from None
        except (self._runtime.CUDARuntimeError, cuda.driver.CUDADriverError) as error:
            kind: type[Error] = ResourceExhausted if error.status == _OUT_OF_MEMORY else Unavailable
            raise kind(f"CUDA failed on gpu:{self.index}: {error}") from None

    def name(self) -> str:
        return str(self._runtime.getDeviceProperties(self.index)["name"].decode())

    def reserve(self, size: int, alignment: int) -> tuple[int, object]:
        """A chunk straight from cudaMalloc, which aligns to 256. CuPy's own pool plays no part."""
        with self._current():
            memory = self._cupy.cuda.Memory(size)
        return memory.ptr, memory

    def scratch(self, size: int, stream: Any) -> tuple[int, object]:
        """Memory for one call, from CuPy's pool. It may be let go once the work has been queued."""
        with self._current(stream):
            pointer = self._cupy.cuda.alloc(size)
        return pointer.ptr, pointer

    def memcpy(self, dst: int, src: int, nbytes: int, stream: Any) -> None:
        """Queue a copy. CUDA tells host from device by the addresses."""
        with self._current(stream) as current:
            self._runtime.memcpyAsync(dst, src, nbytes, self._runtime.memcpyDefault, current.ptr)

    def compile(self, source: str, name: str) -> Any:
        """As cupy.RawKernel does it, but that adds -ftz=true, which turns denormals into 0."""
        cuda = self._cupy.cuda
        try:
            with self._current():
                binary, _ = cuda.compiler.compile_using_nvrtc(source, COMPILE_OPTIONS)
                module = cuda.Module()
                module.load(binary)
                return module.get_function(name)
        except (cuda.compiler.CompileException, ImportError, OSError, RuntimeError) as error:
            raise Unavailable(f"NVRTC could not compile the kernel {name}: {error}") from None

    def launch(
        self, kernel: Any, grid: int, block: int, arguments: tuple[Any, ...], stream: Any
    ) -> None:
        """Each argument is a NumPy array of one structure, which CuPy passes by value."""
        with self._current(stream):
            kernel((grid,), (block,), arguments)

    def new_stream(self) -> Any:
        with self._current():
            return self._cupy.cuda.Stream()

    def handle(self, stream: Any) -> int:
        return 0 if stream is None else int(stream.ptr)

    def record(self, stream: Any) -> Any:
        """An event, whose `done` says whether the stream has got this far."""
        with self._current(stream) as current:
            event = self._cupy.cuda.Event(disable_timing=True)
            event.record(current)
        return event

    def order(self, first: int, then: int) -> None:
        """Make one stream wait for what another has been given so far. These are raw handles."""
        with self._current():
            event = self._cupy.cuda.Event(disable_timing=True)
            self._runtime.eventRecord(event.ptr, first)
            self._runtime.streamWaitEvent(then, event.ptr)

    def synchronize(self, stream: Any) -> None:
        with self._current(stream) as current:
            current.synchronize()


@cache
def card(index: int) -> Card:
    return Card(index)

"""ps.explain_arrays: what live arrays share, judged by address, whichever library owns them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from phisim._support import words
from phisim._support.arguments import brief, integer, one_of
from phisim._support.display import Displayable
from phisim.analysis import overlaps, walk_order
from phisim.analysis.flatness import FlatBuffer, flat_buffer, nbytes_of
from phisim.analysis.layouts import layout_of
from phisim.dtypes import Array
from phisim.errors import InvalidArgument
from phisim.formats.models import is_module
from phisim.plans.overlap import share_bytes
from phisim.plans.tiling import CACHE_LINE
from phisim.plans.walk import Walk, make_walk
from phisim.trace.events import TensorInfo

MOST_ARRAYS, MOST_PAIRS, MOST_OVERLAPS = 100_000, 5_000_000, 10_000
_MOST_LINES = 5


@dataclass(frozen=True, repr=False)
class Overlap:
    """Two arrays that have bytes in common."""

    tensors: tuple[TensorInfo, TensorInfo]
    most_cells: int = 2**30  # For the map of their bytes.

    @property
    def names(self) -> tuple[str, str]:
        return str(self.tensors[0].name), str(self.tensors[1].name)

    @cached_property
    def _found(self) -> tuple[Array, bool]:
        return overlaps.shared_ranges(*self.tensors, most_cells=self.most_cells)

    @property
    def ranges(self) -> Array:
        """Rows of (start, end), in bytes of their buffer."""
        return self._found[0]

    @property
    def nbytes(self) -> int | None:
        """None for strided arrays of over 2**30 elements, whose `ranges` then span the gaps."""
        return int(np.diff(self.ranges).sum()) if self._found[1] else None

    def __repr__(self) -> str:
        return self.describe("buffer")

    def describe(self, buffer: str) -> str:
        who = " and ".join(self.names)
        if not len(self.ranges):  # NumPy's quick test gave up on them, and so counted as a yes.
            return f"{who} interleave, but have no byte in common."
        span = f"{self.ranges[0, 0]:,} to {self.ranges[-1, 1]:,} of their {buffer}"
        if self.nbytes is None:
            return f"{who} overlap at places within bytes {span}."
        stretches = f"{len(self.ranges):,} stretches within " * (len(self.ranges) > 1)
        return f"{who} overlap in {words.size(self.nbytes)}: {stretches}bytes {span}."


@dataclass(frozen=True, repr=False)
class CopyCost(Displayable):
    """What `ps.copy(dst, src)` would do. Nothing has been copied."""

    dst: TensorInfo
    src: TensorInfo
    walk: Walk
    needs_temporary: bool

    @cached_property
    def cache_lines(self) -> int:
        """Loaded on both sides, in the views' model of a cache. A flat copy loads the fewest."""
        last = np.array([len(self.walk) - 1])
        return int(walk_order.lines_loaded(self.walk, last)[0][0]) if self.walk.nbytes else 0

    def __repr__(self) -> str:
        walk, fewest = self.walk, 2 * -(-self.walk.nbytes // CACHE_LINE)
        text = (
            f"Copying {self.src.name} into {self.dst.name} moves {words.size(walk.nbytes)} in"
            f" {words.count(len(walk), 'run')} of {words.size(walk.run_bytes)}"
            f"{', tile by tile' * bool(walk.tile)}."
        )
        if self.src.place != self.dst.place:
            text += f" It crosses from {self.src.place} to {self.dst.place}."
        elif fewest and not str(self.src.place).startswith("gpu"):
            text += (
                f" It loads about {self.cache_lines / fewest:.1f}x the cache lines of a flat copy."
            )
        return text + " They overlap, so it goes through a temporary first." * self.needs_temporary


class ArrayReport(Displayable):
    """See `ps.explain_arrays`. It holds addresses and layouts, and keeps no array alive.

    >>> flat = np.zeros(8)
    >>> report = ps.explain_arrays({"a": flat[:4], "b": flat[4:]})
    >>> report.shared, report.overlaps, report.flat.is_whole
    ([['a', 'b']], [], True)
    >>> len(report.copy_cost("a", "b").walk), report.first_copy.needs_temporary
    (1, False)
    """

    def __init__(
        self, tensors: list[TensorInfo], read_only: set[int], refusals: dict[int, str]
    ) -> None:
        self.tensors, self._read_only, self._refusals = tensors, read_only, refusals
        by_holder: dict[int, list[TensorInfo]] = {}
        for tensor in tensors:
            if tensor.holder_id is not None:
                by_holder.setdefault(tensor.holder_id, []).append(tensor)
        self._buffers = list(by_holder.values())

    @property
    def shared(self) -> list[list[str]]:
        """For each buffer with more than one of the arrays in it, their names."""
        return [[str(t.name) for t in inside] for inside in self._buffers if len(inside) > 1]

    @cached_property
    def overlaps(self) -> list[Overlap]:
        """The pairs that have a byte in common; at most the first 10,000."""
        return list(islice(self._overlapping(), MOST_OVERLAPS))

    def _overlapping(self) -> Iterator[Overlap]:
        for inside in self._buffers:
            sound = [tensor for tensor in inside if _is_sound(tensor)] if len(inside) > 1 else []
            regions = {tensor.id: overlaps.as_region(tensor) for tensor in sound}
            sound.sort(key=lambda tensor: regions[tensor.id].address + regions[tensor.id].meta.low)
            spans = [(a + meta.low, a + meta.high) for a, meta, _ in (regions[t.id] for t in sound)]
            views = [meta.array_at(a) for a, meta, _ in (regions[t.id] for t in sound)]
            # In address order, each can meet only those that start before it ends.
            reaches = np.searchsorted([s for s, _ in spans], [e for _, e in spans]).tolist()
            tried = 0
            for i, end in enumerate(reaches):
                if (tried := tried + end - i) > MOST_PAIRS:
                    raise InvalidArgument(
                        f"Over {MOST_PAIRS:,} pairs of these arrays interleave, which is the limit."
                    )
                for j in range(i + 1, end):
                    if share_bytes(views[i], views[j]):
                        first, second = sorted((sound[i], sound[j]), key=lambda t: t.id)
                        yield Overlap((first, second))

    @cached_property
    def flat(self) -> FlatBuffer | None:
        """The flat buffer that they form or once formed, if any."""
        return flat_buffer([tensor for tensor in self.tensors if _is_sound(tensor)], self._buffers)

    def copy_cost(self, dst: str | int, src: str | int) -> CopyCost:
        """The cost of a copy between two of the arrays, given by name or by position."""
        target, source = self._find(dst), self._find(src)
        if reason := self._why_not(target, source):
            raise InvalidArgument(f"{source.name} cannot be copied into {target.name}: {reason}")
        a, b = overlaps.as_region(target), overlaps.as_region(source)
        on_gpu = all(str(each.place).startswith("gpu") for each in (target, source))
        walk = make_walk(
            a.meta.shape, b.meta.strides, a.meta.strides, target.itemsize, "auto", on_gpu
        )
        in_common = target.holder_id == source.holder_id and len(
            overlaps.shared_ranges(target, source)[0]
        )
        return CopyCost(target, source, walk, bool(in_common) and not a.is_same_view(b))

    def _find(self, key: str | int) -> TensorInfo:
        if isinstance(key, str):
            named = {str(tensor.name): tensor for tensor in reversed(self.tensors)}
            return named[one_of(key, "An array's name", named)]
        return self.tensors[integer(key, "A position", -len(self.tensors), len(self.tensors) - 1)]

    def _why_not(self, dst: TensorInfo, src: TensorInfo) -> str | None:
        if refusal := self._refusals.get(dst.id) or self._refusals.get(src.id):
            return f"ps.copy would refuse. {refusal}"
        if (dst.shape, dst.dtype) != (src.shape, src.dtype):
            both = [words.typed_shape(each.dtype, each.shape) for each in (src, dst)]
            return f"one is {both[0]}, and the other {both[1]}."
        if not (_is_sound(dst) and _is_sound(src)):
            return "one of them has no elements in memory."
        if dst.id in self._read_only or overlaps.as_region(dst).meta.why_not_writable:
            return f"{dst.name} is read-only, or overlaps itself."
        return None

    @cached_property
    def first_copy(self) -> CopyCost | None:
        """The copy from the first array that has a match into that match."""
        first_of: dict[Any, int] = {}
        for position, tensor in enumerate(self.tensors):
            earlier = first_of.setdefault((tensor.shape, tensor.dtype), position)
            for dst, src in [(position, earlier), (earlier, position)] * (earlier != position):
                if not self._why_not(self.tensors[dst], self.tensors[src]):
                    return self.copy_cost(dst, src)
        return None

    def __repr__(self) -> str:
        buffers = words.count(len(self._buffers), "buffer")
        lines = [f"{words.count(len(self.tensors), 'array')} in {buffers}."]
        lines += _first_few([f"{words.listing(names)} share a buffer." for names in self.shared])
        lines += _first_few(self.overlaps) or ["No two have a byte in common."]
        lines += [self.flat.verdict()] if self.flat else ["They do not form a flat buffer."]
        return "\n  ".join(lines + [repr(self.first_copy)] * bool(self.first_copy))


def _first_few(items: list[Any]) -> list[str]:
    rest = len(items) - _MOST_LINES
    more = f"So do {'at least ' * (len(items) == MOST_OVERLAPS)}{rest:,} more."
    return [*map(str, items[:_MOST_LINES]), *[more] * (rest > 0)]


def _is_sound(tensor: TensorInfo) -> bool:
    has_dims = tensor.shape is not None and min(tensor.shape, default=1) > 0
    return has_dims and tensor.holder_id is not None and nbytes_of(tensor) > 0


def explain_arrays(arrays: Any) -> ArrayReport:
    """Which arrays share memory, where they overlap, and whether they form one flat buffer.

    `arrays` is a list or dict of NumPy, CuPy, PyTorch, Paddle or phisim arrays, or a model. Their
    elements are not read, so any dtype will do. `ps.show(arrays)` draws the same report.

    >>> flat = np.zeros(8)
    >>> report = ps.explain_arrays({"w": flat[:4], "b": flat[4:6].copy(), "v": flat[6:]})
    >>> report.flat.verdict()
    'b has left the flat buffer: the slot of b, at byte 32, is unused.'
    >>> ps.explain_arrays({"evens": flat[::2], "tail": flat[3:]}).overlaps
    [evens and tail overlap in 16 B: 2 stretches within bytes 32 to 56 of their buffer.]
    """
    if is_module(arrays):
        arrays = dict(arrays.named_parameters())
    if not isinstance(arrays, Mapping | list | tuple):
        raise InvalidArgument(
            f"Expected a list or dict of arrays, or a model, not {brief(arrays)}."
        )
    integer(len(arrays), "The number of arrays", high=MOST_ARRAYS)
    keyed = list(arrays.items() if isinstance(arrays, Mapping) else enumerate(arrays))
    layouts = [layout_of(array, f"Item {brief(key)}") for key, array in keyed]
    infos = []
    for position, ((key, _), (info, *_)) in enumerate(zip(keyed, layouts, strict=True)):
        name = str(key) if isinstance(arrays, Mapping) else info.name or f"t{position}"
        infos.append(info._replace(id=position, name=words.one_line(name)))
    read_only = {i for i, each in enumerate(layouts) if each.holder and each.holder.read_only}
    refusals = {i: each.refusal for i, each in enumerate(layouts) if each.refusal}
    return ArrayReport(_in_common_buffers(infos), read_only, refusals)


def _in_common_buffers(tensors: list[TensorInfo]) -> list[TensorInfo]:
    """Holders whose bytes meet become one, as an array and torch.from_numpy of its slice need."""
    held = [tensor for tensor in tensors if tensor.holder_size]
    groups: list[list[TensorInfo]] = []
    ends: list[int] = []
    for tensor in sorted(held, key=lambda tensor: (tensor.place, tensor.holder_address)):
        if not groups or tensor.place != groups[-1][0].place or tensor.holder_address >= ends[-1]:
            groups.append([])
            ends.append(0)
        groups[-1].append(tensor)
        ends[-1] = max(ends[-1], tensor.holder_address + tensor.holder_size)

    result = list(tensors)
    for group, end in zip(groups, ends, strict=True):
        first = group[0]
        for tensor in group:
            result[tensor.id] = tensor._replace(
                offset=tensor.address - first.holder_address,
                holder_id=first.holder_id,
                holder_address=first.holder_address,
                holder_size=end - first.holder_address,
                chunk=first.chunk,
                chunk_offset=first.chunk_offset,
            )
    return result

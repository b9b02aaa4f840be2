"""DenseTensor: storage, plus views, levels of detail and export."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from phisim import dtypes, words
from phisim.arguments import brief, integer, optional_name
from phisim.display import Displayable
from phisim.dtypes import Array
from phisim.errors import InvalidArgument, OutOfRange
from phisim.plans.geometry import (
    Shape,
    calc_strides,
    ceil_div,
    checked_axis,
    checked_shape,
    checked_strides,
)
from phisim.tensors import export, host_copies, indexing
from phisim.tensors import lod as lods
from phisim.tensors.meta import Meta, VersionCounter
from phisim.tensors.storage import TensorStorage

MOST_PIECES = 1_000_000
_LONGEST_VIEW_NAME = 48


class DenseTensor(TensorStorage, Displayable):
    """Dims, strides, a dtype and an offset, over a holder that other tensors may share.

    This constructor makes a tensor with no memory, as Paddle's does. `ps.tensor`, `ps.empty` and
    `ps.wrap` make one that has some.

    >>> x = ps.tensor(np.arange(6, dtype="float32").reshape(2, 3), name="x")
    >>> x[:, 1:]
    <DenseTensor 'x[:, 1:]' float32[2, 2] on cpu, strides (3, 1), offset 4 B>
    """

    __slots__ = ("_mem_desc", "storage_properties")

    def __init__(
        self, dtype: Any = "float32", *, shape: Any = None, lod: Any = (), name: str | None = None
    ) -> None:
        meta = Meta(dtype=dtypes.checked_name(dtype), lod=lods.as_lod(lod))
        self._start(meta, optional_name(name), None)
        if shape is not None:
            self._meta = self._resized(shape)
        self._report("new")

    @classmethod
    def of(cls, meta: Meta, name: str | None = None, counter: VersionCounter | None = None) -> Self:
        """A tensor with this metadata, made without any event."""
        tensor = cls.__new__(cls)
        tensor._start(meta, name, counter)
        return tensor

    def _start(self, meta: Meta, name: str | None, counter: VersionCounter | None) -> None:
        super().__init__(meta, name, counter)
        self._mem_desc: dict[str, Any] | None = None
        # What a device other than oneDNN keeps about this tensor's format, if anything.
        self.storage_properties: object = None

    def __copy__(self) -> Self:
        """Paddle's copy constructor: the same holder, metadata and version counter."""
        twin = self.of(self.meta, self._name, self._counter)
        twin._mem_desc, twin.storage_properties = self._mem_desc, self.storage_properties
        twin._report("copy", self)
        return twin

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise InvalidArgument(
            "A DenseTensor is a view of memory in this process, so it cannot be pickled or deep-"
            "copied. Save x.numpy(), or copy it with ps.tensor(x, x.place)."
        )

    # Views as in NumPy. They share the version counter, so that a write to one shows in all.

    def __getitem__(self, key: Any) -> Self:
        shape, strides = self._layout()
        shape, strides, skipped = indexing.index(shape, strides, key, self.label)
        suffix = indexing.spell(key) if self._name else ""
        return self._view("index", suffix, shape, strides, skipped * self.meta.itemsize)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise InvalidArgument(
            "Writing is a kernel: use ps.fill(x[i], value) or ps.copy(x[i], src)."
        )

    def __len__(self) -> int:
        if not self.shape:
            raise InvalidArgument(f"{self.label} has no axis, so it has no length.")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True  # Without this, Python would ask __len__, which a scalar cannot answer.

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def transpose(self, *axes: Any) -> Self:
        """Reorder the axes, as NumPy does. With no argument, reverse them.

        >>> x = ps.empty((2, 3, 4))
        >>> x.transpose(0, 2, 1).strides, x.T.shape
        ((12, 1, 4), (4, 3, 2))
        """
        shape, strides = self._layout()
        order = indexing.permutation(axes, len(shape))
        shape, strides = tuple(shape[a] for a in order), tuple(strides[a] for a in order)
        return self._view("transpose", ".T", shape, strides, 0)

    @property
    def T(self) -> Self:  # noqa: N802
        """A view with the axes reversed."""
        return self.transpose()

    def as_strided(self, shape: Any, strides: Any, byte_offset: int = 0) -> Self:
        """Any view of the holder, starting `byte_offset` bytes past this tensor's first element.

        >>> ps.tensor([0, 1, 2, 3]).as_strided((2, 2), (1, 1), byte_offset=8).numpy().tolist()
        [[1, 2], [2, 3]]
        """
        self.check_memory_size()
        shape = checked_shape(shape)
        strides, shift = checked_strides(strides, shape), integer(byte_offset, "byte_offset")
        meta = self.meta._replace(shape=shape, strides=strides, offset=self.offset + shift)
        holder = self._allocated_holder()
        if not meta.fits_in(holder):
            start, end = meta.span
            raise OutOfRange(
                f"Shape {shape} with strides {strides} would reach bytes {start:,} to {end:,}, "
                f"but the holder of {self.label} has bytes 0 to {holder.size:,}."
            )
        if shift % dtypes.named(meta.dtype).alignment:
            raise InvalidArgument(f"byte_offset {shift} would misalign the {meta.dtype} elements.")
        return self._view("as_strided", ".view", shape, strides, shift)

    def _layout(self) -> tuple[Shape, Shape]:
        form = self.region()[1]
        return form.shape, form.strides

    def _view(self, action: str, suffix: str, shape: Shape, strides: Shape, shift: int) -> Self:
        meta = self.meta._replace(shape=shape, strides=strides, offset=self.offset + shift, lod=())
        view = self.of(meta, self._name_with(suffix), self._counter)
        view._report(action, self)
        return view

    def _name_with(self, suffix: str) -> str | None:
        if self._name is None or len(self._name) > _LONGEST_VIEW_NAME:
            return self._name
        return self._name + suffix

    # Views as in Paddle. Each gets a fresh version counter, unless the tensor has just one row.

    def slice(self, begin: int, end: int, axis: int = 0) -> Self:
        """Rows `begin` to `end`.

        >>> x = ps.empty((5, 3), "float32")
        >>> rows = x.slice(1, 3)
        >>> rows.shape, rows.offset, rows.version_counter is x.version_counter
        ((2, 3), 12, False)
        """
        self.check_memory_size()
        meta = self.meta
        shape, strides = meta.shape or (), meta.strides or ()
        axis = checked_axis(axis, len(shape))
        begin, end = integer(begin, "begin"), integer(end, "end")
        if begin < 0 or end > shape[axis]:
            raise OutOfRange(
                f"Cannot slice {begin} to {end} from {self.label}: axis {axis} has size"
                f" {shape[axis]}."
            )
        if begin > end:
            raise InvalidArgument(f"A slice cannot begin at {begin}, after its end at {end}.")

        cut = (*shape[:axis], end - begin, *shape[axis + 1 :])
        one_row = shape[0] == 1
        piece = meta._replace(shape=cut, lod=meta.lod if one_row and cut == shape else ())
        if 0 in cut or (meta.is_contiguous and axis == 0):
            piece = piece._replace(strides=calc_strides(cut))
        if begin == end:
            piece = piece._replace(holder=self._allocated_holder().place.allocate(0), offset=0)
        elif meta.numel:
            piece = piece._replace(offset=meta.offset + begin * strides[axis] * meta.itemsize)

        name = self._name_with(f"[{':, ' * axis}{begin}:{end}]")
        view = self.of(piece, name, self._counter if one_row else None)
        view._report("slice", self)
        return view

    def split(self, split_size: int, axis: int = 0) -> list[Self]:
        """Slices of `split_size` along an axis. The last may be shorter.

        >>> x = ps.empty(6)
        >>> [len(piece) for piece in x.split(4)], [len(piece) for piece in x.chunk(4)]
        ([4, 2], [2, 2, 2])
        """
        axis, size = self._axis_and_size(axis)
        if integer(split_size, "split_size") < 0:
            raise OutOfRange(f"split_size cannot be negative, and is {split_size}.")
        step = split_size or max(size, 1)
        begins = range(0, max(size, 1), step)
        integer(len(begins), "The number of pieces", high=MOST_PIECES)
        return [self.slice(begin, min(begin + step, size), axis) for begin in begins]

    def chunk(self, chunks: int, axis: int = 0) -> list[Self]:
        """At most `chunks` slices of equal size along an axis. The last may be shorter."""
        axis, size = self._axis_and_size(axis)
        if integer(chunks, "chunks") < 0:
            raise OutOfRange(f"chunks cannot be negative, and is {chunks}.")
        return self.split(ceil_div(size, integer(chunks, "chunks", 1)), axis)

    def _axis_and_size(self, axis: int) -> tuple[int, int]:
        self.check_memory_size()
        shape = self.shape or ()
        axis = checked_axis(axis, len(shape))
        return axis, shape[axis]

    # Levels of detail.

    @property
    def lod(self) -> list[list[int]]:
        """For each level, the offsets at which its sequences start, and then their end."""
        return [list(level) for level in self.meta.lod]

    def set_lod(self, lod: Any) -> Self:
        """Store the LoD. As in Paddle it is not checked here, but it is whenever it is used."""
        return self._change("set_lod", self.meta._replace(lod=lods.as_lod(lod)))

    def mutable_lod(self) -> Any:
        """Paddle's way to edit a LoD in place.

        >>> x = ps.empty((5, 3), "float32").set_lod([[0, 2]])
        >>> with x.mutable_lod() as lod:
        ...     lod[0].append(5)
        >>> x.sequence_lengths()
        [[2, 3]]
        """
        return lods.editing(self.lod, self.set_lod)

    def check_lod(self) -> None:
        """Raise unless the LoD's offsets add up, level by level, to this tensor's rows."""
        lods.check(self.meta.lod, self.shape[0] if self.shape else None, self.label)

    @property
    def num_levels(self) -> int:
        """How many levels the LoD has."""
        return len(self.meta.lod)

    def num_elements(self, level: int = 0) -> int:
        """The number of sequences at a level."""
        offsets = lods.checked_level(self.meta.lod, level, self.label)
        self.check_lod()
        return len(offsets) - 1

    def lod_element(self, level: int, element: int) -> tuple[int, int]:
        """Where a sequence starts and ends in the level below."""
        count = self.num_elements(level)
        if not 0 <= integer(element, "element") < count:
            raise InvalidArgument(
                f"Level {level} has {count} sequences, so there is no number {element}."
            )
        offsets = self.meta.lod[level]
        return offsets[element], offsets[element + 1]

    def sequence_lengths(self) -> list[list[int]]:
        """The LoD as lengths, level by level."""
        self.check_lod()
        return lods.sequence_lengths(self.meta.lod)

    def sequence(self, element: int, level: int = 0) -> Self:
        """The rows of one sequence, as a view.

        >>> x = ps.tensor([1, 2, 3, 4, 5], lod=[[0, 2, 5]])
        >>> x.check_lod()
        >>> x.num_levels, x.num_elements(), x.lod_element(0, 1), x.sequence(1).numpy()
        (1, 2, (2, 5), array([3, 4, 5]))
        """
        start, end = self.lod_element(level, element)
        for offsets in self.meta.lod[level + 1 :]:
            start, end = offsets[start], offsets[end]
        return self[start:end]

    # oneDNN's memory descriptor.

    @property
    def mem_desc(self) -> dict[str, Any]:
        """The stored descriptor, or an empty one."""
        return dict(self._mem_desc or {})

    def set_mem_desc(self, descriptor: Mapping[str, Any]) -> Self:
        """Store a oneDNN memory descriptor, and switch the layout to ONEDNN. No data moves.

        >>> x = ps.empty(4).set_mem_desc({"format": "nChw8c"})
        >>> x.mem_desc, x.layout
        ({'format': 'nChw8c'}, 'ONEDNN')
        """
        if not isinstance(descriptor, Mapping):
            raise InvalidArgument(f"A memory descriptor is a dict, not {brief(descriptor)}.")
        if self.storage_properties is not None:
            raise InvalidArgument(
                f"{self.label} already carries another device's storage properties."
            )
        self._mem_desc = dict(descriptor)
        return self._change("set_mem_desc", self.meta._replace(layout="ONEDNN"))

    # Export.

    def numpy(self) -> Array:
        """The elements: a view of them on "cpu", and a copy from any other place."""
        array = export.to_numpy(self.region(), self._allocated_holder())
        host_copies.note_copy(self.region(), array)
        return array

    def peek(self) -> Array:
        """For phisim's own use: the elements, to be read while the tensor is left as it is."""
        return export.peek(self.region())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False and self.place != "cpu":
            raise InvalidArgument(
                f"{self.label} is on {self.place}, so NumPy can have only a copy."
            )
        return np.array(self.peek() if copy else self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return export.to_dlpack(self.region(), self._allocated_holder(), options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.holder is None or self.holder.place.kind != "gpu":
            raise AttributeError("__cuda_array_interface__")
        return export.cuda_array_interface(self.region(), self.holder)

    def __dlpack_device__(self) -> tuple[int, int]:
        return export.dlpack_device(self._allocated_holder().place)

    def __repr__(self) -> str:
        meta = self.meta
        name = "" if self._name is None else f" {self._name!r}"
        where = f" on {meta.holder.place}" if meta.holder else " with no holder"
        parts = [f"DenseTensor{name} {words.typed_shape(meta.dtype, meta.shape)}{where}"]
        parts += [f"strides {meta.strides}"] * (not meta.is_contiguous)
        parts += [f"offset {meta.offset:,} B"] * (meta.offset != 0)
        parts += [f"version {self.version}"] * (self.version != 0)
        parts += [words.count(len(meta.lod), "LoD level")] * bool(meta.lod)
        return f"<{', '.join(parts)}>"

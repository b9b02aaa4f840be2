"""DenseTensor: a meta, an offset and a LoD, over a holder that other tensors may share.

Its calls are those of Paddle's dense_tensor.inl, and their rules are in mechanisms/dense_tensor.py.
Each changes the tensor only when nothing can fail any more, so one that raises changes nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn, Self

import numpy as np

from phisim import dtypes
from phisim._support import words
from phisim._support.arguments import brief, flag, integer, one_of, optional_name
from phisim._support.display import Displayable
from phisim.dtypes import Array, DType
from phisim.errors import InvalidArgument, OutOfRange, PreconditionNotMet
from phisim.mechanisms import dense_tensor
from phisim.mechanisms.kernel_dispatch import LAYOUTS
from phisim.memory.device import Device, Stream, device_for
from phisim.memory.holder import Holder
from phisim.plans.geometry import Shape, checked_axis, checked_shape, checked_strides
from phisim.tensors import export, fit, indexing
from phisim.tensors import lod as lods
from phisim.tensors.meta import Meta, Region, meta_of
from phisim.tensors.versions import VersionCounter, count_write, ids
from phisim.trace import events, recorder
from phisim.trace.events import TensorInfo

_LONGEST_VIEW_NAME = 48


class DenseTensor(Displayable):
    """Dims, strides, a dtype and an offset, over a holder that other tensors may share.

    This constructor makes a tensor with no memory, as Paddle's does. `ps.tensor`, `ps.empty` and
    `ps.wrap` make one that has some.

    >>> x = ps.empty((2, 3), "float32", ps.device("sim"), name="x")
    >>> x.name, x.shape, x.strides, x.offset, x.dtype, x.layout, x.place, x.use_gpudnn
    ('x', (2, 3), (3, 1), 0, dtype('float32'), 'NCHW', Device('sim'), True)
    >>> x.numel, x.nbytes, x.memory_size, x.is_contiguous, x.is_initialized, x.has_pointer
    (6, 24, 256, True, True, True)
    >>> x.data() == x.address == x.holder.address
    True
    >>> x[:, 1:]
    <DenseTensor 'x[:, 1:]' float32[2, 2] on sim, strides (3, 1), offset 4 B>
    """

    __slots__ = (
        *("__weakref__", "_counter", "_follow", "_holder", "_id", "_info", "_lod", "_mem_desc"),
        *("_meta", "_name", "_offset", "_region", "_stamp", "storage_properties"),
    )

    def __init__(
        self, dtype: Any = "float32", *, shape: Any = None, lod: Any = (), name: str | None = None
    ) -> None:
        meta = meta_of((), (), dtypes.checked_name(dtype), "").replace(has_dims=False)
        self._start(None, 0, meta, optional_name(name), None, lods.as_lod(lod))
        if shape is not None:
            self._meta = self._resized(shape)
        self._report("new")

    @classmethod
    def of(
        cls,
        holder: Holder | None,
        offset: int,
        meta: Meta,
        name: str | None = None,
        counter: VersionCounter | None = None,
        lod: lods.LoD = (),
    ) -> Self:
        """A tensor of these parts, made without any event."""
        tensor = cls.__new__(cls)
        tensor._start(holder, offset, meta, name, counter, lod)
        return tensor

    def _start(
        self, holder: Holder | None, offset: int, meta: Meta, name: Any, counter: Any, lod: lods.LoD
    ) -> None:
        self._id, self._lod = next(ids), lod
        self._name: str | None = name
        self._counter: VersionCounter = counter or VersionCounter()
        self._set(holder, offset, meta)
        # For ps.wrap of a tensor that can swap its storage: it brings this one up to date.
        self._follow: Callable[[DenseTensor], None] | None = None
        self._mem_desc: dict[str, Any] | None = None
        # What a device other than oneDNN keeps about this tensor's format, if anything.
        self.storage_properties: object = None

    def _set(self, holder: Holder | None, offset: int, meta: Meta) -> None:
        place, read_only = (holder._place.name, holder._read_only) if holder else ("", False)
        if meta.place != place or meta.read_only != read_only:
            meta = meta.replace(place=place, read_only=read_only)
        self._stamp = object()  # A cache can keep this, where a region would keep the holder alive.
        self._region: Region | None = None
        self._info: TensorInfo | None = None
        self._holder, self._offset, self._meta = holder, offset, meta

    def _change(
        self, action: str, holder: Holder | None, offset: int, meta: Meta, *about: Any
    ) -> Self:
        before = self._holder, self._offset, self._meta  # So that a free follows its cause's event.
        self._set(holder, offset, meta)
        if before[:2] != (holder, offset) or not before[2].same_elements_as(meta):
            self._follow = None
        self._report(action, *about)
        return self

    def _describe(self, action: str, other: "DenseTensor | None" = None, **changes: Any) -> Self:
        return self._change(action, self.holder, self.offset, self.meta.replace(**changes), other)

    def __copy__(self) -> Self:
        """Paddle's copy constructor: the same holder, metadata and version counter."""
        twin = self.of(self.holder, self.offset, self.meta, self._name, self._counter, self._lod)
        twin._mem_desc, twin.storage_properties = self._mem_desc, self.storage_properties
        twin._report("copy", self)
        return twin

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise InvalidArgument(
            "A DenseTensor is a view of memory in this process, so it cannot be pickled or deep-"
            "copied. Save x.numpy(), or copy it with ps.tensor(x, x.place)."
        )

    # Reading.

    @property
    def meta(self) -> Meta:
        if self._follow:
            self._follow(self)
        return self._meta

    @property
    def holder(self) -> Holder | None:
        """What owns the bytes, or None."""
        if self._follow:
            self._follow(self)
        return self._holder

    @property
    def offset(self) -> int:
        """In bytes, from the start of the holder."""
        if self._follow:
            self._follow(self)
        return self._offset

    @property
    def name(self) -> str | None:
        """What messages and pictures call it."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name, self._info = optional_name(name), None

    @property
    def label(self) -> str:
        """How a message refers to this tensor."""
        return "the tensor" if self._name is None else repr(self._name)

    @property
    def shape(self) -> Shape | None:
        """The dims, or None until they are set."""
        return self.meta.shape if self.meta.has_dims else None

    @property
    def strides(self) -> Shape | None:
        """In elements."""
        return self.meta.strides if self.meta.has_dims else None

    @property
    def dtype(self) -> DType:
        """A NumPy dtype."""
        return dtypes.named(self.meta.dtype)

    @property
    def layout(self) -> str:
        """A tag such as "NCHW", which only dispatch reads."""
        return self.meta.layout

    @property
    def place(self) -> Device | None:
        """The holder's device, or None."""
        return self.holder.place if self.holder else None

    @property
    def address(self) -> int:
        """Of the element (0, 0, ...)."""
        return self._allocated_holder().address + self.offset

    @property
    def numel(self) -> int:
        """The number of elements."""
        return self.meta.numel

    @property
    def nbytes(self) -> int:
        """The bytes of the elements, without gaps or padding."""
        return self.meta.nbytes

    @property
    def is_contiguous(self) -> bool:
        """Paddle's strict test: exactly the row-major strides, even on a size-1 axis."""
        return self.meta.is_contiguous

    @property
    def is_initialized(self) -> bool:
        """Whether there is a holder, even one of 0 bytes."""
        return self.holder is not None

    @property
    def has_pointer(self) -> bool:
        """Paddle's `initialized()`: there is a holder, and it has bytes."""
        return self.holder is not None and self.holder.address != 0

    @property
    def memory_size(self) -> int:
        """Bytes from the offset to the end of the holder."""
        return dense_tensor.memory_size(self.holder.size, self.offset) if self.holder else 0

    @property
    def version(self) -> int:
        """How many in-place writes its counter has seen, modulo 2**32."""
        return self._counter.version

    @property
    def version_counter(self) -> VersionCounter:
        """The counter itself, which other tensors may share."""
        return self._counter

    def check_memory_size(self) -> None:
        """Raise unless every element lies inside the holder."""
        holder = self._allocated_holder()
        if span := fit.span_outside(holder, self.offset, self.meta):
            raise PreconditionNotMet(
                f"{self.label} is {words.typed_shape(self.meta.dtype, self.shape)} at offset "
                f"{self.offset}, which needs {span} of a holder that has {holder.size:,}. "
                "Call mutable_data() to allocate enough."
            )

    def data(self) -> int:
        """The address, after `check_memory_size`."""
        self.check_memory_size()
        return self.address

    def region(self) -> Region:
        """Where the elements are, after every check that a kernel needs before it touches them."""
        if self._region:
            return self._region
        address, meta, holder = self.data(), self.meta, self._allocated_holder()
        if not meta.has_dims or min(meta.shape, default=0) < 0:
            raise PreconditionNotMet(f"{self.label} has dims {self.shape}. Set them with resize().")
        if meta.numel and address % meta.alignment:
            raise InvalidArgument(
                f"{self.label} is misaligned: {meta.dtype} elements cannot start at byte "
                f"{self.offset} of its holder."
            )
        holder.track_up_to(self.offset + meta.high)
        region = Region(address, meta, holder)
        if not holder.can_move:
            self._region = region
        return region

    def _allocated_holder(self) -> Holder:
        holder = self.holder
        if holder is None:
            raise PreconditionNotMet(f"{self.label} has no holder yet. Call mutable_data(place).")
        return holder

    # Metadata. As in Paddle, the setters neither check the holder nor convert the data.

    def resize(self, shape: Any) -> Self:
        """Set the dims, with row-major strides. It never allocates.

        >>> x = ps.empty(6).resize((2, 3)).set_strides((1, 2)).set_layout("NHWC")
        >>> x.set_type("int32").set_offset(4).check_memory_size()  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        phisim.errors.PreconditionNotMet: ... needs bytes 4 to 28 of a holder that has 24. ...
        """
        return self._change("resize", self.holder, self.offset, self._resized(shape))

    def _resized(self, shape: Any) -> Meta:
        # Paddle lets -1 stand for a size that is not known yet.
        meta, shape = self.meta, checked_shape(shape, low=-(2**31))
        if shape == self.shape:
            return meta
        if not meta.is_contiguous:
            raise InvalidArgument(
                f"{self.label} has strides {meta.strides}, so it is not contiguous and cannot be "
                f"resized from {meta.shape} to {shape}. Use ps.contiguous(x) first."
            )
        return meta.contiguous(shape)

    def set_strides(self, strides: Any) -> Self:
        """Set the strides, in elements."""
        if self.shape is None:
            raise PreconditionNotMet(f"{self.label} has no dims yet. Set them with resize().")
        return self._describe("set_strides", strides=checked_strides(strides, self.shape))

    def set_offset(self, offset: int) -> Self:
        """Set the offset, in bytes."""
        return self._change("set_offset", self.holder, integer(offset, "offset", 0), self.meta)

    def set_type(self, dtype: Any) -> Self:
        """Read the same bytes as another dtype."""
        return self._describe("set_type", dtype=dtypes.checked_name(dtype))

    def set_layout(self, layout: str) -> Self:
        """Set the layout tag. No element moves."""
        return self._describe("set_layout", layout=one_of(layout, "layout", LAYOUTS))

    @property
    def use_gpudnn(self) -> bool:
        """Whether dispatch may pick a cuDNN kernel for it. It can be set."""
        return self.meta.use_gpudnn

    @use_gpudnn.setter
    def use_gpudnn(self, allowed: bool) -> None:
        self._describe("use_gpudnn", use_gpudnn=flag(allowed, "use_gpudnn"))

    # Allocation.

    def mutable_data(
        self,
        place: Any = None,
        dtype: Any = None,
        requested_size: int = 0,
        *,
        shape: Any = None,
        stream: Stream | None = None,
    ) -> int:
        """Make sure that there is enough memory on `place`, and return the address.

        The holder is kept if it is on that place (and stream) and large enough. Otherwise it is
        replaced, and the contents are **not** copied. `shape` resizes first.

        >>> x = ps.DenseTensor("float32", shape=(5, 3))
        >>> first = x.mutable_data("sim")
        >>> x.mutable_data(shape=(2,)) == first, x.mutable_data(shape=(500,)) == first
        (True, False)
        """
        meta = self.meta if shape is None else self._resized(shape)
        if dtype is not None:
            meta = meta.replace(dtype=dtypes.checked_name(dtype))
        if min(meta.shape, default=0) < 0:
            raise PreconditionNotMet(
                f"{self.label} has dims {meta.shape}: resize() it to real sizes."
            )
        device, holder = device_for(place, stream, self.place), self.holder
        wanted = max(
            meta.nbytes, integer(requested_size, "requested_size", 0), meta.high - meta.low
        )
        reason = fit.why_replace(holder, self.offset, meta.low, wanted, device, stream)
        if reason is None:
            self._change("mutable_data", holder, self.offset, meta, None, "keeps its holder")
            return self.address
        note = f"gets a new holder, as {reason}" + "; its contents are not copied" * bool(holder)
        del holder
        # The old holder goes last, so that running out of memory loses nothing.
        fresh = device.allocate(wanted, self._name, stream)
        return self._change("mutable_data", fresh, -meta.low, meta, None, note).address

    def clear(self) -> None:
        """Let go of the holder, and zero the offset."""
        self._change("clear", None, 0, self.meta)

    def move_memory_holder(self) -> Holder | None:
        """Hand the holder to the caller. The offset stays."""
        holder = self.holder
        self._change("move_memory_holder", None, self.offset, self.meta)
        return holder

    def reset_holder(self, holder: Holder) -> Self:
        """Look at other bytes through the same metadata. The offset stays.

        >>> x, y = ps.tensor([1.0]), ps.tensor([2.0])
        >>> x.reset_holder(y.move_memory_holder()).numpy(), y.holder
        (array([2.]), None)
        >>> y.reset_holder_with_type(x.holder, "uint8").clear()
        """
        return self._with_holder("reset_holder", self.meta, holder)

    def reset_holder_with_type(self, holder: Holder, dtype: Any) -> Self:
        """`reset_holder` and `set_type` as one step."""
        meta = self.meta.replace(dtype=dtypes.checked_name(dtype))
        return self._with_holder("reset_holder_with_type", meta, holder)

    def _with_holder(self, action: str, meta: Meta, holder: Any) -> Self:
        if not isinstance(holder, Holder):
            raise InvalidArgument(
                f"{action} needs a holder, such as y.holder or dev.allocate(n), not"
                f" {brief(holder)}. To drop the holder, call clear()."
            )
        if span := fit.span_outside(holder, self.offset, meta):
            raise InvalidArgument(
                f"{self.label} needs {span}, counting its offset of {self.offset}, but the new"
                f" holder has {holder.size:,}."
            )
        return self._change(action, holder, self.offset, meta)

    # Sharing.

    def share_buffer_with(self, src: "DenseTensor", only_buffer: bool = False) -> Self:
        """Take src's holder; also its offset and dtype, unless `only_buffer`. Never its dims.

        >>> src, x = ps.tensor([1, 2, 3]), ps.DenseTensor(shape=2)
        >>> x.share_buffer_with(src[1:]).numpy(), x.is_shared_buffer_with(src)
        (array([2, 3]), True)
        """
        holder, offset, meta = _tensor(src).holder, self.offset, self.meta
        if not flag(only_buffer, "only_buffer"):
            offset, meta = src.offset, meta.replace(dtype=src.meta.dtype)
        return self._change("share_buffer_with", holder, offset, meta, src)

    def share_data_with(self, src: "DenseTensor") -> Self:
        """Become the same view as src, except for the LoD and the version counter.

        >>> src = ps.empty((3, 2), "int8").set_lod([[0, 3]])
        >>> x = ps.DenseTensor()
        >>> x.share_data_with(src).lod, x.share_data_no_check_with(src).lod
        ([], [[0, 3]])
        >>> ps.DenseTensor().share_data_type_with(src).dtype
        dtype('int8')
        """
        _tensor(src).check_memory_size()
        return self._change("share_data_with", src.holder, src.offset, src.meta, src)

    def share_data_no_check_with(self, src: "DenseTensor") -> Self:
        """Take src's holder, if it has one, and all its metadata, the LoD included."""
        if _tensor(src).numel < 0 or src.layout == "ALL_LAYOUT":
            raise InvalidArgument(f"{src.label} has no valid metadata: {src.shape}, {src.layout}.")
        self._lod = src._lod
        return self._change("share_data_no_check_with", src.holder, src.offset, src.meta, src)

    def share_data_type_with(self, src: "DenseTensor") -> Self:
        """Take src's dtype, and nothing else."""
        return self._describe("share_data_type_with", src, dtype=_tensor(src).meta.dtype)

    def share_inplace_version_counter_with(self, src: "DenseTensor") -> Self:
        """Take src's version counter, and nothing else."""
        self._counter = _tensor(src)._counter
        return self._describe("share_inplace_version_counter_with", src)

    def is_shared_buffer_with(self, src: "DenseTensor") -> bool:
        """Whether both have the same holder. Whether their elements overlap is not asked."""
        mine, theirs = self.holder, _tensor(src).holder
        return mine is not None and theirs is not None and mine.same_buffer_as(theirs)

    def bump_version(self) -> None:
        """Count one in-place write. Kernels do this for the tensors that they write.

        >>> x, y = ps.empty(1), ps.empty(1)
        >>> y.share_inplace_version_counter_with(x).bump_version()
        >>> x.version, x.version_counter is y.version_counter
        (1, True)
        """
        count_write([self])

    # Views as in NumPy. They share the version counter, so that a write to one shows in all.

    def __getitem__(self, key: Any) -> Self:
        meta = self.region().meta
        shape, strides, skipped = indexing.index(meta.shape, meta.strides, key, self.label)
        suffix = indexing.spell(key) if self._name else ""
        view = meta.replace(shape=shape, strides=strides)
        return self._view("index", suffix, view, skipped * meta.itemsize)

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
        return self._view("transpose", ".T", indexing.transposed(self.region().meta, axes), 0)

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
        meta = self.meta.replace(shape=shape, strides=strides, has_dims=True)
        holder = self._allocated_holder()
        if span := fit.span_outside(holder, self.offset + shift, meta):
            raise OutOfRange(
                f"Shape {shape} with strides {strides} would reach {span}, "
                f"but the holder of {self.label} has bytes 0 to {holder.size:,}."
            )
        if shift % meta.alignment:
            raise InvalidArgument(f"byte_offset {shift} would misalign the {meta.dtype} elements.")
        return self._view("as_strided", ".view", meta, shift)

    def _view(self, action: str, suffix: str, meta: Meta, shift: int) -> Self:
        name = self._name_with(suffix)
        view = self.of(self.holder, self.offset + shift, meta, name, self._counter)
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
        (axis, _), meta, holder = self._axis_and_size(axis), self.meta, self._allocated_holder()
        begin, end = integer(begin, "begin"), integer(end, "end")
        piece, offset = indexing.sliced(meta, self.offset, axis, begin, end, self.label)
        if begin == end:
            holder, offset = holder.place.allocate(0), 0
        name = self._name_with(f"[{':, ' * axis}{begin}:{end}]")
        view = self.of(holder, offset, piece, name, self._counter if meta.shape[0] == 1 else None)
        view._lod = self._lod if meta.shape[0] == 1 and piece.shape == meta.shape else ()
        view._report("slice", self)
        return view

    def split(self, split_size: int, axis: int = 0) -> list[Self]:
        """Slices of `split_size` along an axis. The last may be shorter.

        >>> x = ps.empty(6)
        >>> [len(piece) for piece in x.split(4)], [len(piece) for piece in x.chunk(4)]
        ([4, 2], [2, 2, 2])
        """
        axis, size = self._axis_and_size(axis)
        return [self.slice(*piece, axis) for piece in indexing.pieces(size, split_size)]

    def chunk(self, chunks: int, axis: int = 0) -> list[Self]:
        """At most `chunks` slices of equal size along an axis. The last may be shorter."""
        axis, size = self._axis_and_size(axis)
        if integer(chunks, "chunks") < 0:
            raise OutOfRange(f"chunks cannot be negative, and is {chunks}.")
        return self.split(dense_tensor.chunk_split_size(size, integer(chunks, "chunks", 1)), axis)

    def _axis_and_size(self, axis: int) -> tuple[int, int]:
        self.check_memory_size()
        axis = checked_axis(axis, len(self.meta.shape))
        return axis, self.meta.shape[axis]

    # Levels of detail.

    @property
    def lod(self) -> list[list[int]]:
        """For each level, the offsets at which its sequences start, and then their end."""
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Any) -> Self:
        """Store the LoD. As in Paddle it is not checked here, but it is whenever it is used."""
        self._lod = lods.as_lod(lod)
        return self._describe("set_lod")

    @contextmanager
    def mutable_lod(self) -> Iterator[list[list[int]]]:
        """Paddle's way to edit a LoD in place.

        >>> x = ps.empty((5, 3), "float32").set_lod([[0, 2]])
        >>> with x.mutable_lod() as lod:
        ...     lod[0].append(5)
        >>> x.sequence_lengths()
        [[2, 3]]
        """
        lod = self.lod
        yield lod
        self.set_lod(lod)

    def check_lod(self) -> None:
        """Raise unless the LoD's offsets add up, level by level, to this tensor's rows."""
        lods.check(self._lod, self.shape[0] if self.shape else None, self.label)

    @property
    def num_levels(self) -> int:
        """How many levels the LoD has."""
        return len(self._lod)

    def num_elements(self, level: int = 0) -> int:
        """The number of sequences at a level."""
        offsets = lods.checked_level(self._lod, level, self.label)
        self.check_lod()
        return len(offsets) - 1

    def lod_element(self, level: int, element: int) -> tuple[int, int]:
        """Where a sequence starts and ends in the level below."""
        count = self.num_elements(level)
        if not 0 <= integer(element, "element") < count:
            raise InvalidArgument(
                f"Level {level} has {count} sequences, so there is no number {element}."
            )
        offsets = self._lod[level]
        return offsets[element], offsets[element + 1]

    def sequence_lengths(self) -> list[list[int]]:
        """The LoD as lengths, level by level."""
        self.check_lod()
        return lods.sequence_lengths(self._lod)

    def sequence(self, element: int, level: int = 0) -> Self:
        """The rows of one sequence, as a view.

        >>> x = ps.tensor([1, 2, 3, 4, 5], lod=[[0, 2, 5]])
        >>> x.check_lod()
        >>> x.num_levels, x.num_elements(), x.lod_element(0, 1), x.sequence(1).numpy()
        (1, 2, (2, 5), array([3, 4, 5]))
        """
        self.lod_element(level, element)  # It checks both numbers.
        begin, end = dense_tensor.sequence_rows(self._lod, level, element)
        return self[begin:end]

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
        return self._describe("set_mem_desc", layout="ONEDNN")

    # Export.

    def numpy(self) -> Array:
        """The elements: a view of them on "cpu", and a copy from any other place."""
        return export.to_numpy(self.region())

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
        return export.to_dlpack(self.region(), options)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.holder is None or self.holder.place.kind != "gpu":
            raise AttributeError("__cuda_array_interface__")
        return export.cuda_array_interface(self.region())

    def __dlpack_device__(self) -> tuple[int, int]:
        return export.dlpack_device(self._allocated_holder().place)

    def __repr__(self) -> str:
        meta, name = self.meta, "" if self._name is None else f" {self._name!r}"
        parts = [f"DenseTensor{name} {meta}"]
        parts += [f"strides {meta.strides}"] * (not meta.is_contiguous)
        parts += [f"offset {self.offset:,} B"] * (self.offset != 0)
        parts += [f"version {self.version}"] * (self.version != 0)
        parts += [words.count(len(self._lod), "LoD level")] * bool(self._lod)
        return f"<{', '.join(parts)}>"

    # Recording.

    def _report(self, action: str, other: "DenseTensor | None" = None, note: str = "") -> None:
        if recorder.active:
            other_info = None if other is None else other.info()
            recorder.emit(events.TensorChange, action, self.info(), other_info, note)

    def info(self) -> TensorInfo:
        """This tensor as plain data."""
        if self._region and self._info and self._info.version == self._counter.writes:
            return self._info
        meta, holder = self.meta, self.holder
        memory: tuple[Any, ...] = (None, 0, 0, None, None, 0)
        if holder:
            memory = (holder.id, holder.address, holder.size, holder.place.name, *holder.position)
        layout = (self.shape, self.strides, meta.dtype, meta.itemsize, self._offset, self._lod)
        counted = (self._counter.id, self.version)
        self._info = TensorInfo._make((self._id, self._name, *layout, *counted, *memory, None))
        return self._info


def _tensor(src: Any) -> DenseTensor:
    if not isinstance(src, DenseTensor):
        raise InvalidArgument(f"Expected a DenseTensor, not {brief(src)}. Use ps.wrap(array).")
    return src

"""A tensor is metadata over a shared holder. These are the calls that read and change it.

The calls are those of Paddle's dense_tensor.inl. Each builds a new `Meta` and installs it only
when nothing can fail any more, so a call that raises leaves the tensor as it was.
"""

from typing import Any, Self

from phisim import dtypes, words
from phisim.arguments import brief, flag, integer, one_of, optional_name
from phisim.dtypes import DType
from phisim.errors import InvalidArgument, PreconditionNotMet
from phisim.memory.device import Device, Stream, as_device
from phisim.memory.holder import Holder
from phisim.plans.geometry import Shape, calc_strides, checked_shape, checked_strides
from phisim.tensors.form import Region, form_of
from phisim.tensors.meta import LAYOUTS, Meta, VersionCounter, ids
from phisim.trace import events, recorder
from phisim.trace.events import TensorInfo


class TensorStorage:
    """The half of DenseTensor that is about memory.

    >>> x = ps.empty((2, 3), "float32", ps.device("sim"), name="x")
    >>> x.name, x.shape, x.strides, x.offset, x.dtype, x.layout, x.place, x.use_gpudnn
    ('x', (2, 3), (3, 1), 0, dtype('float32'), 'NCHW', Device('sim'), True)
    >>> x.numel, x.nbytes, x.memory_size, x.is_contiguous, x.is_initialized, x.has_pointer
    (6, 24, 256, True, True, True)
    >>> x.data() == x.address == x.holder.address
    True
    """

    __slots__ = ("__weakref__", "_counter", "_id", "_info", "_lender", "_meta", "_name", "_region")

    def __init__(self, meta: Meta, name: str | None, counter: VersionCounter | None = None) -> None:
        self._id = next(ids)
        self._meta = meta
        self._name = name
        self._counter = counter or VersionCounter()
        self._region: Region | None = None
        self._info: TensorInfo | None = None
        # For ps.wrap of a tensor that can swap its storage: a function that says when it has.
        self._lender: Any = None

    # Reading.

    @property
    def meta(self) -> Meta:
        if self._lender and (moved := self._lender(self._meta)):
            self._meta = moved
        return self._meta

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
        return self.meta.shape

    @property
    def strides(self) -> Shape | None:
        """In elements."""
        return self.meta.strides

    @property
    def offset(self) -> int:
        """In bytes, from the start of the holder."""
        return self.meta.offset

    @property
    def dtype(self) -> DType:
        """A NumPy dtype."""
        return dtypes.named(self.meta.dtype)

    @property
    def layout(self) -> str:
        """A tag such as "NCHW", which only dispatch reads."""
        return self.meta.layout

    @property
    def holder(self) -> Holder | None:
        """What owns the bytes, or None."""
        return self.meta.holder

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
        return self.meta.numel * self.meta.itemsize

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
        return max(self.holder.size - self.offset, 0) if self.holder else 0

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
        holder, meta = self._allocated_holder(), self.meta
        if not meta.fits_in(holder):
            start, end = meta.span
            raise PreconditionNotMet(
                f"{self.label} is {words.typed_shape(meta.dtype, meta.shape)} at offset "
                f"{meta.offset}, which needs bytes {start:,} to {end:,} of a holder that has "
                f"{holder.size:,}. Call mutable_data() to allocate enough."
            )

    def data(self) -> int:
        """The address, after `check_memory_size`."""
        self.check_memory_size()
        return self.address

    def region(self) -> Region:
        """The address and form, after every check that a kernel needs before it touches them."""
        if self._region:
            return self._region
        self.check_memory_size()
        meta, holder = self.meta, self._allocated_holder()
        if meta.shape is None or meta.strides is None or min(meta.shape, default=0) < 0:
            raise PreconditionNotMet(f"{self.label} has dims {meta.shape}. Set them with resize().")
        if meta.numel and (holder.address + meta.offset) % dtypes.named(meta.dtype).alignment:
            raise InvalidArgument(
                f"{self.label} is misaligned: {meta.dtype} elements cannot start at byte "
                f"{meta.offset} of its holder."
            )
        holder.track_up_to(meta.span[1])
        traits = (holder.place.name, holder.read_only, meta.layout, meta.use_gpudnn)
        form = form_of(meta.shape, meta.strides, meta.dtype, *traits)
        region = holder.address + meta.offset, form, holder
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
        return self._change("resize", self._resized(shape))

    def _resized(self, shape: Any) -> Meta:
        # Paddle lets -1 stand for a size that is not known yet.
        meta, shape = self.meta, checked_shape(shape, low=-(2**31))
        if shape == meta.shape:
            return meta
        if not meta.is_contiguous:
            raise InvalidArgument(
                f"{self.label} has strides {meta.strides}, so it is not contiguous and cannot be "
                f"resized from {meta.shape} to {shape}. Use ps.contiguous(x) first."
            )
        return meta._replace(shape=shape, strides=calc_strides(shape))

    def set_strides(self, strides: Any) -> Self:
        """Set the strides, in elements."""
        if self.shape is None:
            raise PreconditionNotMet(f"{self.label} has no dims yet. Set them with resize().")
        strides = checked_strides(strides, self.shape)
        return self._change("set_strides", self.meta._replace(strides=strides))

    def set_offset(self, offset: int) -> Self:
        """Set the offset, in bytes."""
        return self._change("set_offset", self.meta._replace(offset=integer(offset, "offset", 0)))

    def set_type(self, dtype: Any) -> Self:
        """Read the same bytes as another dtype."""
        return self._change("set_type", self.meta._replace(dtype=dtypes.checked_name(dtype)))

    def set_layout(self, layout: str) -> Self:
        """Set the layout tag. No element moves."""
        layout = one_of(layout, "layout", LAYOUTS)
        return self._change("set_layout", self.meta._replace(layout=layout))

    @property
    def use_gpudnn(self) -> bool:
        """Whether dispatch may pick a cuDNN kernel for it. It can be set."""
        return self.meta.use_gpudnn

    @use_gpudnn.setter
    def use_gpudnn(self, allowed: bool) -> None:
        self._change("use_gpudnn", self.meta._replace(use_gpudnn=flag(allowed, "use_gpudnn")))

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
            meta = meta._replace(dtype=dtypes.checked_name(dtype))
        if min(meta.shape or (0,)) < 0:
            raise PreconditionNotMet(
                f"{self.label} has dims {meta.shape}: resize() it to real sizes."
            )
        if place is None:
            place = getattr(stream, "device", None) or self.place or "cpu"
        device = as_device(place)
        if stream is not None:
            if not device.is_gpu:
                raise PreconditionNotMet(f"Only a GPU has streams, and this is {device.name!r}.")
            if (
                isinstance(stream, Stream)
                and not isinstance(place, Device)
                and stream.device == place
            ):
                device = stream.device
            device.stream_number(stream)

        start, end = meta.span
        needed = max(meta.numel * meta.itemsize, integer(requested_size, "requested_size", 0))
        holder = meta.holder
        if holder is None:
            reason = "it had no holder"
        elif holder.place != device or (isinstance(place, Device) and holder.place is not place):
            reason = f"its holder was on {'another ' * (holder.place == device)}{holder.place}"
        elif stream is not None and not holder.belongs_to(stream):
            reason = "its holder belonged to another stream"
        elif holder.size < max(start + needed, end) or start < 0:
            reason = (
                f"its holder had {words.size(self.memory_size)} left of {words.size(needed)} needed"
            )
            device = holder.place
        else:
            return self._change("mutable_data", meta, note="keeps its holder").address

        # The old holder goes last, so that running out of memory loses nothing.
        fresh = device.allocate(max(needed, end - start), self._name, stream)
        meta = meta._replace(holder=fresh, offset=meta.offset - start)
        lost = "; its contents are not copied" if holder else ""
        del holder
        return self._change(
            "mutable_data", meta, note=f"gets a new holder, as {reason}{lost}"
        ).address

    def clear(self) -> None:
        """Let go of the holder, and zero the offset."""
        self._change("clear", self.meta._replace(holder=None, offset=0))

    def move_memory_holder(self) -> Holder | None:
        """Hand the holder to the caller. The offset stays."""
        holder = self.holder
        self._change("move_memory_holder", self.meta._replace(holder=None))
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
        meta = self.meta._replace(dtype=dtypes.checked_name(dtype))
        return self._with_holder("reset_holder_with_type", meta, holder)

    def _with_holder(self, action: str, meta: Meta, holder: Any) -> Self:
        if not isinstance(holder, Holder):
            raise InvalidArgument(
                f"{action} needs a holder, such as y.holder or dev.allocate(n), not"
                f" {brief(holder)}. To drop the holder, call clear()."
            )
        if not meta.fits_in(holder):
            raise InvalidArgument(
                f"{self.label} needs bytes up to {meta.span[1]:,}, counting its offset of "
                f"{meta.offset}, but the new holder has {holder.size:,}."
            )
        return self._change(action, meta._replace(holder=holder))

    # Sharing.

    def share_buffer_with(self, src: "TensorStorage", only_buffer: bool = False) -> Self:
        """Take src's holder; also its offset and dtype, unless `only_buffer`. Never its dims.

        >>> src, x = ps.tensor([1, 2, 3]), ps.DenseTensor(shape=2)
        >>> x.share_buffer_with(src[1:]).numpy(), x.is_shared_buffer_with(src)
        (array([2, 3]), True)
        """
        theirs = _meta_of(src)
        meta = self.meta._replace(holder=theirs.holder)
        if not flag(only_buffer, "only_buffer"):
            meta = meta._replace(offset=theirs.offset, dtype=theirs.dtype)
        return self._change("share_buffer_with", meta, src)

    def share_data_with(self, src: "TensorStorage") -> Self:
        """Become the same view as src, except for the LoD and the version counter.

        >>> src = ps.empty((3, 2), "int8").set_lod([[0, 3]])
        >>> x = ps.DenseTensor()
        >>> x.share_data_with(src).lod, x.share_data_no_check_with(src).lod
        ([], [[0, 3]])
        >>> ps.DenseTensor().share_data_type_with(src).dtype
        dtype('int8')
        """
        meta = _meta_of(src)._replace(lod=self.meta.lod)
        src.check_memory_size()
        return self._change("share_data_with", meta, src)

    def share_data_no_check_with(self, src: "TensorStorage") -> Self:
        """Take src's holder, if it has one, and all its metadata, the LoD included."""
        meta = _meta_of(src)
        if meta.numel < 0 or meta.layout == "ALL_LAYOUT":
            raise InvalidArgument(
                f"{src.label} has no valid metadata: {meta.shape}, {meta.layout}."
            )
        return self._change("share_data_no_check_with", meta, src)

    def share_data_type_with(self, src: "TensorStorage") -> Self:
        """Take src's dtype, and nothing else."""
        meta = self.meta._replace(dtype=_meta_of(src).dtype)
        return self._change("share_data_type_with", meta, src)

    def share_inplace_version_counter_with(self, src: "TensorStorage") -> Self:
        """Take src's version counter, and nothing else."""
        _meta_of(src)
        self._counter = src._counter
        return self._change("share_inplace_version_counter_with", self.meta, src)

    def is_shared_buffer_with(self, src: "TensorStorage") -> bool:
        """Whether both have the same holder. Whether their elements overlap is not asked."""
        mine, theirs = self.holder, _meta_of(src).holder
        return mine is not None and theirs is not None and mine.same_buffer_as(theirs)

    def bump_version(self) -> None:
        """Count one in-place write. Kernels do this for the tensors that they write.

        >>> x, y = ps.empty(1), ps.empty(1)
        >>> y.share_inplace_version_counter_with(x).bump_version()
        >>> x.version, x.version_counter is y.version_counter
        (1, True)
        """
        self._counter.writes += 1
        if recorder.active:
            counter = self._counter
            recorder.emit(events.VersionChange, (self._name,), (counter.id,), (counter.version,))

    def _change(
        self, action: str, meta: Meta, other: "TensorStorage | None" = None, note: str = ""
    ) -> Self:
        previous = self._meta  # Kept until the event is out, so that a free comes after its cause.
        if meta[:5] != previous[:5]:
            self._lender = None
        self._meta, self._region, self._info = meta, None, None
        self._report(action, other, note)
        return self

    # Recording.

    def _report(self, action: str, other: "TensorStorage | None" = None, note: str = "") -> None:
        if recorder.active:
            other_info = None if other is None else other.info()
            recorder.emit(events.TensorChange, action, self.info(), other_info, note)

    def info(self) -> TensorInfo:
        """This tensor as plain data."""
        if self._region and self._info and self._info.version == self._counter.writes:
            return self._info
        meta, counter = self.meta, self._counter
        holder = meta.holder
        memory: tuple[Any, ...] = (None, 0, 0, None, None, 0)
        if holder:
            memory = (holder.id, holder.address, holder.size, holder.place.name, *holder.position)
        layout = (meta.shape, meta.strides, meta.dtype, meta.itemsize, meta.offset, meta.lod)
        counted = (counter.id, counter.version)
        self._info = TensorInfo._make((self._id, self._name, *layout, *counted, *memory, None))
        return self._info


def _meta_of(src: Any) -> Meta:
    if not isinstance(src, TensorStorage):
        raise InvalidArgument(f"Expected a DenseTensor, not {brief(src)}. Use ps.wrap(array).")
    return src.meta

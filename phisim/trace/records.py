"""Events to JSON and back, driven by their classes' annotations.

Each dataclass instance is one *record*, `[type name, field, field, ...]`. A field that holds
another dataclass holds that record's number, so a plan that ran a thousand times is stored once.
Decoding checks every field's type, and builds nothing but the classes listed here.
"""

import base64
import dataclasses
import types
import typing
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

from phisim.errors import Error
from phisim.plans.decision import Decision, ParsedKey
from phisim.plans.launches import LaunchPlan
from phisim.plans.packing import Packing
from phisim.plans.shards import ShardPlan
from phisim.plans.walk import Walk
from phisim.trace import events, soundness
from phisim.trace.events import Event

RECORD_TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(events.Source, Walk, LaunchPlan, Packing, ShardPlan, ParsedKey, Decision),
        *(events.PoolState, events.Reserve, events.Release, events.Allocate, events.Free),
        *(events.OutOfMemory, events.Synchronize, events.TensorChange, events.VersionChange),
        *(events.Dispatch, events.Copy, events.Coalesce, events.ContinuityCheck),
        *(events.Apply, events.Exchange, events.Note),
    )
}
_RECORD_CLASSES = frozenset(RECORD_TYPES.values())
_FLAT: dict[Any, set[type]] = {tuple[int, ...]: {int}, tuple[str | None, ...]: {str, type(None)}}
_RECORDS_IN_A_BATCH = 1000
_ITEMS_IN_A_BATCH = 2**16


class _Earlier(list[Any]):
    """The records read so far. Every step repeats a model's names, so equal ones are kept once."""

    def __init__(self) -> None:
        self.seen: dict[Any, Any] = {}

    def shared(self, value: Any) -> Any:
        return self.seen.setdefault(value, value)


Reader = Callable[[Any, _Earlier], Any]


def encode(trace_events: list[Event]) -> Iterator[list[Any]]:
    """Records in batches of a modest size, each record after those that it refers to."""
    numbers: dict[int, int] = {}
    batch: list[Any] = []
    written = items = 0

    def add_record(item: Any) -> int:
        record = [type(item).__name__]
        record += [field(getattr(item, name)) for name in _field_types(item.__class__)]
        batch.append(record)
        return written + len(batch) - 1

    def field(value: Any) -> Any:
        nonlocal items
        kind = type(value)
        if kind in _RECORD_CLASSES:
            if id(value) not in numbers:
                numbers[id(value)] = add_record(value)
            return numbers[id(value)]
        if isinstance(value, tuple | bytes) and value:
            items += len(value)
            if kind is not bytes and (hasattr(value, "_fields") or _is_deep(value[0])):
                return [field(item) for item in value]
        return base64.b64encode(value).decode() if kind is bytes else value

    for event in trace_events:
        add_record(event)
        if len(batch) >= _RECORDS_IN_A_BATCH or items >= _ITEMS_IN_A_BATCH:
            yield batch
            written, batch, items = written + len(batch), [], 0
    yield batch


def _is_deep(item: Any) -> bool:
    """Whether a tuple of items like this needs more than JSON does by itself."""
    return not isinstance(item, int | str | None)


def decode(found: Iterable[Any]) -> list[Event]:
    """The events among the records. Raises ValueError at the first one that is not sound."""
    records = _Earlier()
    for record in found:
        try:
            name, *fields = _be(list, record)
            kind = RECORD_TYPES[name]
            readers = zip(_field_readers(kind), fields, strict=True)
            records.append(kind(*[read(value, records) for read, value in readers]))
        except (TypeError, ValueError, LookupError) as error:
            cause = f". {error}" if isinstance(error, Error) else ""  # A plan refused its sizes.
            raise ValueError(f"record {len(records):,} is not well formed{cause}") from error
    soundness.check(records)
    return [record for record in records if isinstance(record, Event)]


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    return typing.get_type_hints(kind)


@cache
def _field_readers(kind: type) -> list[Reader]:
    return [_reader(annotation) for annotation in _field_types(kind).values()]


def _reader(annotation: Any) -> Reader:
    """A function from a JSON value, and the records so far, to a value of the annotated type."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (types.UnionType, typing.Union):  # Always `something | None`.
        read = _reader(parts[0])
        return lambda value, records: None if value is None else read(value, records)
    if annotation in _FLAT:
        return partial(_flat, _FLAT[annotation])
    if origin is tuple and parts[-1] is Ellipsis:
        read = _reader(parts[0])
        return lambda value, records: tuple([read(item, records) for item in _be(list, value)])
    if origin is tuple or hasattr(annotation, "_fields"):
        make = tuple if origin else annotation._make
        readers = [_reader(part) for part in parts] if origin else _field_readers(annotation)
        return lambda value, records: make(
            [read(item, records) for read, item in zip(readers, _be(list, value), strict=True)]
        )
    if dataclasses.is_dataclass(annotation):
        return lambda value, records: _be(annotation, records[_position(value)])
    if annotation is int:
        return _int64
    if annotation is bytes:
        return lambda value, records: records.shared(base64.b64decode(value, validate=True))
    return lambda value, _: value if type(value) is annotation else _be(annotation, value)


def _int64(value: Any, _: list[Any]) -> int:
    """JSON's integers have no limit, but those in the views' arrays do."""
    if type(value) is not int or value.bit_length() > 63:
        raise TypeError("expected a 64-bit integer")
    return value


def _flat(kinds: set[type], value: Any, records: _Earlier) -> Any:
    """A long tuple of integers or names, checked as a whole and not an item at a time."""
    if not set(map(type, _be(list, value))) <= kinds:
        raise TypeError("expected integers, or names")
    if int in kinds:
        _int64(max(map(abs, value), default=0), records)
    return records.shared(tuple(value))


def _position(value: Any) -> int:
    if type(value) is not int or value < 0:  # Python would count these from the end.
        raise TypeError("expected the number of a record")
    return value


def _be(kind: Any, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}")
    return value

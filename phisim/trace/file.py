"""The trace file: gzip around lines of JSON. docs/trace-format.md specifies it."""

import codecs
import gzip
import json
import re
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from phisim._support import collector, files
from phisim._support.interrupts import uninterrupted
from phisim.errors import InvalidArgument
from phisim.trace import records
from phisim.trace.events import Event

FORMAT = "phisim-trace"
VERSION = 4
LONGEST_RECORD = 2**30
LARGEST_TRACE = 2**36  # Bytes of JSON: about 500 million events.
_AT_ONCE = 2**20
_START = re.compile(r"\s*\[\s*(?P<end>\]\s*$)?")
_BETWEEN = re.compile(r"\s*(?:,\s*|(?P<end>\]\s*$))")
_WITH_GZIP_HEADER = 16 + zlib.MAX_WBITS


def write(events: list[Event], path: Any) -> None:
    """The new file is read back before it replaces an old one, so whatever is saved will load."""
    events = list(events)  # The trace may still be open.
    header = {"format": FORMAT, "version": VERSION, "events": len(events)}
    # zlib's gzip header holds no file name or time. Unlike GzipFile, it has no finalizer to fail
    # after a Ctrl-C.
    packer = zlib.compressobj(level=1, wbits=_WITH_GZIP_HEADER)
    with files.writing(path) as stream:
        try:
            for content in chain([header], records.encode(events)):
                line = json.dumps(content, separators=(",", ":"), check_circular=False)
                stream.write(packer.compress(f"{line}\n".encode()))
            stream.write(packer.flush())
            stream.seek(0)
            if _read(stream, path) != events:
                raise ValueError("a field of an event has the wrong type")
        except (TypeError, ValueError) as error:
            raise InvalidArgument(
                f"This trace was not saved, because it would not load: {_fault(error)}."
            ) from None


def read(path: Any) -> list[Event]:
    with files.reading(path) as raw:
        try:
            return _read(raw, path)
        except InvalidArgument:
            raise
        except EOFError:
            raise InvalidArgument(f"{path} is truncated: the trace stops part-way.") from None
        except (gzip.BadGzipFile, zlib.error, ValueError, RecursionError) as error:
            raise InvalidArgument(f"{path} is damaged: {_fault(error)}.") from None


def _fault(error: Exception) -> str:
    return str(error).rstrip(".")


def _read(raw: IO[bytes], path: Any) -> list[Event]:
    with uninterrupted():  # The finalizer of a half-made GzipFile fails.
        stream = gzip.GzipFile(fileobj=raw, mode="rb")
    with stream, collector.paused():
        version, event_count = _read_header(stream, path)
        found = _records(stream)
        # Version 4 only added kinds of record.
        for upgrade in (_from_version_1, _from_version_2)[version - 1 :]:
            found = map(upgrade, found)
        events = records.decode(found)
    if len(events) != event_count:
        raise InvalidArgument(
            f"{path} is truncated: it holds {len(events):,} of its {event_count} events."
        )
    return events


def _from_version_1(record: Any) -> Any:
    """Version 2 added a last field to four records."""
    if isinstance(record, list) and record and record[0] in ("Copy", "Apply", "Decision"):
        return [*record, None]
    return [*record, 0] if isinstance(record, list) and record[:1] == ["OutOfMemory"] else record


def _from_version_2(record: Any) -> Any:
    return [*record, []] if isinstance(record, list) and record[:1] == ["Apply"] else record


def _read_header(stream: gzip.GzipFile, path: Any) -> tuple[int, int]:
    try:
        header = json.loads(stream.readline(1000))
    except EOFError:
        raise InvalidArgument(f"{path} is truncated: it stops inside its header.") from None
    except (gzip.BadGzipFile, zlib.error, ValueError, RecursionError):
        header = None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InvalidArgument(f"{path} is not a phisim trace. Traces are written by trace.save().")
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise InvalidArgument(f"{path} is damaged: its header has no format version.")
    if version > VERSION:
        raise InvalidArgument(
            f"{path} has trace format version {version}, which is newer than the {VERSION} "
            "that this phisim reads. Upgrade phisim."
        )
    event_count = header.get("events")
    if type(event_count) is not int:
        raise InvalidArgument(f"{path} is damaged: its header does not count its events.")
    return version, event_count


def _records(stream: gzip.GzipFile) -> Iterator[Any]:
    """One at a time, because a line of a large model's records may be gigabytes long."""
    decode, as_text = json.JSONDecoder().raw_decode, codecs.getincrementaldecoder("utf-8")().decode

    def more(size: int) -> str:
        if stream.tell() > LARGEST_TRACE or size > LONGEST_RECORD:
            raise ValueError("it passes the limit of 1 GiB in a record, or of 64 GiB in all")
        return as_text(stream.readline(size))

    while line := more(_AT_ONCE):
        position, punctuation = 0, _START
        while not line.isspace():
            try:
                before = punctuation.match(line, position)
                if before is None:
                    raise json.JSONDecodeError("Expecting a list of records", line, position)
                if before["end"]:
                    break
                record, position = decode(line, before.end())
            except json.JSONDecodeError:
                # It may only have been cut off. Doubling what is held keeps the retries linear.
                rest = "" if line.endswith("\n") else more(max(len(line) - position, _AT_ONCE))
                if not rest:
                    raise
                line, position = line[position:] + rest, 0
            else:
                yield record
                punctuation = _BETWEEN

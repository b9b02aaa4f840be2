"""The trace file: gzip around lines of JSON. docs/trace-format.md specifies it."""

import gzip
import json
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

from phisim import bulk, files
from phisim.errors import InvalidArgument
from phisim.trace import records
from phisim.trace.events import Event

FORMAT = "phisim-trace"
VERSION = 1
RECORDS_PER_LINE = 1000
LONGEST_LINE = 2**28
LARGEST_TRACE = 2**32  # Bytes of JSON: about 30 million events.
_WITH_GZIP_HEADER = 16 + zlib.MAX_WBITS


def write(events: list[Event], path: Any) -> None:
    events = list(events)  # The trace may still be open.
    header = {"format": FORMAT, "version": VERSION, "events": len(events)}
    # zlib's gzip header holds no file name or time. Unlike GzipFile, it has no finalizer to fail
    # after a Ctrl-C.
    packer = zlib.compressobj(level=1, wbits=_WITH_GZIP_HEADER)
    with files.writing(path) as stream:
        for content in chain([header], records.encode(events, RECORDS_PER_LINE)):
            stream.write(packer.compress(_line(content)))
        stream.write(packer.flush())


def _line(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), check_circular=False).encode() + b"\n"


def read(path: Any) -> list[Event]:
    with files.reading(path) as raw, gzip.GzipFile(fileobj=raw) as stream:
        event_count = _read_header(stream, path)
        try:
            with bulk.no_collection():
                events = records.decode(_batches(stream))
        except EOFError:
            raise InvalidArgument(f"{path} is truncated: the trace stops part-way.") from None
        except (gzip.BadGzipFile, zlib.error, ValueError, RecursionError) as error:
            raise InvalidArgument(f"{path} is damaged: {str(error).rstrip('.')}.") from None
    if len(events) != event_count:
        raise InvalidArgument(
            f"{path} is truncated: it holds {len(events):,} of its {event_count} events."
        )
    return events


def _read_header(stream: gzip.GzipFile, path: Any) -> int:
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
    return event_count


def _batches(stream: gzip.GzipFile) -> Iterator[Any]:
    while line := stream.readline(LONGEST_LINE + 1):
        if len(line) > LONGEST_LINE or stream.tell() > LARGEST_TRACE:
            raise ValueError(
                "it unpacks to more than the limits of 256 MiB a line and 4 GiB in all"
            )
        yield json.loads(line)

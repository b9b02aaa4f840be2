"""Opening the user's files, with errors that name the file and the cause."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

from phisim._support.arguments import brief
from phisim.errors import Error, InvalidArgument, NotFound, ResourceExhausted, Unavailable


def as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path) or not Path(path).name:
        raise InvalidArgument(f"Expected the path of a file, not {brief(path)}.")
    return Path(os.path.expanduser(path))


@contextmanager
def reading(path: Any) -> Iterator[BufferedReader]:
    try:
        with as_path(path).open("rb") as stream:
            yield stream
    except OSError as error:
        raise _explained(error, f"Cannot read {path}") from None


@contextmanager
def writing(path: Any, make_folders: bool = False) -> Iterator[BinaryIO]:
    """Write beside the target and rename, so that a failure leaves an old file as it was."""
    target = as_path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        if make_folders:
            target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists() and not target.is_file():
            raise InvalidArgument(f"Cannot write {path}: it exists and is not a regular file.")
        try:
            with partial.open("xb+") as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        except BaseException:
            with suppress(OSError):  # It may never have been made.
                partial.unlink()
            raise
    except OSError as error:
        raise _explained(error, f"Cannot write {path}") from None


def _explained(error: OSError, what: str) -> Error:
    kinds: dict[int, type[Error]] = {errno.ENOENT: NotFound, errno.EISDIR: InvalidArgument}
    kinds |= dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), ResourceExhausted)
    return kinds.get(error.errno or 0, Unavailable)(f"{what}: {error.strerror or error}.")

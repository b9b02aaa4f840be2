"""Putting a built site in the user's folder, where only phisim's own files may be replaced.

A record in the folder has the digest and the name of each file that phisim has written there.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from phisim._support import files, words
from phisim.errors import InvalidArgument

RECORD = ".phisim-site"


def publish(site: Path, folder: Path) -> int:
    """Returns the site's size in bytes."""
    new = {name: _line(site, name) for name in _names_in(site)}
    recorded = set(_read(folder / RECORD).splitlines()) if (folder / RECORD).exists() else set()
    known = new.keys() | {line.partition(b" ")[2].decode(errors="replace") for line in recorded}
    found = {name: _line(folder, name) for name in _names_in(folder) if name in known}
    ours = {name for name, line in found.items() if line in recorded or line == new.get(name)}
    if in_the_way := sorted(filter(None, {_obstacle(folder, name, ours) for name in new})):
        raise InvalidArgument(
            f"The site would replace your {words.listing(in_the_way, most=5)} in {folder}. "
            "Nothing was changed. Move what is yours, or choose another folder."
        )
    # Both versions, so that an export that is stopped half way can be run again.
    _write(folder / RECORD, b"\n".join(sorted(recorded | set(new.values()))))
    for name, line in new.items():
        if found.get(name) != line:  # The others keep their dates, and so stay in browsers' caches.
            _write(folder / name, _read(site / name))
    for name in ours - new.keys():
        (folder / name).unlink()
        with suppress(OSError):  # It is not empty.
            (folder / name).parent.rmdir()
    _write(folder / RECORD, b"\n".join(new.values()))
    return sum((site / name).stat().st_size for name in new)


def _obstacle(folder: Path, name: str, ours: set[str]) -> str | None:
    """What is in the place of this file, or of one of its folders. A link may lead anywhere."""
    for part in map(Path.as_posix, (*Path(name).parents[-2::-1], Path(name))):
        path = folder / part
        is_usable = name in ours if part == name else path.is_dir()
        if path.is_symlink() or (path.exists(follow_symlinks=False) and not is_usable):
            return part
    return None


def _names_in(folder: Path) -> list[str]:
    paths = sorted(folder.rglob("*"))
    return [path.relative_to(folder).as_posix() for path in paths if path.is_file()]


def _line(folder: Path, name: str) -> bytes:
    return f"{hashlib.sha256(_read(folder / name)).hexdigest()} {name}".encode()


def _read(path: Path) -> bytes:
    with files.reading(path) as stream:
        return stream.read()


def _write(path: Path, content: bytes) -> None:
    with files.writing(path, make_folders=True) as stream:
        stream.write(content)

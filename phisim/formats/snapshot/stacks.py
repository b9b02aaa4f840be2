"""From a stack of a hundred frames to the one line that its reader wrote."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import compress
from operator import itemgetter
from pathlib import PureWindowsPath
from typing import Any

from phisim._support import words
from phisim.trace.events import Source

_NATIVE, _FRAMEWORK, _LIBRARY, _USER = range(4)
_FRAMEWORK_PATH = re.compile(r"(^|[\\/])torch[\\/]|torchinductor_|^<(frozen|eval_with_key)")
_LIBRARY_PATH = re.compile(r"(site|dist)-packages[\\/]|[\\/]lib[\\/]python\d|[\\/]Lib[\\/]")
_BACKWARD = re.compile(r"autograd::(?:generated::)?(\w+Backward\w*|AccumulateGrad)::apply")
_LONGEST = 60
NO_STACK, EARLIER = 0, 1
_path = itemgetter("filename")

Frame = tuple[str, int, str]  # A path, a line and a function.


class Lines:
    """Numbers the different lines that stacks lead to."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[Frame, Frame | None], int] = {
            (("", 0, "code with no recorded stack"), None): NO_STACK,
            (("", 0, "code before the recording"), None): EARLIER,
        }
        self._owners = _Owners()
        # Many events may share one list. The entry keeps it alive, so that its id stays its own.
        self._by_stack: dict[int, tuple[int, object]] = {}

    def number(self, frames: Any) -> int:
        if not frames:
            return NO_STACK
        if id(frames) not in self._by_stack:
            number = self._numbers.setdefault(_blamed(frames, self._owners), len(self._numbers))
            self._by_stack[id(frames)] = number, frames
        return self._by_stack[id(frames)][0]

    def sources(self) -> list[Source]:
        """One for each number. Its `code` is all that is known of the line: where it is."""
        short = _short_paths({frame[0] for pair in self._numbers for frame in pair if frame})
        sources = []
        for (path, line, function), via in self._numbers:
            label = f"{short[path]}:{line} {function}" if path else function
            if via:
                label += f", via {short[via[0]]}:{via[1]}"
            sources.append(Source(function, short[path], line, words.one_line(label)))
        return sources


def _blamed(frames: Any, owners: "_Owners") -> tuple[Frame, Frame | None]:
    """The innermost frame of the user's own, and the line of a library that it went through."""
    innermost: dict[int, Any] = {}
    for frame in compress(frames, map(owners.__getitem__, map(_path, frames))):  # Not _NATIVE.
        innermost.setdefault(owners[frame["filename"]], frame)
        if _USER in innermost:
            break
    if not innermost:  # Autograd's thread runs no Python, but its C++ frames name the operation.
        operations = filter(None, (_operation(frame["name"]) for frame in frames))
        return ("", 0, next(operations, "code with no Python frame")), None
    via = innermost.get(_LIBRARY) if _USER in innermost else None
    return _as_frame(innermost[max(innermost)]), via and _as_frame(via)


def _as_frame(frame: Any) -> Frame:
    line, function = frame["line"], frame["name"]
    if type(line) is not int or abs(line) >= 2**63 or type(function) is not str:
        raise TypeError("a frame needs a line number and a name")
    return (
        frame["filename"],
        line,
        function if len(function) <= _LONGEST else function[: _LONGEST - 1] + "…",
    )


class _Owners(dict[str, int]):
    """Whose file each path is. A million stacks ask a hundred times each, so it is a plain dict."""

    def __missing__(self, path: str) -> int:
        self[path] = _owner(path)
        return self[path]


def _owner(path: str) -> int:
    is_python = path.startswith("<") or PureWindowsPath(path).suffix in (".py", ".ipynb", "")
    if not is_python or path in ("", "??"):
        return _NATIVE
    if _FRAMEWORK_PATH.search(path):
        return _FRAMEWORK
    return _LIBRARY if _LIBRARY_PATH.search(path) else _USER


@lru_cache(maxsize=2**14)
def _operation(function: str) -> str | None:
    match = _BACKWARD.search(function[:300])
    return match and f"{match[1]} in the backward pass"


def _short_paths(paths: set[str]) -> dict[str, str]:
    """Base names, so that no user's folders show; more only to tell two files apart."""
    short: dict[str, str] = {}
    parts = {path: re.split(r"[\\/]+", path) for path in paths}
    for depth in range(1, 5):
        ending_in = defaultdict(list)
        for path in paths - short.keys():
            ending_in["/".join(parts[path][-depth:])].append(path)
        for ending, alike in ending_in.items():
            if len(alike) == 1 or depth == 4:
                short |= dict.fromkeys(alike, words.one_line(ending))
    return short

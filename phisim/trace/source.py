"""Finding the line of user code that caused an event."""

import linecache
import re
import sys
from contextvars import ContextVar
from functools import lru_cache
from pathlib import PureWindowsPath
from types import CodeType, FrameType

from phisim.trace.events import Source

# The demo uses phisim as any user would, so its lines count as user code.
_LIBRARY = re.compile(r"phisim(?!\.course.demo\b)(\.|$)|contextlib$")
_NOTEBOOK_CELL = re.compile(r"ipykernel_\d+|^<ipython-input")
# The folders of an absolute path: in quotes, where they may hold spaces, or bare.
_FOLDERS = re.compile(
    r"""(?<=['"])(?:[A-Za-z]:|~|file:)?[\\/](?:[^'"]*[\\/])"""
    r"""|(?<![\w)\]./:\\])(?:[A-Za-z]:|~)?[\\/](?:[^\s'"\\/]+[\\/]+)+"""
)
_LONGEST_LINE = 200


# A replay sets this, so that its events name the recorded program's lines.
on_behalf_of: ContextVar[Source | None] = ContextVar("on_behalf_of", default=None)


def caller() -> Source:
    """The innermost line outside phisim, and the public call that it entered phisim through."""
    if given := on_behalf_of.get():
        return given
    frame: FrameType = sys._getframe()
    call = frame.f_code
    while frame.f_back and _is_library(str(frame.f_globals.get("__name__"))):
        if str(frame.f_globals.get("__name__")).startswith("phisim.explore"):
            return Source(_call_name(call), "explorer", 0, "")  # A control has no line of code.
        call = frame.f_code
        frame = frame.f_back
    return _source(call, frame.f_code.co_filename, frame.f_code, frame.f_lineno or 0)


@lru_cache(maxsize=1024)
def _is_library(module: str) -> bool:
    return _LIBRARY.match(module) is not None


@lru_cache(maxsize=4096)
def _source(call: CodeType, path: str, _version: CodeType, line: int) -> Source:
    # The code object is in the key so that a file that is edited and reloaded is read again.
    linecache.checkcache(path)
    code = _FOLDERS.sub(".../", linecache.getline(path, line).strip())
    # Windows' rules split at both kinds of slash, so they serve on every system.
    file = "cell" if _NOTEBOOK_CELL.search(path) else PureWindowsPath(path).name
    return Source(_call_name(call), file, line, code[:_LONGEST_LINE])


def _call_name(code: CodeType) -> str:
    if code.co_name == "__init__":
        return code.co_qualname.split(".")[0]
    return {"__del__": "free", "__getitem__": "index"}.get(code.co_name, code.co_name)

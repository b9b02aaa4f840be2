"""The packages that the core and the lessons can do without, since a browser has only NumPy."""

import sys
from importlib.util import find_spec

from phisim.errors import Unavailable

IN_A_BROWSER = sys.platform == "emscripten"


def has(package: str) -> bool:
    return find_spec(package) is not None


def require(package: str, purpose: str) -> None:
    if not has(package):
        lack = "the course's site lacks" if IN_A_BROWSER else "is not installed"
        raise Unavailable(f"{purpose} needs {package}, which {lack}.")

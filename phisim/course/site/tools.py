"""The programs that build the site."""

import shutil
import subprocess
import zipfile
from pathlib import Path

from phisim._support import optional
from phisim.errors import Unavailable

_MODULES = ("jupyterlite_core", "jupyterlite_pyodide_kernel", "pip")


def require_all() -> None:
    needs = []
    if not all(map(optional.has, _MODULES)):
        needs.append("""phisim's `site` extra: in the clone, run `pip install ".[site]"`.""")
    if not (shutil.which("node") and shutil.which("npm")):
        needs.append("Node.js with its npm, to fetch and prepare the browser's Python.")
    if needs:
        raise Unavailable(f"Building the site needs {' It also needs '.join(needs)}")


def run(doing: str, program: str, *arguments: str | Path, cwd: Path | None = None) -> None:
    command = [shutil.which(program) or program, *arguments]  # On Windows, npm is npm.cmd.
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        last_words = " ".join((done.stderr or done.stdout).split())[-400:]
        raise Unavailable(f"Cannot {doing}: {last_words}")


def add_to_zip(archive: zipfile.ZipFile, name: str, content: bytes | str) -> None:
    """With no date, so that the same files always make the same archive."""
    archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)

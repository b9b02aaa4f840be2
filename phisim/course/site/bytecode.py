"""Compiling, ahead of time, the modules that every notebook starts by importing.

A browser would compile them each time, and that is half of what Python takes to start there. Only
Pyodide makes the right bytecode, so Node.js runs it, and it runs `write_for_what_is_imported`.
"""

import json
import py_compile
import sys
import zipfile
from importlib import import_module
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any
from zipimport import zipimporter

from phisim.course.site import tools

_IMPORTED = (
    *("piplite", "pyodide_kernel", "numpy.random", "phisim.course.assignment"),
    *("phisim.course.predicting.widget", "phisim.executors.numpy", "phisim.explore"),
    "phisim.views.choose",
)
_IN_NODE = """
process.on("uncaughtException", (error) => {
  console.error(error.message); // Node.js would print a line of Pyodide that is 1 MB long.
  process.exit(1);
});
const [wheels, output] = JSON.parse(process.argv[1]);
const pyodide = await (await import("./pyodide.mjs")).loadPyodide();
await pyodide.loadPackage(wheels);
pyodide.mountNodeFS("/output", output);
pyodide.pyimport("phisim.course.site.bytecode").write_for_what_is_imported("/output");
"""


def add_to(wheels: list[Path], pyodide: Path, scratch: Path) -> None:
    """Put the bytecode in the wheels, and in Pyodide's standard library."""
    output = scratch / "bytecode"
    output.mkdir()
    arguments = json.dumps([list(map(str, wheels)), str(output)])
    node = ("node", "--input-type=module", "--eval", _IN_NODE, arguments)
    tools.run("start the browser's Python in Node.js", *node, cwd=pyodide)
    for wheel in wheels:
        _add(wheel, output / "wheels")
    _add(pyodide / "python_stdlib.zip", output / "library")


def _add(path: Path, compiled: Path) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        for source in map(Path, archive.namelist()):
            # A module's bytecode is alone in a folder that has its source's name.
            for file in (compiled / source).glob("**/*.pyc") if source.suffix == ".py" else ():
                name = source.parent / file.relative_to(compiled / source)
                tools.add_to_zip(archive, name.as_posix(), file.read_bytes())


def write_for_what_is_imported(output: str) -> None:
    try:
        for name in _IMPORTED:
            import_module(name)
    finally:  # The kernel takes these over, and an error would be lost.
        sys.stderr, sys.excepthook = sys.__stderr__, sys.__excepthook__
    for spec in filter(None, [getattr(each, "__spec__", None) for each in sys.modules.values()]):
        if str(spec.origin).endswith(".py"):
            _write(spec, Path(output))


def _write(spec: Any, output: Path) -> None:
    source, copy = Path(spec.origin), Path("source.py")
    if isinstance(spec.loader, zipimporter):  # It looks for bytecode beside the source.
        place = output / "library" / source.relative_to(spec.loader.archive) / f"{source.name}c"
    else:
        packages = Path(__file__).parents[3]
        place = output / "wheels" / source.relative_to(packages) / cache_from_source(source.name)
    copy.write_bytes(spec.loader.get_data(spec.origin))
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile(str(copy), str(place), spec.origin, True, invalidation_mode=unchecked)

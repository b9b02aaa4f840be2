"""The browser's Python: Pyodide, and a wheel of each package that the course needs.

npm and pip fetch them, as they are configured on this machine.
"""

import hashlib
import io
import json
import re
import shutil
import sys
import tarfile
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

import phisim
from phisim.course.site import bytecode, tools

_LOCK = "pyodide-lock.json"
_RUNTIME = ("pyodide.mjs", "pyodide.asm.mjs", "pyodide.asm.wasm", "python_stdlib.zip")
# Other wheels ask for these, but they hold only JavaScript, or they start processes.
_UNUSED = ("widgetsnbextension", "jupyterlab-widgets", "pexpect", "ptyprocess")
# Each notebook's Python unpacks every file anew. These are tests, JavaScript, and hints for other
# libraries, and they are half of all the files.
_UNUSED_FILES = re.compile(
    r"/tests/|\.data/|^jedi/third_party/(django-stubs|typeshed/third_party)/"
)


def assemble(target: Path, kernel_wheels: Path, scratch: Path) -> list[str]:
    """Put Pyodide and the wheels in `target`. Returns the packages' names."""
    pyodide, fetched = _fetch_pyodide(scratch), scratch / "wheels"
    lock = json.loads((pyodide / _LOCK).read_bytes())
    shutil.copytree(kernel_wheels, fetched, copy_function=shutil.copyfile)
    _fetch_wheels(lock, fetched)
    _pack_phisim(fetched)
    wheels = [wheel for wheel in sorted(fetched.glob("*.whl")) if _name_of(wheel) not in _UNUSED]
    for wheel in wheels:
        _trim(wheel)
    bytecode.add_to(wheels, pyodide, scratch)
    target.mkdir(parents=True)
    for name in _RUNTIME:
        shutil.copyfile(pyodide / name, target / name)
    lock["packages"] = {_name_of(wheel): _place(wheel, target) for wheel in wheels}
    (target / _LOCK).write_text(json.dumps(lock, indent=1), encoding="utf-8")
    return list(lock["packages"])


def _fetch_pyodide(scratch: Path) -> Path:
    from jupyterlite_pyodide_kernel.constants import PYODIDE_VERSION

    package = f"pyodide@{PYODIDE_VERSION}"
    tools.run(f"fetch {package} with npm", "npm", "pack", package, "--pack-destination", scratch)
    with tarfile.open(scratch / f"pyodide-{PYODIDE_VERSION}.tgz") as archive:
        archive.extractall(scratch, filter="data")
    return scratch / "package"


def _fetch_wheels(lock: dict[str, Any], wheels: Path) -> None:
    tested = [f"{n}=={lock['packages'][n]['version']}" for n in ("ipython", "jedi", "micropip")]
    # The JavaScript of these two comes from this installation, and their Python must match it.
    widgets = [f"{name}=={version(name)}" for name in ("anywidget", "ipywidgets")]
    tools.run(
        "fetch the browser's packages with pip",
        *(sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"),
        f"--dest={wheels}",
        f"--python-version={lock['info']['python']}",
        f"--platform=pyemscripten_{lock['info']['abi_version']}_wasm32",
        *("numpy>=2.5", *tested, *widgets),
    )


def _pack_phisim(wheels: Path) -> None:
    """The very files that are running now, whether they are a clone's or were installed."""
    package, name = Path(phisim.__file__).parent, f"phisim-{version('phisim')}"
    with zipfile.ZipFile(wheels / f"{name}-py3-none-any.whl", "w") as wheel:
        for path in sorted(package.rglob("*")):
            if path.is_file() and path.parent.name != "__pycache__":
                inside = path.relative_to(package.parent).as_posix()
                tools.add_to_zip(wheel, inside, path.read_bytes())
        about = f"Metadata-Version: 2.1\nName: phisim\nVersion: {version('phisim')}\n"
        tools.add_to_zip(wheel, f"{name}.dist-info/METADATA", about)


def _trim(wheel: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(wheel.read_bytes())) as whole:
        kept = [name for name in whole.namelist() if not _UNUSED_FILES.search(name)]
        if kept != whole.namelist():
            with zipfile.ZipFile(wheel, "w") as trimmed:
                for name in kept:
                    tools.add_to_zip(trimmed, name, whole.read(name))


def _name_of(wheel: Path) -> str:
    return wheel.name.partition("-")[0].lower().replace("_", "-")


def _place(wheel: Path, target: Path) -> dict[str, Any]:
    """Copy a wheel to the site, and return its entry in Pyodide's list of packages."""
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    # A changed wheel gets a new address, or a browser would offer the old one from its cache.
    address = f"{digest[:12]}/{wheel.name}"
    (target / address).parent.mkdir()
    shutil.copyfile(wheel, target / address)
    return {
        "name": _name_of(wheel),
        "version": wheel.name.split("-")[1],
        "file_name": address,
        "sha256": digest,
        "package_type": "package",
        "install_dir": "site",
        "depends": [],  # All of them are loaded as the kernel starts.
        "imports": [],
    }

"""Building the site: JupyterLite, the lessons, and a Python to run them, all from one host."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from phisim.course import notebooks
from phisim.course.site import folder, python, tools

_INSTALLED = Path(sys.prefix, "share", "jupyter", "labextensions")
_KERNEL = "@jupyterlite/pyodide-kernel-extension"
# Only these of the extensions that are installed here, since the others may need a server.
_EXTENSIONS = (_KERNEL, "@jupyter-widgets/jupyterlab-manager", "anywidget")
_SECONDS_BETWEEN_SAVES = 2


def export(target: Path) -> int:
    """Build the site, and put it in `target`. Returns its size in bytes."""
    tools.require_all()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        source, site = scratch / "source", scratch / "site"
        notebooks.copy_missing(source / "files")
        kernel_wheels = _INSTALLED / _KERNEL / "static" / "pypi"
        packages = python.assemble(source / "static" / "pyodide", kernel_wheels, scratch)
        _write_json(source / "jupyter-lite.json", _settings(packages))
        extensions = [*(_INSTALLED / name for name in _EXTENSIONS), _our_extension(scratch)]
        _write_json(source / "jupyter_lite_config.json", _how_to_build(site, extensions))
        tools.run(
            "build JupyterLite", sys.executable, "-m", "jupyterlite_core", "build", cwd=source
        )
        return folder.publish(site, target)


def _how_to_build(site: Path, extensions: list[Path]) -> dict[str, Any]:
    return {
        "LiteBuildConfig": {
            "output_dir": str(site),
            "apps": ["lab"],
            "no_sourcemaps": True,
            "no_unused_shared_packages": True,
            "ignore_sys_prefix": True,
            "federated_extensions": list(map(str, extensions)),
        }
    }


def _settings(packages: list[str]) -> dict[str, Any]:
    kernel = {"loadPyodideOptions": {"packages": packages}, "disablePyPIFallback": True}
    saving = {"autosaveInterval": _SECONDS_BETWEEN_SAVES}
    return {
        "jupyter-lite-schema-version": 0,
        "jupyter-config-data": {
            "appName": "phisim",
            "exposeAppInBrowser": True,  # As `jupyterapp`, which is how a test drives it.
            "litePluginSettings": {f"{_KERNEL}:kernel": kernel},
            "settingsOverrides": {"@jupyterlab/docmanager-extension:plugin": saving},
        },
    }


def _our_extension(scratch: Path) -> Path:
    extension = scratch / "extension"
    extension.mkdir()
    shutil.copy(Path(__file__).with_name("extension.js"), extension)
    built = {"_build": {"load": "extension.js", "extension": "./extension"}}
    _write_json(extension / "package.json", {"name": "phisim", "version": "1", "jupyterlab": built})
    return extension


def _write_json(path: Path, content: Any) -> None:
    path.write_text(json.dumps(content), encoding="utf-8")

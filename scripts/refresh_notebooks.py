"""Run the notebooks that are named, or else all of them, and store their outputs."""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from phisim.course.stills import keep_only_stills

FOLDER = Path(__file__).parents[1] / "notebooks"


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    where = {"metadata": {"path": path.parent}}
    NotebookClient(
        notebook, store_widget_state=False, record_timing=False, resources=where
    ).execute()
    keep_only_stills(notebook)
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook.metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    nbformat.write(notebook, path)
    print(f"{path.name}: {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    for each in map(Path, sys.argv[1:]) if sys.argv[1:] else sorted(FOLDER.glob("*.ipynb")):
        refresh(each)

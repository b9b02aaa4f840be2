"""Where the lessons are, and how they reach a student's folder."""

from pathlib import Path

from phisim._support import files

_INSTALLED = Path(__file__).parent / "lessons"
_CHECKOUT = Path(__file__).parents[2] / "notebooks"


def is_checkout() -> bool:
    return not _INSTALLED.is_dir()


def source_folder() -> Path:
    return _CHECKOUT if is_checkout() else _INSTALLED


def copy_missing(folder: Path) -> tuple[int, int]:
    """Copy the notebooks that `folder` lacks. Returns how many were copied, and how many kept."""
    copied = kept = 0
    for source in sorted(source_folder().rglob("*.ipynb")):
        relative = source.relative_to(source_folder())
        if ".ipynb_checkpoints" in relative.parts:
            continue
        if (folder / relative).exists():
            kept += 1
            continue
        with files.writing(folder / relative, make_folders=True) as stream:
            stream.write(source.read_bytes())
        copied += 1
    return copied, kept

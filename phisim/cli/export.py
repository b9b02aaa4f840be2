"""phisim export"""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from phisim._support import words
from phisim.course.grading import folder as course_folder
from phisim.course.grading import settings
from phisim.course.site import build

app = typer.Typer(help="Write the course in a form for another program.", no_args_is_help=True)


@app.command()
def nbgrader(
    folder: Annotated[Path, typer.Argument(help="The course's folder, new or not.")],
) -> None:
    """Write a course that nbgrader can hand out and grade. Your files are never overwritten."""
    folder = Path(os.path.expanduser(folder))
    export = course_folder.export(folder)
    print(f"Wrote {words.count(export.written, 'file')} in {folder}, and kept your {export.kept}.")
    width = max(map(len, export.points))
    for name, points in export.points.items():
        print(f"  {name:<{width}} {points:>3} points")
    if not export.loads_settings:
        print(f"Grades will be wrong until you add this line to the end of your {settings.CONFIG}:")
        print(f"  {settings.LOADING}")
    first = next(name for name, points in export.points.items() if points)
    print("Next, with nbgrader installed beside phisim:")
    print(f"  cd {shlex.quote(str(folder))}\n  nbgrader generate_assignment {first}")


@app.command()
def site(folder: Annotated[Path, typer.Argument(help="The site's folder, new or not.")]) -> None:
    """Build the course as a static site for any web host. Your files are never overwritten."""
    folder = Path(os.path.expanduser(folder))
    size = build.export(folder)
    print(f"The site is in {folder}, and takes {size / 1e6:.0f} MB. Any web host can serve it.")
    print("To try it, run this and open http://localhost:8000")
    print(f"  python -m http.server --bind 127.0.0.1 --directory {shlex.quote(str(folder))}")

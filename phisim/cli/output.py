"""What the commands that read a file have in common: text or JSON, and a page."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from phisim.errors import InvalidArgument
from phisim.views.view import View, checked_suffix

Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write the view: .html, .png, .svg or .pdf.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with sizes in bytes.")]


def check_output(output: Path | None, source: Path | None = None) -> None:
    """Better now than after the work has been done."""
    if output is None:
        return
    checked_suffix(output)
    if source and os.path.exists(source) and os.path.exists(output) and output.samefile(source):
        raise InvalidArgument(f"{output} is the input itself. Choose another name for the output.")


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=2))


def save(view: View, output: Path) -> None:
    view.save(output)
    print(f"Wrote {output}", file=sys.stderr)  # So that what is piped is still only JSON.

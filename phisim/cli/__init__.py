"""The phisim command."""

import io
import sys

import typer

from phisim import words
from phisim.cli import bench, demo, doctor, lab, memory, plan, show
from phisim.errors import Error, Mismatch

app = typer.Typer(
    help="Run, record and see what a deep-learning framework does with memory.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    lab.lab,
    demo.demo,
    show.show,
    memory.memory,
    plan.plan,
    bench.bench,
    doctor.doctor,
):
    app.command()(command)


def main() -> None:
    """Exits with 1 if a result is wrong, and with 2 if the input is."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names may be in any script.
    try:
        app()
    except Error as error:
        print(f"phisim: {words.one_line(str(error))}", file=sys.stderr)
        sys.exit(1 if isinstance(error, Mismatch) else 2)

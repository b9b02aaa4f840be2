"""A student's file, and the verdicts on it."""

import linecache
import os
import sys
import textwrap
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from phisim._support import files, words
from phisim._support.arguments import brief, flag, integer
from phisim.course import notebooks
from phisim.course.assignment import own_work
from phisim.course.assignment.programs import programs_for
from phisim.course.assignment.running import Outcome, run_program
from phisim.course.assignment.stages import STAGE_OF, STAGES
from phisim.course.checking import Verdict
from phisim.course.checking.limits import Stopped
from phisim.errors import InvalidArgument, Mismatch, Unavailable

FILE_NAME = "mini_runtime.py"
STARTER = Path(__file__).with_name("starter.py")


class Runtime:
    """The assignment's file. Every call reads it again, so it only needs saving.

    With no path it is mini_runtime.py, which is made from the starter if it does not exist.

    >>> runtime = Runtime()
    >>> runtime.check(1)
    Stage 1: Pool.__init__ is not written yet.
    >>> runtime.compare("slot_length(3)")
    slot_length is not written yet.
    >>> runtime.score().passed
    False
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        _require_the_editors_files()
        self.path = files.as_path(FILE_NAME if path is None else path).absolute()
        if path is None:
            notebooks.write_if_missing(self.path, STARTER.read_bytes())

    def check(self, stage: int, raises: bool = False) -> Verdict:
        """Try one stage on generated programs, and show the simplest on which it is wrong.

        With `raises=True`, anything but a pass is an AssertionError, for nbgrader and pytest.
        """
        raises = flag(raises, "raises")
        verdict = self._judge(integer(stage, "stage", 1, len(STAGES)))
        if raises and not verdict:
            raise Mismatch(verdict.message)
        return verdict

    def compare(self, program: str) -> Verdict:
        """Run a program on your runtime, hold each call against phisim's, and draw the last."""
        if not isinstance(program, str):
            raise InvalidArgument(f"compare takes a program as a string, not {brief(program)}.")
        if isinstance(file := self._compiled(), str):
            return Verdict(False, file)
        try:
            outcome = run_program(file, textwrap.dedent(program).strip(), is_checked=False)
        except SyntaxError as error:
            return Verdict(False, _about_syntax("this program", error))
        if unwritten := outcome.unwritten:
            return Verdict(False, f"{unwritten} is not written yet.")
        if outcome.run.error:
            return _complaint("The first difference is in the last of these lines:", outcome)
        lines = ["Yours and phisim's agree:", *outcome.listing(), *outcome.prints()]
        return Verdict(True, "\n".join(lines), picture=outcome.view)

    def score(self) -> Verdict:
        """Check all six stages, and add up their points."""
        if isinstance(complaint := self._compiled(), str):
            return Verdict(False, f"{complaint}\nIn all: 0 of 100")
        passed = {number: bool(self._judge(number)) for number in STAGES}
        lines = [
            f"Stage {n}, {stage.title}: {stage.points * passed[n]} of {stage.points}"
            + f". runtime.check({n}) says why." * (not passed[n])
            for n, stage in STAGES.items()
        ]
        total = sum(stage.points * passed[n] for n, stage in STAGES.items())
        return Verdict(all(passed.values()), "\n".join([*lines, f"In all: {total} of 100"]))

    def __repr__(self) -> str:
        return f"<Runtime in {self.path.name}>"

    def _compiled(self) -> types.CodeType | str:
        """The file's code, or what keeps it from compiling."""
        with files.reading(self.path) as stream:
            source = stream.read()
        linecache.cache.pop(str(self.path), None)
        try:
            return compile(source, self.path, "exec")
        except SyntaxError as error:
            return _about_syntax(self.path.name, error)

    def _judge(self, stage: int) -> Verdict:
        if isinstance(file := self._compiled(), str):
            return Verdict(False, file)
        tried = 0
        for name, program in _programs_of(stage):
            outcome, tried = run_program(file, program), tried + 1
            if why := own_work.why_not(stage, outcome):
                return Verdict(False, f"Stage {stage} earns no points: {why}")
            if outcome.run.error:
                return _not_yet(stage, name, file, outcome)
        return Verdict(True, f"Stage {stage} is right on all {tried} programs that were tried.")


def _require_the_editors_files() -> None:
    """JupyterLite mounts them at /drive if it can. Otherwise every check would read the starter."""
    if "pyodide_kernel" in sys.modules and not os.path.isdir("/drive"):
        raise Unavailable(
            f"This page's Python cannot see your files, so it cannot read {FILE_NAME}. Open the "
            "site at an address that starts with https://, and not in a private window."
        )


def _about_syntax(what: str, error: SyntaxError) -> str:
    where = f" at line {error.lineno}" * bool(error.lineno)
    text = f"\n  {words.one_line(error.text.strip())}" if error.text else ""
    return f"Python cannot read {what}{where}: {error.msg}.{text}"


def _programs_of(stage: int) -> Iterator[tuple[str, str]]:
    return ((name, program) for name in STAGES[stage].names for program in programs_for(name))


def _not_yet(stage: int, name: str, file: types.CodeType, outcome: Outcome) -> Verdict:
    names = STAGES[stage].names
    done = [each for each in names[: names.index(name)] if programs_for(each)]
    opening = f"Stage {stage}: "
    if done:
        opening += f"{words.listing(done, most=9)} {'is' if len(done) == 1 else 'are'} right. "
    advice = _about_earlier_stages(stage, file, outcome)
    if unwritten := outcome.unwritten:
        return Verdict(False, "\n".join([f"{opening}{unwritten} is not written yet.", *advice]))
    if outcome.failed_to_load:
        return _complaint(f"Stage {stage}: your file fails before any of it is called.", outcome)
    opening += f"{name} is not, so far." if done else "Not yet."
    return _complaint(f"{opening} The simplest program that shows it:", outcome, *advice)


def _about_earlier_stages(stage: int, file: types.CodeType, outcome: Outcome) -> list[str]:
    """An earlier stage is to blame if it is unwritten, or if borrowing it mends the program."""

    def is_mended_by_all_before(number: int) -> bool:
        return not run_program(file, outcome.program, borrowed=range(1, number)).run.error

    blamed, line = stage, outcome.run.line
    if line and (outcome.unwritten or isinstance(outcome.run.error, Stopped)):
        blamed = STAGE_OF.get(line.function.partition(".")[0], stage)  # Its line says enough.
    else:
        while blamed > 1 and is_mended_by_all_before(blamed):
            blamed -= 1
    if blamed >= stage:
        return []
    return [
        f"The cause is in stage {blamed}. Mend that, or borrow it: put {blamed} among the "
        "`stages` in your file's last line."
    ]


def _complaint(opening: str, outcome: Outcome, *advice: Any) -> Verdict:
    lines = [opening, *outcome.listing(), *outcome.explanation(), *outcome.prints(), *advice]
    return Verdict(False, "\n".join(lines), picture=outcome.view)

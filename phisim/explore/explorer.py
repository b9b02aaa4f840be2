"""What all explorers share: controls, a run for each change, and a verdict over a view."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from phisim._support import optional
from phisim._support.arguments import flag, one_of
from phisim.errors import Error, InvalidArgument
from phisim.explore.controls import Control
from phisim.trace.recorder import record
from phisim.trace.trace import Trace
from phisim.views.choose import view_of
from phisim.views.scene import message_scene
from phisim.views.view import View, someone_is_watching

if TYPE_CHECKING:
    from phisim.explore.widget import ExplorerWidget


class Outcome(NamedTuple):
    """What one run gave. A verdict and its picture only ever change together."""

    view: View
    verdict: str
    tone: str = "good"  # Or "warning", "bad", or "plain" if there was nothing to compare.

    def adding(self, sentence: str) -> Self:
        return self._replace(verdict=f"{self.verdict} {sentence}".strip())


def failure(error: BaseException, view: View) -> Outcome:
    message = str(error) or "The run was stopped."
    full_stop = "." * (not message.endswith((".", "?")))
    return Outcome(view, f"{type(error).__name__}: {message}{full_stop}", "bad")


@contextmanager
def recording(values: bool = True) -> Iterator[Trace]:
    """A trace without the calls of a cell that is running meanwhile, on another thread."""
    with record(values) as trace:
        try:
            yield trace
        finally:
            trace.events[:] = [each for each in trace.events if each.source.file == "explorer"]


class Explorer:
    """A subclass makes its controls, and says in `run` what to do with their values."""

    title: str
    buttons: tuple[str, ...] = ()
    note = ""  # Shown beside the buttons.
    has_code = True  # Whether its view can show a mechanism's source.

    def __init__(self, settings: dict[str, Any]) -> None:
        self.rows = self.make_controls()
        self.controls = {name: control for row in self.rows for name, control in row.items()}
        self._shows_code = False
        self._widget: ExplorerWidget | None = None
        self.set(**settings)

    def make_controls(self) -> list[dict[str, Control]]:
        """Rows of controls, each by its keyword."""
        raise NotImplementedError

    def run(self, settings: SimpleNamespace) -> Outcome:
        """Run the real kernel, and validate it. An exception becomes the verdict."""
        raise NotImplementedError

    def run_button(self, label: str, settings: SimpleNamespace) -> Outcome:
        raise NotImplementedError

    @property
    def verdict(self) -> str:
        return self._outcome.verdict

    @property
    def tone(self) -> str:
        return self._outcome.tone

    @property
    def view(self) -> View:
        return self._outcome.view

    def set(self, **settings: Any) -> Self:
        """Change controls, as the mouse would. If one cannot take its value, none changes."""
        shows_code = flag(settings.pop("code", self._shows_code), "code")
        if shows_code and not self.has_code:
            raise InvalidArgument(
                f"The {self.title} explorer has no code to show. Leave out code=True."
            )
        values = {
            name: self.controls[one_of(name, "A setting", self.controls)].accepted(value, name)
            for name, value in settings.items()
        }
        self._shows_code = shows_code
        for name, value in values.items():
            self.controls[name].value = value
        self._refresh()
        return self

    def press(self, label: str) -> Self:
        """Press a button."""
        if not self.buttons:
            raise InvalidArgument("This explorer has no buttons. Change it with set(...).")
        self._refresh(one_of(label, "The button", self.buttons))
        return self

    def answer(self, request: dict[str, Any]) -> None:
        """Do what the browser asks. There is nobody to raise an error to."""
        try:
            if "press" in request:
                self.press(request["press"])
            else:
                self.set(**request["set"])
        except Error as error:  # A menu's entry may have gone while the request was on its way.
            self._show(self._stopped_by(error))

    def _refresh(self, button: str | None = None) -> None:
        try:
            settings = SimpleNamespace(**{name: c.read() for name, c in self.controls.items()})
            self._show(self.run_button(button, settings) if button else self.run(settings))
        except BaseException as error:
            self._show(self._stopped_by(error).adding(f"{button} was not done." * bool(button)))
            if not isinstance(error, Exception):
                raise

    def _stopped_by(self, error: BaseException) -> Outcome:
        if isinstance(error, Error) and error.evidence is not None:
            with suppress(Exception):  # The verdict must change even if this cannot be drawn.
                return failure(error, view_of(error))
        if isinstance(error, Error):
            story = "Nothing ran", "The call was refused", "Nothing was written. Change a control."
        else:
            story = "No result", "The run did not finish", "There is no result. Change a control."
        return failure(error, View([message_scene(self.title, *story)]))

    def _show(self, outcome: Outcome) -> None:
        outcome.view.shows_code = self._shows_code
        self._outcome = outcome
        if self._widget:
            self._widget.show(self._panel(), self.view.document())

    def _panel(self) -> dict[str, Any]:
        """All that explorer.js draws above the player."""
        return {
            "title": f"{self.title} explorer",
            "rows": [{name: asdict(each) for name, each in row.items()} for row in self.rows],
            "buttons": self.buttons,
            "note": self.note,
            "verdict": self.verdict,
            "tone": self.tone,
        }

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        live = {}
        if someone_is_watching() and optional.has("anywidget"):
            from phisim.explore.widget import ExplorerWidget

            if self._widget is None:
                self._widget = ExplorerWidget(self._panel(), self.view.document(), self.answer)
            live = self._widget.as_output()
        hint = "Run this cell again to bring back the explorer's controls."
        data, metadata = self.view.bundle(live, hint=hint)
        return {**data, "text/plain": repr(self)}, metadata

    def __repr__(self) -> str:
        return f"<{self.title} explorer: {self.view.scene.summary}. {self.verdict}>"

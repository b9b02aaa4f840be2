"""What all explorers share: controls above, then the verdict, then the view."""

import html
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

import ipywidgets as widgets
import traitlets

from phisim._support.arguments import brief, one_of
from phisim.errors import Error, InvalidArgument
from phisim.memory.device import default_gpu
from phisim.views.choose import view_of
from phisim.views.scene import message_scene
from phisim.views.view import View
from phisim.views.widget import Player

MOST_ELEMENTS = 2**20
_VERDICT = (
    '<div class="phisim-verdict" role="status" style="line-height: 1.4; min-height: 2.8em; '
    'font-size: 15px; padding: 2px 10px; border-left: 4px solid var(--jp-{tone}-color1, {color})">'
    "<b>{sign}</b> {text}</div>"
)


class Explorer(widgets.VBox):  # type: ignore[misc]
    """A subclass makes its controls, and says in `run` what to do with their values."""

    title: str
    view: View
    verdict: str

    def __init__(self, settings: dict[str, Any]) -> None:
        self.controls = self.make_controls()
        self.buttons = {label: self._button(label) for label in self.actions()}
        self._banner, self._player = widgets.HTML(), Player()
        row = widgets.Layout(flex_flow="row wrap", align_items="center", grid_gap="0 10px")
        rows = [
            widgets.HBox(list(each.values()), layout=row) for each in (self.controls, self.buttons)
        ]
        super().__init__([*rows, self._banner, self._player])
        self._is_changing = False
        self._refresh()  # Some controls get their choices from a run.
        self.set(**settings)
        for control in self.controls.values():
            control.observe(self._on_change, "value")

    def make_controls(self) -> dict[str, Any]:
        raise NotImplementedError

    def actions(self) -> dict[str, Callable[[], object]]:
        """Buttons, by label."""
        return {}

    def run(self, settings: SimpleNamespace) -> object:
        """Run the kernel, set `self.view`, and return the validation. A ps.Error is the verdict."""
        raise NotImplementedError

    def set(self, **settings: Any) -> Self:
        """Change controls, as the mouse would."""
        try:
            self._is_changing = True
            for name, value in settings.items():
                control = self.controls[one_of(name, "A setting", self.controls)]
                is_numbers = isinstance(value, list | tuple)
                try:
                    control.value = ", ".join(map(str, value)) if is_numbers else value
                except traitlets.TraitError:
                    raise InvalidArgument(f"{name} cannot be {brief(value)}.") from None
        finally:
            self._is_changing = False
        self._refresh()
        return self

    def press(self, label: str) -> Self:
        """Press a button."""
        self.actions()[one_of(label, "The button", self.buttons)]()
        self._refresh()
        return self

    def _on_change(self, _change: object) -> None:
        if not self._is_changing:
            self._refresh()

    def _button(self, label: str) -> Any:
        button = widgets.Button(description=label, layout={"width": "auto"})
        button.on_click(lambda _: self.press(label))
        return button

    def _refresh(self) -> None:
        refused = View(
            [
                message_scene(
                    self.title,
                    "Nothing ran",
                    "The call was refused",
                    "Nothing was written. Change a control.",
                )
            ]
        )
        self.view, passed = refused, False
        try:
            self._is_changing = True
            values = SimpleNamespace(
                **{name: control.value for name, control in self.controls.items()}
            )
            self.verdict, passed = str(self.run(values)), True
        except Error as error:
            self.verdict = f"{type(error).__name__}: {error}"
            if self.view is refused and error.evidence is not None:
                self.view = view_of(error)
        finally:
            self._is_changing = False
        look = (
            {"tone": "success", "color": "green", "sign": "✓"}
            if passed
            else {"tone": "error", "color": "red", "sign": "✗"}
        )
        self._banner.value = _VERDICT.format(text=html.escape(self.verdict), **look)
        self._player.document = self.view.document()

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = self.view.bundle(super()._repr_mimebundle_(**options))
        return {**data, "text/plain": repr(self)}, metadata

    def __repr__(self) -> str:
        return f"<{self.title} explorer: {self.view.scene.summary}. {self.verdict}>"


def _labelled(kind: Any, label: str, width: int, **options: Any) -> Any:
    layout = {"width": f"{width + 7 * len(label)}px"}
    return kind(description=label, style={"description_width": "auto"}, layout=layout, **options)


def text(label: str, value: str, width: int = 100) -> Any:
    return _labelled(widgets.Text, label, width, value=value, continuous_update=False)


def number(label: str, value: int, step: int = 1) -> Any:
    return _labelled(widgets.IntText, label, 84, value=value, step=step)


def slider(label: str, value: int, most: int) -> Any:
    return _labelled(widgets.IntSlider, label, 170, value=value, min=0, max=most)


def choice(label: str, *options: str) -> Any:
    return _labelled(widgets.Dropdown, label, 50 + 8 * max(map(len, options)), options=options)


def switch(label: str, value: bool) -> Any:
    return _labelled(widgets.Checkbox, label, 44, value=value, indent=False)


def places(*others: str) -> tuple[str, ...]:
    """The GPU if there is one, then "sim", then the others."""
    return tuple(dict.fromkeys((default_gpu().name, "sim", *others)))


def typed_integers(typed: str, what: str, most: int) -> list[int]:
    """Whole numbers as people type them: "3, 4", "(3, 4)", "3 4" or "3x4"."""
    parts = re.findall(r"[^\s,;x()\[\]]+", typed)
    if not all(re.fullmatch(r"[-+]?[0-9]{1,15}", part) for part in parts) or len(parts) > most:
        raise InvalidArgument(
            f"{what} must be at most {most} whole numbers, such as 3, 4; not {brief(typed)}."
        )
    return list(map(int, parts))

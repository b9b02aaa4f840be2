"""What `ps.show` returns."""

import base64
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from phisim._support import files, optional
from phisim._support.arguments import integer, one_of, real
from phisim.views import document, page, palette
from phisim.views.code.follow import MOST_STOPS
from phisim.views.later import Later, Scenes
from phisim.views.scene import Scene

# Marks a notebook output as phisim's, so that saving can swap its widget for its still picture.
STILL_KEY = "phisim/still"
_PICTURES = ("png", "svg", "pdf")


def checked_suffix(path: Any) -> str:
    suffix = files.as_path(path).suffix.lower()
    return one_of(suffix, f"The extension of {path}", [f".{kind}" for kind in ("html", *_PICTURES)])


def someone_is_watching() -> bool:
    """False when a program runs the notebook, as nbconvert does. It then gets no widgets.

    Such a program tells the kernel that there is nobody to answer `input()`.
    """
    ipython = sys.modules.get("IPython")
    request = getattr(ipython and ipython.get_ipython(), "parent_header", {})
    return bool(request.get("content", {}).get("allow_stdin", True))


class TourStop(NamedTuple):
    """One page of a guided tour: what to say, beside which step of which scene."""

    title: str
    text: str
    scene: int
    step: int


class View:
    """One or more scenes. A notebook shows them live, and `save` writes them to a file.

    >>> view = ps.show(ps.plan_launches([5, 9], chunk_size=4))
    >>> view.steps, view.caption(0)[:17], view.html()[:15], view.picture("svg")[:5]
    (5, 'Launch 0, block 0', '<!DOCTYPE html>', b'<?xml')
    """

    def __init__(self, scenes: Sequence[Scene | Later], first: int = 0) -> None:
        self.scenes = Scenes(scenes)
        self.first = first
        self.shows_code = False
        self.tour: list[TourStop] = []
        self.highlights: list[int] = []  # In each tab, the scene with the most to tell.

    @property
    def scene(self) -> Scene:
        """The scene that the view opens with."""
        return self.scenes[self.first]

    @property
    def steps(self) -> int:
        """How many steps it has."""
        return self.scene.steps

    def caption(self, step: int) -> str:
        """What the view says at a step. Negative steps count from the end."""
        return self.scene.captions[self._step(step)]

    def open_at(self, step: int) -> None:
        """Choose the step that is shown first, and in a still picture.

        >>> view = ps.show(ps.plan_launches([5, 9], chunk_size=4))
        >>> view.open_at(0)
        >>> b"step 1 of 5" in view.picture("svg")
        True
        """
        self.scene.poster = self._step(step)

    def _step(self, step: int | None) -> int:
        if step is None:
            return self.scene.poster
        return integer(step, "step", -self.steps, self.steps - 1) % self.steps

    def save(self, path: Any, step: int | None = None, theme: str | None = None) -> None:
        """Write an interactive offline page (.html), or a picture of one step (.png, .svg, .pdf).

        A page opens at `step`. With no `theme`, it follows its reader's, and a picture is light.

        >>> ps.show(ps.plan_launches([5, 9], chunk_size=4)).save("plan.svg", step=2, theme="dark")
        """
        suffix = checked_suffix(path)
        if suffix == ".html":
            content = self._page(step, theme)
        else:
            content = self.picture(suffix[1:], step, "light" if theme is None else theme, density=2)
        with files.writing(path) as stream:
            stream.write(content)

    def html(self, step: int | None = None, theme: str | None = None) -> str:
        """The offline page, as text."""
        return self._page(step, theme).decode()

    def _page(self, step: int | None, theme: str | None) -> bytes:
        opening: dict[str, Any] = {}
        if step is not None:
            opening["step"] = self._step(step)
        if theme is not None:
            opening["theme"] = one_of(theme, "theme", palette.THEMES)
        return page.as_html(self.document(**opening), f"phisim: {self.scene.title}")

    def document(self, scenes: Sequence[Scene] | None = None, **opening: Any) -> bytes:
        """All that the player is given. `scenes` may stand in for the view's own."""
        opening |= {"first": self.first, "showsCode": self.shows_code}
        tour = [stop._asdict() for stop in self.tour]
        return document.pack(
            scenes or self.scenes, tour=tour, highlights=self.highlights, **opening
        )

    def picture(
        self, kind: str = "png", step: int | None = None, theme: str = "light", density: float = 1
    ) -> bytes:
        """One step, as the bytes of a "png", "svg" or "pdf". `density` scales the pixels."""
        optional.require("matplotlib", "A still picture")
        from phisim.views import figure  # matplotlib takes a third of a second to import.

        return figure.render(
            self.scene,
            self._step(step),
            self.scene.code(MOST_STOPS) if self.shows_code and self.scene.code else None,
            one_of(theme, "theme", palette.THEMES),
            one_of(kind, "kind", _PICTURES),
            real(density, "density", 0.1, 20),
        )

    def still(self) -> str | None:
        """The picture that a saved notebook keeps: a PNG, in base 64. None without matplotlib."""
        if not optional.has("matplotlib"):
            return None
        from phisim.views import figure

        return base64.b64encode(figure.compact(self.picture())).decode()

    def bundle(
        self, live: dict[str, Any], hint: str = "Run this cell again to step through the picture."
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A notebook output: the widget where one can run, and the still picture elsewhere.

        `hint` goes under the still when the notebook is saved.
        """
        widget = live if someone_is_watching() else {}
        picture = {"image/png": still} if (still := self.still()) else {}
        return {**widget, **picture, "text/plain": repr(self)}, {STILL_KEY: hint}

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if not optional.has("anywidget") or not someone_is_watching():
            return self.bundle({})
        from phisim.views.widget import Player

        live = Player(self)._repr_mimebundle_(**options)
        return self.bundle(live[0] if live else {})

    def __repr__(self) -> str:
        return f"<{self.scene.view} view: {self.scene.summary}>"

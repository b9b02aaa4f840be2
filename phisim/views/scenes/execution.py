"""The line under a walk or a launch plan that says how it was really run."""

from phisim._support import words
from phisim.trace.events import Apply, Copy
from phisim.views import palette
from phisim.views.scene import Scene


def with_execution(scene: Scene, event: Copy | Apply) -> Scene:
    how = event.execution
    if how is None:
        text = f"Run by the {event.backend} back end. This trace is too old to say in what order."
        return scene.with_footnote(text, palette.MUTED)
    if not (how.merged or how.reordered):
        return scene.with_footnote(f"Run as drawn, by {how.executor}: {how.method}.", palette.MUTED)

    merged, reordered = ("runs", "runs") if isinstance(event, Copy) else ("launches", "blocks")
    differences = [f"{merged} were merged"] * how.merged
    differences += [f"{reordered} went in any order"] * how.reordered
    threads = f" on up to {how.threads} threads" if how.threads > 1 else ""
    scene.summary += f"; really run by {how.executor}"
    return scene.with_footnote(
        f"Not run as drawn: {' and '.join(differences)}. {how.executor} made"
        f" {words.count(how.calls, 'call')}{threads}: {how.method}.",
        palette.ACCENT,
    )

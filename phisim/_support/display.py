"""The notebook hook. Its lazy import of the views is the only import that points upward."""

from typing import Any


class Displayable:
    """Something that a notebook shows as its view. `repr` stays a line of key numbers."""

    __slots__ = ()

    def _to_show(self) -> Any:
        """A class from above the views gives something that they know."""
        return self

    def _repr_mimebundle_(self, **options: Any) -> Any:
        data, metadata = show(self)._repr_mimebundle_(**options)
        return {**data, "text/plain": repr(self)}, metadata


def show(subject: Any, view: str | None = None, **options: Any) -> Any:
    """The view of a trace, plan, tensor, pool, audit, decision or error.

    A notebook displays the result live, and its `save` method writes .html, .png, .svg or .pdf.
    For a trace, `view` picks one of "trace" (the default), "memory", "coalescing", "launches",
    "walk", "dispatch", "tensors" and "ranks", and `index` picks one of its calls. `code=True` opens
    the view with its mechanism's source beside it, and `step` on that step, counted from 0.
    "threads" shows a GPU kernel's modelled memory traffic, warp by warp: for a walk, a launch plan
    or a trace's call, or for a list or dict of two plans, side by side.

    >>> ps.show(ps.plan_launches([5, 9], chunk_size=4))
    <Launches view: 2 tensors, 5 blocks, 1 launch>
    """
    from phisim.views import choose

    return choose.view_of(subject, view, **options)

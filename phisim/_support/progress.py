"""Progress bars, for jobs with millions of items."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from phisim._support import optional

_WORTH_A_BAR = 200_000


@contextmanager
def bar(doing: str, total: int, is_long: bool) -> Iterator[Callable[[int], None]]:
    """A function to call with how much is done. Only a long job shows anything."""
    if not (is_long and optional.has("rich")):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):  # A log has no use for a moving bar.
        print(f"{doing}...", file=sys.stderr, flush=True)
        yield lambda done: None
        return
    with Progress(console=console, transient=True, auto_refresh=False) as shown:
        task = shown.add_task(doing, total=total)
        yield lambda done: shown.update(task, completed=done, refresh=True)


@contextmanager
def tracked[T](items: Sequence[T], doing: str, cost: int = 1) -> Iterator[Iterator[T]]:
    """The items, with progress. `cost` says how many events' worth of work each one is."""
    stride = max(len(items) // 50, 1)
    with bar(doing, len(items), len(items) * cost >= _WORTH_A_BAR) as report:

        def walk() -> Iterator[T]:
            for start in range(0, len(items), stride):
                report(start)
                yield from items[start : start + stride]

        yield walk()

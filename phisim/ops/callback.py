"""Multi-tensor apply with the blocks written in Python, to see what each one is told."""

import inspect
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from phisim._support import words
from phisim._support.arguments import brief
from phisim.calls.launches import pack_times
from phisim.errors import InvalidArgument
from phisim.plans.launches import Launch, LaunchPlan
from phisim.trace import events, recorder
from phisim.trace.events import Execution


class Launcher:
    """What a callback gets for each launch: its `table`, and a way to run it."""

    def __init__(self, table: Launch, times: Any) -> None:
        self.table = table
        self._times = times
        self._functions: list[str] = []

    def launch(self, block_fn: Callable[..., object], *arguments: Any) -> None:
        """Call `block_fn(tensor_id, chunk_id, ptr_offset, size, *arguments)` for every block."""
        given = ["tensor_id", "chunk_id", "ptr_offset", "size", *["..."] * len(arguments)]
        _require_takes(block_fn, "A block's function", given)
        self._functions.append(getattr(block_fn, "__name__", "block_fn"))
        for block, row in enumerate(self.table.blocks.tolist(), self.table.start_block):
            started = time.perf_counter_ns()
            block_fn(*row, *arguments)
            if self._times is not None:
                self._times[block] = 0, started, time.perf_counter_ns()


def _require_takes(function: Any, what: str, given: list[str]) -> None:
    try:
        inspect.signature(function).bind(*given)
    except TypeError as error:
        reason = f"cannot take them: {error}" if callable(function) else f"is {brief(function)}"
        raise InvalidArgument(
            f"{what} is called with ({', '.join(given)}), but {reason}."
        ) from None
    except ValueError:  # A built-in, such as print, need not tell its parameters.
        pass


def multi_tensor_apply_with_callback(
    plan: LaunchPlan, callback: Callable[[Launcher, int], object]
) -> None:
    """Call `callback(launcher, launch_number)` each time the planner has filled a table.

    >>> def block(tensor_id, chunk_id, ptr_offset, size, launch_number):
    ...     print(launch_number, tensor_id, chunk_id, ptr_offset, size)
    >>> plan = ps.plan_launches([5, 2], chunk_size=4, max_chunks=2)
    >>> ps.multi_tensor_apply_with_callback(plan, lambda launcher, n: launcher.launch(block, n))
    0 0 0 0 4
    0 0 1 4 1
    1 1 0 5 2
    """
    if not isinstance(plan, LaunchPlan):
        raise InvalidArgument(f"The plan must come from ps.plan_launches, and is {brief(plan)}.")
    _require_takes(callback, "The callback", ["launcher", "launch_number"])
    times = np.zeros((plan.block_count, 3), np.int64) if recorder.is_observing() else None
    functions: dict[str, None] = {}
    idle, calls = [], 0
    for number, table in enumerate(plan.launches):
        launcher = Launcher(table, times)
        callback(launcher, number)
        functions.update(dict.fromkeys(launcher._functions))
        calls += table.grid * len(launcher._functions)
        if not launcher._functions:
            idle.append(str(number))

    if recorder.active:
        note = f"The callback launched nothing for table {words.listing(idle)}." if idle else ""
        what = (plan, " + ".join(functions) or "nothing", (None,) * len(plan.lengths), (), ())
        how = Execution("stepwise", calls, 1, False, False, "one call for each block")
        observed = None if idle else pack_times(times)
        recorder.emit(events.Apply, *what, "cpu", how.backend, note, observed, how)

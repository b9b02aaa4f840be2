"""How many steps each parameter has taken, when only the GPU knows yet whether some were skipped.

A step whose gradient norm is not finite is skipped. On a GPU the host does not wait to learn that.
It counts every step, the GPU counts those that it skipped, and a kernel is given the difference.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from phisim.dtypes import Array
from phisim.executors.later import Later, Stored
from phisim.memory.device import current_gpu_queue
from phisim.memory.streams import StreamEvent
from phisim.optim.report import LateReport, StepReport


class StepCounts:
    def __init__(self, count: int) -> None:
        self.counted = np.zeros(count, np.int64)
        # How many of the counted steps were skipped, and by which parameters.
        self.skipped: Any = 0
        self._by = np.zeros(count, bool)
        self._unread: deque[tuple[StreamEvent, LateReport]] = deque()

    def settled(self) -> Array:
        """The true counts. This waits if the GPU has yet to find a norm."""
        if isinstance(self.skipped, Later):
            self.counted[self._by] -= int(np.asarray(self.skipped))
            self.skipped = 0
        return self.counted

    def next_of(self, positions: Array) -> Any:
        """The number of the step that these parameters are about to take."""
        taken = self.counted[positions]
        are_level = taken.tobytes() == taken[:1].tobytes() * len(taken)
        return (taken.item(0) if are_level else taken) + 1 - self.skipped

    def most(self) -> int:
        return int(self.counted.item(self.counted.argmax()))

    def expect(
        self, place: str, norm: Later, has_gradient: Array, scale_for: Callable[[float], float]
    ) -> tuple[Stored, LateReport]:
        """Before a step whose norm is not known yet. Returns that norm, and the step's report."""
        from phisim.executors.cuda import scalars

        queue = current_gpu_queue(place)
        assert queue is not None
        if not np.array_equal(has_gradient, self._by):
            self.settled()
        is_skipped = np.logical_not(np.isfinite(norm))
        stored, self.skipped = scalars.store(queue, [norm, self.skipped + is_skipped])
        self._by, counted = has_gradient, self.counted + has_gradient
        arriving, event = queue.start_download(stored.address, 16)

        def report() -> StepReport:
            if not event.done:
                queue.card.synchronize(event)
            norm, skipped = arriving.view(np.float64).tolist()
            step = int((counted - has_gradient * int(skipped)).max())
            if not np.isfinite(norm):
                return StepReport(step, 0, norm, skipped=True)
            return StepReport(step, int(has_gradient.sum()), norm, scale_for(norm))

        self._unread.append((event, LateReport(report)))
        return stored, self._unread[-1][1]

    def arrived(self) -> list[LateReport]:
        """Each report once, as soon as it can be read without waiting."""
        reports = []
        while self._unread and self._unread[0][0].done:
            reports.append(self._unread.popleft()[1])
        return reports

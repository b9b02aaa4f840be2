"""What a repeated call need not work out again: its dispatch decision and its prepared executor."""

from collections.abc import Callable
from typing import Any

from phisim.dispatch.decide import commit
from phisim.plans.decision import Decision
from phisim.trace import recorder

# A small job is worth compiling for once it has moved this many bytes. Each of its tensors counts
# as a few more, for the time that Python spends on it.
_WORTH_COMPILING, _BYTES_A_TENSOR, _FEWEST_CALLS = 2**22, 2**12, 16


def calls_before_compiling(nbytes: int, tensor_count: int) -> int:
    return max(_WORTH_COMPILING // (nbytes + _BYTES_A_TENSOR * tensor_count), _FEWEST_CALLS)


class Route[Plan, Executor]:
    """`decide` is given the executor that suits the job, and `prepare` is given its decision.

    After `patience` calls, a job moves to the compiled executor as soon as that is ready. It never
    waits for it, and the results are the same to the bit. With no patience, it stays where it is.
    """

    def __init__(
        self,
        plan: Plan,
        decide: Callable[[str], Decision],
        prepare: Callable[[Decision], Executor],
        suits: str,
        patience: int = 0,
    ) -> None:
        self.plan, self._decide, self._prepare = plan, decide, prepare
        self.decision = decide(suits)
        self.executor = prepare(self.decision)
        for kernel in getattr(self.executor, "kernels", ()):
            kernel.load()
        self._calls_left = 0 if self.decision.executor == "numba" else patience
        self._compiled: Any = None

    def take(self) -> Executor:
        """Commit to the decision, for one call."""
        if self._calls_left:
            self._calls_left = max(self._calls_left - 1, 0) or self._try_compiled()
        if recorder.active or self.decision.device_switch:
            commit(self.decision)
        return self.executor

    def is_one_call(self) -> bool:
        """Whether all that a launch changes, it changes in a single call of compiled code."""
        decision = self.decision
        return decision.executor == "numba" and not (decision.transforms or recorder.active)

    def _try_compiled(self) -> int:
        """How many more calls to make before trying again; 0 for no more tries."""
        decision = self._decide("numba")
        if decision.executor != "numba":
            return 0
        self._compiled = self._compiled or self._prepare(decision)
        if not all(kernel.load_if_compiled() for kernel in self._compiled.kernels):
            return _FEWEST_CALLS
        self.decision, self.executor = decision, self._compiled
        return 0

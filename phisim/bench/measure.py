"""Timing contenders against each other on a machine whose speed drifts."""

import importlib
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from phisim._support import optional
from phisim.executors.numba import library
from phisim.executors.threads import get_num_threads

FLOOR = "flat copy"
_TURN_SECONDS = 0.02


@dataclass
class Case:
    """Ways to do the same work. `check` raises if phisim's result is wrong.

    Contenders whose names start with FLOOR are not peers: they copy as many bytes in one run.
    """

    contenders: dict[str, Callable[[], object]]
    check: Callable[[], object]
    wait: Callable[[], object] = lambda: None  # Until a GPU has finished what it was given.
    nbytes: int | None = None


@dataclass
class Result:
    suite: str
    name: str
    seconds: float
    peers: dict[str, float] = field(default_factory=dict)
    floor: float | None = None
    nbytes: int | None = None

    @property
    def best_peer(self) -> str | None:
        return min(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def speedup(self) -> float | None:
        return min(self.peers.values()) / self.seconds if self.peers else None

    @property
    def over_floor(self) -> float | None:
        return self.seconds / self.floor if self.floor else None


def measure(suite: str, name: str, case: Case, rounds: int) -> Result:
    """Contenders take turns, so that drift hits all alike. Each gets the median of its turns."""
    case.check()
    calls = {who: _calls_for_a_turn(run, case) for who, run in case.contenders.items()}
    turns: dict[str, list[float]] = {who: [] for who in calls}
    for _ in range(rounds):
        for who, run in case.contenders.items():
            # The last contender's threads may still spin, and its data is cached.
            if calls[who] > 1:
                _time(run, case, calls[who] // 3 + 1)
            turns[who].append(_time(run, case, calls[who]))
    seconds = {who: statistics.median(times) for who, times in turns.items()}
    floors = [seconds.pop(who) for who in list(seconds) if who.startswith(FLOOR)]
    mine, floor = seconds.pop("phisim"), min(floors, default=None)
    return Result(suite, name, mine, seconds, floor, case.nbytes)


def _calls_for_a_turn(run: Callable[[], object], case: Case) -> int:
    """Also the warm-up: what is compiled or cached on first use is not what is measured."""
    if _time(run, case, 1) > 0.1:
        return 1
    is_settled = False
    while not is_settled:
        deadline, calls = time.perf_counter() + 0.1, 0
        while time.perf_counter() < deadline:
            _time(run, case, 1)
            calls += 1
        is_settled = not library.finish_compiling()
    return max(int(_TURN_SECONDS / _time(run, case, calls // 10 + 1)), 2)


def _time(run: Callable[[], object], case: Case, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls):
        run()
    case.wait()
    return (time.perf_counter() - start) / calls


def peer(name: str) -> Any:
    """PyTorch or Paddle with as many threads as phisim has, or None if it is not installed."""
    if not optional.has(name):
        return None
    with warnings.catch_warnings(action="ignore"):
        module = importlib.import_module(name)
    (module if name == "torch" else module.base.core).set_num_threads(get_num_threads())
    return module

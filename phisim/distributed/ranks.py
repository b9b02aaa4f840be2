"""Keeping the ranks in step, so that trouble on one is an error on all, and not a hang.

A rank that enters one of MPI's collectives stays there until all the others have. So before each,
the ranks hold a roll call, which can time out. A rank that has failed, or whose program is ending,
answers that roll call with the bad news.
"""

import atexit
import hashlib
import math
import os
import pickle
import platform
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, NoReturn

import numpy as np

from phisim import errors
from phisim._support.arguments import brief, real
from phisim._support.interrupts import uninterrupted
from phisim.errors import Error, InvalidArgument, PreconditionNotMet
from phisim.executors import threads

TIMEOUT = 600.0
_LEAVING = bytes(32)  # In place of a digest.
_LAST_WORDS = 2.0  # Seconds that a rank which has crashed gives the others to print their errors.
_yield_core = getattr(os, "sched_yield", lambda: None)


@dataclass
class _Link:
    """What is kept about a communicator from one call to the next."""

    comm: Any
    cores: int = 0  # This rank's share of those that it may run on.
    fault: str = ""  # Why it is of no more use.


_links: dict[int, _Link] = {}
_unfinished: list[Any] = []  # Requests, to whose buffers MPI may still write.


class Ranks:
    """All the ranks of a communicator, for the length of one call."""

    def __init__(self, comm: Any, call: str) -> None:
        mpi = sys.modules.get("mpi4py.MPI")
        if not (mpi and isinstance(comm, mpi.Intracomm) and comm):
            raise InvalidArgument(
                f"comm must be a communicator of mpi4py, such as MPI.COMM_WORLD, not {brief(comm)}."
            )
        if comm.handle not in _links:
            _links[comm.handle] = _Link(comm)
            comm.Set_attr(_key_that_forgets(mpi), None)
        self.comm, self.call, self.in_place, self.timeout = comm, call, mpi.IN_PLACE, TIMEOUT
        self.rank, self.size, self._link = comm.rank, comm.size, _links[comm.handle]
        self.others = [rank for rank in range(self.size) if rank != self.rank]
        self.have_parted = False

    def agree(self, claims: Mapping[str, Any] = {}, failure: Exception | None = None) -> None:
        """Go on only if all ranks are here with equal claims. If not, all raise the same error."""
        answer = self.call, failure and _as_plain_data(failure), claims
        digests = self._roll_call(hashlib.sha256(pickle.dumps(answer)).digest())
        if failure or len(set(digests)) > 1:
            calls, failures, all_claims = zip(*self.comm.allgather(answer), strict=True)
            self.have_parted = True
            _require_equal("which call comes next", calls)
            for rank, (kind, text) in ((r, each) for r, each in enumerate(failures) if each):
                who = "every rank" if len(set(failures)) == 1 else f"rank {rank}"
                raise getattr(errors, kind)(f"{self.call} failed on {who}: {text}") from failure
            for what in claims:
                _require_equal(what, [each.get(what) for each in all_claims])
            self.have_parted = False  # Equal values can have unequal pickles.

    def _roll_call(self, digest: bytes) -> list[bytes]:
        if self._link.fault:
            self._give_up(self._link.fault)
        digests = np.empty(self.size, "V32")
        request = self.comm.Iallgather(digest, digests.view(np.uint8))
        if not _completes(request, self.timeout):
            _unfinished.append(request)
            _abort_at_exit()
            self._give_up(
                f"After {self.timeout:g} s, some rank had still not reached {self.call}. Every rank"
                " must make the same calls. If one is only slow, pass a larger timeout."
            )
        answers: list[bytes] = digests.tolist()
        if _LEAVING in answers:
            self._give_up(
                f"The program has ended on rank {answers.index(_LEAVING)}, while others went on to"
                f" {self.call}. Every rank must make the same calls."
            )
        return answers

    def _give_up(self, reason: str) -> NoReturn:
        self._link.fault, self.have_parted = reason, True
        raise PreconditionNotMet(reason)

    def from_each(self, mine: Any) -> list[Any]:
        """Every rank's small object, in order."""
        pickled = pickle.dumps(mine)  # This may fail, so it comes before the roll call.
        self.agree()
        return list(map(pickle.loads, self.comm.allgather(pickled)))

    def cores(self) -> int:
        """If each rank ran a thread on every core, they would only get in each other's way."""
        if not self._link.cores:
            mine = platform.node(), hasattr(os, "sched_getaffinity") and os.sched_getaffinity(0)
            sharing = self.from_each(mine).count(mine)
            self._link.cores = max((os.process_cpu_count() or 1) // sharing, 1)
        return self._link.cores

    @np.errstate(all="ignore")
    def whole_norms(self, norms: Any) -> Any:
        """Norms add as squares. All ranks add in one order, and so agree to the last bit."""
        return np.hypot.reduce(self.from_each(norms))


@contextmanager
def together(comm: Any, call: str, timeout: float) -> Iterator[Ranks]:
    """An exception on any rank inside this block leaves it on all. Ctrl-C waits until its end."""
    with uninterrupted():
        ranks = Ranks(comm, call)
        try:
            ranks.timeout = timeout if timeout == math.inf else real(timeout, "timeout")
            with threads.at_most(ranks.cores()):
                yield ranks
            ranks.agree()
        except Exception as error:
            if not ranks.have_parted:
                ranks.agree(failure=error)
            raise


def _as_plain_data(error: Exception) -> tuple[str, str]:
    kind = type(error).__name__
    is_ours = isinstance(error, Error) and hasattr(errors, kind)
    return (kind, str(error)) if is_ours else ("PreconditionNotMet", f"{kind}: {error}")


def _require_equal(what: str, values: Any) -> None:
    """Of two lists, the message names the first entry in which they differ."""
    for rank, value in enumerate(values):
        if value == (first := values[0]):
            continue
        if isinstance(first, list) and isinstance(value, list):
            if len(first) == len(value):
                i = next(i for i in range(len(first)) if first[i] != value[i])
                what, first, value = f"{what}[{i}]", first[i], value[i]
            else:
                what, first, value = f"the length of {what}", len(first), len(value)
        first, value = (brief(x) if isinstance(x, list) else x for x in (first, value))
        raise InvalidArgument(
            f"The ranks disagree about {what}: rank 0 has {first}, but rank {rank} has {value}."
        )


def _completes(request: Any, seconds: float) -> bool:
    start = time.monotonic()
    while not request.Test():
        if (waited := time.monotonic() - start) > seconds:
            return False
        # The rank that is late may need this core. But waking from sleep takes up to a millisecond.
        _yield_core() if waited < 0.05 else time.sleep(0.001)
    return True


@cache
def _key_that_forgets(mpi: Any) -> int:
    """MPI calls back when a communicator is freed, and for COMM_SELF when MPI itself ends."""
    mpi.COMM_SELF.Set_attr(mpi.Comm.Create_keyval(delete_fn=lambda *_: _leave()), None)
    return int(mpi.Comm.Create_keyval(delete_fn=lambda comm, *_: _links.pop(comm.handle, None)))


def _leave(seconds: float = math.inf) -> None:
    """Answer one last roll call on each communicator."""
    comms = [link.comm for link in _links.values() if not link.fault]
    _links.clear()
    requests = [comm.Iallgather(_LEAVING, bytearray(32 * comm.size)) for comm in comms]
    _unfinished.extend(request for request in requests if not _completes(request, seconds))


def _abort_at_exit() -> None:
    """MPI's usual ending waits for every rank, also for one that is waiting for this one."""
    from mpi4py.run import set_abort_status

    set_abort_status(1)


@atexit.register
def _at_exit() -> None:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized():
        if hasattr(sys, "last_exc") and mpi.COMM_WORLD.size > 1:  # An exception was not caught.
            _abort_at_exit()
        # With that module loaded, also by `python -m mpi4py`, an abort may be waiting its turn.
        _leave(_LAST_WORDS if "mpi4py.run" in sys.modules else math.inf)

"""Running a compiled kernel over all the pieces of a job, alone or with helper threads."""

from struct import Struct

from phisim.executors import threads
from phisim.executors.numba.library import kernel_of

# A thread's share is its first piece, the end of its pieces and its number. team.py reads a job.
_share, _job = Struct("3q").pack, Struct("5q").pack
_TEAM = kernel_of("""\
from phisim.executors.numba.team import lead_or_help


def kernel(arguments, job):
    lead_or_help(arguments, job)
""")
# A second thread pays its way once each has this much to move.
BYTES_A_THREAD = 2**16


class Pieces:
    def __init__(self, source: str, count: int, nbytes: int) -> None:
        self.kernel, self.count = kernel_of(source), count
        self.most_threads = max(min(nbytes // BYTES_A_THREAD, count), 1)
        self.kernels = [self.kernel] + [_TEAM] * (self.most_threads > 1)
        self._all = _share(0, count, 0)

    def thread_count(self) -> int:
        return min(self.most_threads, threads.get_num_threads())

    def run(self, arguments: bytes) -> None:
        if self.most_threads == 1 or (count := self.thread_count()) == 1:
            return self.kernel.call(arguments, self._all)
        if threads.board.find(0, 1, count) > 0:
            threads.wake_helpers(count, _serve)
        return _TEAM.call(arguments, _job(threads.BOARD, 0, self.kernel.address, self.count, count))


def _serve(worker: int) -> None:
    _TEAM.call(b"", _job(threads.BOARD, worker, 0, 0, 0))

"""Many memcpys in one call, each to a destination of its own. Walks all go into one tensor."""

import numpy as np

from phisim.dtypes import Array
from phisim.executors.numba.library import kernel_of

_KERNEL = kernel_of("""\
from phisim.executors.numba.intrinsics import address_of, atomic_add
from phisim.executors.numba.memcpy import copy_bytes


def kernel(moves, job):
    count, streams = job[0], job[1] != 0
    for k in range(count):
        copy_bytes(moves[k], moves[count + k], moves[2 * count + k], streams)
    atomic_add(address_of(job), 0)  # Only after this must another process see streamed bytes.
""")


def run(dst: Array, src: Array, nbytes: Array, streams: bool) -> None:
    """With `streams`, the writes go round the cache."""
    _KERNEL.load()
    moves, job = np.array([dst, src, nbytes], np.int64), np.array([len(dst), streams], np.int64)
    _KERNEL.call(moves.tobytes(), job.tobytes())

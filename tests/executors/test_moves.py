"""The kernel that packs and unpacks buckets."""

import numpy as np
import pytest

from phisim.executors.numba import moves


@pytest.mark.parametrize("streams", [False, True])
def test_each_move_writes_its_own_bytes_and_no_others(streams):
    rng = np.random.default_rng(0)
    nbytes = np.array([0, 1, 63, 64, 1025, 2**16 - 1, 2**16, 2**16 + 63, 200_001] * 8)
    to = np.cumsum(nbytes + rng.integers(1, 65, len(nbytes))) - nbytes
    start = rng.integers(0, 999, len(nbytes))
    src, dst = rng.integers(1, 256, 201_000, np.uint8), np.zeros(to[-1] + 201_000, np.uint8)
    expected = dst.copy()
    for at, first, count in zip(to, start, nbytes, strict=True):
        expected[at : at + count] = src[first : first + count]
    moves.run(dst.ctypes.data + to, src.ctypes.data + start, nbytes, streams)
    assert np.array_equal(dst, expected)

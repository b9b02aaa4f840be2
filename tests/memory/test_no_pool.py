"""Memory on "cpu" is only lent until something looks, and nobody can tell."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import phisim as ps


@pytest.mark.parametrize("seed", range(5))
def test_figures_and_blocks_are_those_of_a_pool_that_lists_everything(seed):
    def run(dev):
        chance, live, seen = random.Random(seed), [None] * 6, []
        for step in range(400):
            size, pool = chance.randrange(300), dev.pool
            live[chance.randrange(6)] = ps.empty(size, "uint8", dev, f"x{step}")
            seen.append((pool.allocated, pool.reserved, pool.peak_allocated, pool.peak_reserved))
            if chance.random() < 0.1:
                seen.append((dev.stats, sorted(block[1:] for block in pool.blocks)))
                assert {c.address for c in pool.chunks} == {
                    x.address for x in live if x and x.numel
                }
            if chance.random() < 0.05:
                pool.reset_peaks()
        return seen

    assert run(ps.device("cpu")) == run(ps.device("cpu", capacity=2**30))


def test_a_trace_meets_older_tensors_and_sees_them_go():
    dev = ps.device("cpu")
    x, kept = ps.empty(3, place=dev, name="x"), ps.empty(5, place=dev, name="kept")
    with ps.record() as trace:
        del x
    state, free, release = trace.events
    assert [(block.name, block.size) for block in state.blocks] == [("x", 12), ("kept", 20)]
    assert (free.block.name, release.chunk.size) == ("x", 12)
    assert kept.holder.position == (1, 0)


def test_a_holder_knows_its_chunk_and_so_does_a_read_only_twin():
    dev = ps.device("cpu")
    assert ps.empty(3, place=dev).holder.position == (0, 0)
    array = ps.empty(3, place=dev).numpy()
    array.flags.writeable = False
    assert ps.wrap(array).holder.position == (1, 0)
    assert dev.stats.allocated == 12


def test_threads_that_allocate_and_look_lose_no_byte():
    dev, before = ps.device("cpu"), sys.getswitchinterval()

    def work(seed):
        chance, live = random.Random(seed), [None] * 4
        for _ in range(4000):
            live[chance.randrange(4)] = ps.empty(chance.randrange(1, 99), np.uint8, dev)
            if chance.random() < 0.2:
                dev.pool.release()
        return live

    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            kept = [x for live in pool.map(work, range(4)) for x in live]
    finally:
        sys.setswitchinterval(before)
    assert dev.stats[:2] == (sum(x.nbytes for x in kept),) * 2
    assert len(dev.pool.blocks) == 16

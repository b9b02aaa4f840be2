import ctypes
import gc
import mmap
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import phisim as ps

MIB = 2**20


@pytest.mark.parametrize(
    ("nbytes", "block", "segment"),
    [
        (1, 512, 2 * MIB),
        (MIB, MIB, 2 * MIB),
        (MIB + 1, MIB + 512, 20 * MIB),
        (10 * MIB - 512, 10 * MIB - 512, 20 * MIB),
        (10 * MIB, 10 * MIB, 10 * MIB),
        (11 * MIB - 512, 11 * MIB - 512, 12 * MIB),
        (11 * MIB, 12 * MIB, 12 * MIB),  # A remainder of 1 MiB is not split off.
    ],
)
def test_the_caching_pool_sizes_blocks_and_segments_as_pytorch_does(nbytes, block, segment):
    pool = ps.CachingPool(source=ps.Ledger())
    allocation = pool.allocate(nbytes)
    assert (allocation.offset, allocation.size, pool.reserved) == (0, block, segment)


def test_the_caching_pool_keeps_sizes_and_streams_apart_and_releases_before_it_fails():
    pool = ps.CachingPool(capacity=24 * MIB)
    large = pool.allocate(2 * MIB)
    assert [pool.allocate(1, stream=stream).chunk for stream in (0, 1, 0)] == [1, 2, 1]
    with pytest.raises(ps.ResourceExhausted):
        pool.allocate(1, stream=2)
    pool.free(large)
    assert (pool.allocate(1, stream=2).chunk, pool.reserved) == (3, 6 * MIB)


class PoolMachine(RuleBasedStateMachine):
    """Every answer is checked against a search through the blocks, and every byte is real."""

    @initialize(chunk_size=st.sampled_from([0, 1024, 4096]), capacity=st.sampled_from([None, 8192]))
    def start(self, chunk_size, capacity):
        self.pool = ps.AutoGrowthPool(256, chunk_size, capacity)
        self.live = []
        self.peak = self.stamp = 0

    @rule(nbytes=st.integers(1, 3000))
    def allocate(self, nbytes):
        size = -(-nbytes // 256) * 256
        holes = [b for b in self.pool.blocks if b.state == "free" and b.size >= size]
        try:
            block = self.pool.allocate(nbytes)
        except ps.ResourceExhausted as error:
            report = error.report
        else:
            if holes:
                best = min(holes, key=lambda b: (b.size, b.chunk, b.offset))
                assert (block.chunk, block.offset + size) == (best.chunk, best.offset + best.size)
            assert (block.size, block.address % 256) == (size, 0)
            self.stamp = self.stamp % 255 + 1
            ctypes.memset(block.address, self.stamp, size)
            self.live.append((block, self.stamp))
            self.peak = max(self.peak, self.pool.allocated)
            return
        assert not holes
        assert self.pool.reserved + max(size, self.pool.chunk_size) > self.pool.capacity
        assert report.free_total == self.pool.capacity - self.pool.allocated
        assert report.largest_hole == max(
            (b.size for b in self.pool.blocks if b.state == "free"), default=0
        )

    @precondition(lambda self: self.live)
    @rule(data=st.data())
    def free(self, data):
        self.pool.free(self.live.pop(data.draw(st.integers(0, len(self.live) - 1)))[0])

    @rule()
    def release(self):
        used = {block.chunk for block, _ in self.live}
        idle = sum(chunk.size for chunk in self.pool.chunks if chunk.number not in used)
        assert self.pool.release() == idle

    @invariant()
    def blocks_tile_their_chunks_and_holes_are_merged(self):
        for chunk in self.pool.chunks:
            position, previous = 0, None
            for block in (b for b in self.pool.blocks if b.chunk == chunk.number):
                assert block.offset == position
                assert (previous, block.state) != ("free", "free")
                position, previous = position + block.size, block.state
            assert position == chunk.size

    @invariant()
    def figures_add_up_and_no_block_was_overwritten(self):
        assert self.pool.allocated == sum(block.size for block, _ in self.live)
        assert self.pool.reserved == sum(chunk.size for chunk in self.pool.chunks)
        assert self.pool.peak_allocated == self.peak
        assert self.pool.peak_reserved <= (self.pool.capacity or np.inf)
        for block, stamp in self.live:
            assert ctypes.string_at(block.address, block.size) == bytes([stamp]) * block.size


TestPool = PoolMachine.TestCase


def test_zero_bytes_reserve_nothing():
    pool = ps.AutoGrowthPool()
    block = pool.allocate(0)
    pool.free(block)
    assert (block.address, block.size, pool.reserved) == (0, 0, 0)


def test_a_block_is_freed_once_and_by_its_own_pool():
    pool = ps.AutoGrowthPool()
    block = pool.allocate(1)
    with pytest.raises(ps.InvalidArgument, match="another pool"):
        ps.AutoGrowthPool().free(block)
    pool.free(block)
    successor = pool.allocate(1)
    with pytest.raises(ps.InvalidArgument, match="freed already"):
        pool.free(block)
    assert pool.allocated == successor.size


def test_the_cpu_is_unpooled_and_page_aligned():
    cpu = ps.device("cpu")
    x = ps.empty(3, "float32", cpu)
    assert (x.address % 4096, x.holder.size, cpu.stats.reserved) == (0, 12, 12)
    del x
    assert cpu.stats == (0, 0, 12, 12)
    cpu.pool.reset_peaks()
    assert cpu.stats == (0, 0, 0, 0)


def test_a_request_that_the_machine_refuses_is_out_of_memory():
    with pytest.raises(MemoryError, match="machine refused"):
        ps.empty(2**55, "uint8", ps.device("sim"))


def test_a_block_that_another_stream_uses_waits_for_it():
    dev = ps.device("sim", capacity=256)
    side = dev.stream()
    x = ps.empty(4, "float32", dev, name="x")
    address = x.address
    x.holder.record_stream(side)
    del x
    assert (dev.stats.allocated, dev.pool.release()) == (0, 0)
    with pytest.raises(ps.ResourceExhausted, match="waits for a stream"):
        ps.empty(4, "float32", dev)
    dev.default_stream.synchronize()
    assert dev.pool.release() == 0
    side.synchronize()
    assert ps.empty(4, "float32", dev).address == address


def test_only_unfinished_work_on_other_streams_defers_a_free():
    dev = ps.device("sim")
    side = dev.stream()
    own, finished, recorded_again = (dev.allocate(1, name) for name in "abc")
    own.record_stream(dev.default_stream)
    finished.record_stream(side)
    recorded_again.record_stream(side)
    dev.synchronize()
    recorded_again.record_stream(side)
    del own, finished, recorded_again
    assert [block.state for block in dev.pool.blocks] == ["free", "free", "pending"]


def test_each_stream_has_its_own_holes_but_all_share_the_capacity():
    dev = ps.device("sim", capacity=512)
    dev.allocate(256)
    with dev.stream():
        assert dev.allocate(256).position == (1, 0)
    assert dev.allocate(512).position == (2, 0)


def test_memory_returns_when_the_last_user_lets_go_and_no_sooner():
    dev = ps.device("cpu")
    gc.disable()
    try:
        x = ps.tensor(np.arange(4.0), dev)
        view, exported = x[1:], np.from_dlpack(x[2:])
        del x, view
        assert (dev.stats.allocated, exported.tolist()) == (32, [2, 3])
        del exported
        assert dev.stats.allocated == 0
        pool = weakref.ref(dev.pool)
        del dev
        assert pool() is None
    finally:
        gc.enable()


def test_a_finalizer_may_fire_inside_an_allocation(monkeypatch):
    dev = ps.device("sim")
    victims = [ps.empty(64, "float32", dev) for _ in range(3)]
    reserve = dev.pool.source.reserve
    monkeypatch.setattr(dev.pool.source, "reserve", lambda *a: (victims.clear(), reserve(*a))[1])
    survivor = ps.empty(1024, "uint8", dev)
    assert dev.stats.allocated == survivor.holder.size
    assert [block.state for block in dev.pool.blocks] == ["free"] * 3 + ["live"]


def test_threads_share_a_pool_and_drop_each_others_tensors():
    dev, shelf, wrong = ps.device("sim", chunk_size=4096), [None] * 8, []

    def work(value):
        for i in range(300):
            mine = shelf[i % 8] = ps.tensor(np.full(1 + i % 90, value), dev)
            wrong.extend(set(mine.numpy().tolist()) - {value})

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    shelf.clear()
    dev.pool.release()
    assert (wrong, dev.stats[:2]) == ([], (0, 0))


@pytest.mark.parametrize("place", ["cuda", "sim:1", "custom", "", None, 3])
def test_an_unknown_place_lists_the_known_ones(place):
    with pytest.raises(ps.InvalidArgument, match="'sim'"):
        ps.device(place)


def test_a_missing_gpu_is_never_replaced_in_silence():
    with pytest.raises(ps.Unavailable, match="'sim'"):
        ps.empty(1, place="gpu:99")


@pytest.mark.skipif(sys.platform != "linux", reason="resident memory is read from /proc")
@pytest.mark.parametrize("pinned", [False, True])
def test_idle_chunks_do_not_fill_the_host(pinned):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    dev, piece, pins = ps.device("sim"), np.arange(2**13), []
    joined, before = ps.tensor(piece, dev), resident()
    for count in range(150):
        joined = ps.concat([joined, ps.tensor(piece, dev)])
        if pinned:  # A small tensor in each chunk, so that none is wholly idle.
            pins.append(ps.tensor(np.full(count * 2**13 // 50 + 1, count), dev))
    assert dev.stats.reserved > 600 * MIB
    assert resident() - before < 250 * MIB
    ps.validate(joined, np.tile(piece, 151))
    assert [set(pin.numpy()) for pin in pins] == [{count} for count in range(len(pins))]

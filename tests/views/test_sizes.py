"""What keeps a large view small and quick must not change what it holds."""

import base64
import re
import zlib

import numpy as np

import phisim as ps
from phisim.views import deflate, page
from phisim.views.event_index import EventIndex
from phisim.views.scenes import history
from phisim.views.stored_columns import store
from tests.workloads import every_event


def test_a_column_takes_only_the_bytes_that_it_needs():
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 2**10, 5000)
    for column, width in [
        (np.arange(5000) // 1000 * 2**26, 0),
        (np.arange(5000) + 0.5, 0),
        (256 * sizes, 2),
        (2**40 + sizes // 8, 1),
        (sizes.cumsum(), 2),
        (rng.integers(-1, 2**20, 5000), 3),
    ]:
        assert [len(plane) for plane in store(column).planes] == [5000] * width


def test_noise_and_order_join_into_one_stream():
    parts = [np.random.default_rng(0).bytes(300_000), b"", b"ab" * 200_000, bytes(300_000)]
    pieces = list(map(deflate.piece, parts))
    assert zlib.decompress(b"".join([*pieces, deflate.END]), wbits=-15) == b"".join(parts)
    assert len(pieces[2]) < 4000


def test_a_long_page_holds_all_of_its_document():
    document = np.random.default_rng(0).bytes(500_000)
    (held,) = re.findall('id="scenes">(.*?)</div>', page.as_html(document, "title").decode())
    assert base64.b64decode(held.replace("<wbr>", ""), validate=True) == document


def test_the_index_sums_a_trace_up_as_the_trace_does():
    for trace in (every_event(), ps.Trace()):
        assert EventIndex(trace.events).summary() == trace.summary()


def test_two_pools_are_followed_through_many_batches_of_events():
    rng = np.random.default_rng(0)
    pools = [ps.AutoGrowthPool(chunk_size=2**20, source=ps.Ledger()) for _ in range(2)]
    live = [[pool.allocate(5000, "older")] for pool in pools]
    with ps.record() as trace:
        for side, nbytes, victim in rng.integers([0, 1, 0], [2, 2**16, 50], (3000, 3)).tolist():
            live[side].append(pools[side].allocate(nbytes, f"t{victim}"))
            if len(live[side]) > 50:
                pools[side].free(live[side].pop(victim))

    index = EventIndex(trace.events)
    for first in index.moments(ps.events.PoolState).tolist():
        found, state = history.follow(index, first), trace.events[first]
        total = sum(block.size for block in state.blocks)
        its_moments = [m for m, event in enumerate(trace.events) if event.pool == state.pool]
        assert found.moments.tolist() == its_moments
        for step, event in enumerate(index.at(found.moments)):
            if isinstance(event, ps.events.Allocate | ps.events.Free):
                is_made, b = isinstance(event, ps.events.Allocate), found.subject[step]
                total += event.block.size if is_made else -event.block.size
                place = found.chunks[found.chunk[b]].number, found.offset[b]
                about = found.size[b], found.requested[b], found.names[found.name[b]]
                assert (*place, *about) == event.block[:5]
                assert (found.start if is_made else found.stop)[b] == step
                assert found.hole[step] == event.hole
            assert found.allocated[step] == total

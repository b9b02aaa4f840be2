"""Shards and buckets, against NumPy's own cutting of a flat array."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phisim as ps


@given(st.lists(st.integers(0, 12), max_size=6), st.integers(1, 6), st.integers(1, 120))
def test_a_bucket_is_a_band_of_the_padded_flat_buffers_columns(lengths, ranks, bucket_bytes):
    plan = ps.plan_shards(lengths, ranks, 4, bucket_bytes)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    table = np.append(owners, [-1] * (-len(owners) % ranks)).reshape(ranks, -1)
    bands = [plan.columns(bucket) for bucket in range(plan.bucket_count)]
    assert [column for band in bands for column in band] == list(range(table.shape[1]))
    assert all(len(band) == 1 or 4 * ranks * len(band) <= bucket_bytes for band in bands)
    assert plan.sent_bytes == 2 * 4 * table[1:].size

    def counts(elements):
        return [np.count_nonzero(elements == i) for i in range(len(lengths))]

    for rank, row in enumerate(table):
        assert list(plan.lengths_on(rank)) == counts(row)
        assert list(plan.starts_on(rank)) == counts(table[:rank])
        for band in bands:
            starts, inside = plan.cut(rank, band)
            assert inside.tolist() == counts(row[band])
            assert starts.tolist() == counts(table.ravel()[: rank * len(row) + band.start])


def test_counts_pass_2_to_the_31_but_no_message_does():
    plan = ps.plan_shards([2**33 + 1, 5], ranks=2, itemsize=2, bucket_bytes="64GiB")
    assert (plan.starts_on(1), plan.lengths_on(1)) == ((2**32 + 3, 0), (2**32 - 2, 5))
    assert 2 * 2 * len(plan.columns(0)) == 2**30


@pytest.mark.parametrize(
    "arguments", [([-1], 2), ([1], 0), ([1], 2.5), ([1], 2, 0), ([1], 2, 4, 0), ([2**60] * 9, 2)]
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ps.InvalidArgument):
        ps.plan_shards(*arguments)


def test_the_picture_of_16_ranks_has_a_row_for_each():
    picture = ps.show(ps.plan_shards([100] * 15 + [7], ranks=16)).picture("svg").decode()
    assert all(f"rank {rank}<" in picture for rank in range(16))
    assert "tensor 14" in picture


def test_the_command_gives_each_ranks_buckets_and_bytes(phisim):
    call = "plan", "[[7], [2], [2, 3], [4]]", "--shards", "3", "--bucket-bytes", "36B"
    status, printed = phisim(*call)
    assert status == 0
    assert "1 2 2 28 B 3 112 B" in " ".join(printed.split())
    assert json.loads(phisim(*call, "--json")[1])["ranks"][2] == {
        "tensors": 2,
        "empty_tensors": 2,
        "shard_bytes": 20,
        "buckets": 3,
        "sent_bytes": 112,
    }
    assert "sent a step" not in phisim(*call, "--sharding", "rows")[1]

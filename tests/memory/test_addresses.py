"""An address means nothing in another process, and must never be handed out twice."""

import copy
import multiprocessing
import pickle

import numpy as np
import pytest

import phisim as ps

CLONES = {"copy": copy.copy, "deepcopy": copy.deepcopy, "pickle": pickle.dumps}


def used_device():
    dev = ps.device("sim", capacity=2**20, chunk_size=4096)
    ps.empty(4, place=dev)
    return dev


def fill_on(dev):
    x = ps.empty(4, "int32", dev)
    ps.fill(x, 7)
    return x.numpy().tolist(), dev.stats.reserved, dev.pool.capacity


def test_a_device_that_is_sent_to_another_process_works_there():
    with multiprocessing.get_context("spawn").Pool(1) as workers:
        assert workers.apply_async(fill_on, [used_device()]).get(60) == ([7] * 4, 4096, 2**20)


def test_copies_of_a_device_share_its_pool_or_start_empty():
    dev, shared = used_device(), ps.empty(1, place="sim").place
    assert copy.copy(dev) is copy.deepcopy(dev) is copy.deepcopy(dev.stream()).device is dev
    assert pickle.loads(pickle.dumps(dev)).stats == (0, 0, 0, 0)
    assert pickle.loads(pickle.dumps(shared)) is shared


@pytest.mark.parametrize("clone", CLONES.values(), ids=CLONES)
@pytest.mark.parametrize(
    "make",
    [lambda: used_device().pool, ps.CachingPool, lambda: used_device().allocate(1)],
    ids=["device's pool", "pool", "holder"],
)
def test_what_owns_addresses_refuses_to_be_copied(make, clone):
    with pytest.raises(ps.InvalidArgument, match="cannot be copied or pickled"):
        clone(make())


@pytest.mark.parametrize("clone", [copy.deepcopy, pickle.dumps])
@pytest.mark.parametrize(
    "make",
    [
        lambda x: x,
        lambda x: ps.wrap(np.ones(2)),
        lambda x: ps.SelectedRows([0], x, 4),
        lambda x: ps.TensorArray([x]),
        lambda x: ps.StringTensor(["a"]),
        lambda x: ps.optim.SGD([x]),
    ],
)
def test_what_holds_a_tensor_refuses_too(make, clone):
    with pytest.raises(ps.InvalidArgument, match="this process"):
        clone(make(ps.empty((1, 2))))


def test_a_stream_cannot_be_pickled():
    with pytest.raises(ps.InvalidArgument, match="this process"):
        pickle.dumps(used_device().stream())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_what_only_tells_of_addresses_survives(clone):
    pool, array = ps.AutoGrowthPool(), np.zeros(8)
    with ps.record() as trace:
        block = pool.allocate(1)
        exported = ps.coalesce([ps.tensor([1.0, 2.0])])[1][0].numpy()
        ps.l2_norms([exported])
    assert clone(trace).events == trace.events
    assert clone(exported).tolist() == [1, 2]
    assert not np.shares_memory(clone(exported), exported)
    report = ps.explain_arrays({"a": array[:5], "b": array[3:]})
    assert str(clone(report)) == str(report)
    with pytest.raises(ps.InvalidArgument, match="another pool"):
        pool.free(clone(block))

"""A repeated call reuses what it worked out before, and still notices every change."""

import gc
import math
import warnings
import weakref

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import phisim as ps
from phisim.functors.functor import Functor
from phisim.tensors.adapters.torch import TorchAdapter

RATE, TABLE = 2.0, [2.0]


def results(kernel, calls=4, **keywords):
    found = []
    for _ in range(calls):
        xs = [np.ones(2), np.ones(1)]
        ps.multi_tensor_apply(kernel, xs, **keywords)
        found.append(xs[0].item(0))
    return found


def fivefold(x):
    return x * 5


def scaled(x):
    return x * RATE


def test_a_functor_that_reads_only_constants_is_not_traced_again(monkeypatch):
    traces, trace = [], Functor.trace
    monkeypatch.setattr(Functor, "trace", lambda *given: (traces.append(1), trace(*given))[1])
    kernel = ps.functor(
        lambda x, *, a: {"x": np.where(x > 0, scaled(x), math.pi).astype(x.dtype) * a}
    )
    assert results(kernel, 20, a=3) == [6] * 20
    assert len(traces) == 2


@pytest.mark.parametrize(
    ("function", "change"),
    [
        (lambda x: {"x": x * RATE}, lambda patch: patch.setitem(globals(), "RATE", 5.0)),
        (lambda x: {"x": scaled(x)}, lambda patch: patch.setitem(globals(), "RATE", 5.0)),
        (lambda x: {"x": scaled(x)}, lambda patch: patch.setitem(globals(), "scaled", fivefold)),
        (
            lambda x: {"x": scaled(x)},
            lambda patch: patch.setattr(scaled, "__code__", fivefold.__code__),
        ),
        (lambda x: {"x": x * TABLE[0]}, lambda patch: TABLE.insert(0, 5.0)),
        (
            lambda x: {"x": sum(x * RATE for _ in "a")},
            lambda patch: patch.setitem(globals(), "RATE", 5.0),
        ),
        (lambda x: {"x": x * abs(2)}, lambda patch: patch.setitem(globals(), "abs", lambda _: 5)),
        (lambda x: {"x": x * round(np.e - 0.5)}, lambda patch: patch.setattr(np, "e", 5.4)),
    ],
)
def test_a_change_to_what_a_functor_reads_is_seen(function, change, monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", [2.0])
    kernel = ps.functor(function)
    assert results(kernel) == [2] * 4
    change(monkeypatch)
    assert results(kernel) == [5] * 4


def test_a_change_to_an_enclosing_variable_or_a_default_is_seen():
    factor = 2

    def function(x, *, plus=0):
        return {"x": x * factor + plus}

    kernel = ps.functor(function)
    assert results(kernel) == [2] * 4
    factor = 3
    assert results(kernel) == [3] * 4
    function.__kwdefaults__["plus"] = 4
    assert results(kernel) == [7] * 4


def test_a_functor_with_effects_runs_on_every_call(capsys):
    count = 0

    def counting(x):
        nonlocal count
        count += 1
        return {"x": x * count}

    assert results(ps.functor(counting)) == [1, 2, 3, 4]
    assert len(set(results(ps.functor(lambda x: {"x": x * np.random.rand()})))) == 4
    results(ps.functor(lambda x: print("traced") or {"x": x}))
    assert capsys.readouterr().out == "traced\n" * 4


def test_equal_keywords_that_differ_are_told_apart():
    kernel = ps.functor(lambda x, *, a: {"x": 1 / (x * a)})
    assert results(kernel, a=0.0) + results(kernel, a=-0.0) == [np.inf] * 4 + [-np.inf] * 4
    kernel, xs = ps.functor(lambda x, *, a: {"x": x * a}), [np.ones(2, int)]
    for _ in range(4):
        ps.multi_tensor_apply(kernel, xs, a=1)
    with pytest.raises(ps.InvalidArgument, match="cannot hold"):
        ps.multi_tensor_apply(kernel, xs, a=1.0)


def test_equal_fill_values_that_differ_are_told_apart():
    x, signs = np.ones(1), []
    for value in (0.0, -0.0, 0, 0.0):
        ps.fill(x, value)
        signs.append(np.signbit(x).item())
    assert signs == [False, True, False, False]


CHANGES = {
    "shape": lambda x: setattr(x, "shape", (3, 2)),
    "rank": lambda x: setattr(x, "shape", (6,)),
    "strides": lambda x: setattr(x, "strides", (8, 16)),
    "dtype": lambda x: setattr(x, "dtype", np.int64),
    "size": lambda x: x.resize((2, 5000), refcheck=False),
    "shape in place": lambda x: x.resize((3, 2), refcheck=False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_numpy_array_that_changes_in_place_is_read_again(change):
    xs = [np.arange(1.0, 7).reshape(2, 3).copy()]
    for _ in range(4):
        ps.concat(xs)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        CHANGES[change](xs[0])
    ps.validate(ps.concat(xs), xs[0], exact=True)


def test_a_list_that_was_writable_and_apart_is_checked_again():
    kernel, buffer = ps.functor(lambda x: {"x": x + 1}), np.zeros(8)
    xs = [buffer[:4], buffer[4:]]
    for _ in range(4):
        ps.multi_tensor_apply(kernel, xs)
    xs[1].flags.writeable = False
    with pytest.raises(ps.InvalidArgument, match=r"x\[1\] is read-only"):
        ps.multi_tensor_apply(kernel, xs)
    with pytest.raises(ps.InvalidArgument, match="overlaps"):
        ps.multi_tensor_apply(kernel, [xs[0], buffer[3:7]])
    with pytest.raises(ps.OutOfRange):
        ps.multi_tensor_apply(kernel, [xs[0], as_strided(buffer[5:], (4,))])
    assert buffer.tolist() == [4] * 8


def test_new_arrays_at_old_addresses_are_not_taken_for_the_old():
    rng, ids = np.random.default_rng(0), set()
    for _ in range(300):
        dtype, shape = rng.choice(["int32", "float32"]), [(2, 3), (3, 2)][rng.integers(2)]
        xs = [np.arange(6).reshape(shape).astype(dtype)]
        ids.add(id(xs[0]))
        for _ in range(3):
            ps.validate(ps.concat(xs), xs[0], exact=True)
        del xs
    assert len(ids) < 300  # Or this test never met its case.


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.untyped_storage().resize_(8), "shrunk or freed"),
        (lambda x: x.untyped_storage().resize_(0), "shrunk or freed"),
        (lambda x: setattr(x, "data", x._neg_view()), "negated"),
        (lambda x: setattr(x, "data", x.double()), "same dtype"),
        (lambda x: x.t_(), "may differ"),
        (lambda x: x.unsqueeze_(0), "may differ"),
    ],
)
@pytest.mark.parametrize("count", [2, 40])
def test_a_pytorch_tensor_that_changes_is_read_again(torch, change, message, count):
    xs = [torch.ones(2, 3) for _ in range(count)]
    for _ in range(4):
        ps.concat(xs)
    xs[0].data = torch.full((2, 3), 7.0)
    ps.validate(ps.concat(xs), torch.cat(xs))
    change(xs[1])
    with pytest.raises(ps.Error, match=message):
        ps.concat(xs)


def test_pytorch_tensors_that_have_not_changed_are_not_asked_again(torch, monkeypatch):
    xs = [torch.full((2, 3), float(n)) for n in range(3)]
    for _ in range(2):
        ps.concat(xs), ps.copy(xs[0], xs[1])
    monkeypatch.delattr(TorchAdapter, "_asked")
    monkeypatch.delattr(TorchAdapter, "_all_asked")
    ps.copy(xs[0], xs[1].mul_(5))
    assert ps.concat(xs).numpy()[:, 0].tolist() == [5, 5, 5, 5, 2, 2]


@pytest.mark.parametrize("rank", range(1, 8))
def test_no_change_to_a_pytorch_tensor_goes_unseen(torch, rank):
    rng = np.random.default_rng(rank)

    def fresh():
        return torch.arange(200.0).add(rng.random()).resize_((2,) * rank)

    changes = [
        lambda x: x.transpose_(*rng.integers(rank, size=2).tolist()),
        lambda x: x.as_strided_(x.shape, x.stride(), int(rng.integers(8))),
        lambda x: x.as_strided_((*x.shape[:-1], int(rng.integers(1, 3))), x.stride()),
        lambda x: x.untyped_storage().resize_(int(rng.integers(800, 9000))),
        lambda x: x.set_(fresh().view(x.dtype)),
        lambda x: setattr(x, "data", x.view(torch.int32 if x.is_floating_point() else torch.float)),
        lambda x: torch.utils.swap_tensors(x, fresh()),
    ]
    x = fresh()
    for _ in range(60):
        changes[rng.integers(len(changes))](x)
        for _ in range(3):
            for found in ps.concat([x]), ps.tensor(x):
                np.testing.assert_array_equal(found.numpy(), x.tolist())


@pytest.mark.parametrize("in_a_list", [False, True])
def test_a_lazy_clone_of_a_pytorch_tensor_is_not_written_with_it(torch, in_a_list):
    x, kernel = torch.ones(3), ps.functor(lambda x, *, to: {"x": x * 0 + to})
    for value in range(5):
        clone = x._lazy_clone() if value == 4 else None
        ps.multi_tensor_apply(kernel, [x], to=value) if in_a_list else ps.fill(x, value)
    assert (x.tolist(), clone.tolist()) == ([4] * 3, [3] * 3)


def test_dense_tensors_that_change_or_move_are_read_again(torch):
    theirs = torch.ones(2)
    ours, wrapped = [ps.tensor([1.0, 2.0, 3.0])], [ps.wrap(theirs)]
    for _ in range(3):
        ps.concat(ours), ps.concat(wrapped)
    ours[0].resize((2,))
    theirs.untyped_storage().resize_(4096)
    theirs.fill_(7)
    assert [ps.concat(xs).numpy().tolist() for xs in (ours, wrapped)] == [[1, 2], [7, 7]]


def test_fresh_pytorch_tensors_of_known_layouts_are_not_asked_one_by_one(torch, monkeypatch):
    def fresh(value):
        return [torch.full((3, n), value).T for n in range(1, 8)]

    for _ in range(2):
        ps.concat(fresh(0.0))
    monkeypatch.delattr(TorchAdapter, "_asked")
    assert ps.concat(fresh(5.0)).numpy().tolist() == [[5] * 3] * 28


@pytest.mark.parametrize("library", ["numpy", "phisim", "torch"])
def test_nothing_that_is_remembered_keeps_a_tensor_alive(library, request):
    make = {"numpy": np.ones, "phisim": lambda n: ps.tensor(np.ones(n))}.get(library)
    xs = [(make or request.getfixturevalue("torch").ones)(3) for _ in range(40)]
    kernel = ps.functor(lambda x: {"x": x + 1})
    for _ in range(4):
        ps.multi_tensor_apply(kernel, xs), ps.concat(xs), ps.l2_norms(xs), ps.copy(*xs[:2])
    references = list(map(weakref.ref, xs))
    del xs
    gc.collect()
    assert not any(reference() is not None for reference in references)


def test_a_setting_that_is_changed_in_place_is_seen_and_checked():
    param, decay = np.ones(1), [0.0]
    optimizer = ps.optim.SGD([param], lr=1.0, weight_decay=decay)
    for _ in range(3):
        optimizer.step([np.zeros(1)])
    decay[0] = 0.5
    optimizer.step([np.zeros(1)])
    assert param.item() == 0.5
    decay[0] = -1
    with pytest.raises(ps.InvalidArgument, match="weight_decay"):
        optimizer.step([np.zeros(1)])

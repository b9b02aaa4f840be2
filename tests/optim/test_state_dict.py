"""Whatever an optimizer saves, loads. Never rewrite a file in tests/optimizer_states."""

import copy
import hashlib
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import phisim as ps
from phisim import dtypes
from phisim.optim import checkpoint
from tests.layouts import shapes

FOLDER = Path(__file__).parents[1] / "optimizer_states"
CHECKSUMS = {1: "f20974a0599a89ac", 2: "7b83afb32e778977"}
KINDS = {
    "SGD": {"momentum": 0.9},
    "Adam": {"amsgrad": True},
    "AdamW": {"max_grad_norm": 1.0},
    "Lamb": {"always_adapt": True},
}


def test_every_version_has_its_file_untouched():
    assert list(CHECKSUMS) == list(range(1, checkpoint.VERSION + 1))
    for version, checksum in CHECKSUMS.items():
        content = (FOLDER / f"version_{version}.pickle").read_bytes()
        assert hashlib.sha256(content).hexdigest()[:16] == checksum


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("version", CHECKSUMS)
def test_an_old_state_takes_the_step_that_it_took_then(version, kind):
    case = pickle.loads((FOLDER / f"version_{version}.pickle").read_bytes())[kind]
    optimizer = getattr(ps.optim, kind)(dict(zip("abc", case["params"], strict=True)))
    optimizer.load_state_dict(case["saved"])
    assert optimizer.state_dict()["state"][2] == {"step": 0}
    optimizer.step(case["grads"])
    ps.validate(case["params"], case["after"])


def round_trip(library, saved):
    file = io.BytesIO()
    (pickle.dump if library is pickle else library.save)(saved, file)
    file.seek(0)
    return library.load(file)


@pytest.mark.parametrize("through", ["pickle", "torch", "paddle"])
@settings(max_examples=40)
@given(
    kind=st.sampled_from(list(KINDS)),
    place=st.sampled_from(["cpu", "sim"]),
    layouts=st.lists(st.tuples(shapes(3), st.sampled_from(dtypes.FLOATS)), min_size=1, max_size=4),
    chance=st.randoms(use_true_random=False),
)
def test_any_state_goes_on_exactly(request, through, kind, place, layouts, chance):
    library = pickle if through == "pickle" else request.getfixturevalue(through)
    rng = np.random.default_rng(0)

    def draw(share=1.0):
        return {
            f"layer.{i}": ps.tensor(rng.normal(size=shape), place, dtype=dtype).T
            for i, (shape, dtype) in enumerate(layouts)
            if share == 1 or chance.random() < share
        }

    params, decays = draw(), [0.1 * i for i in range(len(layouts))]
    optimizer = getattr(ps.optim, kind)(params, lr=0.1, weight_decay=decays, **KINDS[kind])
    for _ in range(chance.randrange(3)):
        optimizer.step(draw(0.6))

    twins = {name: ps.tensor(params[name], place) for name in reversed(params)}
    resumed = getattr(ps.optim, kind)(twins)
    resumed.load_state_dict(round_trip(library, optimizer.state_dict()))
    grads = draw()
    optimizer.step(grads)
    resumed.step(grads)
    # A norm adds in the order of memory and of the list, which both differ here.
    ps.validate(twins, params, exact=kind in ("SGD", "Adam"))


@pytest.mark.parametrize("library", ["torch", "paddle"])
def test_a_state_saved_alone_loads_from_a_file(request, library, tmp_path):
    library, path = request.getfixturevalue(library), str(tmp_path / "state")
    optimizer, fresh = (ps.optim.AdamW([library.ones([2])]) for _ in "ab")
    optimizer.step([library.ones([2])])
    library.save(optimizer.state_dict(), path)
    fresh.load_state_dict(library.load(path))
    moment = fresh.state_dict()["state"][0]["m"]
    assert isinstance(moment, np.ndarray)
    assert moment.tolist() == pytest.approx([0.1, 0.1])


def trained():
    optimizer = ps.optim.Adam({"a": np.ones(1), "b": np.ones(1)})
    optimizer.step([np.array([10.0]), np.array([20.0])])
    return optimizer


def moments(optimizer):
    return [round(each["m"].item(), 6) for each in optimizer.state_dict()["state"]]


def test_state_goes_by_name_if_both_have_names_and_otherwise_by_position():
    saved, named = trained().state_dict(), ps.optim.Adam({"b": np.ones(1), "a": np.ones(1)})
    listed = ps.optim.Adam([np.ones(1), np.ones(1)])
    named.load_state_dict(saved)
    listed.load_state_dict(saved)
    assert (moments(named), moments(listed)) == ([2, 1], [1, 2])
    named.load_state_dict(listed.state_dict())
    assert moments(named) == [1, 2]
    with pytest.raises(ps.InvalidArgument, match=r"nothing for 'c', and has 'b'"):
        ps.optim.Adam({"a": np.ones(1), "c": np.ones(1)}).load_state_dict(saved)


def test_loading_an_earlier_state_forgets_what_came_after():
    optimizer = trained()
    optimizer.load_state_dict(ps.optim.Adam(optimizer.params).state_dict())
    optimizer.step([np.array([30.0]), np.array([40.0])])
    assert moments(optimizer) == [3, 4]


def test_a_newer_state_is_refused():
    with pytest.raises(ps.InvalidArgument, match="Upgrade"):
        trained().load_state_dict(trained().state_dict() | {"version": checkpoint.VERSION + 1})


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_an_optimizer_trains_its_own_parameters(clone):
    optimizer = trained()
    twin, grads = clone(optimizer), [np.ones(1), np.ones(1)]
    twin.step(grads)
    assert moments(optimizer) == [1, 2]
    optimizer.step(grads)
    ps.validate(twin.params, optimizer.params, exact=True)

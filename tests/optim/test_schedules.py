"""Random training schedules, with PyTorch's and Paddle's own optimizers as the truth."""

import io
import random

import numpy as np
import pytest

import phisim as ps

SHAPES = {"embed": (5, 3), "scale": (1,), "bias": (4,), "head": (4, 3), "twin": (4, 3)}
STEPS = 25
CHOICES = {
    "lr": [0.0, 0.003, 0.1],
    "weight_decay": [0.0, 0.1],
    "momentum": [0.0, 0.5, 0.9],
    "nesterov": [False, True],
    "betas": [(0.9, 0.999), (0.5, 0.8), (0.0, 0.9)],
    "eps": [1e-8, 1e-3],
}


def values(chance, shape, may_be_poisoned=False):
    array = np.random.default_rng(chance.getrandbits(32)).normal(size=shape)
    if may_be_poisoned and chance.random() < 0.01:
        array.flat[0] = chance.choice([np.nan, np.inf, -np.inf])
    return array


def resumed(optimizer, params, chance, save, load):
    """A new optimizer, with its parameters in another order, from the old one's file."""
    file = io.BytesIO()
    save({"epoch": 3, "optimizer": optimizer.state_dict()}, file)
    file.seek(0)
    fresh = type(optimizer)(dict(chance.sample(list(params.items()), len(params))))
    fresh.load_state_dict(load(file)["optimizer"])
    return fresh


@pytest.mark.filterwarnings("ignore:The gradient norm")
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW"])
def test_a_schedule_follows_pytorch(torch, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    start = {name: values(chance, shape) for name, shape in SHAPES.items()}
    mine, theirs = (
        {n: torch.nn.Parameter(torch.tensor(a)) for n, a in start.items()} for _ in "ab"
    )
    options = {} if kind == "SGD" else {"amsgrad": seed % 2 == 1}
    optimizer = getattr(ps.optim, kind)(mine, **options)
    reference = getattr(torch.optim, kind)(theirs.values(), **options)
    group = reference.param_groups[0]

    for _ in range(STEPS):
        setting = chance.choice([name for name in CHOICES if name in group])
        group[setting] = chance.choice(CHOICES[setting])
        setattr(optimizer, setting, group[setting])
        optimizer.max_grad_norm = limit = chance.choice([None, 1.0, 100.0])
        set_to_none = chance.random() < 0.7
        for name, shape in SHAPES.items():
            is_flipped, is_used = chance.random() < 0.15, chance.random() < 0.8
            slope = torch.tensor(values(chance, shape, may_be_poisoned=True))
            for param in (mine[name], theirs[name]):
                param.requires_grad ^= is_flipped
                if param.grad is not None:
                    param.grad = None if set_to_none else torch.zeros_like(param)
                if is_used and param.requires_grad:
                    (param * slope).sum().backward()

        is_finite = not limit or torch.nn.utils.clip_grad_norm_(theirs.values(), limit).isfinite()
        if is_finite:
            reference.step()
        assert optimizer.step().skipped != bool(is_finite)
        ps.validate(mine, theirs, rtol=1e-9)
        if chance.random() < 0.3:
            optimizer = resumed(optimizer, mine, chance, torch.save, torch.load)


@pytest.mark.filterwarnings("ignore:The gradient norm")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["SGD", "Adam", "AdamW", "Lamb"])
def test_a_schedule_follows_paddle(paddle, kind, seed):
    chance = random.Random(f"{kind} {seed}")
    mine, theirs = {}, {}
    for name, shape in SHAPES.items():
        decay = chance.choice([None, 0.0, 0.3] if kind in ("SGD", "Adam") else [None, 0.0])
        attributes = {
            "initializer": paddle.nn.initializer.Assign(values(chance, shape)),
            "learning_rate": chance.choice([1.0, 1.0, 0.5, 0.0]),
            "need_clip": name == "embed" or chance.random() < 0.8,
            "regularizer": None if decay is None else paddle.regularizer.L2Decay(decay),
        }
        for params in (mine, theirs):
            attr = paddle.ParamAttr(**attributes)
            params[name] = paddle.create_parameter(shape, "float64", attr=attr)

    limit = 2.0 if seed % 2 else None
    clip = limit and paddle.nn.ClipGradByGlobalNorm(limit)
    my_options = {"momentum": 0.9} if kind == "SGD" else {}
    their_options = {"lamb_weight_decay" if kind == "Lamb" else "weight_decay": 0.1}
    optimizer = getattr(ps.optim, kind)(mine, weight_decay=0.1, max_grad_norm=limit, **my_options)
    reference = getattr(paddle.optimizer, kind.replace("SGD", "Momentum"))(
        parameters=list(theirs.values()), grad_clip=clip, **my_options, **their_options
    )

    for _ in range(STEPS):
        optimizer.lr = chance.choice(CHOICES["lr"])
        reference.set_lr(optimizer.lr)
        for name, shape in SHAPES.items():
            is_flipped, is_used = chance.random() < 0.15, chance.random() < 0.8
            slope = paddle.to_tensor(values(chance, shape, may_be_poisoned=name == "embed"))
            for param in (mine[name], theirs[name]):
                param.stop_gradient ^= is_flipped
                param.clear_gradient()
                if is_used and not param.stop_gradient:
                    (param * slope).sum().backward()

        embed = theirs["embed"]
        is_poisoned = embed.grad is not None and not np.isfinite(embed.grad.numpy()).all()
        if not (limit and is_poisoned):
            reference.step()
        assert optimizer.step().skipped == bool(limit and is_poisoned)
        # Paddle passes its settings to the kernels as float32.
        ps.validate(mine, theirs, rtol=1e-4)
        if chance.random() < 0.3:
            optimizer = resumed(optimizer, mine, chance, paddle.save, paddle.load)


@pytest.mark.parametrize("explicitly", [False, True])
def test_a_frozen_paddle_weight_stays_where_it_is(paddle, explicitly):
    layer = paddle.nn.Linear(3, 3)
    optimizer = ps.optim.AdamW(layer.parameters(), lr=0.1)

    def train():
        for _ in range(10):
            layer.clear_gradients()
            layer(paddle.ones([1, 3])).sum().backward()
            optimizer.step([p.grad for p in layer.parameters()] if explicitly else None)
        return layer.weight.numpy(), layer.bias.numpy()

    weight, bias = train()
    layer.weight.stop_gradient = True
    weight_after, bias_after = train()
    assert (weight_after == weight).all()
    assert (bias_after < bias).all()


@pytest.mark.parametrize(("kind", "decay"), [("SGD", "L1Decay"), ("AdamW", "L2Decay")])
def test_a_regularizer_that_cannot_be_applied_is_refused(paddle, kind, decay):
    attr = paddle.ParamAttr(regularizer=getattr(paddle.regularizer, decay)(0.1))
    weight = paddle.create_parameter([2], "float32", attr=attr)
    with pytest.raises(ps.InvalidArgument, match=f"'w'.*{decay}"):
        getattr(ps.optim, kind)({"w": weight}).step([paddle.ones([2])])


def test_a_parameter_has_no_state_until_it_has_a_gradient(target):
    frozen, trained = (ps.empty(n, "bfloat16", target) for n in (10_000, 64))
    ps.fill(frozen, 1)
    before = target.stats.allocated
    optimizer = ps.optim.AdamW([frozen, trained])
    assert target.stats.allocated == before
    optimizer.step([None, trained])
    assert target.stats.allocated - before == 3 * 64 * 4  # Two moments and a master copy.
    assert optimizer.state_dict()["state"][0] == {"step": 0}
    optimizer.step([frozen, None])
    assert optimizer.state_dict()["state"][0]["m"] == pytest.approx(0.1)


def test_running_out_of_memory_for_state_leaves_no_step_half_done():
    dev = ps.device("sim", capacity=4096)
    params = [ps.tensor(np.ones(4, "float32"), dev), ps.tensor(np.ones(256), dev)]
    optimizer = ps.optim.AdamW(params)
    with pytest.raises(ps.ResourceExhausted):
        optimizer.step(params)
    ps.validate(params, [np.ones(4), np.ones(256)], rtol=0)
    assert [each["step"] for each in optimizer.state_dict()["state"]] == [0, 0]


def test_momentum_can_be_switched_on_later():
    weight = np.zeros(1)
    optimizer = ps.optim.SGD([weight], lr=1.0)
    optimizer.momentum = 0.9
    for _ in range(10):
        optimizer.step([np.ones(1)])
    assert weight[0] == pytest.approx(-sum((1 - 0.9**n) / 0.1 for n in range(1, 11)))


@pytest.mark.parametrize(
    ("name", "hint"),
    [("learning_rate", "mean 'lr'"), ("weightdecay", "mean 'weight_decay'"), ("momentum", "betas")],
)
def test_a_setting_that_would_do_nothing_is_refused(name, hint):
    with pytest.raises(ps.InvalidArgument, match=f"no setting '{name}'.*{hint}"):
        setattr(ps.optim.AdamW([np.ones(1)]), name, 0)


def test_a_subclass_may_have_attributes_of_its_own():
    class Counting(ps.optim.SGD):
        pass

    optimizer = Counting([np.ones(1)])
    optimizer.calls = 1
    with pytest.raises(ps.InvalidArgument, match="'lr'"):
        optimizer.learning_rate = 1


def test_tensors_that_can_never_have_a_gradient_are_refused(torch):
    layer = torch.nn.Linear(2, 2)
    layer(torch.ones(2)).sum().backward()
    with pytest.raises(ps.PreconditionNotMet, match="state_dict"):
        ps.optim.AdamW(layer.state_dict()).step()
    with pytest.raises(ps.InvalidArgument, match=r"param\[0\] was computed"):
        ps.optim.AdamW([layer.weight.double()]).step()
    layer.zero_grad()
    layer.requires_grad_(False)
    assert ps.optim.AdamW(layer.parameters()).step().updated == 0

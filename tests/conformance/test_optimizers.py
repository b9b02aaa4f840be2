import numpy as np

import phisim as ps

RECORDING = "optimizers.json"


def optimizer_for(case, params):
    hyper = case["hyper"]
    common = {
        "lr": hyper["lr"],
        "betas": (hyper["beta1"], hyper["beta2"]),
        "eps": hyper["epsilon"],
        **{"chunk_size": 4, "max_tensors": 2, "max_chunks": 3},
    }
    if case["op"] == "lamb":
        return ps.optim.Lamb(
            params, weight_decay=hyper["weight_decay"], always_adapt=hyper["always_adapt"], **common
        )
    if case["op"] == "adamw" or hyper.get("use_adamw"):
        # There is no lr_ratio. On the CPU it scales only the decay, so it folds into that.
        decay = hyper["weight_decay"] * hyper.get("lr_ratio", 1)
        return ps.optim.AdamW(params, weight_decay=decay, amsgrad=hyper["amsgrad"], **common)
    return ps.optim.Adam(params, amsgrad=hyper["amsgrad"], **common)


def test_steps(case, target, tally):
    def tensors(values):
        return [ps.tensor(np.array(each, case["dtype"]), target) for each in values]

    def assert_close(found, recorded):
        tolerance = {"float32": 5e-6, "float64": 1e-13}[case["dtype"]]
        for mine, theirs in zip(found, recorded, strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=tolerance, atol=tolerance)

    params = tensors(case["initial_params"])
    optimizer = optimizer_for(case, params)
    for step in case["steps"]:
        optimizer.step(tensors(step["grads"]))
        assert_close([param.numpy() for param in params], step["params"])
        if case["hyper"].get("lr_ratio", 1) == 1:
            tally.same()
        else:
            tally.departed("quirk 20: no lr_ratio")

    state = optimizer.state_dict()["state"]
    assert_close([each["m"] for each in state], case["final_moment1"])
    assert_close([each["v"] for each in state], case["final_moment2"])
    for beta in ("beta1", "beta2"):
        powers = [case["hyper"][beta] ** (each["step"] + 1) for each in state]
        assert_close([powers], [case[f"final_{beta}_pow"]])

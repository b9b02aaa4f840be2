"""How fast some calls could be at best: `python -m benchmarks.bounds`. It needs PyTorch.

Each bound times only a part of the work that cannot be left out, with none of phisim's checks round
it, in the same run as phisim and its peer.
"""

import inspect
from functools import partial
from unittest.mock import patch

import numpy as np

import phisim as ps
from phisim.bench.calls import Inputs, call_case, kinds
from phisim.bench.measure import FLOOR, measure
from phisim.bench.optimizers import SMALL, adamw_case, shapes_of
from phisim.executors.numba import Apply
from phisim.executors.numba.pieces import Pieces


def elements_of(model):
    return sum(int(np.prod(shape)) for shape in shapes_of(model).values())


def many_tensors(kind):
    """The kernel on all 2,000, with their addresses known and nothing checked."""
    weights, grads = (
        [ps.tensor(np.ones(shape, "float32")) for shape in shapes_of(SMALL).values()]
        for _ in range(2)
    )
    optimizer = ps.optim.AdamW(weights)
    with patch.object(Apply, "run", autospec=True, side_effect=Apply.run) as run:
        optimizer.step(grads)

    def kernel_alone(keep_alive=(optimizer, grads)):
        Apply.run(*run.call_args.args)

    return adamw_case(SMALL, kind, None), kernel_alone


def clipping(model):
    """The least that a step can move is 32 bytes for each parameter: five reads, three writes."""
    weights, grads = (ps.tensor(np.ones(elements_of(model), "float32")) for _ in range(2))
    m, v = (ps.tensor(np.ones(elements_of(model), "float32")) for _ in range(2))

    @ps.functor
    def touch(w, g, m, v):
        return {"w": w + g, "m": m + g, "v": v + g}

    def move():
        ps.l2_norms([grads])
        ps.multi_tensor_apply(touch, [weights], [grads], [m], [v])

    return adamw_case(model, "DenseTensors", 1.0), move


def mid_sized(call, inputs):
    """The one call of compiled code, with no argument looked at and no result made."""
    case = call_case(call, inputs, "PyTorch tensors")
    caught = []

    def catch(*arguments):
        """The callers' variables keep alive all the memory that the kernel writes."""
        caught.extend([arguments, [dict(each.frame.f_locals) for each in inspect.stack(0)]])

    with patch.object(Pieces, "run", catch):
        case.contenders["phisim"]()
    return case, lambda: Pieces.run(*caught[0])


MEBIBYTE = {
    "fill": Inputs([(512, 512)], axes=(0, 1)),
    "contiguous": Inputs([(512, 514)], axes=(0, 1), last=slice(1, 513)),
    "l2_norms": Inputs([(256, 256)] * 4),
    "multi_tensor_apply": Inputs([(256, 256)] * 4),
}
BOUNDS = {
    **{
        f"{call}, 1 MiB of PyTorch tensors: the kernel alone": partial(mid_sized, call, inputs)
        for call, inputs in MEBIBYTE.items()
    },
    **{f"AdamW, 2,000 {kind}: the kernel alone": partial(many_tensors, kind) for kind in kinds()},
    "Clipping, ResNet-50: moving its bytes, with three additions": lambda: clipping("resnet50"),
    "Clipping, GPT-2: the same": lambda: clipping("gpt2"),
}

if __name__ == "__main__":
    for name, make in BOUNDS.items():
        case, bound = make()
        case.contenders[FLOOR] = bound
        result = measure("", name, case, rounds=7)
        best = result.speedup * result.over_floor
        print(
            f"{name}\n  phisim {result.speedup:.2f}x {result.best_peer}, and the bound {best:.2f}x"
        )

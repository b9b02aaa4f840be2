"""Every argument of every public call, replaced in turn by each of many wrong things.

The call may work or raise a ps.Error. Anything else would be a bare traceback for a student.
"""

import contextlib
import dataclasses
import inspect
import warnings

import numpy as np
import pytest

import phisim as ps
from phisim.course.assignment import STARTER, Runtime
from scripts import api_reference as api
from tests.snapshots import fragmented, written


def wrong_things():
    return [
        *(None, True, -1, 0, 2**70, 1.5, np.nan, 1j, "", "text", "\0", b"\xff", ..., object()),
        *([], [None], [[1], [1, 2]], [-1, 2**70], ["a"], (1.5,), {}, {"a": 1}, {1}, iter([1])),
        *(
            np.zeros((2, 2)),
            np.zeros(0),
            np.array(["a"]),
            np.array([None]),
            np.float32(2),
            lambda: None,
        ),
        *(ps.DenseTensor(), [ps.DenseTensor()], ps.empty(3), [ps.empty(3), 1], ps.device("sim")),
    ]


def x():
    return ps.tensor(np.ones((2, 3), "float32"), "sim", lod=[[0, 1, 2]])


def scale(x, *, by=2):
    return {"x": x * by}


def kernel(context, x):
    return x


def trace():
    with ps.record() as recorded:
        ps.contiguous(x().T)
    return recorded


def plan():
    return ps.plan_launches([5, 9], 4)


# A right value for each parameter that has no default, by its name.
RIGHT = {
    **dict.fromkeys(("x", "dst", "src", "array", "tensor", "result", "expected", "subject"), x),
    **dict.fromkeys(("values", "indices", "crows", "cols", "local"), x),
    **dict.fromkeys(("xs", "params", "arrays", "grads"), lambda: [x()]),
    **dict.fromkeys(("shape", "box", "src_shape", "dst_shape", "global_shape"), lambda: (2, 3)),
    **dict.fromkeys(("strides", "src_strides", "dst_strides"), lambda: (3, 1)),
    **dict.fromkeys(("axis", "begin", "element", "level", "offset", "value", "step"), lambda: 0),
    **dict.fromkeys(("end", "chunks", "split_size", "height", "nbytes", "bits"), lambda: 2),
    **dict.fromkeys(("lengths", "rows"), lambda: [1, 2]),
    **dict.fromkeys(("place", "spec", "kind"), lambda: "sim"),
    **{"lod": lambda: [[0, 2]], "dtype": lambda: "float32", "layout": lambda: "NCHW"},
    **{
        "backend": lambda: "CPU",
        "name": lambda: "mine",
        "strings": lambda: ["a"],
        "count": lambda: None,
    },
    **{
        "function": lambda: scale,
        "plan": plan,
        "callback": lambda: lambda *_: None,
        "trace": trace,
    },
    **{
        "holder": lambda: x().holder,
        "descriptor": dict,
        "path": lambda: "file.html",
        "model": lambda: [3],
    },
    **{"event_type": lambda: ps.events.Copy, "saved": dict, "preset": lambda: "apex-1"},
    **{"allocation": lambda: None, "stream": lambda: None},
    **{"ranks": lambda: 2, "rank": lambda: 0, "bucket": lambda: 0},
    **{"stage": lambda: 1, "program": lambda: "1"},
    "other": lambda: ps.load_snapshot(fragmented()),
}
NEEDS_MPI = "`phisim.distributed`"  # tests/distributed gives it wrong arguments, on real ranks.
OWNERS = {
    "DenseTensor": lambda _: x(),
    "Holder": lambda _: x().holder,
    "Device": lambda _: ps.device("sim"),
    "Pool": lambda _: ps.AutoGrowthPool(),
    "Walk": lambda _: ps.plan_copy((2, 3)),
    "ShardPlan": lambda _: ps.plan_shards([5, 9], 2),
    "LaunchPlan": lambda _: plan(),
    "Functor": lambda _: ps.functor(scale),
    "Optimizer": lambda _: ps.optim.AdamW([x()]),
    "Registry": lambda _: ps.dispatch.paddle_registry(),
    "Trace": lambda _: trace(),
    "View": lambda _: ps.show(plan()),
    "Snapshot": lambda folder: ps.load_snapshot(written(fragmented(), folder)),
    "Runtime": lambda _: Runtime(STARTER),
    "ModelPlan": lambda _: ps.plan_model([3]),
    "ArrayReport": lambda _: ps.explain_arrays([x(), x()]),
}


def calls():
    """For each public call with a parameter: a function from a folder to that callable."""
    found = {}
    for title, things in api.public_names().items():
        for name, thing in things.items():
            is_record = dataclasses.is_dataclass(thing) or hasattr(thing, "_fields")
            is_for_users = (
                title not in ("Errors", "`phisim.course`") and name != "ps.optim.Optimizer"
            )
            if is_for_users and not is_record and title not in ("`ps.explore`", NEEDS_MPI):
                found[name] = lambda _, thing=thing: thing
    for kind in (kind for kind in api.CLASSES if kind.__name__ != "Sharded"):
        for name, member in api.public_members(kind).items():
            if callable(member) and len(inspect.signature(member).parameters) > 1:
                owner = OWNERS[kind.__name__]
                found[f"{kind.__name__}.{name}"] = lambda folder, o=owner, n=name: getattr(
                    o(folder), n
                )
    return found


def attempt(function, replaced, wrong):
    by_position, by_name = [], {}
    for each in inspect.signature(function).parameters.values():
        if each.name == replaced and each.default is not each.empty:
            by_name[each.name] = wrong
        elif each.name == replaced:
            by_position.append(wrong)
        elif each.default is each.empty and "VAR" not in each.kind.name:
            by_position.append(RIGHT[each.name]())
    with contextlib.suppress(ps.Error), warnings.catch_warnings(action="ignore"):
        result = function(*by_position, **by_name)
        with (
            result
            if isinstance(result, contextlib.AbstractContextManager)
            else contextlib.nullcontext()
        ):
            repr(result)


@pytest.mark.usefixtures("scratch_kernels")
@pytest.mark.parametrize(("name", "make"), calls().items(), ids=list(calls()))
def test_a_wrong_argument_is_a_phisim_error(name, make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("phisim.executors.threads._wanted", None)
    monkeypatch.setattr("phisim.views.figure.render", lambda *_: b"")
    ps.register_kernel("mine")(kernel)
    bare = {}
    for parameter in inspect.signature(make(tmp_path)).parameters.values():
        for wrong in wrong_things() if parameter.kind != parameter.VAR_KEYWORD else ():
            try:
                attempt(make(tmp_path), parameter.name, wrong)
            except Exception as error:
                bare.setdefault(parameter.name, (wrong, error))
    assert bare == {}

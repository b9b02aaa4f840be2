"""Write docs/api.md from the docstrings. The lists here are what counts as public."""

import inspect
import re
from pathlib import Path

import phisim as ps
from phisim import course, distributed
from phisim.analysis.arrays import ArrayReport
from phisim.analysis.model import ModelPlan
from phisim.analysis.snapshot import Snapshot
from phisim.course.assignment import Runtime
from phisim.functors.functor import Functor
from phisim.memory.device import Device, Stream
from phisim.memory.holder import Holder
from phisim.memory.pool import Pool
from phisim.plans.decision import Decision
from phisim.plans.launches import Launch, LaunchPlan
from phisim.plans.packing import Packing
from phisim.plans.shards import ShardPlan
from phisim.plans.walk import Walk
from phisim.views.view import View

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
SECTIONS = {
    "Tensors": "tensor empty wrap DenseTensor lod_from_lengths",
    "Other kinds of tensor": (
        "SelectedRows SparseCooTensor SparseCsrTensor DistTensor StringTensor TensorArray"
    ),
    "Memory": "device default_gpu Place AutoGrowthPool CachingPool Ledger",
    "Copies": "copy fill contiguous concat strided_memcpy plan_copy plan_copy_with_axis",
    "Coalescing": "coalesce check_memory_continue plan_packing plan_shards",
    "Multi-tensor apply": (
        "functor multi_tensor_apply l2_norms plan_launches audit_launches"
        " multi_tensor_apply_with_callback"
    ),
    "Kernels in Python": "kernel",
    "Kernels and back ends": (
        "explain_dispatch register_kernel call_kernel use_backend get_num_threads set_num_threads"
    ),
    "Recording, showing and validating": "record Trace load show validate",
    "Your own job": "load_snapshot save_snapshot plan_model model_shapes explain_arrays",
    "Errors": (
        "Error InvalidArgument OutOfRange PreconditionNotMet NotFound ResourceExhausted"
        " Unavailable Mismatch"
    ),
}
MODULES = {
    "ps.optim": ps.optim,
    "phisim.distributed": distributed,
    "ps.dispatch": ps.dispatch,
    "ps.explore": ps.explore,
    "phisim.course": course,
}
# Classes with members, and those of them that only phisim's other layers need.
CLASSES = {
    ps.DenseTensor: "of meta label region info peek",
    Holder: "take_block position belongs_to track_up_to as_read_only same_buffer_as note_write pin",
    Device: "current_stream_number stream_number",
    Stream: "",
    Pool: "allocate_for free_soon alone limit",
    Walk: "first_run follow runs_at starting_at",
    Packing: "",
    ShardPlan: "cut summary",
    LaunchPlan: "first_blocks summary",
    Launch: "",
    Functor: "trace",
    ps.optim.Optimizer: "",
    distributed.Sharded: "",
    ps.dispatch.Registry: "add is_built_in",
    Decision: "",
    ps.Trace: "",
    View: "scene document bundle still",
    Snapshot: "with_labels",
    Runtime: "",
    ModelPlan: "names_in summary padding verdict describe",
    ArrayReport: "",
}


def public_names():
    """Each section's functions and classes, by the name that users write."""
    sections = {
        title: {f"ps.{name}": getattr(ps, name) for name in names.split()}
        for title, names in SECTIONS.items()
    }
    for prefix, module in MODULES.items():
        sections[f"`{prefix}`"] = {f"{prefix}.{n}": getattr(module, n) for n in module.__all__}
    return sections


def public_members(kind):
    """Its methods and properties, in the order of the source."""
    return {
        name: member
        for base in reversed(kind.__mro__)
        for name, member in vars(base).items()
        if not name.startswith("_")
        and name not in CLASSES[kind].split()
        and (inspect.isfunction(member) or "property" in type(member).__name__)
    }


def prose(thing):
    text = inspect.cleandoc(thing.__doc__).split(">>>")[0].strip()
    return re.sub(r"(?<!\n)\n(?!\n)", " ", text)


def spelled(name, thing):
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(thing).parameters.values()
        if each.name != "self"
    ]
    signature = str(inspect.Signature(parameters))
    return name + re.sub(r"=\('bool', [^)]*\)", "=ALL", signature)


def page():
    lines = [
        "# API reference",
        "`import phisim as ps`. `help()` on any of these also shows an example, which the tests"
        " run. `ps.events` has the types in a [trace](trace-format.md). What needs another library"
        " has its own page: `phisim.torch`'s [optimizers](optimizers.md) and"
        " [`simulate`](simulation.md). Other names that are not listed here are internal.",
        "<!-- Written by scripts/api_reference.py. Edit the docstrings. -->",
    ]
    for title, things in public_names().items():
        lines.append(f"## {title}")
        for name, thing in things.items():
            lines += [f"### `{spelled(name, thing)}`", prose(thing)]
    lines.append("## Members")
    for kind in CLASSES:
        rows = [
            f"| `{spelled(name, member)}` | {' '.join(prose(member).split())} |"
            for name, member in public_members(kind).items()
        ]
        lines += [f"### {kind.__name__}", "\n".join(["| Member | |", "|---|---|", *rows])]
    return "\n\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")

"""phisim runs the memory machinery of a deep-learning framework, records it, and shows it.

>>> x = ps.tensor(np.arange(6.0).reshape(2, 3), place="sim", name="x")
>>> with ps.record() as trace:
...     y = ps.contiguous(x.T)
>>> ps.validate(y, np.arange(6.0).reshape(2, 3).T, exact=True)
Matches NumPy: 6 elements, bit for bit.
"""

from phisim import dispatch, explore, optim
from phisim._support.display import show
from phisim.analysis.arrays import explain_arrays
from phisim.analysis.model import plan_model
from phisim.analysis.snapshot import load_snapshot
from phisim.dispatch.decide import explain_dispatch
from phisim.dispatch.flags import use_backend
from phisim.dispatch.registry import register_kernel
from phisim.errors import (
    Error,
    InvalidArgument,
    Mismatch,
    NotFound,
    OutOfRange,
    PreconditionNotMet,
    ResourceExhausted,
    Unavailable,
)
from phisim.executors.threads import get_num_threads, set_num_threads
from phisim.formats.models import model_shapes
from phisim.formats.snapshot.writer import save_snapshot
from phisim.functors.functor import functor
from phisim.memory.auto_growth import AutoGrowthPool
from phisim.memory.caching import CachingPool
from phisim.memory.device import default_gpu, device
from phisim.memory.sources import Ledger
from phisim.ops.call_kernel import call_kernel
from phisim.ops.callback import multi_tensor_apply_with_callback
from phisim.ops.coalesce import coalesce
from phisim.ops.concat import concat
from phisim.ops.continuity import check_memory_continue
from phisim.ops.copying import contiguous, copy, fill, strided_memcpy
from phisim.ops.create import empty, tensor
from phisim.ops.multi_tensor import l2_norms, multi_tensor_apply
from phisim.place import Place
from phisim.plans.audit import audit_launches
from phisim.plans.launches import plan_launches
from phisim.plans.packing import plan_packing
from phisim.plans.shards import plan_shards
from phisim.plans.walk import plan_copy, plan_copy_with_axis
from phisim.simt import kernel
from phisim.tensors.adapters import wrap
from phisim.tensors.dense import DenseTensor
from phisim.tensors.kinds import (
    DistTensor,
    SelectedRows,
    SparseCooTensor,
    SparseCsrTensor,
    StringTensor,
    TensorArray,
)
from phisim.tensors.lod import lod_from_lengths
from phisim.trace import events
from phisim.trace.recorder import record
from phisim.trace.trace import Trace, load
from phisim.validation import validate

__version__ = "0.1.0"

__all__ = [
    "AutoGrowthPool",
    "CachingPool",
    "DenseTensor",
    "DistTensor",
    "Error",
    "InvalidArgument",
    "Ledger",
    "Mismatch",
    "NotFound",
    "OutOfRange",
    "Place",
    "PreconditionNotMet",
    "ResourceExhausted",
    "SelectedRows",
    "SparseCooTensor",
    "SparseCsrTensor",
    "StringTensor",
    "TensorArray",
    "Trace",
    "Unavailable",
    "audit_launches",
    "call_kernel",
    "check_memory_continue",
    "coalesce",
    "concat",
    "contiguous",
    "copy",
    "default_gpu",
    "device",
    "dispatch",
    "empty",
    "events",
    "explain_arrays",
    "explain_dispatch",
    "explore",
    "fill",
    "functor",
    "get_num_threads",
    "kernel",
    "l2_norms",
    "load",
    "load_snapshot",
    "lod_from_lengths",
    "model_shapes",
    "multi_tensor_apply",
    "multi_tensor_apply_with_callback",
    "optim",
    "plan_copy",
    "plan_copy_with_axis",
    "plan_launches",
    "plan_model",
    "plan_packing",
    "plan_shards",
    "record",
    "register_kernel",
    "save_snapshot",
    "set_num_threads",
    "show",
    "strided_memcpy",
    "tensor",
    "use_backend",
    "validate",
    "wrap",
]

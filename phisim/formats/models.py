"""The tensor shapes of a few public checkpoints."""

import json
import re
from importlib import resources

from phisim.arguments import one_of
from phisim.plans.geometry import Shape

BUNDLED = ("resnet50", "gpt2", "bert-base-uncased", "all-MiniLM-L6-v2", "whisper-tiny")
# A checkpoint also stores buffers, which no optimizer sees: running statistics and causal masks.
_BUFFER = re.compile(r"(^|\.)running_(mean|var)$|\.attn\.(masked_)?bias$")


def is_parameter(name: str, dtype: str) -> bool:
    """`dtype` is safetensors' name for it, such as F32, BF16 or I64."""
    return dtype.startswith(("F", "BF")) and not _BUFFER.search(name)


def model_shapes(name: str) -> dict[str, Shape]:
    """The shape of each parameter of a public model, by name, in the checkpoint's order.

    The models are "resnet50", "gpt2", "bert-base-uncased", "all-MiniLM-L6-v2" and "whisper-tiny".

    >>> shapes = ps.model_shapes("resnet50")
    >>> len(shapes), shapes["fc.weight"]
    (161, (1000, 2048))
    """
    path = resources.files("phisim") / f"data/models/{one_of(name, 'The model', BUNDLED)}.json"
    tensors = json.loads(path.read_bytes())["tensors"]
    return {t["name"]: tuple(t["shape"]) for t in tensors if is_parameter(t["name"], t["dtype"])}

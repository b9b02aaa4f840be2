"""A model's parameters, from wherever they are described. No weight is ever read."""

import json
import os
import re
from collections.abc import Mapping
from importlib import resources
from io import BufferedReader
from pathlib import Path
from typing import Any

from phisim._support import files, optional, words
from phisim._support.arguments import brief, one_of, suggestion
from phisim.errors import InvalidArgument, NotFound
from phisim.formats import checkpoints, kinds, literals
from phisim.formats.nesting import weights_in
from phisim.formats.parameters import Parameters, parameters_among
from phisim.formats.shapes import Tensor, is_entry, listed, require_few
from phisim.plans.geometry import Shape

BUNDLED = ("resnet50", "gpt2", "bert-base-uncased", "all-MiniLM-L6-v2", "whisper-tiny")
_CHECKPOINTS = (kinds.SAFETENSORS, *checkpoints.KINDS)
# What to look for in a folder, the best first.
_ENDINGS = (
    (".safetensors.index.json",),
    (".safetensors",),
    (".index.json",),
    (".pdparams", ".pt", ".pth", ".bin", ".ckpt"),
)
_NOT_WEIGHTS = re.compile(r"\.|training_args|optimizer|scheduler|scaler|rng_state|random_states")
_LOOKS_LIKE_SHAPES = re.compile(r"^\s*[\[{(#]|\n|\([\[{]|[\])}]$")

Found = tuple[list[Tensor], list[str]]  # With notes on how they were found.


def parameters_of(model: Any) -> Parameters:
    """From a name, a path, text, a PyTorch or Paddle model, or shapes or arrays."""
    return parameters_among(*_tensors_of(model))


def is_module(model: Any) -> bool:
    return not isinstance(model, type) and callable(getattr(model, "named_parameters", None))


def _tensors_of(model: Any) -> Found:
    if isinstance(model, str) and model in BUNDLED:
        bundled = resources.files("phisim") / f"data/models/{model}.json"
        return _from_data(json.loads(bundled.read_bytes()), model)
    if isinstance(model, str) and _LOOKS_LIKE_SHAPES.search(model) and not os.path.exists(model):
        return _from_data(literals.parsed(model, "The text"), "The text")
    if isinstance(model, str | os.PathLike):
        return _from_path(model)
    return _from_data(dict(model.named_parameters()) if is_module(model) else model, "The model")


def _from_data(content: Any, source: Any) -> Found:
    if isinstance(content, Mapping):
        if isinstance(content.get("tensors"), list):
            content = content["tensors"]
        elif not all(map(is_entry, content.values())):
            named, notes = weights_in(content, source)  # Such as torch.load gives.
            return listed(named or content, str(source)), notes
    return listed(content, str(source)), []


def _from_path(given: Any) -> Found:
    path = files.as_path(os.path.abspath(given) if os.path.isdir(given) else given)
    if os.path.isdir(path):
        path = given = _checkpoint_in(path)
    elif not path.suffix and len(path.parts) == 1 and not os.path.exists(path):
        raise NotFound(
            f"{given} is neither a file nor a bundled model ({', '.join(BUNDLED)})."
            + suggestion(str(given), BUNDLED)
        )
    with files.reading(given) as stream:
        kind = kinds.kind_of(stream)
        if kind in _CHECKPOINTS:
            return _from_checkpoint(stream, kind, path)
        if kind not in (kinds.JSON, None):
            raise InvalidArgument(
                f"{given} is not a checkpoint that phisim reads, or a list of shapes: it is {kind}."
            )
        size = os.fstat(stream.fileno()).st_size  # A pipe has none.
        literals.require_short(size, given)
        content = literals.parsed(stream.read(size or literals.LARGEST_JSON + 1), given)
    if isinstance(content, dict) and "weight_map" in content:
        return _from_index(content["weight_map"], path), []
    return _from_data(content, given)


def _checkpoint_in(folder: Path) -> Path:
    paths = sorted(path for path in folder.glob("*") if not _NOT_WEIGHTS.match(path.name))
    for endings in _ENDINGS:
        found = [path for path in paths if path.name.lower().endswith(endings)]
        if len(found) == 1:
            return found[0]
        if found:
            names = words.listing([path.name for path in found], most=3)
            raise InvalidArgument(f"{folder} holds {names}. Name the one that you mean.")
    raise NotFound(
        f"{folder} holds no .safetensors, {', '.join(_ENDINGS[-1])} or index of a model's weights."
    )


def _from_checkpoint(stream: BufferedReader, kind: str, path: Path) -> Found:
    if kind == kinds.SAFETENSORS:
        return _from_safetensors(path), []
    named, notes = weights_in(checkpoints.read(stream, kind, path), path)
    if not named:
        advice = " For a memory snapshot, use phisim memory." * (kind == kinds.PICKLE)
        raise InvalidArgument(f"{path} holds no model's weights.{advice}")
    return listed([(name or path.stem, tensor) for name, tensor in named], str(path)), notes


def _from_safetensors(path: Path) -> list[Tensor]:
    """In the order of their data."""
    optional.require("safetensors", f"Reading {path}")
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as checkpoint:
            slices = {name: checkpoint.get_slice(name) for name in checkpoint.offset_keys()}
            described = [
                {"name": name, "shape": each.get_shape(), "dtype": each.get_dtype()}
                for name, each in slices.items()
            ]
    except (SafetensorError, OSError, UnicodeError) as error:
        cause = words.one_line(str(error)).rstrip(".")
        raise InvalidArgument(f"{path} is truncated or damaged: {cause}.") from None
    return listed(described, str(path))


def _from_index(weight_map: Any, index: Path) -> list[Tensor]:
    """Shard by shard. That is nearer to the model's order than the index, which is often sorted."""
    if not isinstance(weight_map, dict) or not all(type(f) is str for f in weight_map.values()):
        raise InvalidArgument(f"The weight_map of {index} must give a file for each tensor.")
    require_few(weight_map, index)
    shards = {}
    by_file: dict[str, dict[str, Tensor]] = {}  # Many spellings of one file cost one reading.
    for name in sorted(set(weight_map.values()), key=lambda name: (len(name), name)):  # 2, then 10.
        if words.one_line(name) != name:
            raise InvalidArgument(f"{index} names {brief(name)}, which cannot be a file's name.")
        if Path(name).anchor or ".." in Path(name).parts:
            raise InvalidArgument(f"{index} names {brief(name)}, which is outside its folder.")
        if (file := os.path.realpath(index.parent / name)) not in by_file:
            by_file[file] = _from_shard(index, name)
        shards[name] = by_file[file]
    for tensor, name in weight_map.items():
        if tensor not in shards[name]:
            raise InvalidArgument(f"{index} puts {brief(tensor)} in {name}, but it is not there.")
    return [
        tensor
        for in_file in by_file.values()
        for name, tensor in in_file.items()
        if name in weight_map and shards[weight_map[name]] is in_file
    ]


def _from_shard(index: Path, name: str) -> dict[str, Tensor]:
    with files.reading(index.parent / name) as stream:
        kind = kinds.kind_of(stream)
        if kind not in _CHECKPOINTS:
            raise InvalidArgument(f"{index} names {name}, which is {kind or 'not a checkpoint'}.")
        tensors, _ = _from_checkpoint(stream, kind, index.parent / name)
    # Each file numbers its storages from 0, so only tensors of one file can be seen to be tied.
    return {t.name: t._replace(identity=t.identity and (name, t.identity)) for t in tensors}


def model_shapes(name: str) -> dict[str, Shape]:
    """The shape of each parameter of a public model, by name, in the checkpoint's order.

    The models are "resnet50", "gpt2", "bert-base-uncased", "all-MiniLM-L6-v2" and "whisper-tiny".

    >>> shapes = ps.model_shapes("resnet50")
    >>> len(shapes), shapes["fc.weight"]
    (161, (1000, 2048))
    """
    parameters = parameters_of(one_of(name, "The model", BUNDLED))
    return {tensor.name: tensor.shape for tensor in parameters.trained}

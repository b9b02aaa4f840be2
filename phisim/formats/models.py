"""A model's parameters, from wherever they are described. No weight is ever read."""

import json
import os
from importlib import resources
from pathlib import Path
from typing import Any

from phisim import files, words
from phisim.arguments import brief, one_of, suggestion
from phisim.errors import InvalidArgument, NotFound
from phisim.formats import kinds
from phisim.formats.shapes import Tensor, listed, require_few
from phisim.plans.geometry import Shape

BUNDLED = ("resnet50", "gpt2", "bert-base-uncased", "all-MiniLM-L6-v2", "whisper-tiny")
LARGEST_JSON = 2**28
_WANTED = "a .safetensors file, its index or a JSON list of shapes"


def tensors_of(model: Any) -> list[Tensor]:
    """From a name, a path, JSON text, a PyTorch or Paddle model, or shapes or arrays."""
    if isinstance(model, str) and model in BUNDLED:
        return _from_json(_bundled(model), model)
    if isinstance(model, str) and model.lstrip()[:1] in ("[", "{") and not os.path.exists(model):
        return _from_json(_parsed(model, "The text"), "The text")
    if isinstance(model, str | os.PathLike):
        return _from_path(model)
    return listed(dict(model.named_parameters()) if is_module(model) else model, "The model")


def is_module(model: Any) -> bool:
    return not isinstance(model, type) and callable(getattr(model, "named_parameters", None))


def _bundled(name: str) -> Any:
    return json.loads((resources.files("phisim") / f"data/models/{name}.json").read_bytes())


def _from_path(given: Any) -> list[Tensor]:
    path = files.as_path(os.path.abspath(given) if os.path.isdir(given) else given)
    if os.path.isdir(path):
        path = given = _checkpoint_in(path)
    elif not path.suffix and len(path.parts) == 1 and not os.path.exists(path):
        raise NotFound(
            f"{given} is neither a file nor a bundled model ({', '.join(BUNDLED)})."
            + suggestion(str(given), BUNDLED)
        )
    with files.reading(given) as stream:
        head = stream.peek(kinds.HEAD)[: kinds.HEAD]
        kind = kinds.kind_of(head)
        if kind == "a safetensors checkpoint":
            return _from_safetensors(path)
        if kind != "JSON":
            cause = f"it is {kind}" if kind else f"it starts with {str(head[:12])[1:]}"
            advice = " For a memory snapshot, use phisim memory." * (kind == "a pickle")
            raise InvalidArgument(f"{given} is not {_WANTED}: {cause}.{advice}")
        if os.fstat(stream.fileno()).st_size > LARGEST_JSON:
            raise InvalidArgument(
                f"{given} is over the limit of {words.size(LARGEST_JSON)} of JSON."
            )
        content = _parsed(stream.read(), given)
    if isinstance(content, dict) and "weight_map" in content:
        return _from_index(content["weight_map"], path)
    return _from_json(content, given)


def _checkpoint_in(folder: Path) -> Path:
    for ending in (".safetensors.index.json", ".safetensors"):
        found = sorted(path for path in folder.glob("*") if path.name.lower().endswith(ending))
        if len(found) == 1:
            return found[0]
        if found:
            names = words.listing([path.name for path in found], most=3)
            raise InvalidArgument(f"{folder} holds {names}. Name the one that you mean.")
    raise NotFound(f"{folder} holds no .safetensors file and no index of any.")


def _from_safetensors(path: Path) -> list[Tensor]:
    """In the order of their data."""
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
        with files.reading(index.parent / name) as stream:
            kind = kinds.kind_of(stream.read(kinds.HEAD))
        if kind != "a safetensors checkpoint":
            raise InvalidArgument(
                f"{index} names {name}, which is {kind or 'not a safetensors checkpoint'}."
            )
        if (file := os.path.realpath(index.parent / name)) not in by_file:
            by_file[file] = {each.name: each for each in _from_safetensors(index.parent / name)}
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


def _parsed(text: str | bytes, source: Any) -> Any:
    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name, value in pairs:
            if name in found:
                raise ValueError(f"{brief(name)} is given twice")
            found[name] = value
        return found

    try:
        return json.loads(text, object_pairs_hook=distinct, parse_float=_whole_if_it_is)
    except (ValueError, RecursionError) as error:
        raise InvalidArgument(f"{source} is not valid JSON: {error}.") from None


def _whole_if_it_is(text: str) -> float:
    """Spreadsheets and data frames write 768 as 768.0."""
    return int(number) if (number := float(text)).is_integer() else number


def _from_json(content: Any, source: Any) -> list[Tensor]:
    if isinstance(content, dict) and isinstance(content.get("tensors"), list):
        content = content["tensors"]
    elif isinstance(content, dict) and {"model_type", "architectures"} & content.keys():
        raise InvalidArgument(
            f"{source} is a model's configuration, which has no shapes. Pass its checkpoint."
        )
    return listed(content, str(source))


def model_shapes(name: str) -> dict[str, Shape]:
    """The shape of each parameter of a public model, by name, in the checkpoint's order.

    The models are "resnet50", "gpt2", "bert-base-uncased", "all-MiniLM-L6-v2" and "whisper-tiny".

    >>> shapes = ps.model_shapes("resnet50")
    >>> len(shapes), shapes["fc.weight"]
    (161, (1000, 2048))
    """
    tensors = tensors_of(one_of(name, "The model", BUNDLED))
    return {tensor.name: tensor.shape for tensor in tensors if tensor.is_trained}

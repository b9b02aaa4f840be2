"""What torch.save and paddle.save write, as dicts and lists with a `Stored` for each tensor.

Neither library is imported. Each function that a file would call to rebuild a tensor is known here
by its name, and its arguments say all that a plan needs.
"""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from typing import IO, Any

import numpy as np

from phisim._support import words
from phisim.errors import Error, InvalidArgument
from phisim.formats import kinds, outline
from phisim.formats.nesting import LAYER, STATE
from phisim.formats.shapes import Stored
from phisim.plans.geometry import MAX_RANK, Shape

KINDS = (kinds.ZIP, kinds.OLD_TORCH, kinds.PICKLE)
# Older dtypes are told by the class of their storage, as in torch.FloatStorage.
_STORAGE_DTYPES = {
    **{"double": "float64", "float": "float32", "half": "float16", "long": "int64"},
    **{"int": "int32", "short": "int16", "char": "int8", "byte": "uint8", "untyped": "uint8"},
    **{"complexdouble": "complex128", "complexfloat": "complex64"},
}
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, RuntimeError)


def read(stream: IO[bytes], kind: str, path: Any) -> Any:
    try:
        if kind == kinds.ZIP:
            return _from_zip(stream, path)
        if kind == kinds.OLD_TORCH:
            for _ in ("magic number", "version", "byte order"):
                outline.read(stream, _StandIns())
            return outline.read(stream, _StandIns())
        return _with_paddles_tables(outline.read(stream, _StandIns(uint16="bfloat16")))
    except Error:
        raise
    except outline.TooLong:
        raise InvalidArgument(
            f"{path} is over the limit of {outline.MOST_INSTRUCTIONS:,} pickle instructions."
        ) from None
    except (*outline.DAMAGE, *_ZIP_DAMAGE) as error:
        cause = words.one_line(str(error))[:200].rstrip(".")
        raise InvalidArgument(
            f"{path} is truncated, damaged or not from torch.save or paddle.save: {cause}."
        ) from None


def _from_zip(stream: IO[bytes], path: Any) -> Any:
    with zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            if name.partition("/")[2] == "data.pkl":
                with archive.open(name) as member:
                    return outline.read(io.BufferedReader(member), _StandIns())  # type: ignore[type-var]
    raise InvalidArgument(f"{path} is a zip archive, but not from torch.save: it has no data.pkl.")


def _with_paddles_tables(content: Any) -> Any:
    """Beside a state dict's arrays, Paddle notes those that it cut up, and each one's own name."""
    if isinstance(content, dict):
        for key, cut in content.pop("UnpackBigParamInfor@@", {}).items():
            pieces = [content.pop(outline.as_key(piece)) for piece in cut["slices"]]
            content[key] = Stored(_integers(cut["OriginShape"]), pieces[0].dtype)
        for key, name in content.pop("StructuredToParameterName@@", {}).items():
            if isinstance(content.get(key), Stored):
                content[key].identity = outline.as_key(name)
    return content


class _StandIns:
    def __init__(self, uint16: str = "uint16") -> None:
        self._uint16 = uint16  # NumPy has no bfloat16, so Paddle saves that as uint16.

    def call(self, name: str, arguments: Any) -> Any:
        match name.rpartition(".")[2], arguments:
            # PyTorch.
            case "_rebuild_tensor_v3", (storage, offset, shape, strides, _, _, dtype, *_):
                return _view(storage, offset, shape, strides, str.lower(dtype))
            case (
                "_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_qtensor",
                (storage, offset, shape, strides, *_),
            ):
                return _view(storage, offset, shape, strides, storage.dtype)
            case (
                "_rebuild_parameter" | "_rebuild_parameter_with_state" | "Parameter",
                (Stored() as data, bool(requires_grad), *_),
            ):
                return replace(data, is_trained=requires_grad, identity=None)
            case "_rebuild_from_type" | "_rebuild_from_type_v2", (str(function), _, inner, *_):
                return self.call(function, inner)
            case (
                ("_rebuild_meta_tensor_no_storage", (str(dtype), shape, *_))
                | ("_rebuild_wrapper_subclass", (_, str(dtype), shape, *_))
                | ("_rebuild_sparse_tensor", (_, (_, Stored(dtype=dtype), shape, *_)))
            ):
                return Stored(_integers(shape), dtype)
            case (
                "_rebuild_device_tensor_from_numpy" | "_rebuild_device_tensor_from_cpu_tensor",
                (Stored() as data, str(dtype), *_),
            ):
                return replace(data, dtype=dtype)
            case "Size", (shape,):
                return shape
            # NumPy. An array starts empty, and gets its shape and dtype as its state.
            case "_reconstruct", ("numpy.ndarray", *_):
                return Stored((), None)
            case "_frombuffer", (_, dtype, shape, *_):
                return Stored(_integers(shape), self._array_dtype(dtype))
            # Paddle, where a tensor is not in a plain state dict.
            case "tuple", ((str(own_name), Stored() as data),):
                return replace(data, identity=own_name)
            case "eval", ("data", {"data": Stored() as data}):
                return data
            case "OrderedDict", (list(pairs),):  # As Python 2 wrote it.
                found = {outline.as_key(key): value for key, value in pairs}
                pairs.clear()  # Or a short file could have one long list copied a million times.
                return found
        if name.startswith("torch._utils._rebuild"):
            raise ValueError(f"phisim does not know a tensor that is made by {name}")
        return {"arguments": arguments} if arguments else {}

    def set_state(self, target: Any, state: Any) -> None:
        match target, state:
            case Stored(dtype=None), (_, shape, dtype, *_):
                target.shape, target.dtype = _integers(shape), self._array_dtype(dtype)
            case dict(), {"_parameters": dict(own), "_modules": dict(children)}:
                target[LAYER] = own, children  # From torch.save(model).
            case dict(), {"training": bool()}:
                target[LAYER] = (state,)  # From TorchScript, which does not tell buffers apart.
            case dict(), _:
                target[STATE] = state

    def persistent(self, reference: Any) -> Any:
        match reference:
            case ("storage", str(kind), key, *_):
                name = kind.rpartition(".")[2].removesuffix("Storage").lower()
                return Stored((), _STORAGE_DTYPES.get(name, name), None, outline.as_key(key))
            case ("module", name, *_):  # The older format keeps a layer's source beside its class.
                return name
        raise ValueError("it refers to data that is kept elsewhere")

    def _array_dtype(self, dtype: Any) -> str | None:
        """None for an array of anything but numbers."""
        code = dtype["arguments"][0]
        if re.fullmatch(r"[biufc]\d{1,2}", code):
            return self._uint16 if code == "u2" else np.dtype(code).name
        return code.removeprefix("ml_dtypes.") if code.startswith("ml_dtypes.") else None


def _view(storage: Stored, offset: Any, shape: Any, strides: Any, dtype: str | None) -> Stored:
    place = storage.identity, _integers([offset]), _integers(strides)
    return Stored(_integers(shape), dtype, None, place)


def _integers(values: Any) -> Shape:
    if len(values) > MAX_RANK or any(type(value) is not int for value in values):
        raise ValueError(f"a shape is not a list of up to {MAX_RANK} integers")
    return tuple(values)

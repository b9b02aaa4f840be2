"""The six other kinds of tensor, as light containers: enough to see how each is dispatched."""

import copy
from collections.abc import Sequence
from typing import Any

from phisim._support.arguments import brief, integer, integers
from phisim.errors import InvalidArgument
from phisim.memory.device import as_device
from phisim.plans.decision import Traits
from phisim.tensors.adapters import adapter_of, as_dense
from phisim.tensors.dense import DenseTensor


class _AroundValues:
    """A kind whose allocation, place and dtype are those of one dense tensor inside it."""

    kind: str

    def __init__(self, values: Any) -> None:
        self.values = as_dense(values, "values")

    def traits(self) -> Traits:
        return self.values.meta.traits._replace(kind=self.kind)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} around {self.values!r}>"


class SelectedRows(_AroundValues):
    """Some rows of a tall matrix, as the gradient of an embedding is.

    >>> ps.SelectedRows(rows=[0, 7], values=ps.empty((2, 4)), height=100).traits().kind
    'selected_rows'
    """

    kind = "selected_rows"

    def __init__(self, rows: Sequence[int], values: Any, height: int) -> None:
        super().__init__(values)
        self.rows, self.height = integers(rows, "rows", 0), integer(height, "height", 0)


class SparseCooTensor(_AroundValues):
    """Non-zero values, and the index of each.

    >>> ps.SparseCooTensor(np.array([[0], [2]]), ps.empty(1), (3, 3)).traits().kind
    'sparse_coo'
    """

    kind = "sparse_coo"

    def __init__(self, indices: Any, values: Any, shape: Sequence[int]) -> None:
        super().__init__(values)
        self.indices, self.shape = as_dense(indices, "indices"), integers(shape, "shape", 0)


class SparseCsrTensor(_AroundValues):
    """Non-zero values, the column of each, and where each row starts.

    >>> ps.SparseCsrTensor(np.array([0, 1]), np.array([2]), ps.empty(1), (1, 3)).traits().kind
    'sparse_csr'
    """

    kind = "sparse_csr"

    def __init__(self, crows: Any, cols: Any, values: Any, shape: Sequence[int]) -> None:
        super().__init__(values)
        self.crows, self.cols = as_dense(crows, "crows"), as_dense(cols, "cols")
        self.shape = integers(shape, "shape", 0)


class DistTensor(_AroundValues):
    """This rank's shard of a tensor that is spread over several.

    >>> ps.dispatch.parse_backend(ps.DistTensor(ps.empty(2, place="sim"), global_shape=(8,)))
    'GPU'
    """

    kind = "dist"

    def __init__(self, local: Any, global_shape: Sequence[int]) -> None:
        super().__init__(local)
        self.global_shape = integers(global_shape, "global_shape", 0)


class StringTensor:
    """Strings, as UTF-8 bytes in a holder of their own. With no place, it has no allocation.

    >>> ps.dispatch.parse_dtype(ps.StringTensor(["one", "two"]))
    'pstring'
    """

    def __init__(self, strings: Sequence[str], place: Any = "cpu") -> None:
        if not isinstance(strings, list | tuple) or not all(isinstance(s, str) for s in strings):
            raise InvalidArgument(f"A StringTensor takes a list of strings, not {brief(strings)}.")
        self.strings = tuple(strings)
        nbytes = sum(len(string.encode(errors="replace")) for string in strings)
        self.holder = None if place is None else as_device(place).allocate(nbytes)

    def traits(self) -> Traits:
        return Traits(
            "string", self.holder.place.name if self.holder else None, "pstring", "PSTRING_UNION"
        )

    def __repr__(self) -> str:
        return f"<StringTensor of {len(self.strings)}>"


class TensorArray:
    """A list of dense tensors that counts as one. It is allocated only if all of them are.

    >>> ps.dispatch.has_allocation(ps.TensorArray([ps.empty(1), ps.DenseTensor()]))
    False
    """

    def __init__(self, tensors: Sequence[Any] = ()) -> None:
        if not isinstance(tensors, list | tuple):
            raise InvalidArgument(f"A TensorArray takes a list of tensors, not {brief(tensors)}.")
        self.tensors = [as_dense(tensor, "Each element") for tensor in tensors]

    def traits(self) -> Traits:
        places = [tensor.meta.traits.place for tensor in self.tensors]
        return Traits("tensor_array", places[0] if places and all(places) else None, "undefined")

    def __repr__(self) -> str:
        return f"<TensorArray of {len(self.tensors)}>"


def traits_of(argument: Any) -> Traits | None:
    """What dispatch sees of an argument; None if it is not a tensor."""
    if isinstance(argument, DenseTensor):
        return argument.meta.traits
    if isinstance(argument, _AroundValues | StringTensor | TensorArray):
        return argument.traits()
    if isinstance(argument, Traits):
        return argument
    adapter = adapter_of(argument)
    return adapter.region(argument).meta.traits if adapter else None


def dense_parts(tensor: Any) -> list[DenseTensor]:
    """The dense tensors that a tensor of any kind is made of, its values first."""
    if isinstance(tensor, _AroundValues):
        return [part for part in vars(tensor).values() if isinstance(part, DenseTensor)]
    if isinstance(tensor, TensorArray):
        return tensor.tensors
    return [tensor] if isinstance(tensor, DenseTensor) else []


def with_parts(tensor: Any, parts: list[DenseTensor]) -> Any:
    """A tensor of the same kind, made of other parts."""
    if isinstance(tensor, _AroundValues):
        names = [name for name, part in vars(tensor).items() if isinstance(part, DenseTensor)]
        twin = copy.copy(tensor)
        vars(twin).update(zip(names, parts, strict=True))
        return twin
    if isinstance(tensor, TensorArray):
        return TensorArray(parts)
    return parts[0] if parts else tensor

"""How scenes refer to the user's code, and to tensors that have no name."""

from phisim.trace.events import Source, TensorInfo


def code_line(source: Source) -> str:
    if not source.line:
        return ""
    if source.is_from_snapshot:
        return source.code
    return f"line {source.line}: {source.code or source.call}"


class Names:
    """A tensor's own name, or t0, t1, ... in order of appearance."""

    def __init__(self) -> None:
        self._numbers: dict[int, int] = {}

    def __call__(self, tensor: TensorInfo) -> str:
        if tensor.name is not None:
            return tensor.name
        return f"t{self._numbers.setdefault(tensor.id, len(self._numbers))}"

"""Where memory lives."""

import re
from typing import Any

from phisim._support.arguments import brief
from phisim.errors import InvalidArgument

_NAME = re.compile(
    r"(?P<kind>cpu|sim|gpu|pinned|xpu_pinned|xpu|ipu|undefined|custom:[A-Za-z_]\w*)"
    r"(?::(?P<index>[0-9]{1,3}))?"
)
_NUMBERED = ("gpu", "xpu", "ipu", "custom")


class Place:
    """A kind of memory, and which card of that kind. It compares equal to its name.

    >>> place = ps.Place("gpu:1")
    >>> place.kind, place.index, place == "gpu:1"
    ('gpu', 1, True)
    """

    def __init__(self, spec: Any) -> None:
        match = _NAME.fullmatch(str(spec)) if isinstance(spec, str | Place) else None
        if match is None or (match["index"] and not match["kind"].startswith(_NUMBERED)):
            raise InvalidArgument(
                f"{brief(spec)} is not a place. Use 'cpu', 'sim' (a simulated GPU), 'gpu', "
                "'gpu:1', 'pinned', 'xpu', 'ipu', 'custom:NAME' or the result of ps.device()."
            )
        self.kind: str = match["kind"]
        self.index = int(match["index"] or 0)
        self.name = f"{self.kind}:{self.index}" if self.index else self.kind

    @property
    def alignment(self) -> int:
        """Bytes that Paddle rounds to when it packs tensors here."""
        if self.kind == "cpu":
            return 4096
        return 64 if self.kind.startswith("xpu") else 256

    @property
    def is_gpu(self) -> bool:
        """Whether this is Paddle's GPU place, simulated or real."""
        return self.kind in ("sim", "gpu")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str | Place) and self.name == str(other).removesuffix(":0")

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"Place({self.name!r})"

"""Saying what a file is, when it is not what a command asked for."""

import re
from io import BufferedReader

ZIP = "a zip archive, such as a checkpoint from torch.save"
OLD_TORCH = "a checkpoint from torch.save"
SAFETENSORS, PICKLE, JSON = "a safetensors checkpoint", "a pickle", "JSON"
_KINDS = {
    rb"\Z": "empty",
    rb"PK\x03\x04": ZIP,
    rb"\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46": OLD_TORCH,
    rb".{4}\0\0\0\0\{": SAFETENSORS,
    rb"\x80[\x02-\x05]": PICKLE,
    rb'\{"format":"phisim-trace"': "a phisim trace",
    rb"version https://git-lfs": "a Git LFS pointer, whose real content `git lfs pull` fetches",
    rb"\x1f\x8b": "a gzip archive",
    rb"\x93NUMPY": "a NumPy array",
    rb"GGUF": "a GGUF checkpoint",
    rb"(\xef\xbb\xbf)?\s*<": "a web page",
    rb"(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?[\s\0]*[\[{]": JSON,
}
_HEAD = 64


def kind_of(stream: BufferedReader) -> str | None:
    """What this file is, in words that can follow "it is". The stream stays where it was."""
    head = stream.peek(_HEAD)[:_HEAD]
    return next((kind for start, kind in _KINDS.items() if re.match(start, head, re.DOTALL)), None)

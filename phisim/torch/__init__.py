"""phisim for PyTorch programs. Unlike the rest of phisim, this package needs PyTorch."""

from importlib.util import find_spec

if find_spec("torch") is None:
    raise ModuleNotFoundError(
        "phisim.torch needs PyTorch, which is not installed. Run `pip install torch`, or"
        " `uv pip install torch` if you start phisim with uv.",
        name="torch",
    )

import torch

if torch.__version__ < (2, 14):
    raise ImportError(
        f"phisim.torch needs PyTorch 2.14 or later, and this is {torch.__version__}."
        " Run `pip install --upgrade torch`.",
        name="torch",
    )

from phisim.torch.optimizers import SGD, Adam, AdamW, Lamb
from phisim.torch.simulation import simulate

__all__ = ["SGD", "Adam", "AdamW", "Lamb", "simulate"]

"""The GPU executor. It runs the same plans as the others, with the .cu files here."""

from phisim.executors.cuda.applying import Apply
from phisim.executors.cuda.copying import Copy

__all__ = ["Apply", "Copy"]

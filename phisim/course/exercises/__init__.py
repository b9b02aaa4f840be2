"""The exercises: which inputs to try, and what is right. The worked solutions are in solutions/."""

from phisim.course.exercises import (
    copies,
    dispatch,
    launches,
    memory,
    optimizers,
    ranks,
    tensors,
    views,
)
from phisim.course.exercises.base import EXERCISES

__all__ = [
    "EXERCISES",
    "copies",
    "dispatch",
    "launches",
    "memory",
    "optimizers",
    "ranks",
    "tensors",
    "views",
]

"""Fused optimizers: every parameter is updated in place by one multi-tensor kernel."""

from phisim.optim.optimizer import Optimizer
from phisim.optim.report import StepReport
from phisim.optim.rules import SGD, Adam, AdamW, Lamb

__all__ = ["SGD", "Adam", "AdamW", "Lamb", "Optimizer", "StepReport"]

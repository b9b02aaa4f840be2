"""What a step tells its caller."""

from dataclasses import dataclass

from phisim._support import words


@dataclass(frozen=True, repr=False)
class StepReport:
    """What one step did. `grad_norm` is the norm before clipping, and None without clipping.

    >>> report = ps.optim.SGD([np.ones(2)], max_grad_norm=10).step([np.array([3.0, 4.0])])
    >>> report.step, report.updated, report.grad_norm, report.scale, report.skipped
    (1, 1, 5.0, 1.0, False)
    """

    step: int
    updated: int
    grad_norm: float | None = None
    scale: float = 1.0
    skipped: bool = False

    def __repr__(self) -> str:
        if self.skipped:
            return f"<Step skipped: the gradient norm is {self.grad_norm}>"
        norm = "" if self.grad_norm is None else f", gradient norm {self.grad_norm:.4g}"
        clipped = f" clipped to {(self.grad_norm or 0) * self.scale:.4g}" if self.scale < 1 else ""
        return f"<Step {self.step}: {words.count(self.updated, 'tensor')} updated{norm}{clipped}>"

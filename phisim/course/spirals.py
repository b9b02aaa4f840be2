"""A task small enough to train in a second: tell three spirals apart, with two layers."""

import numpy as np

from phisim.course.reference import Arrays


class Spirals:
    """The data, and the forward and backward passes in plain NumPy.

    >>> task = Spirals()
    >>> loss, gradients = task.loss_and_gradients(task.initial_weights())
    >>> list(gradients)
    ['w1', 'b1', 'w2', 'b2']
    """

    def __init__(self) -> None:
        self.labels = np.repeat(np.arange(3), 100)
        radius = np.tile(np.linspace(0.1, 1, 100), 3)
        angle = 2 * np.pi * self.labels / 3 + 4 * radius
        self.points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)

    def initial_weights(self) -> Arrays:
        rng = np.random.default_rng(0)
        return {
            "w1": rng.normal(0, 1, (2, 32)),
            "b1": np.zeros(32),
            "w2": rng.normal(0, 0.1, (32, 3)),
            "b2": np.zeros(3),
        }

    def loss_and_gradients(self, weights: Arrays) -> tuple[float, Arrays]:
        """The mean cross-entropy of tanh(points @ w1 + b1) @ w2 + b2, and its gradients."""
        hidden = np.tanh(self.points @ weights["w1"] + weights["b1"])
        scores = hidden @ weights["w2"] + weights["b2"]
        log_chances = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        is_label = np.eye(3)[self.labels]

        d_scores = (np.exp(log_chances) - is_label) / len(self.labels)
        d_hidden = d_scores @ weights["w2"].T * (1 - hidden**2)
        return float(-(log_chances * is_label).sum(axis=1).mean()), {
            "w1": self.points.T @ d_hidden,
            "b1": d_hidden.sum(axis=0),
            "w2": hidden.T @ d_scores,
            "b2": d_scores.sum(axis=0),
        }

"""The squared loss."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.loss import LossFunction, ResidualLoss


@dataclass(frozen=True, eq=False)
class Squared(LossFunction):
    y: Array  # (n, 1)
    weights: Array  # (n, 1)

    def value(self, scores: Array) -> float:
        return float(np.sum(self.weights * np.square(scores - self.y)))

    def gradient(self, scores: Array) -> Array:
        return 2 * self.weights * (scores - self.y)

    def hessian(self, scores: Array) -> tuple[Array, None]:
        return 2 * self.weights, None


LOSS = ResidualLoss("squared", "ridge", Squared, title="squared error")

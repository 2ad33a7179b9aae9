"""The hinge loss of a support vector machine."""

from dataclasses import dataclass, replace

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.loss import SIGNS, Loss, LossFunction


@dataclass(frozen=True, eq=False)
class SmoothedHinge(LossFunction):
    """The augmented Lagrangian of max(0, z), for z = 1 − y·f: the largest value over 0 ≤ q ≤ 1 of
    q·z − (q − multiplier)²/(2·stiffness). At the optimal multipliers, it has the same minimizer."""

    weights: Array  # (n, 2) by sign
    multipliers: Array  # (n, 2)
    stiffness: float = 1.0

    def _next_multipliers(self, scores: Array) -> Array:
        return np.clip(self.multipliers + self.stiffness * (1 - SIGNS * scores), 0, 1)

    def value(self, scores: Array) -> float:
        q = self._next_multipliers(scores)
        easing = np.square(q - self.multipliers) / (2 * self.stiffness)
        return float(np.sum(self.weights * (q * (1 - SIGNS * scores) - easing)))

    def gradient(self, scores: Array) -> Array:
        return -(self.weights * self._next_multipliers(scores)) @ SIGNS[:, None]

    def hessian(self, scores: Array) -> tuple[Array, None]:
        q = self._next_multipliers(scores)
        curved = self.weights * ((q > 0) & (q < 1))
        return self.stiffness * curved.sum(axis=1, keepdims=True), None

    def stiffened(self, scores: Array, factor: float) -> "SmoothedHinge":
        return replace(
            self, multipliers=self._next_multipliers(scores), stiffness=factor * self.stiffness
        )

    def gap(self, scores: Array) -> tuple[float, float]:
        """The duality gap at this loss's minimum, and the true hinge loss."""
        z = 1 - SIGNS * scores
        hinge = float(np.sum(self.weights * np.maximum(z, 0)))
        return hinge - float(np.sum(self.weights * self._next_multipliers(scores) * z)), hinge


LOSS = Loss("hinge", "multipliers", alphas=((-9, 10), (-3, 0), (-7, 4)))

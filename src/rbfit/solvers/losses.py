"""Convex losses of the (n, t) scores, summed over weighted rows, with two derivatives.

Classes are ±1. Where copies of a row disagree, its y is the mean of theirs.
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.special import expit, log_softmax, softmax

from rbfit.arrays import Array

SIGNS = np.array([1.0, -1.0])


class Loss(Protocol):
    def value(self, scores: Array) -> float: ...

    def slopes(self, scores: Array) -> Array: ...

    def curvature(self, scores: Array) -> tuple[Array, Array | None]:
        """D and V, both (n, t): row i's Hessian is diag(Dᵢ) − VᵢVᵢᵀ."""


def by_sign(y: Array, weights: Array) -> Array:
    """(n, 2): the weight with which each row is +1, and −1."""
    shares = (1 + y * SIGNS) / 2
    return weights * np.where(shares > 1e-12, shares, 0)


@dataclass(frozen=True, eq=False)
class Squared:
    y: Array  # (n, 1)
    weights: Array  # (n, 1)

    def value(self, scores: Array) -> float:
        return float(np.sum(self.weights * np.square(scores - self.y)))

    def slopes(self, scores: Array) -> Array:
        return 2 * self.weights * (scores - self.y)

    def curvature(self, scores: Array) -> tuple[Array, None]:
        return 2 * self.weights, None


@dataclass(frozen=True, eq=False)
class Logistic:
    y: Array  # (n, 1)
    weights: Array  # (n, 1)

    def value(self, scores: Array) -> float:
        return float(np.sum(by_sign(self.y, self.weights) * np.logaddexp(0, -SIGNS * scores)))

    def slopes(self, scores: Array) -> Array:
        pulls = by_sign(self.y, self.weights) * expit(-SIGNS * scores)
        return pulls[:, 1:] - pulls[:, :1]

    def curvature(self, scores: Array) -> tuple[Array, None]:
        return self.weights * expit(scores) * expit(-scores), None


@dataclass(frozen=True, eq=False)
class Softmax:
    y: Array  # (n, classes)
    weights: Array  # (n, 1)

    def value(self, scores: Array) -> float:
        return float(-np.sum(self.weights * (1 + self.y) / 2 * log_softmax(scores, axis=1)))

    def slopes(self, scores: Array) -> Array:
        return self.weights * (softmax(scores, axis=1) - (1 + self.y) / 2)

    def curvature(self, scores: Array) -> tuple[Array, Array]:
        p = softmax(scores, axis=1)
        return self.weights * p, np.sqrt(self.weights) * p


@dataclass(frozen=True, eq=False)
class SmoothedHinge:
    """The augmented Lagrangian of max(0, z), for z = 1 − y·f: the largest value over 0 ≤ q ≤ 1 of
    q·z − (q − multiplier)²/(2·stiffness). At the right multipliers, it has the hinge's minimum."""

    weights: Array  # (n, 2) by sign
    multipliers: Array  # (n, 2)
    stiffness: float = 1.0

    def _pulls(self, scores: Array) -> Array:
        return np.clip(self.multipliers + self.stiffness * (1 - SIGNS * scores), 0, 1)

    def value(self, scores: Array) -> float:
        q = self._pulls(scores)
        easing = np.square(q - self.multipliers) / (2 * self.stiffness)
        return float(np.sum(self.weights * (q * (1 - SIGNS * scores) - easing)))

    def slopes(self, scores: Array) -> Array:
        return -(self.weights * self._pulls(scores)) @ SIGNS[:, None]

    def curvature(self, scores: Array) -> tuple[Array, None]:
        q = self._pulls(scores)
        bent = self.weights * ((q > 0) & (q < 1))
        return self.stiffness * bent.sum(axis=1, keepdims=True), None

    def stiffened(self, scores: Array, factor: float) -> "SmoothedHinge":
        return replace(self, multipliers=self._pulls(scores), stiffness=factor * self.stiffness)

    def gap(self, scores: Array) -> tuple[float, float]:
        """The duality gap at this loss's minimum, and the true hinge loss."""
        z = 1 - SIGNS * scores
        hinge = float(np.sum(self.weights * np.maximum(z, 0)))
        return hinge - float(np.sum(self.weights * self._pulls(scores) * z)), hinge

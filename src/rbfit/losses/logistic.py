"""The logistic loss for two classes, and softmax for more."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_softmax, softmax

from rbfit.arrays import Array
from rbfit.losses.loss import Loss, by_sign


@dataclass(frozen=True, eq=False)
class Logistic:
    y: Array  # (n, 1)
    weights: Array  # (n, 1)

    @cached_property
    def _by_sign(self) -> list[Array]:
        return np.hsplit(by_sign(self.y, self.weights), 2)

    def value(self, scores: Array) -> float:
        rising, falling = np.maximum(scores, 0), np.maximum(-scores, 0)
        (plus, minus), common = self._by_sign, np.log1p(np.exp(-rising - falling))
        return float(np.sum(plus * (falling + common) + minus * (rising + common)))

    def gradient(self, scores: Array) -> Array:
        plus, minus = self._by_sign
        return minus * expit(scores) - plus * expit(-scores)

    def hessian(self, scores: Array) -> tuple[Array, None]:
        return self.weights * expit(scores) * expit(-scores), None


@dataclass(frozen=True, eq=False)
class Softmax:
    y: Array  # (n, classes)
    weights: Array  # (n, 1)

    def value(self, scores: Array) -> float:
        return float(-np.sum(self.weights * (1 + self.y) / 2 * log_softmax(scores, axis=1)))

    def gradient(self, scores: Array) -> Array:
        return self.weights * (softmax(scores, axis=1) - (1 + self.y) / 2)

    def hessian(self, scores: Array) -> tuple[Array, Array]:
        p = softmax(scores, axis=1)
        return self.weights * p, np.sqrt(self.weights) * p


def _function(y: Array, weights: Array) -> Logistic | Softmax:
    return (Logistic if y.shape[1] == 1 else Softmax)(y, weights)


ALPHAS = (-14, 10), (-5, -1), (-9, 2)
LOSS = Loss("logistic", "newton", _function, True, ALPHAS, title="log loss")

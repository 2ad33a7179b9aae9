"""The logistic loss for two classes, and softmax for more."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax, softmax

from rbfit.arrays import Array
from rbfit.losses.loss import SIGNS, Loss, by_sign


@dataclass(frozen=True, eq=False)
class Logistic:
    y: Array  # (n, 1)
    weights: Array  # (n, 1)

    def value(self, scores: Array) -> float:
        return float(np.sum(by_sign(self.y, self.weights) * np.logaddexp(0, -SIGNS * scores)))

    def gradient(self, scores: Array) -> Array:
        by_class = by_sign(self.y, self.weights) * expit(-SIGNS * scores)
        return by_class[:, 1:] - by_class[:, :1]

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
LOSS = Loss("logistic", ("classification",), "newton", _function, True, ALPHAS)

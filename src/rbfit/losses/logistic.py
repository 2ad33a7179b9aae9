"""The logistic loss for two classes, and softmax for more."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, softmax

from rbfit.arrays import Array
from rbfit.losses.loss import Loss, LossFunction, Pair, by_sign

MAX_LOGIT = 300  # whose exponential is finite, times any weight


@dataclass(frozen=True, eq=False)
class Logistic(LossFunction):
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
        return self.derivatives(scores)[0]

    def hessian(self, scores: Array) -> tuple[Array, None]:
        return self.derivatives(scores)[1], None

    def derivatives(self, scores: Array) -> Pair:
        (plus, minus), odds = self._by_sign, np.exp(scores.clip(-MAX_LOGIT, MAX_LOGIT))
        no = 1 / (1 + odds)
        return (minus * odds - plus) * no, self.weights * (odds * no) * no


@dataclass(frozen=True, eq=False)
class Softmax(LossFunction):
    y: Array  # (n, classes)
    weights: Array  # (n, 1)

    @cached_property
    def _counts(self) -> Array:
        return self.weights * (1 + self.y) / 2

    def value(self, scores: Array) -> float:
        return float(-np.sum(self._counts * log_softmax(scores, axis=1)))

    def gradient(self, scores: Array) -> Array:
        return self.weights * softmax(scores, axis=1) - self._counts

    def hessian(self, scores: Array) -> Pair:
        p = softmax(scores, axis=1)
        return self.weights * p, np.sqrt(self.weights) * p

    def derivatives(self, scores: Array) -> Pair:
        expected = self.weights * (p := softmax(scores, axis=1))
        return expected - self._counts, expected * (1 - p)


def _function(y: Array, weights: Array) -> Logistic | Softmax:
    return (Logistic if y.shape[1] == 1 else Softmax)(y, weights)


ALPHAS = (-14, 10), (-5, -1), (-9, 2)
LOSS = Loss("logistic", "newton", _function, True, ALPHAS, title="log loss")

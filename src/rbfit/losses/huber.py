"""Huber's loss: squared up to a threshold, and linear beyond it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.loss import LossFunction, Pair, ResidualLoss
from rbfit.tables.statistics import quantiles

DEVIATIONS = 1.345  # the threshold, in robust standard deviations
WILD = 5.0  # validation clips errors at this many robust standard deviations
MIN_THRESHOLD = 1e-6  # of the targets' deviation, for a fit that interpolates most of them


def deviations(residuals: Array, weights: Array) -> Array:
    """(t,) the σ at which the mean of min(r², (1.345·σ)²) is σ², as in scikit-learn's
    `HuberRegressor`. It is 0 if about half of the residuals are 0."""

    def of_output(errors: Array) -> float:
        order = np.argsort(np.abs(errors))
        squares, shares = np.square(errors[order]), weights[order] / weights.sum()
        # Each split into small and large residuals has a solution, and the least is the true one.
        room = 1 - DEVIATIONS**2 * (1 - np.cumsum(shares))
        return float(np.sqrt(np.min(np.cumsum(shares * squares)[room > 0] / room[room > 0])))

    return np.array(list(map(of_output, residuals.T)))


def centre_and_deviation(y: Array, weights: Array) -> tuple[Array, Array]:
    """(t,) each: the median, and a robust deviation that is never 0."""
    centre = np.array([quantiles(column, weights, 0.5) for column in y.T])
    robust, absolute = deviations(y - centre, weights), np.abs(y - centre).mean(axis=0)
    return centre, np.where(robust > 0, robust, np.where(absolute > 0, absolute, 1.0))


@dataclass(frozen=True, eq=False)
class Huber(LossFunction):
    threshold: Array | float  # (t,)
    y: Array  # (n, t)
    weights: Array  # (n, 1)

    def clipped_errors(self, scores: Array) -> Array:
        return np.clip(scores - self.y, -self.threshold, self.threshold)

    def value(self, scores: Array) -> float:
        errors = self.clipped_errors(scores)
        return float(np.sum(self.weights * errors * (2 * (scores - self.y) - errors)))

    def gradient(self, scores: Array) -> Array:
        return 2 * self.weights * self.clipped_errors(scores)

    def hessian(self, scores: Array) -> tuple[Array, None]:
        return 2 * self.weights * (np.abs(scores - self.y) <= self.threshold), None


@dataclass(frozen=True, eq=False)
class HuberLoss(ResidualLoss):
    """Its threshold suits a standardized target until `settled` estimates one from residuals."""

    def threshold(self, y: Array, weights: Array, scores: Array) -> Array:
        least = MIN_THRESHOLD * centre_and_deviation(y, weights)[1]
        return DEVIATIONS * np.maximum(deviations(y - scores, weights), least)

    def at(self, threshold: Array) -> Self:
        return replace(self, function=partial(Huber, threshold))

    def score_units(self, y: Array, weights: Array, moments: Pair) -> Pair:
        return centre_and_deviation(y, weights)

    def settled(self, y: Array, weights: Array, scores: Array) -> Self:
        return self.at(self.threshold(y, weights, scores))

    def error(self, y: Array, weights: Array, scores: Array) -> float:
        most = WILD / DEVIATIONS * self.threshold(y, weights, scores)
        return float(np.sum(weights @ np.square(np.minimum(np.abs(y - scores), most))))

    def squares(self, y: Array, weights: Array, scores: Array) -> float:
        """Squared clipped residuals, inflated since clipped rows add nothing to the Hessian."""
        sizes, threshold = np.abs(y - scores), self.threshold(y, weights, scores)
        within = np.average(sizes <= threshold, axis=0, weights=weights)
        return float(np.sum(weights @ np.square(np.minimum(sizes, threshold)) / within))

    def constant(self, y: Array, weights: Array) -> Array:
        return centre_and_deviation(y, weights)[0]

    def winsorized(self, y: Array, weights: Array) -> Array:
        centre, deviation = centre_and_deviation(y, weights)
        return np.clip(y, centre - WILD * deviation, centre + WILD * deviation)


ALPHAS = (-12, 10), (-4, 0), (-8, 4)
LOSS = HuberLoss("huber", "newton", partial(Huber, DEVIATIONS), alphas=ALPHAS, title="Huber loss")

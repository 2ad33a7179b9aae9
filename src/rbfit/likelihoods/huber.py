"""Regression with Huber's loss. Its standardization, validation and baseline are robust too."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.likelihoods.gaussian import Gaussian
from rbfit.likelihoods.likelihood import Likelihood, OutOfFold
from rbfit.losses.huber import LOSS, WILD, centre_and_deviation
from rbfit.model.targets import Target
from rbfit.tables.rows import Rows


@dataclass(frozen=True, eq=False)
class Huber(Gaussian):
    is_robust = True
    fits_mean = False

    def target(self, rows: Rows) -> Target:
        if not self.standardizes:
            return super().target(rows)
        return Target(*centre_and_deviation(self.truth(rows), rows.weight))

    def of_values(self) -> Likelihood:
        return Huber(self.loss)

    def _robust_deviations(self, rows: Rows) -> Array:
        return centre_and_deviation(self.truth(rows), rows.weight)[1]

    def error(self, validated: OutOfFold) -> float:
        """The mean squared error, with outliers capped. Several targets are standardized first."""
        rows, predicted = validated.rows, validated.by_observation
        unit = self._robust_deviations(rows) if predicted.shape[1] > 1 else 1
        total = LOSS.error(self.truth(rows) / unit, rows.weight, predicted / unit)
        return float(total / rows.weight.sum() / predicted.shape[1])

    def costs(self, validated: OutOfFold) -> Array:
        errors = np.abs(self.truth(validated.rows) - validated.by_observation)
        return np.minimum(errors / self._robust_deviations(validated.rows), WILD).sum(axis=1)

    def _largest_residual(self, rows: Rows) -> Array:
        return WILD * centre_and_deviation(rows.y, rows.weight)[1]

    def metric(self, least: float | None = None) -> str:
        return "mae"

    def winsorized(self, errors: Array, weights: Array) -> Array:
        return LOSS.winsorized(errors, weights)

    def pseudo_targets(self, observed: Array, weights: Array, fitted: Callable[[], Array]) -> Array:
        threshold = LOSS.threshold(observed, weights, scores := fitted())
        return np.clip(observed, scores - threshold, scores + threshold)

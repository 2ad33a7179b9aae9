"""The unpenalized part of a model, which is all that remains far from the prototypes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.statistics import mean_and_deviation

TRENDS = ("none", "constant", "linear")
DEPENDENT = 1e-10  # a direction with less of the leading singular value is dropped


@dataclass(frozen=True, eq=False)
class Trend:
    """intercept + (x − centre)·slopes, on encoded rows."""

    intercept: Array  # (t,)
    centre: Array  # (D,)
    slopes: Array  # (D, t)

    @cached_property
    def is_constant(self) -> bool:
        return not self.slopes.any()

    def __call__(self, X: Array) -> Array:
        if self.is_constant:
            return np.zeros((len(X), 1)) + self.intercept
        return self.intercept + (X - self.centre) @ self.slopes


@dataclass(frozen=True, eq=False)
class TrendColumns:
    """Independent, well-scaled columns that span a trend on the training rows."""

    constant: bool
    centre: Array  # (D,)
    directions: Array  # (D, q − constant)

    @classmethod
    def learn(cls, kind: str, X: Array, weights: Array) -> "TrendColumns":
        centre, deviation = mean_and_deviation(X, weights)
        directions = np.zeros((X.shape[1], 0))
        if kind == "linear" and deviation.any():
            factor = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
            _, singular, axes = np.linalg.svd((X - centre) * factor, full_matrices=False)
            kept = singular > DEPENDENT * singular[0]
            directions = factor[:, None] * axes[kept].T * (np.sqrt(len(X)) / singular[kept])
        return cls(kind != "none", centre, directions)

    def __call__(self, X: Array) -> Array:
        return np.c_[np.ones((len(X), int(self.constant))), (X - self.centre) @ self.directions]

    def trend(self, coefficients: Array) -> Trend:
        intercept, along = np.vsplit(coefficients, [int(self.constant)])
        return Trend(intercept.sum(axis=0), self.centre, self.directions @ along)

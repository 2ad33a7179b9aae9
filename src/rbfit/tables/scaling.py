"""Encoded columns to comparable units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.statistics import mean_and_deviation


@dataclass(frozen=True, eq=False)
class Affine:
    """(x − centre)·factor"""

    centre: Array  # (D,)
    factor: Array  # (D,)

    def __call__(self, X: Array) -> Array:
        return (X - self.centre) * self.factor


Scaler = Affine


def standard(X: Array, weights: Array, is_number: Array) -> Affine:
    """A constant column gets the factor 0. Levels stay 0/1, or a rare one would lie far out."""
    mean, deviation = mean_and_deviation(X, weights)
    unit = np.where(is_number, deviation, 1.0)
    return Affine(mean, np.divide(1, unit, out=np.zeros_like(unit), where=deviation > 0))


def unscaled(X: Array, weights: Array, is_number: Array) -> Affine:
    return Affine(np.zeros(X.shape[1]), np.ones(X.shape[1]))


SCALINGS: dict[str, Callable[[Array, Array, Array], Scaler]] = {
    "standard": standard,
    "none": unscaled,
}

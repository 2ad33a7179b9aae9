"""A mean over weighted rows, with a standard error that counts groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtrit

from rbfit.arrays import Array
from rbfit.tables import vectors


@dataclass(frozen=True)
class Mean:
    value: float
    standard_error: float
    units: int  # independent rows, or groups
    rows: int

    @classmethod
    def of(cls, costs: Array, groups: Any = None, sample_weight: Any = None) -> "Mean":
        weights = vectors.row_weights(sample_weight, len(costs))
        counted = weights > 0
        share = weights[counted] / weights.sum()
        value = float(share @ costs[counted])
        deviations = share * (costs[counted] - value)
        if groups is not None:
            labels = vectors.labels(groups, len(costs), "groups")[counted]
            deviations = np.bincount(np.unique(labels, return_inverse=True)[1], deviations)
        k = len(deviations)
        error = np.sqrt(k / (k - 1) * np.square(deviations).sum()) if k > 1 else np.inf
        return cls(value, float(error), k, len(share))

    def margin(self, level: float) -> float:
        return float(stdtrit(max(self.units - 1, 1), (1 + level) / 2) * self.standard_error)


def exact_binomial(rate: float, k: int, level: float) -> Array:
    """Clopper and Pearson's interval."""
    wrong, right, tail = rate * k, (1 - rate) * k, (1 - level) / 2
    low = betaincinv(wrong, right + 1, tail) if wrong > 1e-9 else 0.0
    high = betaincinv(wrong + 1, right, 1 - tail) if right > 1e-9 else 1.0
    return np.array([low, high])

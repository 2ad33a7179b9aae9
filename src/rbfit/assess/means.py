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
    skewness: float = 0.0  # of the mean: the units' skewness over √units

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
        scaled = deviations / (np.abs(deviations).max() or 1)
        skewness = np.sum(scaled**3) / (np.square(scaled).sum() or 1) ** 1.5
        return cls(value, float(error), k, len(share), float(skewness))

    def margin(self, level: float) -> float:
        return float(stdtrit(max(self.units - 1, 1), (1 + level) / 2) * self.standard_error)

    def ends(self, level: float, corrects_skew: bool) -> Array:
        """Student's t interval. `corrects_skew` moves one end outward by Hall's transformation,
        since a sample that missed the rare large costs has both a low mean and a low spread.

        g(T) = T + aT² + a²T³/3 + a/2, with a = skewness/3, takes the skew out of Student's T."""
        t = stdtrit(max(self.units - 1, 1), (1 + level) / 2) * np.array([1.0, -1.0])
        if corrects_skew and abs(a := self.skewness / 3) > 1e-8:
            moved = (np.cbrt(1 + 3 * a * (t - a / 2)) - 1) / a
            t = np.array([max(t[0], moved[0]), min(t[1], moved[1])])
        return self.value - t * self.standard_error


def exact_binomial(rate: float, k: int, level: float) -> Array:
    """The Clopper-Pearson interval for a `rate` observed in `k` trials."""
    wrong, right, tail = rate * k, (1 - rate) * k, (1 - level) / 2
    low = betaincinv(wrong, right + 1, tail) if wrong > 1e-9 else 0.0
    high = betaincinv(wrong + 1, right, 1 - tail) if right > 1e-9 else 1.0
    return np.array([low, high])

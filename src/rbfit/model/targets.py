"""Between a regression target in the user's units and the scores that are fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.statistics import mean_and_deviation


@dataclass(frozen=True, eq=False)
class Target:
    """score = (y − centre)/unit"""

    centre: Array  # (t,)
    unit: Array  # (t,)

    def scores(self, y: Array) -> Array:
        return (y - self.centre) / self.unit

    def values(self, scores: Array) -> Array:
        return self.centre + self.unit * scores


def standardized(y: Array, weights: Array) -> Target:
    mean, deviation = mean_and_deviation(y, weights)
    return Target(mean, np.where(deviation > 0, deviation, 1.0))


def untransformed(y: Array, weights: Array) -> Target:
    return Target(np.zeros(y.shape[1]), np.ones(y.shape[1]))


TARGET_TRANSFORMS: dict[str, Callable[[Array, Array], Target]] = {
    "standard": standardized,
    "none": untransformed,
}

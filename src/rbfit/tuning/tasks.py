"""What differs between regression and classification."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.model.classes import Classes, calibrate, signs
from rbfit.model.targets import TARGET_TRANSFORMS, Target, untransformed
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation


@dataclass(frozen=True, eq=False)
class Validated:
    """N observations, with predictions by fits that did not see them."""

    y: Array  # (N, t), as `Task.truth` gives it
    predicted: Array  # (N, t)
    weight: Array  # (N,)
    n_distinct: int

    def error(self, units: Array) -> float:
        squares = np.square((self.predicted - self.y) / units)
        return float(np.average(squares.mean(axis=1), weights=self.weight))


@dataclass(frozen=True)
class Regression:
    transform: str

    def truth(self, rows: Rows) -> Array:
        return rows.y

    def strata(self, rows: Rows) -> Array | None:
        return None

    def target(self, rows: Rows) -> Target:
        return TARGET_TRANSFORMS[self.transform](rows.y, rows.weight)

    def units(self, rows: Rows) -> Array:
        """What each target's errors are divided by, so that several count alike."""
        deviation = mean_and_deviation(rows.y, rows.weight)[1]
        return np.where(deviation > 0, deviation, 1.0) if len(deviation) > 1 else np.ones(1)

    def link(self, target: Target, validated: Validated) -> Target:
        return target


@dataclass(frozen=True, eq=False)
class Classification:
    labels: Array  # a row's y is its position here
    with_offset: bool

    def truth(self, rows: Rows) -> Array:
        return signs(rows.y[:, 0], len(self.labels))

    def strata(self, rows: Rows) -> Array | None:
        return rows.y[:, 0]

    def target(self, rows: Rows) -> Target:
        return untransformed(self.truth(rows), rows.weight)

    def units(self, rows: Rows) -> Array:
        return np.ones(1)

    def link(self, target: Target, validated: Validated) -> Classes:
        return calibrate(
            self.labels,
            validated.predicted,
            validated.y,
            validated.weight,
            validated.n_distinct,
            self.with_offset,
        )


Task = Regression | Classification

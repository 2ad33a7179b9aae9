"""Leaving out one replicate of a merged row, in closed form."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.solvers.system import Solution


@dataclass(frozen=True, eq=False)
class Replicates:
    """The units (observations, each with its exact copies) merged into a system's rows."""

    row: Array  # (u,) the row that each unit was merged into
    share: Array  # (u,) its share of that row's weight
    deviation: Array  # (u, t) its target less its row's mean

    @classmethod
    def single(cls, y: Array) -> "Replicates":
        """One unit for each row of these targets."""
        return cls(np.arange(len(y)), np.ones(len(y)), np.zeros_like(y))

    def take(self, rows: Array, n_rows: int) -> "Replicates":
        """The units in some of the n rows, renumbered by position in `rows`."""
        place = np.full(n_rows, -1)
        place[rows] = np.arange(len(rows))
        kept = np.flatnonzero(place[self.row] >= 0)
        return Replicates(place[self.row[kept]], self.share[kept], self.deviation[kept])

    def totals(self, values: Array) -> Array:
        """(u, t) values, summed for each row."""
        return np.column_stack([np.bincount(self.row, column) for column in values.T])

    def freedoms(self, freedom: Array) -> Array:
        """(u, 1) 1 − leverage for each unit, given 1 − leverage for each row."""
        return (1 - self.share + self.share * freedom[self.row])[:, None]

    def residuals(self, row_residuals: Array, freedom: Array) -> Array:
        """(u, t) errors of fits without one unit, from those of fits without its whole row."""
        freedom = np.maximum(freedom, 1e-100)  # it cancels for a single unit
        in_sample = self.deviation + (freedom[:, None] * row_residuals)[self.row]
        return in_sample / self.freedoms(freedom)

    def left_out(self, y: Array, solution: Solution) -> Array:
        """(u, t) each unit's leave-one-out prediction, given the merged rows' targets y."""
        assert solution.left_out is not None
        assert solution.freedom is not None
        residuals = self.residuals(y - solution.left_out, solution.freedom)
        return y[self.row] + self.deviation - residuals

"""Far more rows than prototypes: conjugate gradients, preconditioned by a sample's exact factor."""

from dataclasses import replace
from itertools import islice

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cpu import KernelMatrix
from rbfit.solvers.conjugate_gradients import iterates
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.system import Solution, System

SAMPLED_ROWS_PER_PROTOTYPE = 3
MOST_STEPS = 200
TOLERANCE = 1e-5  # of the fitted values, relative to the target


class Sketched:
    """Solves what LeastSquares does, in n·m operations a step where that takes n·m² in all."""

    def __init__(self, system: System, matrix: KernelMatrix, penalty: str, seed: int) -> None:
        self.system = system
        self.matrix = matrix
        self.sketch = LeastSquares(_sketch(system, matrix, seed), matrix, penalty)

    @staticmethod
    def pays(n_rows: int, n_prototypes: int) -> bool:
        return n_prototypes >= 1000 and n_rows > 2 * SAMPLED_ROWS_PER_PROTOTYPE * n_prototypes

    def _gradient(self, unknowns: Array, y: Array, alpha: float) -> Array:
        system, root = self.system, self.sketch.penalty_root
        weights, trend = np.vsplit(unknowns, [self.matrix.size])
        outer, inner = self.matrix.apply_normal(
            system.X, weights, system.weights, system.trend @ trend - y
        )
        return np.r_[outer + alpha * (root.T @ (root @ weights)), system.trend.T @ inner]

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        y, zero = self.system.y, np.zeros_like(self.system.y)
        right = -self._gradient(np.zeros((self.sketch.n_unknowns, y.shape[1])), y, alpha)
        steps = iterates(
            lambda direction: self._gradient(direction, zero, alpha),
            self.sketch.factor(alpha).solve_normal,
            right,
        )
        size = np.maximum(self.system.weights @ np.square(y), np.finfo(float).tiny)
        best, least = np.zeros_like(right), np.inf
        for unknowns, _, energy in islice(steps, MOST_STEPS):
            # Preconditioned so, the energy estimates the squared error of the fitted values.
            if (error := np.sqrt(np.max(energy / size))) < least:
                best, least = unknowns, error
            if least <= TOLERANCE:
                break
        weights, trend = np.vsplit(best, [self.matrix.size])
        return Solution(weights, trend, unconverged=least if least > TOLERANCE else None)


def _sketch(system: System, matrix: KernelMatrix, seed: int) -> System:
    """A sample weighted to stand for all rows, favouring those that a uniform one would miss."""
    density = np.abs(matrix.apply(system.X, np.ones((matrix.size, 1))))[:, 0]
    trend_leverage = np.square(np.linalg.qr(system.trend)[0]).sum(axis=1)
    # A row near few prototypes does much to decide them, unless it is near none.
    influence = system.weights * (np.minimum(density, 1) / np.maximum(density, 1) + 1 / matrix.size)
    chance = SAMPLED_ROWS_PER_PROTOTYPE * matrix.size * influence / influence.sum()
    chance = np.minimum(1, chance + 50 * trend_leverage)
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(system)) < chance)
    sample = system.take(rows)
    return replace(sample, weights=sample.weights / chance[rows])

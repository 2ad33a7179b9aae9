"""Every row a prototype, where K is too large to hold: preconditioned conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.sums import SumMatrix
from rbfit.errors import IllConditioned
from rbfit.solvers.conjugate_gradients import iterates
from rbfit.solvers.preconditioner import Preconditioner
from rbfit.solvers.system import Solution, System

MOST_STEPS = 150
PATIENCE = 25  # steps without a better residual
USABLE_RESIDUAL = 0.05
PROBED_ROWS = 256
ROUNDING_GROWTH = 5  # over the steps of an iteration


@dataclass(frozen=True, eq=False)
class MatrixFree:
    """Solves what KernelRidge does, to a residual of `tolerance` times the target's size."""

    system: System
    matrix: SumMatrix
    size: int  # of the preconditioner
    tolerance: float
    precision: str | None  # None: single where its rounding allows, then double if it did not
    seed: int

    def inverse(self, alpha: float) -> Callable[[Array], Solution]:
        inverse = Preconditioner(self.matrix, alpha, self.system.weights, self.size, self.seed)
        return lambda y: _Iteration(replace(self.system, y=y), self.matrix, alpha, inverse).solve(
            self.tolerance, self.precision
        )

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        return self.inverse(alpha)(self.system.y)


class _Iteration:
    """The preconditioner is projected so that every step keeps Tᵀw = 0. What it removes from the
    residual is the trend."""

    def __init__(
        self, system: System, matrix: SumMatrix, alpha: float, inverse: Preconditioner
    ) -> None:
        self.system = system
        self.matrix = matrix
        self.alpha = alpha
        self.inverse = inverse
        directions = self.inverse(system.trend)
        self.to_trend = np.linalg.solve(system.trend.T @ directions, directions.T)
        self.target_size = self._size(system.y) or 1.0

    def _without_trend(self, residual: Array) -> Array:
        return residual - self.system.trend @ (self.to_trend @ residual)

    def _precondition(self, residual: Array) -> Array:
        return self.inverse(self._without_trend(residual))

    def _size(self, residual: Array) -> float:
        squares = np.square(self._without_trend(residual)).mean(axis=1)
        return float(np.sqrt(np.average(squares, weights=self.system.weights)))

    def solve(self, tolerance: float, precision: str | None) -> Solution:
        weights = np.zeros_like(self.system.y)
        precisions = [precision or "double"]
        if precision is None and ROUNDING_GROWTH * self._single_rounding() < tolerance:
            precisions = ["single", "double"]
        for attempt in precisions:
            weights, residual = self._iterate(attempt, weights, tolerance)
            relative = self._size(residual) / self.target_size
            if relative <= 2 * tolerance:
                return Solution(weights, self._trend(residual))
        if not relative < USABLE_RESIDUAL:
            raise IllConditioned(
                f"The iterative solver did not converge at alpha={self.alpha:g}: its relative "
                f"residual is {relative:.1e}. Raise alpha, or lower sigma."
            )
        return Solution(weights, self._trend(residual), unconverged=relative)

    def _trend(self, residual: Array) -> Array:
        """By least squares. The preconditioner's own trend agrees only at convergence, and before
        that it shifts every prediction."""
        weighted = self.system.weights[:, None] * self.system.trend
        return np.linalg.solve(weighted.T @ self.system.trend, weighted.T @ residual)

    def _single_rounding(self) -> float:
        """The error of one product in single precision, over the target's size, on a few rows."""
        exact, V = self.matrix, self._precondition(self.system.y)
        X = exact.prototypes[:: 1 + exact.size // PROBED_ROWS]
        errors = SumMatrix(exact.parts, exact.resources, "single").apply(X, V) - exact.apply(X, V)
        return float(np.sqrt(np.square(errors).mean())) / self.target_size

    def _iterate(self, precision: str, start: Array, tolerance: float) -> tuple[Array, Array]:
        """The best weights, and their residual computed afresh: the running one hides rounding."""
        matrix = SumMatrix(self.matrix.parts, self.matrix.resources, precision)
        noise = self.alpha / self.system.weights[:, None]

        def apply(V: Array) -> Array:
            return matrix.apply_among_prototypes(V) + noise * V

        residual = self.system.y - apply(start) if start.any() else self.system.y
        best, least, found_at = start, np.inf, 0
        # A trend left in the running residual outgrows the rest of it, and its rounding then leads
        # the steps away from Tᵀw = 0, which no residual shows.
        steps = iterates(
            lambda V: self._without_trend(apply(V)),
            self._precondition,
            self._without_trend(residual),
        )
        for step, (change, residual, _) in enumerate(islice(steps, MOST_STEPS)):
            if (size := self._size(residual)) < least:
                best, least, found_at = start + change, size, step
            if least <= tolerance * self.target_size or step > found_at + PATIENCE:
                break
        return best, self.system.y - apply(best)

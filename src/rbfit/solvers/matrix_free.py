"""Every row a prototype, where K is too large to hold: preconditioned conjugate gradients."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.compute.precision import single_suffices
from rbfit.errors import IllConditioned
from rbfit.solvers.conjugate_gradients import iterates
from rbfit.solvers.preconditioner import Preconditioner
from rbfit.solvers.system import Solution, System

MAX_STEPS = 150  # of one round, after which a larger λ is the better remedy
PATIENCE = 25  # steps without a smaller residual
USABLE_RESIDUAL = 0.05  # a larger one is an error, and not a warning
PROBED_ROWS = 256  # enough for the size of the rounding, at a small share of a product
ROUNDING_GROWTH = 5  # over the steps of an iteration
MAX_ROUNDS = 12  # of refinement, each of which gains about a digit or more


@dataclass(frozen=True, eq=False)
class MatrixFree:
    """Solves what KernelRidge does, to a residual of `tolerance` times the target's size."""

    system: System
    operator: KernelOperator
    size: int  # of the preconditioner
    tolerance: float
    precision: str | None  # None: single as far as its rounding allows
    seed: int
    start: Array | None = None  # a warm start for the weights, for the system's own targets

    def inverse(self, alpha: float) -> Callable[..., Solution]:
        system, single = self.system, self.precision != "double"
        inverse = Preconditioner(self.operator, alpha, system.weights, self.size, self.seed, single)

        def solve(y: Array, start: Array | None = None) -> Solution:
            iteration = _Iteration(replace(system, y=y), self.operator, alpha, inverse)
            return iteration.solve(self.tolerance, self.precision, start)

        return solve

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        return self.inverse(alpha)(self.system.y, self.start)


class _Iteration:
    """Conjugate gradients with a projected preconditioner, so that every step keeps Tᵀw = 0. The
    projection removes the trend from the residual."""

    def __init__(
        self, system: System, operator: KernelOperator, alpha: float, inverse: Preconditioner
    ) -> None:
        self.system = system
        self.operators = {"double": operator, "single": operator.in_precision("single")}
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

    def solve(
        self, tolerance: float, precision: str | None, start: Array | None = None
    ) -> Solution:
        """Iterative refinement: rounds in single precision correct a residual found in double."""
        y = self.system.y
        rounding = np.inf if precision == "double" else ROUNDING_GROWTH * self._single_rounding()
        is_certain = single_suffices("residual", rounding, tolerance)
        checks = precision or ("single" if is_certain else "double")
        steps = precision or ("single" if single_suffices("refinement", rounding, 1) else "double")
        weights, residual = np.zeros_like(y), y
        if start is not None:
            start = start - self.to_trend.T @ (self.system.trend.T @ start)
            if self._size(left := y - self._product(checks, start)) < self.target_size:
                weights, residual = start, left
        relative = self._size(residual) / self.target_size
        for _ in range(MAX_ROUNDS):
            # Without a choice of precision, rounding decides how far one round can go.
            reach = relative * rounding if steps == "single" and not precision else 0
            change, residual = self._iterate(steps, residual, max(tolerance, reach))
            weights = weights + change
            if not is_certain:  # the running residual hides rounding
                residual = y - self._product(checks, weights)
            before, relative = relative, self._size(residual) / self.target_size
            if relative <= 2 * tolerance:
                return Solution(weights, self._trend(residual))
            if precision or steps == "double":
                break
            steps = "single" if relative < before / 2 else "double"
        if not relative < USABLE_RESIDUAL:
            raise IllConditioned(
                f"The iterative solver did not converge at alpha={self.alpha:g}: its relative "
                f"residual is {relative:.1e}. Raise alpha, or lower sigma."
            )
        return Solution(weights, self._trend(residual), unconverged=relative)

    def _product(self, precision: str, V: Array) -> Array:
        noise = self.alpha / self.system.weights[:, None]
        return self.operators[precision] @ V + noise * V

    def _trend(self, residual: Array) -> Array:
        """The trend's least-squares fit to the residual. The preconditioner's projection agrees
        with it only at convergence, and would shift every prediction before that."""
        weighted = self.system.weights[:, None] * self.system.trend
        return np.linalg.solve(weighted.T @ self.system.trend, weighted.T @ residual)

    def _single_rounding(self) -> float:
        """The error of one product in single precision, over the target's size, on a few rows."""
        exact, V = self.operators["double"], self._precondition(self.system.y)
        X = exact.prototypes[:: 1 + exact.size // PROBED_ROWS]
        errors = self.operators["single"].at(X) @ V - exact.at(X) @ V
        return float(np.sqrt(np.square(errors).mean())) / self.target_size

    def _iterate(self, precision: str, first: Array, tolerance: float) -> tuple[Array, Array]:
        """The best correction found for the residual `first`, and the residual that it leaves."""
        n, trend = len(first), self.system.trend

        # A trend left in the running residual outgrows the rest, and its rounding silently breaks
        # Tᵀw = 0. So the trend's coefficients are carried apart, in extra rows.
        def apart(residual: Array) -> Array:
            coefficients = self.to_trend @ residual
            return np.vstack([residual - trend @ coefficients, coefficients])

        steps = iterates(
            lambda V: apart(self._product(precision, V[:n])),
            lambda R: np.vstack([self._precondition(R[:n]), np.zeros_like(R[n:])]),
            apart(first),
        )
        best, least, best_step = (0 * first, first), np.inf, 0
        for step, (change, residual, _) in enumerate(islice(steps, MAX_STEPS)):
            if (size := self._size(residual[:n])) < least:
                best = change[:n], residual[:n] + trend @ residual[n:]
                least, best_step = size, step
            if least <= tolerance * self.target_size or step > best_step + PATIENCE:
                break
        return best

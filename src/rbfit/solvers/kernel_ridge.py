"""Exact kernel ridge regression, with every row a prototype: one Cholesky factorization."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.solvers.system import Solution, System, ill_conditioned, left_out_predictions

MIN_ROWS_IN_SINGLE = 1000
MAX_ROUNDING = 2e-3  # of an entry, over a pivot
LEVEL = 1e-8  # added to K, within its rounding, to keep slow subnormals out of the factor

# For λ = 0.
LIFT = 1e-15  # relative jitter on the diagonal, times the rows, if rounding leaves K singular
MAX_MISS = 1e-5  # the largest residual allowed, as a share of the targets' range


class Blocks(Protocol):
    resources: Resources

    def block(self, X: Array) -> Array: ...


class Factorization(Protocol):
    exists: bool

    def divided(self, B: Array, transposed: bool = False) -> Array: ...

    def inverse_diagonal(self) -> Array: ...


class KernelRidge:
    """(K + λS⁻¹)·w + T·β = y and Tᵀw = 0.

    With K + λS⁻¹ = LLᵀ and L⁻¹T = QR, the weights are w = P·y for P = L⁻ᵀ(I − QQᵀ)L⁻¹, and row i's
    leave-one-out residual is wᵢ/Pᵢᵢ.
    """

    def __init__(self, system: System, matrix: Blocks, tries_single: bool = False) -> None:
        """Single precision is for a fit that needs only three digits of its error."""
        self.system, self.tries_single = system, tries_single
        self.matrix = matrix
        self.resources = matrix.resources
        self._moved: Array | None = None

    @staticmethod
    def bytes_needed(n_rows: int) -> int:
        return 8 * n_rows**2

    def inverse(self, alpha: float) -> Callable[..., Solution]:
        noise = alpha / self.system.weights
        factor = self._factor(noise)
        if not factor.exists and alpha == 0:
            factor = self._factor(noise := np.full(len(noise), LIFT * len(noise) * self._size))
        if not factor.exists:
            raise ill_conditioned(alpha)
        return partial(self._fit, factor, noise)

    @cached_property
    def _size(self) -> float:
        """About the largest entry of K."""
        return float(np.abs(self.matrix.block(self.system.X[:1])).max())

    def _factor(self, noise: Array) -> Factorization:
        matrix = self.matrix
        grows = isinstance(matrix, SumMatrix) and matrix.grows
        if self.resources.device is not None and isinstance(matrix, SumMatrix) and not grows:
            from rbfit.compute.device import DeviceFactor

            if on_device := DeviceFactor.of(matrix.parts, noise, self.resources):
                return on_device
        if factor := self._single_factor(noise):
            return factor
        K = matrix.block(self.system.X)  # making K costs less than keeping a copy
        if grows:  # projecting out the trend leaves P as it is, and moves β linearly in w
            Q, R = np.linalg.qr(self.system.trend)
            self._moved = np.linalg.solve(R, dense.project_out(K.T, Q).T)
        return dense.Cholesky(K, noise, self.resources)

    def _single_factor(self, noise: Array) -> Factorization | None:
        """A factorization in single precision, or None where its rounding might matter."""
        matrix, pays = self.matrix, self.tries_single and len(noise) >= MIN_ROWS_IN_SINGLE
        if not (pays and isinstance(matrix, SumMatrix)) or matrix.grows:
            return None
        least = matrix.single_rounding() / MAX_ROUNDING
        if not noise.min() > least / 100:
            return None
        K = matrix.in_precision("single").block(self.system.X, np.float32)
        K += LEVEL
        factor = dense.Cholesky(K, noise, self.resources)
        return factor if factor.stands_above(least) else None

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        y = self.system.y
        solution = self.inverse(alpha)(y, leave_one_out)
        if alpha == 0:
            misses = np.abs(self._residuals(solution)).max(axis=0)
            allowed = MAX_MISS * np.ptp(y, axis=0) + 1e-10 * np.abs(y).max(axis=0)
            if not (misses <= allowed).all():
                raise ill_conditioned(alpha)
        return solution

    def _residuals(self, solution: Solution) -> Array:
        system = self.system
        assert isinstance(self.matrix, SumMatrix)
        fitted = self.matrix.apply(system.X, solution.weights) + system.trend @ solution.trend
        return system.y - fitted

    def _fit(
        self, factor: Factorization, noise: Array, targets: Array, leave_one_out: bool = False
    ) -> Solution:
        n_outputs = targets.shape[1]
        y, trend = np.hsplit(factor.divided(np.c_[targets, self.system.trend]), [n_outputs])
        Q, R = np.linalg.qr(trend)
        along_trend = Q.T @ y
        restored = factor.divided(np.c_[y - Q @ along_trend, Q], transposed=True)
        weights, directions = np.hsplit(restored, [n_outputs])
        coefficients = np.linalg.solve(R, along_trend)
        if self._moved is not None:
            coefficients -= self._moved @ weights
        if not leave_one_out:
            return Solution(weights, coefficients)

        diagonal = factor.inverse_diagonal()
        freedom = 1 - np.square(directions).sum(axis=1) / diagonal
        left_out = left_out_predictions(targets, weights / diagonal[:, None], freedom)
        return Solution(weights, coefficients, left_out, noise * diagonal * freedom)

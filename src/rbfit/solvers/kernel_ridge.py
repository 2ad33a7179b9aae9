"""Every row a prototype, with the kernel penalty: one Cholesky factorization."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.solvers.system import Solution, System, ill_conditioned, left_out_predictions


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

    def __init__(self, system: System, matrix: Blocks) -> None:
        self.system = system
        self.matrix = matrix
        self.resources = matrix.resources

    @staticmethod
    def bytes_needed(n_rows: int) -> int:
        return 8 * n_rows**2

    def inverse(self, alpha: float) -> Callable[..., Solution]:
        noise = alpha / self.system.weights
        factor: Factorization
        if self.resources.device is not None and isinstance(self.matrix, SumMatrix):
            from rbfit.compute.device import DeviceFactor

            factor = DeviceFactor(self.matrix.parts, noise, self.resources)
        else:  # making K costs less than keeping a copy
            factor = dense.Cholesky(self.matrix.block(self.system.X), noise, self.resources)
        if not factor.exists:
            raise ill_conditioned(alpha)
        return partial(self._fit, factor, noise)

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        return self.inverse(alpha)(self.system.y, leave_one_out)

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
        if not leave_one_out:
            return Solution(weights, coefficients)

        diagonal = factor.inverse_diagonal()
        freedom = 1 - np.square(directions).sum(axis=1) / diagonal
        left_out = left_out_predictions(targets, weights / diagonal[:, None], freedom)
        return Solution(weights, coefficients, left_out, noise * diagonal * freedom)

"""Every row a prototype, with the kernel penalty: one Cholesky factorization."""

import numpy as np
from scipy.linalg import blas

from rbfit.compute import dense
from rbfit.compute.cpu import KernelMatrix
from rbfit.solvers.system import Solution, System, ill_conditioned, left_out_predictions


class KernelRidge:
    """(K + λS⁻¹)·w + T·β = y and Tᵀw = 0.

    With K + λS⁻¹ = LLᵀ and L⁻¹T = QR, the weights are w = P·y for P = L⁻ᵀ(I − QQᵀ)L⁻¹, and row i's
    leave-one-out residual is wᵢ/Pᵢᵢ.
    """

    def __init__(self, system: System, matrix: KernelMatrix) -> None:
        self.system = system
        self.matrix = matrix
        self.resources = matrix.resources

    @staticmethod
    def bytes_needed(n_rows: int) -> int:
        return 8 * n_rows**2

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        system = self.system
        n_outputs = system.y.shape[1]
        noise = alpha / system.weights
        # K is symmetric, so this is K in LAPACK's order. Making it costs less than keeping a copy.
        factor = self.matrix.block(system.X).T
        np.einsum("ii->i", factor)[:] += noise
        if not dense.cholesky(factor, self.resources):
            raise ill_conditioned(alpha)

        whitened = blas.dtrsm(1.0, factor, np.c_[system.y, system.trend], lower=True)
        y, trend = np.hsplit(whitened, [n_outputs])
        Q, R = np.linalg.qr(trend)
        along_trend = Q.T @ y
        restored = blas.dtrsm(1.0, factor, np.c_[y - Q @ along_trend, Q], lower=True, trans_a=True)
        weights, directions = np.hsplit(restored, [n_outputs])
        coefficients = np.linalg.solve(R, along_trend)
        if not leave_one_out:
            return Solution(weights, coefficients)

        diagonal = dense.inverse_diagonal(factor, self.resources)
        freedom = 1 - np.square(directions).sum(axis=1) / diagonal
        left_out = left_out_predictions(system.y, weights / diagonal[:, None], freedom)
        return Solution(weights, coefficients, left_out)

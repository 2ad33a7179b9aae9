"""A Gaussian process with an unpenalized trend, given noisy values at some rows."""

import numpy as np
from scipy.linalg import solve_triangular

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.sums import SumMatrix
from rbfit.errors import IllConditioned
from rbfit.solvers.kernel_ridge import LIFT


class Conditioned:
    """The posterior given values at the matrix's prototypes, for a kernel amplitude of 1.

    With K + noise = LLᵀ and L⁻¹T = QR, the variance at x is k(x, x) − ‖v‖² + ‖R⁻ᵀt − Qᵀv‖², where
    v = L⁻¹k(x) and t is x's row of the trend's columns T.
    """

    def __init__(self, matrix: SumMatrix, noise: Array, trend: Array) -> None:
        self.matrix, self.shift = matrix, None
        self.prior = float(matrix.block(matrix.prototypes[:1])[0, 0])
        for lift in (0, *LIFT * len(noise) * np.logspace(0, 9, 4)):
            K = matrix.block(matrix.prototypes)
            size = np.abs(K[0]).max() or 1.0
            if matrix.grows:
                basis, R = np.linalg.qr(trend)
                self.shift = np.linalg.solve(R, dense.project_out(K.T, basis).T)
            self.factor = dense.Cholesky(K, noise + lift * size, matrix.resources)
            if self.factor.exists:
                break
        else:
            raise IllConditioned("The kernel is not positive definite, so it gives no deviation.")
        self.Q, self.R = np.linalg.qr(self.factor.divided(trend))

    def whitened(self, X: Array, trend: Array) -> tuple[Array, Array]:
        """v and R⁻ᵀt − Qᵀv, with a column for each row."""
        k = self.matrix.new_block(self.matrix.project(X))
        if self.shift is not None:
            k -= trend @ self.shift
        dense.solve_lower(self.factor.L, v := k.T)
        rest = solve_triangular(self.R, trend.T, "T") if len(self.R) else self.Q.T @ v
        return v, rest - self.Q.T @ v

    def variance(self, X: Array, trend: Array) -> Array:
        """(n,) the posterior variance of the function at these rows, without the noise."""

        def on_block(rows: slice) -> Array:
            v, rest = self.whitened(X[rows], trend[rows])
            return self.prior - np.square(v).sum(axis=0) + np.square(rest).sum(axis=0)

        blocks = self.matrix.resources.map(on_block, self.matrix.blocks_of(X))
        return np.maximum(np.concatenate(list(blocks)), 0)

    def amplitudes(self, y: Array) -> tuple[Array, float]:
        """Each target's maximum-likelihood amplitude, and the negative log marginal likelihood."""
        whitened = self.factor.divided(y)
        energies = np.square(whitened - self.Q @ (self.Q.T @ whitened)).sum(axis=0)
        freedom = max(len(y) - len(self.R), 1)
        log_determinant = np.log(np.abs(np.r_[np.diag(self.factor.L), np.diag(self.R)])).sum()
        return energies / freedom, log_determinant + freedom * np.log(energies + 1e-300).mean() / 2

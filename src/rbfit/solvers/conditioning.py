"""A Gaussian process with an unpenalized trend, given noisy values at some rows."""

import numpy as np
from scipy.linalg import solve_triangular

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.errors import IllConditioned
from rbfit.solvers.kernel_ridge import LIFT
from rbfit.solvers.projected import ProjectedSolve


class Conditioned:
    """The posterior given values at the operator's prototypes, for a kernel amplitude of 1.

    With K + noise = LLᵀ and L⁻¹T = QR, the variance at x is k(x, x) − ‖v‖² + ‖R⁻ᵀt − Qᵀv‖², where
    v = L⁻¹k(x) and t is x's row of the trend's columns T.
    """

    def __init__(self, operator: KernelOperator, noise: Array, trend: Array) -> None:
        self.operator, self.trend = operator, trend
        self.prior = float(operator.at(operator.prototypes[:1]).block()[0, 0])
        projected = trend if operator.grows else None
        for lift in (0, *LIFT * len(noise) * np.logspace(0, 9, 4)):
            K = operator.block()
            size = np.abs(K[0]).max() or 1.0
            self.factor = dense.Cholesky(K, noise + lift * size, operator.resources, projected)
            if self.factor.exists:
                break
        else:
            raise IllConditioned("The kernel is not positive definite, so it gives no deviation.")
        solve = ProjectedSolve(self.factor, np.empty((len(noise), 0)), trend)
        self.Q, self.R = solve.Q, solve.R

    def whitened(self, X: Array, trend: Array) -> tuple[Array, Array]:
        """v and R⁻ᵀt − Qᵀv, with a column for each row."""
        k = self.operator.at(X).block()
        if self.factor.shift is not None:
            k -= trend @ self.factor.shift
        dense.solve_lower(self.factor.L, v := k.T)
        rest = solve_triangular(self.R, trend.T, "T") if len(self.R) else self.Q.T @ v
        return v, rest - self.Q.T @ v

    def variance(self, X: Array, trend: Array) -> Array:
        """(n,) the posterior variance of the function at these rows, without the noise."""

        def on_block(rows: slice) -> Array:
            v, rest = self.whitened(X[rows], trend[rows])
            return self.prior - np.square(v).sum(axis=0) + np.square(rest).sum(axis=0)

        blocks = self.operator.resources.map(on_block, self.operator.at(X).row_blocks())
        return np.maximum(np.concatenate(list(blocks)), 0)

    def amplitudes(self, y: Array) -> tuple[Array, float]:
        """Each target's maximum-likelihood amplitude, and the negative log marginal likelihood."""
        solve = ProjectedSolve(self.factor, y, self.trend)
        energies, freedom = np.square(solve.whitened).sum(axis=0), max(solve.rank, 1)
        nll = (solve.log_determinant + freedom * np.log(energies + 1e-300).mean()) / 2
        return energies / freedom, nll

"""An approximation of K + λS⁻¹ that is quick to invert."""

import numpy as np
from scipy.linalg import cho_solve

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.sums import SumMatrix
from rbfit.solvers.cells import cells
from rbfit.solvers.system import ill_conditioned

JITTER = 1e-8  # of the diagonal, among the landmarks


class Preconditioner:
    """M = ΦΦᵀ + B. Nyström features Φ on random landmarks hold K's broad part, and B holds what
    they miss within each cell, with the noise.

    With B = LLᵀ and Ψ = L⁻¹Φ, Woodbury's identity gives M⁻¹ = L⁻ᵀ(I − Ψ(I + ΨᵀΨ)⁻¹Ψᵀ)L⁻¹.
    """

    def __init__(
        self, matrix: SumMatrix, alpha: float, weights: Array, size: int, seed: int
    ) -> None:
        """`size` is both the count of landmarks and the most rows in a cell."""
        self.resources = matrix.resources
        X, serial = matrix.prototypes, self.resources.serial
        nystrom = matrix.on(X[np.random.default_rng(seed).permutation(len(X))[:size]], serial)
        root = nystrom.block(nystrom.prototypes).T
        np.einsum("ii->i", root)[:] *= 1 + JITTER
        self._factorize(root, alpha)

        def prepare(rows: Array) -> tuple[Array, Array, Array, Array]:
            features = np.asfortranarray(nystrom.block(X[rows]))
            dense.solve_upper_from_right(features, root)
            factor = matrix.on(X[rows], serial).block(X[rows]).T
            dense.subtract_square(factor, features)
            np.einsum("ii->i", factor)[:] += alpha / weights[rows]
            self._factorize(factor, alpha)
            dense.solve_lower(factor, features)
            return rows, factor, features, features.T @ features

        self.cells = []
        self.core = np.eye(nystrom.size, order="F")
        narrowest = matrix.matrices[-1][1].project(X)
        for rows, factor, features, square in self.resources.map(prepare, cells(narrowest, size)):
            self.cells.append((rows, factor, features))
            self.core += square
        self._factorize(self.core, alpha)

    @staticmethod
    def bytes_needed(n_rows: int, size: int) -> int:
        return 16 * size * (n_rows + 4 * size)

    def _factorize(self, A: Array, alpha: float) -> None:
        if not dense.cholesky(A, self.resources.serial):
            raise ill_conditioned(alpha)

    def __call__(self, R: Array) -> Array:
        out = np.empty_like(R)

        def whiten(cell: tuple[Array, Array, Array]) -> Array:
            rows, factor, features = cell
            part = np.asfortranarray(R[rows])
            dense.solve_lower(factor, part)
            out[rows] = part
            return features.T @ part

        projected = sum(self.resources.map(whiten, self.cells))
        broad = cho_solve((self.core, True), projected, check_finite=False)

        def restore(cell: tuple[Array, Array, Array]) -> None:
            rows, factor, features = cell
            part = np.asfortranarray(out[rows] - features @ broad)
            dense.solve_lower(factor, part, transposed=True)
            out[rows] = part

        self.resources.run(restore, self.cells)
        return out

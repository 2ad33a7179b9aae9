"""One term whose centres and metric are moved to imitate given scores.

The weights are solved exactly at every step (variable projection), so only the geometry descends.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve
from scipy.optimize import Bounds, minimize

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.gradient import on_points
from rbfit.compute.matrix import KernelMatrix
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels import Fused
from rbfit.kernels.basis import Basis, inverse_widths
from rbfit.solvers.system import System

RIDGE = 1e-9  # of the rows' total weight: it only keeps the weights from cancelling
MAX_COLUMNS_TO_MIX = 64  # a full map has the square of this many parameters
ROWS_PER_TASK = 1000  # few enough for threads to share the Gram matrix


def imitate(matrix: KernelMatrix, transfer: System) -> tuple[Array, Array, Array]:
    """Weights and an intercept for these features, and the residuals that they leave."""
    Z, share = matrix.block(transfer.X), transfer.weights / transfer.weights.sum()
    mean, level, roots = share @ Z, share @ transfer.y, np.sqrt(share)[:, None]
    y = roots * (transfer.y - level)

    def gram(rows: slice) -> Array:
        block = Z[rows]  # centred and weighted in place
        block -= mean
        block *= roots[rows]
        return block.T @ block

    grams = matrix.resources.map(gram, row_slices(len(Z), ROWS_PER_TASK))
    normal = sum(grams, RIDGE * np.eye(matrix.size))
    dense.cholesky(normal.T, matrix.resources)
    weights = cho_solve((normal.T, True), Z.T @ y)
    return weights, level - mean @ weights, (Z @ weights - y) / roots


def error_of(basis: Basis, transfer: System, resources: Resources) -> float:
    residuals = imitate(kernel_matrix(basis, resources), transfer)[2]
    return float(np.average(np.square(residuals).sum(axis=1), weights=transfer.weights))


class Student:
    """An objective over a vector of each centre's shift, in widths, and a change of the metric."""

    def __init__(
        self, basis: Basis, transfer: System, resources: Resources, precision: str = "double"
    ) -> None:
        """`precision` is that of the gradient."""
        assert isinstance(basis.kernel, Fused)
        self.kernel, self.start = basis.kernel, basis
        self.transfer, self.resources, self.precision = transfer, resources, precision
        self.centres = basis.scaler(basis.prototypes)
        self.origin = self.centres.mean(axis=0)
        self.rows = basis.stretch(basis.scaler(transfer.X) - self.origin)
        n_columns = len(self.origin)
        lengths = inverse_widths(basis.metric)
        self.widths = np.divide(1, lengths, out=np.zeros(n_columns), where=lengths > 0)
        self.mixes = self.kernel.distance != "l1" and n_columns <= MAX_COLUMNS_TO_MIX
        # The map moves every centre, so it takes smaller steps.
        self.pace = 1 / np.sqrt(len(self.centres))

    def train(self, steps: int) -> Basis:
        scaler, n_columns = self.start.scaler, len(self.origin)
        free = np.full(n_columns**2 if self.mixes else n_columns, 5 / self.pace)
        low, high = (
            np.divide(
                end - self.centres, self.widths, np.zeros_like(self.centres), where=self.widths > 0
            )
            for end in scaler.reach()
        )
        vector = minimize(
            self,
            np.zeros(self.centres.size + len(free)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.r_[low.ravel(), -free], np.r_[high.ravel(), free]),
            options={"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-7, "gtol": 0},
        ).x
        centres, mapping = self._unpacked(vector)
        if self.mixes:
            metric = self.start.stretch(np.eye(n_columns)) @ mapping
        else:
            metric = self.start.metric * np.diag(mapping)
        return replace(self.start, prototypes=scaler.inverse(centres), metric=metric)

    def _unpacked(self, vector: Array) -> tuple[Array, Array]:
        shifts, rest = np.split(vector, [self.centres.size])
        centres = self.centres + self.widths * shifts.reshape(self.centres.shape)
        if self.mixes:
            mixing = rest.reshape(len(self.origin), -1)
            return centres, np.eye(len(mixing)) + self.pace * mixing
        return centres, np.diag(np.exp(self.pace * rest))

    def __call__(self, vector: Array) -> tuple[float, Array]:
        """The log of the penalized squared error, and its gradient."""
        centres, mapping = self._unpacked(vector)
        stretched = self.start.stretch(centres - self.origin)
        U, C = self.rows @ mapping, stretched @ mapping
        matrix: KernelMatrix = on_points(self.kernel, C, "double")
        matrix.resources = self.resources
        weights, _, residuals = imitate(matrix, replace(self.transfer, X=U))
        slopes = self.transfer.weights[:, None] / self.transfer.weights.sum() * residuals
        error = np.vdot(slopes, residuals) + RIDGE * np.square(weights).sum() + 1e-300
        slopes *= 2 / error

        sides = [(U, C, slopes, weights), (C, U, weights, slopes)]
        by_U, by_C = self.resources.map(lambda side: self._gradient(*side), sides)
        by_mapping = self.rows.T @ by_U + stretched.T @ by_C
        by_shifts = replace(self.start, metric=self.start.metric.T).stretch(by_C @ mapping.T)
        by_rest = by_mapping.ravel() if self.mixes else np.diag(by_mapping) * np.diag(mapping)
        return np.log(error), np.r_[(self.widths * by_shifts).ravel(), self.pace * by_rest]

    def _gradient(self, moving: Array, fixed: Array, left: Array, right: Array) -> Array:
        """The gradient of Σᵢⱼ ⟨leftᵢ, rightⱼ⟩·k(movingᵢ, fixedⱼ) by the moving points."""
        matrix = on_points(self.kernel, fixed, self.precision)
        return matrix.gradient(matrix.project(moving), left, right)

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
MOST_COLUMNS_TO_MIX = 64


def imitate(Z: Array, lesson: System, resources: Resources) -> tuple[Array, Array, Array]:
    """Weights and an intercept for the features Z, and the residuals that they leave."""
    share = lesson.weights / lesson.weights.sum()
    mean = share @ Z
    centred = Z - mean
    normal = dense.gram(centred, share, resources)
    np.einsum("ii->i", normal)[:] += RIDGE
    dense.cholesky(normal, resources)
    weights = cho_solve((normal, True), centred.T @ (share[:, None] * lesson.y))
    intercept = share @ lesson.y - mean @ weights
    return weights, intercept, Z @ weights + intercept - lesson.y


def error_of(basis: Basis, lesson: System, resources: Resources) -> float:
    residuals = imitate(kernel_matrix(basis, resources).block(lesson.X), lesson, resources)[2]
    return float(np.average(np.square(residuals).sum(axis=1), weights=lesson.weights))


class Student:
    """A vector holds each centre's shift, in widths, and then a map that follows the metric."""

    def __init__(self, basis: Basis, lesson: System, resources: Resources) -> None:
        assert isinstance(basis.kernel, Fused)
        self.kernel, self.start = basis.kernel, basis
        self.lesson, self.resources = lesson, resources
        self.centres = basis.scaler(basis.prototypes)
        self.origin = self.centres.mean(axis=0)
        self.rows = basis.stretch(basis.scaler(lesson.X) - self.origin)
        n_columns = len(self.origin)
        lengths = inverse_widths(basis.metric)
        self.widths = np.divide(1, lengths, out=np.zeros(n_columns), where=lengths > 0)
        self.mixes = self.kernel.distance != "l1" and n_columns <= MOST_COLUMNS_TO_MIX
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
        metric = self.start.metric
        if self.mixes or metric.ndim == 2:
            metric = self.start.stretch(np.eye(n_columns)) @ mapping
        else:
            metric = metric * np.diag(mapping)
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
        matrix: KernelMatrix = on_points(self.kernel, C, "double", sparse=False)
        matrix.resources = self.resources
        weights, _, residuals = imitate(matrix.block(U), self.lesson, self.resources)
        slopes = self.lesson.weights[:, None] / self.lesson.weights.sum() * residuals
        error = np.vdot(slopes, residuals) + RIDGE * np.square(weights).sum() + 1e-300
        slopes *= 2 / error

        def pulls(rows: slice) -> tuple[Array, Array]:
            on_rows = self._pull(U[rows], C, slopes[rows], weights)
            return on_rows, self._pull(C, U[rows], weights, slopes[rows])

        by_rows, by_centres = zip(*self.resources.map(pulls, row_slices(len(U), 2048)), strict=True)
        by_C = np.sum(by_centres, axis=0)
        by_mapping = self.rows.T @ np.concatenate(by_rows) + stretched.T @ by_C
        by_shifts = replace(self.start, metric=self.start.metric.T).stretch(by_C @ mapping.T)
        by_rest = by_mapping.ravel() if self.mixes else np.diag(by_mapping) * np.diag(mapping)
        return np.log(error), np.r_[(self.widths * by_shifts).ravel(), self.pace * by_rest]

    def _pull(self, moving: Array, fixed: Array, left: Array, right: Array) -> Array:
        """The gradient of Σᵢⱼ ⟨leftᵢ, rightⱼ⟩·k(movingᵢ, fixedⱼ) by the moving points."""
        matrix = on_points(self.kernel, fixed, "double", sparse=False)
        return matrix.pull_back(matrix.project(moving), np.dot(left, right.T))[1]

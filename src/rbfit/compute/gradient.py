"""The gradient of a weighted sum of kernel values by the rows."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from rbfit.arrays import Array
from rbfit.compute.cpu import MonomialMatrix, RadialMatrix
from rbfit.compute.fused import FusedMatrix
from rbfit.compute.matrix import BasisMatrix
from rbfit.compute.resources import Resources
from rbfit.kernels import Fused, Monomials, Radial
from rbfit.kernels.basis import Basis
from rbfit.kernels.radial import SCIPY_DISTANCES

PROFILE_STEP = 1e-5  # about the cube root of the rounding, as suits a central difference


def on_points(kernel: Fused, points: Array, precision: str) -> FusedMatrix:
    """The compiled kernel matrix on points that already lie in the space where σ is 1."""
    return FusedMatrix(kernel, Basis.on_points(kernel, points), Resources(), precision)


def by_rows(basis: Basis, weights: Array, X: Array, resources: Resources) -> Array:
    """(n, t, D): the gradient of Σⱼ wⱼ·k(x, cⱼ) at encoded rows."""
    kernel, slopes = basis.kernel, basis.scaler.slopes(X)[:, None]
    if isinstance(kernel, Monomials):
        return slopes * _of_monomials(basis, weights, X, resources)
    matrix: BasisMatrix
    if isinstance(kernel, Radial):
        matrix = RadialMatrix(kernel, basis, resources)
        of_rows = partial(_of_radial, kernel, matrix.centres, weights)
    elif isinstance(kernel, Fused):
        matrix = FusedMatrix(kernel, basis, resources, "double")
        of_rows = partial(_of_fused, matrix, weights)
    else:  # a box or a match is level
        return np.zeros((len(X), weights.shape[1], X.shape[1]))
    blocks = resources.map(lambda rows: of_rows(matrix.project(X[rows])), matrix.blocks_of(X))
    by_projected = np.concatenate(list(blocks))
    return slopes * (
        by_projected * basis.metric if basis.metric.ndim == 1 else by_projected @ basis.metric.T
    )


def _of_fused(matrix: FusedMatrix, weights: Array, U: Array) -> Array:
    ones = np.ones((len(U), 1))
    return np.stack([matrix.gradient(U, ones, w[:, None]) for w in weights.T], axis=1)


def _of_radial(kernel: Radial, centres: Array, weights: Array, U: Array) -> Array:
    """The user gives no derivative of the profile, so that alone is a central difference."""
    r = cdist(U, centres, SCIPY_DISTANCES[kernel.distance])
    step = np.minimum(PROFILE_STEP, r)
    slopes = (kernel(r + step) - kernel(r - step)) / np.where(r > 0, 2 * step, 1)
    columns = []
    for row_cells, centre_cells in zip(U.T, centres.T, strict=True):
        offsets = row_cells[:, None] - centre_cells
        if kernel.distance == "l2":
            directions = offsets / np.where(r > 0, r, 1)
        else:
            directions = np.sign(offsets) * (kernel.distance == "l1" or np.abs(offsets) == r)
        columns.append((slopes * directions) @ weights)
    return np.stack(columns, axis=2)


def _of_monomials(basis: Basis, weights: Array, X: Array, resources: Resources) -> Array:
    out = np.zeros((len(X), weights.shape[1], X.shape[1]))
    for column, powers in enumerate(basis.prototypes.T):
        if (has := powers > 0).any():
            lowered = basis.prototypes[has]
            lowered[:, column] -= 1
            matrix = MonomialMatrix(replace(basis, prototypes=lowered), resources)
            out[:, :, column] = matrix.apply(X, powers[has, None] * weights[has])
    return out

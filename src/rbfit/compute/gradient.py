"""How a kernel matrix answers to moving its rows."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import loops
from rbfit.compute.cpu import FusedMatrix
from rbfit.compute.resources import Resources
from rbfit.kernels import Decaying
from rbfit.kernels.basis import Basis
from rbfit.tables.scaling import Affine


def on_points(kernel: Decaying, points: Array, precision: str, sparse: bool = True) -> FusedMatrix:
    """For points that already lie in the space where σ is 1."""
    ones = np.ones(points.shape[1])
    basis = Basis(kernel, points, Affine(0 * ones, ones), ones)
    return FusedMatrix(kernel, basis, Resources(), precision, sparse)


def pull_back(kernel: Decaying, U: Array, G: Array, tied: bool = False) -> tuple[float, Array]:
    """Σᵢⱼ Gᵢⱼ·k(uᵢ, uⱼ) for a symmetric G, and its (n, d) gradient by U.

    It only steers descents, so it is in single precision.
    If equal cells of a column are `tied` to move together, one may be given the gradient of all.
    """
    matrix = on_points(kernel, U, "single", sparse=tied)
    total, gradient = matrix.pull_back(matrix.centres, G.T if G.flags.f_contiguous else G)
    if matrix.method == loops.SPARSE:  # moving a whole column changes nothing
        commonest = np.abs(matrix.centres).argmin(axis=0)
        gradient[commonest, np.arange(U.shape[1])] -= gradient.sum(axis=0)
    return total, 2 * gradient  # a row stands on both sides of K

"""A kernel with one width, on columns as they are."""

import numpy as np

from rbfit.kernels import KERNELS
from rbfit.kernels.basis import Basis
from rbfit.tables.scaling import Affine


def basis(kernel, C, sigma):
    unscaled = Affine(np.zeros(C.shape[1]), np.ones(C.shape[1]))
    return Basis(KERNELS.get(kernel, kernel), C, unscaled, np.full(C.shape[1], 1 / sigma))

"""Kernel matrices in NumPy and double precision, which wait for no compiler."""

import numpy as np
from scipy.spatial.distance import cdist

from rbfit.arrays import Array
from rbfit.compute import profiles
from rbfit.compute.matrix import BasisMatrix, KernelMatrix
from rbfit.compute.resources import Resources
from rbfit.kernels import Box, Fused, Matching, Radial
from rbfit.kernels.basis import Basis
from rbfit.kernels.polynomial import factors_of
from rbfit.kernels.radial import SCIPY_DISTANCES


class MonomialMatrix(KernelMatrix):
    def __init__(self, basis: Basis, resources: Resources) -> None:
        super().__init__(basis.prototypes, resources)
        self.scaler = basis.scaler
        self.factors = factors_of(basis.prototypes).T

    def project(self, X: Array) -> Array:
        return np.c_[self.scaler(X), np.ones(len(X))]

    def fill(self, projected: Array, out: Array) -> None:
        out[:] = projected[:, self.factors[0]]
        for columns in self.factors[1:]:
            out *= projected[:, columns]


class RadialMatrix(BasisMatrix):
    def __init__(self, kernel: Box | Radial, basis: Basis, resources: Resources) -> None:
        super().__init__(basis, resources)
        self.kernel = kernel

    def fill(self, projected: Array, out: Array) -> None:
        out[:] = self.kernel(cdist(projected, self.centres, SCIPY_DISTANCES[self.kernel.distance]))


class PlainMatrix(BasisMatrix):
    """A built-in kernel, for work that is done sooner than its loops are compiled."""

    def __init__(self, kernel: Fused, basis: Basis, resources: Resources) -> None:
        super().__init__(basis, resources)
        self.kernel, self.centres = kernel, np.ascontiguousarray(self.centres)

    def fill(self, projected: Array, out: Array) -> None:
        out[:] = profiles.values(self.kernel, profiles.sums(self.kernel, projected, self.centres))


class MatchingMatrix(BasisMatrix):
    def __init__(self, kernel: Matching, basis: Basis, resources: Resources) -> None:
        super().__init__(basis, resources)
        self.columns = np.ascontiguousarray(self.centres.T)
        self.values = np.exp(-kernel.rate * np.arange(len(self.columns) + 1))

    def fill(self, projected: Array, out: Array) -> None:
        counts = np.zeros(out.shape, np.min_scalar_type(len(self.columns)))
        for row_codes, centre_codes in zip(projected.T, self.columns, strict=True):
            counts += (row_codes[:, None] != centre_codes).view(np.uint8)
        out[:] = self.values[counts]

"""Weighted sums of kernel values."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cpu import KernelMatrix, kernel_matrix
from rbfit.compute.resources import Resources
from rbfit.kernels import Monomials
from rbfit.kernels.basis import Basis

# Laying out the prototypes costs more than predicting a row. Kept apart, it stays out of pickles.
_MATRICES: WeakKeyDictionary[Basis, KernelMatrix] = WeakKeyDictionary()


def prepared(basis: Basis, resources: Resources, precision: str) -> KernelMatrix:
    matrix = _MATRICES.get(basis)
    if matrix is None or matrix.resources != resources:
        # A copy of the basis, since a value that held its own key would never be freed.
        matrix = _MATRICES[basis] = kernel_matrix(replace(basis), resources, precision)
    return matrix


@dataclass(frozen=True, eq=False)
class Term:
    """Σⱼ wⱼ·k(x, cⱼ), on encoded rows."""

    basis: Basis
    weights: Array  # (m, t)
    precision: str
    sigma: float
    alpha: float

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or len(self.weights) != len(self.basis.prototypes):
            raise ValueError("a term needs one row of weights for each prototype")

    @property
    def n_prototypes(self) -> int:
        return 0 if isinstance(self.basis.kernel, Monomials) else len(self.weights)

    def __call__(self, X: Array, resources: Resources) -> Array:
        if not len(self.weights):  # a sparse penalty may keep nothing
            return np.zeros((len(X), self.weights.shape[1]))
        return prepared(self.basis, resources, self.precision).apply(X, self.weights)

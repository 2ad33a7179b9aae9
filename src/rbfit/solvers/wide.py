"""More features than rows, with the l2 penalty: kernel ridge on their inner products."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.matrix import KernelMatrix
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.system import Solution, System


class Wide:
    """Solves what LeastSquares does, in n³ operations a λ where that takes m³."""

    def __init__(self, system: System, matrix: KernelMatrix) -> None:
        self.resources = matrix.resources
        self.features = matrix.block(system.X)
        self.products = dense.gram(self.features.T, np.ones(matrix.size), self.resources)
        self.ridge = KernelRidge(system, self)

    def block(self, X: Array) -> Array:
        return self.products.T.copy()

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        found = self.ridge.solve(alpha, leave_one_out)
        return replace(found, weights=self.features.T @ found.weights)

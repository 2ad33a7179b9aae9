"""More features than rows, with the l2 penalty: kernel ridge on their inner products."""

from dataclasses import replace

import numpy as np

from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.solvers.kernel_ridge import ridge_solution
from rbfit.solvers.system import Solution, System, ill_conditioned


class Wide:
    """Solves what LeastSquares does, in n³ operations a λ where that takes m³."""

    def __init__(self, system: System, operator: KernelOperator) -> None:
        self.system, self.resources = system, operator.resources
        self.features = operator.at(system.X).block()
        self.products = dense.gram(self.features.T, np.ones(operator.size), self.resources)

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        system, noise = self.system, alpha / self.system.weights
        factor = dense.Cholesky(self.products.T.copy(), noise, self.resources)
        if not factor.exists:
            raise ill_conditioned(alpha)
        dual = ridge_solution(factor, noise, system.trend, system.y, leave_one_out)
        return replace(dual, weights=self.features.T @ dual.weights)

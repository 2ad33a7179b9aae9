"""Which solver a problem goes to."""

from functools import partial

import numpy as np

from rbfit.compute.sums import SumMatrix
from rbfit.solvers.descents import Descents
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.lasso import Lasso
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.matrix_free import MatrixFree
from rbfit.solvers.newton import Newton
from rbfit.solvers.perceptron import Perceptron
from rbfit.solvers.sketched import Sketched
from rbfit.solvers.spaces import Dual, Primal
from rbfit.solvers.subsets import Subsets
from rbfit.solvers.support_vectors import SupportVectors
from rbfit.solvers.system import Solver, System
from rbfit.solvers.wide import Wide
from rbfit.tuning.plan import Plan
from rbfit.tuning.problem import Problem

# An iteration may stop at a residual that is small beside the model's own error.
RESIDUAL_PER_ERROR = 0.1  # which adds at most 0.5% to it
RESIDUALS = (1e-5, 3e-2)
NEWTON_STEP_RESIDUAL = 1e-3

# Each for a trial, then for a final solve.
OBJECTIVE_TOLERANCES = (1e-5, 1e-10)
HINGE_TOLERANCES = (1e-3, 1e-8)
MARGIN_TOLERANCES = (1e-2, 1e-7)
MARGIN_STEPS_PER_ROW = (100, 10_000)
PERCEPTRON_PRODUCTS = (1e8, 4e9)


def solver(
    problem: Problem, matrix: SumMatrix, error: float, final: bool, leave_one_out: bool = False
) -> Solver:
    """`error` is the model's expected error over a constant's."""
    plan, system, method = problem.plan, problem.system, problem.plan.method
    if problem.every_row and method.has_dual:
        if method.is_ridge:
            tolerance = np.clip(0 if plan.alphas else RESIDUAL_PER_ERROR * error, *RESIDUALS)
            return _kernel_ridge(plan, matrix, tolerance, system)
        return _dual_solver(plan, system, matrix, final)
    if method.is_ridge:
        if plan.has_monomials and matrix.size > 2 * len(system):
            return Wide(system, matrix)
        if Sketched.pays(len(system), matrix.size) and not (leave_one_out or plan.has_monomials):
            return Sketched(system, matrix, method.penalty, plan.seed)
        return LeastSquares(system, matrix, method.penalty)
    if method.penalty == "l0":
        return Subsets(system, matrix, method.criterion, len(problem.rows.owner), problem.scatter())
    space = Primal(system, matrix, method.penalty)
    if method.loss == "perceptron":
        return Perceptron(space, PERCEPTRON_PRODUCTS[final], plan.seed)
    return _descents(Lasso(space) if method.penalty == "l1" else Newton(space), plan, final)


def _kernel_ridge(
    plan: Plan, matrix: SumMatrix, tolerance: float, system: System
) -> KernelRidge | MatrixFree:
    if len(system) <= plan.dense_rows:
        return KernelRidge(system, matrix)
    return MatrixFree(system, matrix, plan.cell_rows, tolerance, plan.precision, plan.seed)


def _dual_solver(plan: Plan, system: System, matrix: SumMatrix, final: bool) -> Solver:
    dense = len(system) <= plan.dense_rows
    if plan.method.loss == "hinge" and plan.trend != "linear":
        steps = MARGIN_STEPS_PER_ROW[final] * max(len(system), 1000)
        tolerance = MARGIN_TOLERANCES[final] if dense else 1e-3
        return SupportVectors(system, matrix, dense, tolerance, steps)
    ridge = partial(_kernel_ridge, plan, matrix, NEWTON_STEP_RESIDUAL)
    return _descents(Newton(Dual(system, matrix, ridge)), plan, final and dense)


def _descents(descent: Newton | Lasso, plan: Plan, exact: bool) -> Descents:
    loss = plan.method.loss
    tolerances = HINGE_TOLERANCES if loss == "hinge" else OBJECTIVE_TOLERANCES
    return Descents(descent, loss, tolerances[exact])

"""Which solver a problem goes to."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rbfit.compute.sums import SumMatrix
from rbfit.model.trend import TRENDS
from rbfit.planning.plan import Plan
from rbfit.solvers.descents import Descents
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.local import CellMethod, Local, Regions
from rbfit.solvers.matrix_free import MatrixFree
from rbfit.solvers.newton import Newton
from rbfit.solvers.nystrom import Nystrom, NystromDescent
from rbfit.solvers.spaces import Dual, Primal
from rbfit.solvers.subsets import Subsets
from rbfit.solvers.system import Solver, System
from rbfit.solvers.wide import Wide
from rbfit.training import all_rows
from rbfit.training.problem import Problem

if TYPE_CHECKING:
    from rbfit.solvers.lasso import Lasso

# An iteration may stop at a residual that is small beside the model's own error.
RESIDUAL_PER_ERROR = 0.1  # which adds at most 0.5% to it
RESIDUALS = (1e-5, 3e-2)
NEWTON_STEP_RESIDUAL = 1e-3
PASS_ERROR_PER_ERROR = 0.02  # which adds 0.02% to it
MOST_ROWS_SOLVED_EXACTLY = 100_000
EXACT_PASSES = 1e-7
REGION_PER_SAMPLE = 1.5  # in rows: a region needs fewer copies than the sample did
MOST_REGION_ROWS = 30_000  # a few seconds of work, so that many workers have some
FEWEST_SAMPLED = 50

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
    elsewhere = final and (plan.stream.is_elsewhere or plan.stream.cluster is not None)
    route = plan.route_at(len(system), final, leave_one_out)
    if route == "cells":
        return _local(problem, matrix, final)
    if route == "nystrom":
        rows = all_rows.all_rows(problem, final)
        tolerance = float(np.clip(PASS_ERROR_PER_ERROR * error, *RESIDUALS))
        if rows.count <= MOST_ROWS_SOLVED_EXACTLY:
            tolerance = EXACT_PASSES if elsewhere else RESIDUALS[0]
        kind = Nystrom if method.is_ridge else NystromDescent
        tries_single = plan.precision != "double"
        return kind(rows, matrix, method.loss, method.penalty, tolerance, plan.seed, tries_single)
    if problem.every_row and method.has_dual:
        if method.is_ridge:
            tolerance = np.clip(0 if plan.alphas else RESIDUAL_PER_ERROR * error, *RESIDUALS)
            is_trial = not (final or plan.alphas or plan.precision == "double")
            return _kernel_ridge(plan, matrix, tolerance, system, is_trial)
        return _dual_solver(plan, system, matrix, final)
    if method.is_ridge:
        if plan.has_monomials and matrix.size > 2 * len(system):
            return Wide(system, matrix)
        return LeastSquares(system, matrix, method.penalty)
    if method.penalty == "l0":
        return Subsets(system, matrix, method.criterion, len(problem.rows.owner), problem.scatter())
    space = Primal(system, matrix, method.penalty)
    # These solvers have compiled loops, and Numba is slow to import.
    from rbfit.solvers.lasso import Lasso
    from rbfit.solvers.perceptron import Perceptron

    if method.loss.solver == "perceptron":
        return Perceptron(space, PERCEPTRON_PRODUCTS[final], plan.seed)
    return _descents(Lasso(space) if method.penalty == "l1" else Newton(space), plan, final)


def _local(problem: Problem, matrix: SumMatrix, final: bool) -> Local:
    plan, regions = problem.plan, None
    if final and plan.stream.is_elsewhere:
        size = min(REGION_PER_SAMPLE * len(problem.system), MOST_REGION_ROWS)
        sampled = max(FEWEST_SAMPLED, int(size / plan.stream.growth))
        encoder, X = problem.encoder, problem.system.X
        sample = encoder.encode(problem.rows.table) if encoder.uses_targets else X
        regions = Regions(all_rows.all_rows(problem, final).pieces, sample, sampled)
    # A cell can hold out only whole inputs. Where they recur, their scatter has measured the noise.
    rechecks = final and plan.rechecks and plan.method.is_ridge and not problem.rows.is_replicated
    parts = matrix.on(matrix.prototypes[:1].copy(), plan.resources).parts
    in_cell = partial(_in_cell, plan.detached(plan.resources))
    method = CellMethod(parts, in_cell, plan.local_rows, plan.kept_share, plan.seed)
    cluster = plan.stream.cluster if final else None
    return Local(problem.system, method, rechecks, matrix.resources, cluster, regions)


def _in_cell(plan: Plan, system: System, matrix: SumMatrix) -> Solver:
    every_row = matrix.prototypes is system.X
    if plan.method.is_ridge:
        return KernelRidge(system, matrix) if every_row else LeastSquares(system, matrix, "kernel")
    if every_row:
        return _dual_solver(replace(plan, dense_rows=len(system)), system, matrix, final=False)
    return _descents(Newton(Primal(system, matrix, "kernel")), plan, exact=False)


def _kernel_ridge(
    plan: Plan, matrix: SumMatrix, tolerance: float, system: System, is_trial: bool = False
) -> KernelRidge | MatrixFree:
    if len(system) <= plan.dense_rows:
        return KernelRidge(system, matrix, is_trial and plan.resources.compiles)
    return MatrixFree(system, matrix, plan.cell_rows, tolerance, plan.precision, plan.seed)


def _dual_solver(plan: Plan, system: System, matrix: SumMatrix, final: bool) -> Solver:
    dense = len(system) <= plan.dense_rows
    if plan.method.loss.solver == "multipliers" and TRENDS[plan.trend] < 1:
        from rbfit.solvers.support_vectors import SupportVectors

        steps = MARGIN_STEPS_PER_ROW[final] * max(len(system), 1000)
        tolerance = MARGIN_TOLERANCES[final] if dense else 1e-3
        return SupportVectors(system, matrix, dense, tolerance, steps)
    ridge = partial(_kernel_ridge, plan, matrix, NEWTON_STEP_RESIDUAL)
    return _descents(Newton(Dual(system, matrix, ridge)), plan, final and dense)


def _descents(descent: "Newton | Lasso", plan: Plan, exact: bool) -> Descents:
    loss = plan.method.loss
    tolerances = HINGE_TOLERANCES if loss.solver == "multipliers" else OBJECTIVE_TOLERANCES
    return Descents(descent, loss, tolerances[exact])

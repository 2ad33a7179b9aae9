"""The whole way from a table to a model: plan, tune, solve."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import rankdata

from rbfit.arrays import Array
from rbfit.compute.cpu import kernel_matrix
from rbfit.compute.precision import rounding_bound
from rbfit.compute.resources import serial_blas
from rbfit.errors import warn
from rbfit.kernels.basis import Basis
from rbfit.model.fitted import Model, Term
from rbfit.solvers.sketched import Sketched
from rbfit.solvers.system import Solution, ill_conditioned
from rbfit.tables.encoder import Unused, leave_out_columns
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation
from rbfit.tables.table import Table
from rbfit.tuning.planner import make_plan
from rbfit.tuning.problem import Problem
from rbfit.tuning.progress import Progress
from rbfit.tuning.splits import make_splits
from rbfit.tuning.tuner import Tuned, Tuner
from rbfit.tuning.validation import Validation

FEWEST_PROTOTYPES_IN_SINGLE = 2001
# Bounds on a prediction's rounding error, as shares of the target's deviation.
SINGLE_TOLERANCE = 5e-4
NOISE_TOLERANCE = 1e-2


def fit_model(
    settings: Mapping[str, Any],
    table: Table,
    y: Array,
    weights: Array,
    groups: Array | None,
    labels: Array | None = None,
) -> tuple[Model, dict[str, Any]]:
    """The model and its `cv_results_`. With `labels`, y is (n, 1) positions among them."""
    progress = Progress(bool(settings["verbose"]))
    rows, unused = _usable_rows(table, y, weights)
    plan = make_plan(settings, len(rows), labels, grouped=groups is not None)
    splits = make_splits(plan.cv, rows, table.values, y, groups, plan.task.strata(rows), plan.seed)

    with serial_blas:
        tuner = Tuner(
            lambda size: Validation(rows, splits, size, plan, unused),
            plan.tuning_rows,
            plan.task.units(rows),
            progress,
        )
        method = "leave-one-out" if splits is None else f"{len(splits)} split(s)"
        progress(f"Tuning {plan.kernel.name} on {tuner.validation.size:,} rows by {method}")
        tuned = tuner.tune(plan)

        problem = Problem(rows, plan, unused)
        alpha = tuned.alpha
        if plan.alphas is None and plan.penalty == "l2":
            # More prototypes share the same function among smaller weights.
            alpha *= len(problem.prototypes) / len(tuner.validation.folds[0].problem.prototypes)
        progress(f"Fitting {len(rows):,} distinct rows with {len(problem.prototypes):,} prototypes")
        basis = problem.basis(tuned.sigma)
        solution = _solve(problem, basis, alpha)
        precision = _precision(problem, basis, solution, alpha)
        model = Model(
            problem.encoder,
            (Term(problem.scaler, basis, solution.weights, precision, tuned.sigma, alpha),),
            problem.trend_columns.trend(solution.trend),
            plan.task.link(problem.target, tuned.validated),
        )
    return model, _cv_results(tuned)


def _usable_rows(table: Table, y: Array, weights: Array) -> tuple[Rows, dict[int, Unused]]:
    rows = Rows.merge(table, y, weights)
    unused = leave_out_columns(rows.table)
    if unused:  # rows that differed only in an ID are copies
        blanked = table.values.copy()
        blanked[:, list(unused)] = np.nan
        rows = Rows.merge(replace(table, values=blanked), y, weights)
    return rows, unused


def _solve(problem: Problem, basis: Basis, alpha: float) -> Solution:
    plan = problem.plan
    if Sketched.pays(len(problem.system), len(basis.prototypes)):
        matrix = kernel_matrix(basis, plan.resources)
        return Sketched(problem.system, matrix, plan.penalty, plan.seed).solve(alpha)
    return problem.solver(basis).solve(alpha)


def _precision(problem: Problem, basis: Basis, solution: Solution, alpha: float) -> str:
    mean, deviation = mean_and_deviation(problem.system.y, problem.system.weights)
    size = np.where(deviation > 1e-9 * np.abs(mean), deviation, np.maximum(np.abs(mean), 1e-300))

    def bound(precision: str) -> float:
        return float(np.max(rounding_bound(basis, solution.weights, precision) / size))

    if not bound("double") <= NOISE_TOLERANCE:
        raise ill_conditioned(alpha)
    asked = problem.plan.precision
    if asked == "single" and bound("single") > NOISE_TOLERANCE:
        warn(
            f"In single precision, rounding may move a prediction by {bound('single'):.0e} of the "
            "target's deviation. Use precision='auto', or raise alpha."
        )
    large = len(basis.prototypes) >= FEWEST_PROTOTYPES_IN_SINGLE
    return asked or ("single" if large and bound("single") <= SINGLE_TOLERANCE else "double")


def _cv_results(tuned: Tuned) -> dict[str, Any]:
    sigmas, alphas = np.array(list(tuned.trials)).T
    errors = np.array(list(tuned.trials.values()))
    return {
        "params": [{"sigma": sigma, "alpha": alpha} for sigma, alpha in tuned.trials],
        "param_sigma": sigmas,
        "param_alpha": alphas,
        "mean_test_score": -errors,
        "rank_test_score": rankdata(errors, "min").astype(np.int32),
    }

"""Intervals, sets and novelty, from predictions for rows that nothing was learned on."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cpu import kernel_matrix
from rbfit.kernels import KERNELS
from rbfit.kernels.basis import Basis
from rbfit.model.classes import Classes
from rbfit.model.terms import Term
from rbfit.model.uncertainty import Conformal, Novelty, Spread
from rbfit.prototypes import random_rows
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.system import System
from rbfit.tables.rows import Rows
from rbfit.tables.scaling import softened, standard
from rbfit.tables.statistics import quantiles
from rbfit.tuning.problem import Problem
from rbfit.tuning.tasks import Validated

SPREAD_PROTOTYPES = 128
SPREAD_ALPHAS = (1.0, 10.0, 100.0)
LEAST_ROOT_SHARE = 0.3  # of the mean root
NOVELTY_ROWS = 500


def conformal(misses: Array, rows: Rows) -> Conformal:
    levels = np.arange(1, len(rows) + 1) / len(rows)
    return Conformal(np.column_stack([quantiles(miss, rows.weight, levels) for miss in misses.T]))


def calibrate_sets(link: Classes, validated: Validated) -> Conformal:
    probabilities = link.probabilities(validated.by_observation)
    return conformal(1 - np.take_along_axis(probabilities, validated.rows.y, 1), validated.rows)


def calibrate_intervals(
    problem: Problem, lead: Basis, validated: Validated
) -> tuple[Conformal, Spread]:
    """Errors are measured in units of a small model of their size, which leaves each row out."""
    rows, target, plan = validated.rows, problem.target, problem.plan
    scores = (validated.predicted - target.centre) / target.unit
    errors = np.abs(plan.task.truth(rows) - validated.by_observation) / target.unit
    weights = rows.total_weight / rows.total_weight.mean()
    roots = rows.mean(np.sqrt(errors))
    mean = np.average(roots, axis=0, weights=weights)

    encoded = problem.system.X[problem.rows.rows_of(rows)]
    X = np.c_[encoded, scores]
    basis = _spread_basis(problem, lead, X, weights)
    system = System(X, roots - mean, weights, np.zeros((len(X), 0)))
    solver = LeastSquares(system, kernel_matrix(basis, plan.resources), "kernel")
    fits = [(solver.solve(alpha, leave_one_out=True), alpha) for alpha in SPREAD_ALPHAS]
    best, alpha = min(fits, key=lambda fit: np.sum(weights @ np.square(fit[0].left_out - system.y)))
    term = Term(basis, best.weights, "double", 1.0, alpha)
    spread = Spread(term, mean, np.maximum(LEAST_ROOT_SHARE * mean, 1e-150))
    return conformal(errors / spread.from_roots(mean + best.left_out)[rows.owner], rows), spread


def _spread_basis(problem: Problem, lead: Basis, X: Array, weights: Array) -> Basis:
    """Half of the distance is in the prediction, and half in the columns that the model heeds."""
    n_inputs = len(problem.encoder.sources)
    n_scores = X.shape[1] - n_inputs
    scaler = softened(0.7)(X, weights, np.r_[problem.encoder.is_number, np.ones(n_scores, bool)])
    lengths = np.linalg.norm(lead.metric.reshape(n_inputs, -1), axis=1)
    heed = lengths * lead.scaler(X[:, :n_inputs]).std(axis=0)
    metric = np.r_[heed / (heed.sum() or 1), np.full(n_scores, 1 / n_scores)] / 2
    prototypes = random_rows(X, SPREAD_PROTOTYPES, problem.plan.seed)
    return Basis(KERNELS["laplace"], prototypes, scaler, metric)


def calibrate_novelty(problem: Problem) -> Novelty:
    """In standardized columns: a learned map is level where a row is most unusual."""
    system, plan = problem.system, problem.plan
    scaler = standard(system.X, system.weights, problem.encoder.is_number)
    n_columns = system.X.shape[1]
    metric = np.full(n_columns, 0.1 / np.sqrt(n_columns))
    basis = Basis(KERNELS["exponential"], problem.prototypes, scaler, metric)

    def nearest_other(K: Array) -> Array:
        return np.where(K < 1 - 1e-12, K, 0).max(axis=1)

    sample = random_rows(system.X, NOVELTY_ROWS, plan.seed + 1)
    return Novelty(
        basis, np.sort(kernel_matrix(basis, plan.resources).reduce(sample, nearest_other))
    )

"""A member's final weights, on all rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.cluster import Cluster
from rbfit.compute.distances import MOST_COLUMNS_WITHOUT_BLAS
from rbfit.compute.matrix import Parts
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.errors import IllConditioned, warn
from rbfit.model.terms import Origin, Term
from rbfit.planning.method import Method
from rbfit.planning.scoring import Judge
from rbfit.planning.sizing import MOST_TUNING_ROWS
from rbfit.planning.tasks import OutOfFold
from rbfit.solvers import recheck
from rbfit.solvers.matrix_free import MatrixFree
from rbfit.solvers.nystrom import Nystrom
from rbfit.solvers.system import Solution, Solver, ill_conditioned
from rbfit.tables.statistics import mean_and_deviation
from rbfit.training import all_rows, economies, routes
from rbfit.training.problem import Problem
from rbfit.training.tuner import Chosen, TunedMember

FEWEST_PROTOTYPES_IN_SINGLE = (2001, 1000)  # by whether the rows are wide
# Bounds on a prediction's rounding error, as shares of the target's deviation.
SINGLE_TOLERANCE = 5e-4
NOISE_TOLERANCE = 1e-2
ROUNDING_PER_ERROR = 0.05
MOST_RAISES = 8
NARROWING = 1.4
MOST_HELD_OUT_SHARE = 0.1
FEWEST_HELD_OUT_GROUPS = 10
FEWEST_GROUPS_TO_CALIBRATE = 500
RECHECK_STEP = 10.0


def solve(
    problem: Problem,
    tuned: Chosen,
    number: int,
    share: float,
    scale: float,
    start: Array | None = None,
) -> tuple[list[Term], Array, OutOfFold | None]:
    """The member's terms and trend coefficients, times its share of the blend and its scale there;
    and its held-out predictions at full size, if λ was checked again there.

    An iteration may `start` from weights on the same prototypes."""
    plan, learned = problem.plan, tuned.learned
    alpha, validated = tuned.alpha, None
    if plan.alphas is None and plan.method.penalty == "l2" and not plan.has_monomials:
        # More prototypes share the same function among smaller weights.
        alpha *= len(problem.prototypes) / tuned.n_prototypes
    matrix = problem.matrix(learned, tuned.sigma)
    if isinstance(tuned, TunedMember) and tuned.start and plan.route != "nystrom":
        start = tuned.start.of(problem)
    solver = _solver(problem, matrix, tuned.relative_error, start)
    if isinstance(solver, Nystrom) and plan.rechecks and isinstance(tuned, TunedMember):
        alpha, validated = _rechecked(problem, solver, tuned.validated, alpha)
    # More rows than were validated may be too many for so small a λ, or with λ = 0 so large a σ.
    sigma, narrows = tuned.sigma, alpha == 0 and not plan.sigmas
    for raises_left in reversed(range(1 if plan.alphas and not narrows else MOST_RAISES)):
        try:
            solution = solver.solve(alpha)
            precision = _precision(problem, matrix, solution, alpha)
            if solution.unconverged is None or not raises_left:
                break
        except IllConditioned:
            if not raises_left:
                raise
        alpha *= 10
        if narrows:
            matrix = problem.matrix(learned, sigma := sigma / NARROWING)
            solver = _solver(problem, matrix, tuned.relative_error, None)
    if solution.unconverged is not None:
        warn(_shortfall(plan.method, solution.unconverged))

    weights, gate = solution.weights, solution.gate
    prototypes = matrix.prototypes if solution.prototypes is None else solution.prototypes
    if gate is None and not plan.method.is_ridge and not (kept := weights.any(axis=1)).all():
        weights, prototypes = weights[kept], prototypes[kept]
    stretch, factor = sigma / learned.components[-1].sigma, share * scale
    terms = [
        Term(
            replace(basis, prototypes=prototypes),
            factor * amplitude * weights,
            precision,
            **plan.named((stretch * component.sigma, solution.alpha or alpha)),
            origin=Origin(number, share, amplitude, scale),
            gate=gate and replace(gate, levels=gate.levels * factor / len(matrix.parts)),
        )
        for component, (amplitude, basis) in zip(learned.components, matrix.parts, strict=True)
    ]
    if alpha and gate is None and plan.precision is None and _is_large(weights, matrix):
        terms = _economical(terms, problem, tuned.relative_error)
    return terms, factor * solution.trend, validated


def _solver(problem: Problem, matrix: SumMatrix, error: float, start: Array | None) -> Solver:
    """Cells and passes are shared among a cluster's workers. Any other solve goes to one."""
    plan, route = problem.plan, problem.plan.route_at(len(problem.system), final=True)
    if plan.stream.cluster is not None and route in ("dense", "iterative"):
        portable = partial(_solved, problem.detached(plan.resources), matrix.parts, error, start)
        return _OnWorker(plan.stream.cluster, portable, plan.resources)
    solver = routes.solver(problem, matrix, error, final=True)
    if isinstance(solver, Nystrom) and start is not None and plan.method.is_ridge:
        solver.start_from(start)
    return replace(solver, start=start) if isinstance(solver, MatrixFree) else solver


@dataclass(frozen=True)
class _OnWorker:
    cluster: Cluster
    solved: Callable[[float, Resources], Solution]
    resources: Resources

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        return self.cluster.map("solve", self.solved, [alpha], 1, self.resources)[0]


def _solved(
    problem: Problem,
    parts: Parts,
    error: float,
    start: Array | None,
    alpha: float,
    resources: Resources,
) -> Solution:
    matrix = SumMatrix(parts, resources)
    return _solver(problem.detached(resources), matrix, error, start).solve(alpha)


def _rechecked(
    problem: Problem, solver: Nystrom, validated: OutOfFold, alpha: float
) -> tuple[float, OutOfFold | None]:
    """Held-out rows or groups are left out of each pass, so they judge a fit to all the others."""
    everything, plan, groups = solver.rows, problem.plan, None
    if problem.rows.group is None:
        rows = validated.rows.sample(int(MOST_HELD_OUT_SHARE * everything.count), plan.seed)
        if len(rows) < len(validated.rows) / 2:
            return alpha, None
    elif len(groups := _some_groups(problem)) < FEWEST_HELD_OUT_GROUPS:
        return alpha, None
    else:
        rows = problem.rows.observations(np.isin(problem.rows.group, groups))
        rows = rows.sample_units(MOST_TUNING_ROWS, plan.seed).by_unit()
    held, judge = all_rows.held_out(problem, rows), Judge(plan.task, plan.scorer)
    least, tried = judge.least(rows), dict[float, OutOfFold]()

    def error_at(value: float) -> float:
        solution = solver.solve(value)
        _precision(problem, solver.matrix, solution, value)
        scores = problem.scores(solver.matrix, solution, held.X)
        tried[value] = OutOfFold(rows, problem.target.transformed(scores))
        return np.inf if solution.unconverged else judge.error(tried[value]) - least

    solver.rows = replace(
        everything, excluded=held if groups is None else None, excluded_groups=groups
    )
    alpha = recheck.walk(error_at, alpha, RECHECK_STEP)
    solver.include_every_row()
    calibrates = groups is None or len(groups) >= FEWEST_GROUPS_TO_CALIBRATE
    return alpha, tried.get(alpha) if calibrates else None


def _some_groups(problem: Problem) -> Array:
    """A random share of them. None where inputs recur, since a merged row is then in several."""
    rows = problem.rows
    assert rows.group is not None
    groups = np.random.default_rng(problem.plan.seed).permutation(np.unique(rows.group))
    return groups[: 0 if rows.is_replicated else int(MOST_HELD_OUT_SHARE * len(groups))]


def _shortfall(method: Method, measure: float) -> str:
    if method.loss.solver == "perceptron":
        return (
            f"The perceptron stopped without separating the classes, and kept its best weights. "
            f"They mistake {measure:.1%} of the rows. For classes that overlap, use loss='hinge'."
        )
    what = "a relative residual" if method.is_ridge else "an optimality gap"
    return f"The solver stopped at {what} of {measure:.1e}. Raise alpha."


def _precision(problem: Problem, matrix: SumMatrix, solution: Solution, alpha: float) -> str:
    size = _target_size(problem)
    weights = solution.weights
    if solution.gate is not None and solution.prototypes is not None:  # the cell that is worst off
        cell = np.searchsorted(solution.gate.starts, np.abs(weights).max(axis=1).argmax(), "right")
        own = solution.gate.prototypes(int(cell) - 1)
        matrix, weights = matrix.on(solution.prototypes[own], matrix.resources), weights[own]
    single = float(np.max(matrix.rounding_bound(weights, "single") / size))
    if not single * np.finfo(np.float64).eps / np.finfo(np.float32).eps <= NOISE_TOLERANCE:
        raise ill_conditioned(alpha)
    asked = problem.plan.precision
    if asked == "single" and single > NOISE_TOLERANCE:
        warn(
            f"In single precision, rounding may move a prediction by {single:.0e} of the "
            "target's deviation. Use precision='auto', or raise alpha."
        )
    return asked or (
        "single" if _is_large(weights, matrix) and single <= SINGLE_TOLERANCE else "double"
    )


def _is_large(weights: Array, matrix: SumMatrix) -> bool:
    is_wide = matrix.prototypes.shape[1] > MOST_COLUMNS_WITHOUT_BLAS
    return bool(np.count_nonzero(weights.any(axis=1)) >= FEWEST_PROTOTYPES_IN_SINGLE[is_wide])


def _target_size(problem: Problem) -> Array:
    mean, deviation = mean_and_deviation(problem.system.y, problem.system.weights)
    return np.where(deviation > 1e-9 * np.abs(mean), deviation, np.maximum(np.abs(mean), 1e-300))


def _economical(terms: list[Term], problem: Problem, relative_error: float) -> list[Term]:
    """The last term is the narrowest, and keeps every prototype."""
    size, resources = (
        _target_size(problem),
        replace(problem.plan.resources, device=None, compiles=True),
    )
    origin = terms[0].origin
    error = origin.share * origin.scale * relative_error * float(size.mean())
    if error and problem.plan.method.is_ridge:
        terms = [*(economies.thinned(term, error, resources) for term in terms[:-1]), terms[-1]]
    tolerance = min(SINGLE_TOLERANCE, ROUNDING_PER_ERROR * relative_error) * size
    return [
        economies.in_single(term, tolerance, resources) if term.precision == "double" else term
        for term in terms
    ]

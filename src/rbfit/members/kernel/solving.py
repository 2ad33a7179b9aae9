"""A kernel's final weights, on all rows."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.matrix import Parts
from rbfit.compute.operator import KernelOperator
from rbfit.compute.precision import ALLOWED_ROUNDING, single_suffices
from rbfit.compute.resources import Resources
from rbfit.config import Method
from rbfit.errors import IllConditioned, warn
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.members.kernel import economies, routes
from rbfit.members.kernel.monotone import beside_splines
from rbfit.members.kernel.tuner import WarmKernel
from rbfit.members.member import Solved
from rbfit.model.learned_kernel import LearnedKernel
from rbfit.model.terms import KernelTerm
from rbfit.planning.problem import Problem
from rbfit.planning.scoring import Judge
from rbfit.planning.sizing import MAX_TUNING_ROWS
from rbfit.solvers import recheck
from rbfit.solvers.matrix_free import MatrixFree
from rbfit.solvers.nystrom import Nystrom
from rbfit.solvers.system import Solution, ill_conditioned
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation

MIN_PROTOTYPES_IN_SINGLE = (2001, 1000)  # by whether the rows are wide
MAX_NARROW_COLUMNS = 32
NOISE_TOLERANCE = 1e-2  # the most that a prediction may round by, over the target's deviation
ROUNDING_PER_ERROR = 0.05  # and in single precision, over the model's error
MAX_RAISES = 8  # each is a solve at full size
NARROWING = 1.4  # of σ at each raise, where λ must stay 0
MAX_HELD_OUT_SHARE = 0.1  # so that the fit which is judged is nearly the final one
MIN_HELD_OUT_GROUPS = 10  # fewer cannot rank two values of λ
MIN_GROUPS_TO_CALIBRATE = 500  # with fewer, the folds' errors are the better sample
RECHECK_STEP = 10.0  # long, since each step takes several passes over all rows


def solve(learned: LearnedKernel, problem: Problem, weight: float) -> Solved:
    problem = beside_splines(problem, problem.plan.resources).with_prototypes(learned.n_prototypes)
    plan, config = problem.plan, problem.plan.config
    warm = learned if isinstance(learned, WarmKernel) else WarmKernel(**vars(learned))
    alpha, start, judged, validated = warm.alpha, warm.start, warm.judged, None
    rechecks = judged is not None and config.rechecks
    operator, shared = routes.operator_of(problem, learned, plan.resources), None
    # Local experts and Nyström's sums are shared among the workers. Any other solve goes to one.
    if plan.route_at(len(problem.system), final=True) in ("local", "nystrom"):
        shared = routes.solver(
            problem, operator, learned.error, True, rechecks=rechecks and not warm.holds_alpha
        )

    def solved() -> Solution:
        if shared is not None:
            return shared.solve(alpha)
        work = partial(_final_solution, problem, operator.parts, learned.error, start)
        return plan.stream.executor.map(work, [alpha], plan.resources)[0]

    if isinstance(shared, Nystrom) and judged is not None and rechecks:
        alpha, validated = _rechecked(problem, shared, judged, alpha, warm.holds_alpha)
    elif isinstance(shared, Nystrom) and start is not None and plan.method.is_ridge:
        shared.start_from(start)
    # More rows than were validated may be too many for so small a λ, or with λ = 0 so large a σ.
    narrows = alpha == 0 and not config.sigmas
    for raises_left in reversed(range(1 if config.alphas and not narrows else MAX_RAISES)):
        try:
            precision = _precision(problem, operator, solution := solved(), alpha)
            if solution.unconverged is None or not raises_left:
                break
        except IllConditioned:
            if not raises_left:
                raise
        alpha *= 10
        if narrows:
            learned, start = learned.at(learned.sigma / NARROWING), None
            operator = routes.operator_of(problem, learned, plan.resources)
            shared = shared and routes.solver(problem, operator, learned.error, True)
    if solution.unconverged is not None:
        warn(_shortfall(plan.method, solution.unconverged))

    alpha = solution.alpha or alpha
    held = learned.kernel, learned.components, learned.sigma, alpha, learned.error
    learned = LearnedKernel(*held, n_prototypes=learned.n_prototypes)
    terms = _terms(learned, operator, solution, problem, weight, precision)
    trend = problem.trend_columns.trend(weight * solution.trend)
    base = [problem.base.term.times(weight)] if problem.base else []
    return Solved([*terms, *base, trend], learned, validated)


def _final_solution(
    problem: Problem,
    parts: Parts,
    error: float,
    start: Array | None,
    alpha: float,
    resources: Resources,
) -> Solution:
    solver = routes.solver(problem, KernelOperator(parts, resources), error, final=True)
    return (replace(solver, start=start) if isinstance(solver, MatrixFree) else solver).solve(alpha)


def _terms(
    learned: LearnedKernel,
    operator: KernelOperator,
    solution: Solution,
    problem: Problem,
    weight: float,
    precision: str,
) -> list[KernelTerm]:
    plan, weights, gate = problem.plan, solution.weights, solution.gate
    prototypes = operator.prototypes if solution.prototypes is None else solution.prototypes
    if gate is None and not plan.method.is_ridge and not (kept := weights.any(axis=1)).all():
        weights, prototypes = weights[kept], prototypes[kept]
    gate = gate and replace(gate, levels=gate.levels * weight / len(operator.parts))
    terms = [
        KernelTerm(
            replace(basis, prototypes=prototypes),
            weight * amplitude * weights,
            precision,
            **routes.named(plan, component.sigma, learned.alpha),
            gate=gate,
        )
        for component, (amplitude, basis) in zip(learned.components, operator.parts, strict=True)
    ]
    # Users take differences of a regression's predictions, but hardly of probabilities.
    classifies = plan.is_default and plan.likelihood.classifies
    pays = classifies and plan.resources.compiles
    pays |= bool(learned.n_prototypes) or _is_large(weights, operator)
    if learned.alpha and not (gate or plan.config.precision or problem.base) and pays:
        return _economical(terms, problem, learned.error, weight)
    return terms


def _rechecked(
    problem: Problem, solver: Nystrom, judged: Rows, alpha: float, holds_alpha: bool
) -> tuple[float, OutOfFold | None]:
    """Held-out rows or groups are left out of each pass, so they judge a fit to all the others."""
    everything, plan, groups = solver.rows, problem.plan, None
    if problem.rows.group is None:
        rows = judged.sample(int(MAX_HELD_OUT_SHARE * everything.count), plan.seed)
        if len(rows) < len(judged) / 2:
            return alpha, None
    elif len(groups := _some_groups(problem)) < MIN_HELD_OUT_GROUPS:
        return alpha, None
    else:
        rows = problem.rows.observations(np.isin(problem.rows.group, groups))
        rows = rows.sample_units(MAX_TUNING_ROWS, plan.seed).by_unit()
    held, judge = problem.part(rows), Judge(plan)
    least, tried = judge.least(rows), dict[float, OutOfFold]()

    def error_at(value: float) -> float:
        solution = solver.solve(value)
        _precision(problem, solver.operator, solution, value)
        scores = routes.scores(problem, solver.operator, solution, held.X)
        tried[value] = OutOfFold(rows, problem.target.transformed(scores))
        return np.inf if solution.unconverged else judge.error(tried[value]) - least

    solver.rows = replace(
        everything, excluded=held if groups is None else None, excluded_groups=groups
    )
    if holds_alpha:
        with suppress(IllConditioned):  # which the final solve meets by raising λ
            error_at(alpha)
    else:
        alpha = recheck.walk(error_at, alpha, RECHECK_STEP)
    solver.include_every_row()
    calibrates = groups is None or len(groups) >= MIN_GROUPS_TO_CALIBRATE
    return alpha, tried.get(alpha) if calibrates else None


def _some_groups(problem: Problem) -> Array:
    """A random share of them. None where inputs recur, since a merged row is then in several."""
    rows = problem.rows
    assert rows.group is not None
    groups = np.random.default_rng(problem.plan.seed).permutation(np.unique(rows.group))
    return groups[: 0 if rows.is_replicated else int(MAX_HELD_OUT_SHARE * len(groups))]


def _shortfall(method: Method, measure: float) -> str:
    if method.loss.solver == "perceptron":
        return (
            f"The perceptron stopped without separating the classes, and kept its best weights. "
            f"They mistake {measure:.1%} of the rows. For classes that overlap, use loss='hinge'."
        )
    what = "a relative residual" if method.is_ridge else "an optimality gap"
    return f"The solver stopped at {what} of {measure:.1e}. Raise alpha."


def _precision(problem: Problem, operator: KernelOperator, solution: Solution, alpha: float) -> str:
    size = _target_size(problem)
    weights = solution.weights
    if solution.gate is not None and solution.prototypes is not None:
        # Local experts are judged by the one with the largest weight.
        expert = np.searchsorted(
            solution.gate.starts, np.abs(weights).max(axis=1).argmax(), "right"
        )
        span = solution.gate.prototypes(int(expert) - 1)
        operator, weights = operator.on(solution.prototypes[span]), weights[span]
    single = float(np.max(operator.rounding_bound(weights) / size))
    if not single * np.finfo(np.float64).eps / np.finfo(np.float32).eps <= NOISE_TOLERANCE:
        raise ill_conditioned(alpha)
    # Rounding may differ from row to row, which would be a step against a constraint.
    asked = "double" if problem.base else problem.plan.config.precision
    if asked == "single" and single > NOISE_TOLERANCE:
        warn(
            f"In single precision, rounding may move a prediction by {single:.0e} of the "
            "target's deviation. Use precision='auto', or raise alpha."
        )
    pays = _is_large(weights, operator) and single_suffices("prediction", single, 1)
    return asked or ("single" if pays else "double")


def _is_large(weights: Array, operator: KernelOperator) -> bool:
    is_wide = operator.prototypes.shape[1] > MAX_NARROW_COLUMNS
    return bool(np.count_nonzero(weights.any(axis=1)) >= MIN_PROTOTYPES_IN_SINGLE[is_wide])


def _target_size(problem: Problem) -> Array:
    mean, deviation = mean_and_deviation(problem.system.y, problem.system.weights)
    return np.where(deviation > 1e-9 * np.abs(mean), deviation, np.maximum(np.abs(mean), 1e-300))


def _economical(
    terms: list[KernelTerm], problem: Problem, relative_error: float, weight: float
) -> list[KernelTerm]:
    """The last term is the narrowest, and keeps every prototype."""
    resources = replace(problem.plan.resources, device=None, compiles=True)
    size = _target_size(problem)
    error = weight * relative_error * float(size.mean())
    if error and problem.plan.method.is_ridge:
        terms = [*(economies.thinned(term, error, resources) for term in terms[:-1]), terms[-1]]
    tolerance = min(ALLOWED_ROUNDING["prediction"], ROUNDING_PER_ERROR * relative_error) * size
    return [
        economies.in_single(term, tolerance, resources) if term.precision == "double" else term
        for term in terms
    ]

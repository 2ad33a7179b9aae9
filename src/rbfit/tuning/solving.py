"""A member's final weights, on all rows."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.sums import SumMatrix
from rbfit.errors import IllConditioned, warn
from rbfit.model.terms import Origin, Term
from rbfit.solvers.system import Solution, ill_conditioned
from rbfit.tables.statistics import mean_and_deviation
from rbfit.tuning import routes
from rbfit.tuning.method import Method
from rbfit.tuning.problem import Problem
from rbfit.tuning.tuner import Member

FEWEST_PROTOTYPES_IN_SINGLE = 2001
# Bounds on a prediction's rounding error, as shares of the target's deviation.
SINGLE_TOLERANCE = 5e-4
NOISE_TOLERANCE = 1e-2
MOST_RAISES = 8


def solve(problem: Problem, member: Member, number: int, share: float) -> tuple[list[Term], Array]:
    """Its terms and its trend's coefficients, times its share of the blend."""
    plan, shape = problem.plan, member.shape
    alpha = member.alpha
    if plan.alphas is None and plan.method.penalty == "l2" and not plan.has_monomials:
        # More prototypes share the same function among smaller weights.
        alpha *= len(problem.prototypes) / member.n_prototypes
    matrix = problem.matrix(shape, member.sigma)
    solver = routes.solver(problem, matrix, member.relative_error, final=True)
    for raises_left in reversed(range(1 if plan.alphas else MOST_RAISES)):
        try:
            solution = solver.solve(alpha)
            precision = _precision(problem, matrix, solution, alpha)
            if solution.unconverged is None or not raises_left:
                break
        except IllConditioned:
            if not raises_left:
                raise
        alpha *= 10
    if solution.unconverged is not None:
        warn(_shortfall(plan.method, solution.unconverged))

    weights, prototypes = solution.weights, matrix.prototypes
    if not plan.method.is_ridge and not (kept := weights.any(axis=1)).all():
        weights, prototypes = weights[kept], prototypes[kept]
    stretch = member.sigma / shape.components[-1].sigma
    terms = [
        Term(
            replace(basis, prototypes=prototypes),
            share * amplitude * weights,
            precision,
            **plan.named((stretch * component.sigma, alpha)),
            origin=Origin(number, share, amplitude),
        )
        for component, (amplitude, basis) in zip(shape.components, matrix.parts, strict=True)
    ]
    return terms, share * solution.trend


def _shortfall(method: Method, measure: float) -> str:
    if method.loss == "perceptron":
        return (
            f"The perceptron stopped without separating the classes, and kept its best weights. "
            f"They mistake {measure:.1%} of the rows. For classes that overlap, use loss='hinge'."
        )
    what = "a relative residual" if method.is_ridge else "an optimality gap"
    return f"The solver stopped at {what} of {measure:.1e}. Raise alpha."


def _precision(problem: Problem, matrix: SumMatrix, solution: Solution, alpha: float) -> str:
    mean, deviation = mean_and_deviation(problem.system.y, problem.system.weights)
    size = np.where(deviation > 1e-9 * np.abs(mean), deviation, np.maximum(np.abs(mean), 1e-300))
    single = float(np.max(matrix.rounding_bound(solution.weights, "single") / size))
    if not single * np.finfo(np.float64).eps / np.finfo(np.float32).eps <= NOISE_TOLERANCE:
        raise ill_conditioned(alpha)
    asked = problem.plan.precision
    if asked == "single" and single > NOISE_TOLERANCE:
        warn(
            f"In single precision, rounding may move a prediction by {single:.0e} of the "
            "target's deviation. Use precision='auto', or raise alpha."
        )
    large = np.count_nonzero(solution.weights.any(axis=1)) >= FEWEST_PROTOTYPES_IN_SINGLE
    return asked or ("single" if large and single <= SINGLE_TOLERANCE else "double")

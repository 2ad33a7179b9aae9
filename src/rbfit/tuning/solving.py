"""A member's final weights, on all rows."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.sums import SumMatrix
from rbfit.errors import IllConditioned, warn
from rbfit.model.terms import Term
from rbfit.solvers.system import Solution, ill_conditioned
from rbfit.tables.statistics import mean_and_deviation
from rbfit.tuning.problem import Problem
from rbfit.tuning.tuner import Member

FEWEST_PROTOTYPES_IN_SINGLE = 2001
# Bounds on a prediction's rounding error, as shares of the target's deviation.
SINGLE_TOLERANCE = 5e-4
NOISE_TOLERANCE = 1e-2
MOST_RAISES = 8


def solve(problem: Problem, member: Member, share: float) -> tuple[list[Term], Array]:
    """Its terms and its trend's coefficients, times its share of the blend."""
    plan, shape = problem.plan, member.shape
    alpha = member.alpha
    if plan.alphas is None and plan.penalty == "l2":
        # More prototypes share the same function among smaller weights.
        alpha *= len(problem.prototypes) / member.n_prototypes
    matrix = problem.matrix(shape, member.sigma)
    solver = problem.solver(matrix, member.relative_error)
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
        warn(
            f"The solver stopped at a relative residual of {solution.unconverged:.1e}. Raise alpha."
        )

    stretch = member.sigma / shape.components[-1].sigma
    terms = [
        Term(
            basis, share * amplitude * solution.weights, precision, stretch * component.sigma, alpha
        )
        for component, (amplitude, basis) in zip(shape.components, matrix.parts, strict=True)
    ]
    return terms, share * solution.trend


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
    large = matrix.size >= FEWEST_PROTOTYPES_IN_SINGLE
    return asked or ("single" if large and single <= SINGLE_TOLERANCE else "double")

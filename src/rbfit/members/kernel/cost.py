"""What a kernel member costs, in floating-point operations of a large matrix product.

The constants are as benchmarks/routes.py measures them.
"""

from math import ceil

from rbfit.planning.plan import Plan
from rbfit.searches import learned
from rbfit.searches.space import Search
from rbfit.solvers.partitions import overlap
from rbfit.solvers.sketch import sketch_size
from rbfit.widths.learning import BLOCK_ROWS, rounds
from rbfit.widths.priors import Priors

ENTRY = 12  # of a kernel matrix, beside its columns
COLUMN = 1.2
STEP_IN_PYTHON = 6e7  # around one block of a descent
STEPS_TAKEN = 0.6  # of those that a descent may take
GUIDED = 0.25  # the cost of a descent that starts where another fold's ended
SEARCHED_POINTS = 16
LEARNED_POINTS: dict[Search, int] = {learned.search: 1, learned.search_alpha: 2}
NEWTON_STEPS = 6
ITERATIONS = (10, 6)  # for a trial, and from its weights
PASSES = 5


def operations(
    priors: Priors | None, search: Search, plan: Plan, shape: tuple[int, int, int], n_folds: int
) -> tuple[float, float]:
    """The cost of tuning and of the final solve. With no folds, validation leaves one out."""
    (n, width, n_outputs), config = shape, plan.config
    entry, learning = ENTRY + COLUMN * (min(width, 20 + width / 3) + n_outputs), 0.0
    if priors:
        entry *= 1 + priors.two_scales
        learning = _learning(priors, n, entry)
        learning += GUIDED * ((n_folds or 1) - (n > 2500)) * _learning(priors, 0.8 * n, entry)
    points = len(config.sigmas or ()) * len(config.alphas or ()) or SEARCHED_POINTS
    tuned = min(0.85 * n if n_folds else n, plan.size.tuning_rows)
    trial = _solve(plan, tuned, entry, False, not n_folds)
    validation = (n_folds or 2) * LEARNED_POINTS.get(search, points) * trial
    return learning + validation, _solve(plan, n * plan.stream.growth, entry, True, False)


def _learning(priors: Priors, n: float, entry: float) -> float:
    block = n / ceil(n / BLOCK_ROWS)
    each = rounds(priors, n == block).values()
    blocks = STEPS_TAKEN * sum(steps * min(rows, n) / block for rows, steps in each)
    return blocks * (STEP_IN_PYTHON + 2.3 * block**3 + (50 + entry) * block**2)


def _solve(plan: Plan, n: float, entry: float, final: bool, leave_one_out: bool) -> float:
    size, method = plan.size, plan.method
    steps, m = 1 if method.is_ridge else NEWTON_STEPS, min(size.n_features, n)
    match plan.route_at(n, final, leave_one_out):
        case "dense" if size.every_row and method.has_dual:
            return steps * (n**3 / 2 + 3 * entry * n**2)
        case "dense":
            return steps * (3 * n * m**2 + 2 * m**3 + 3 * entry * n * m)
        case "nystrom":
            passes = PASSES * (1 if method.is_ridge else (1 + plan.config.rechecks) * steps)
            return 3 * (sketch_size(int(n), int(m)) + m) * m**2 + passes * 2 * entry * n * m
        case "iterative":
            return steps * (3 * n * size.block_rows**2 + ITERATIONS[final] * entry * n**2 / 2)
        case "local":
            rows = 0.8 * min(size.local_rows, n)
            return steps * n * overlap(n, size.local_rows) * (rows**2 / 2 + 4 * entry * rows)

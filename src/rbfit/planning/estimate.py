"""The time and memory that a plan should take, from counts of its operations."""

from functools import cache
from time import perf_counter

import numpy as np

from rbfit.planning import sizing
from rbfit.planning.plan import Plan
from rbfit.planning.splits import Folds
from rbfit.searches import learned
from rbfit.searches.space import Search
from rbfit.solvers.cells import overlap
from rbfit.solvers.nystrom import sketch_size
from rbfit.tables.rows import Rows
from rbfit.widths.learned_kernel import Priors
from rbfit.widths.learning import BLOCK_ROWS, rounds

# Costs are in floating-point operations of a large matrix product, as measured by
# benchmarks/routes.py.
ENTRY = 25  # of a kernel matrix, beside its columns
COLUMN = 1.2
CELL_OF_A_TABLE = 40_000  # to merge, encode and scale it
SEARCHED_POINTS = 16
LEARNED_POINTS: dict[Search, int] = {learned.search: 1, learned.search_alpha: 2}
NEWTON_STEPS = 6
ITERATIONS = 14
PASSES = 7
PROCESS_BYTES = 280e6
DESCRIPTIONS = {
    "dense": "a dense solve",
    "iterative": "conjugate gradients with every row a prototype",
    "nystrom": "passes over the rows with {n_prototypes:,} prototypes",
    "cells": "local models on cells of up to {local_rows:,} rows",
}


@cache
def _operations_per_second() -> float:
    A, times = np.ones((256, 256)), []
    for _ in range(5):
        start = perf_counter()
        A @ A
        times.append(perf_counter() - start)
    return 2 * 256**3 / min(times)


def statement(plan: Plan, rows: Rows, n_outputs: int) -> str:
    seconds, peak = expected(plan, len(rows), sizing.encoded_width(rows.table), n_outputs)
    route = DESCRIPTIONS[plan.route].format(**vars(plan))
    elsewhere = plan.resources.device or plan.stream.client
    time = f"{seconds:,.0f} s" if seconds < 600 else f"{seconds / 60:,.0f} min"
    return (
        f"Route: {route}, for {len(rows) * plan.stream.growth:,.0f} rows. Expect about "
        f"{time if seconds >= 1 else '1 s'} and {peak / 1e9:.1f} GB"
        + (", if this machine's cores did it all." if elsewhere else ".")
    )


def expected(plan: Plan, n: int, width: int, n_outputs: int) -> tuple[float, float]:
    """Seconds, and the peak bytes of the whole process."""
    speed = _operations_per_second() * plan.resources.threads**0.85
    held = _table_bytes(plan, n, width) + _solver_bytes(plan, n * plan.stream.growth, width)
    return operations(plan, width, n_outputs, n) / speed, PROCESS_BYTES + held


def operations(plan: Plan, width: int, n_outputs: int, n: int) -> float:
    """Of a whole fit with n rows in memory."""
    total, folds = n * plan.stream.growth, plan.cv.used if isinstance(plan.cv, Folds) else 1
    points = len(plan.sigmas or ()) * len(plan.alphas or ()) or SEARCHED_POINTS
    tuned = min(n if plan.cv == "loo" else 0.85 * n, plan.tuning_rows)
    count = CELL_OF_A_TABLE * width * (n + 0.1 * total)
    for member in plan.members:
        entry = ENTRY + COLUMN * (width + n_outputs)
        if member.priors:
            entry *= 1 + member.priors.two_scales
            count += _learning(member.priors, n, entry) * (1 if n > 2500 else folds + 1)
        trials = folds * LEARNED_POINTS.get(plan.search_for(member), points)
        count += trials * _solve(plan, tuned, entry, False) * (1 + (plan.cv == "loo"))
        count += _solve(plan, total, entry, True)
    for other in plan.lineup.column_members:
        count += folds * other.operations(min(tuned, sizing.MOST_TUNING_ROWS), width, n_outputs)
        count += other.operations(total, width, n_outputs) / 2  # it often gets no share
    return count


def _learning(priors: Priors, n: int, entry: float) -> float:
    block = min(n, BLOCK_ROWS)
    blocks = sum(1.2 * steps * min(rows, n) / block for rows, steps in rounds(priors, n == block))
    return blocks * (3 * block**3 + (300 + 4 * entry) * block**2)


def _solve(plan: Plan, n: float, entry: float, final: bool) -> float:
    steps, m = 1 if plan.method.is_ridge else NEWTON_STEPS, min(plan.n_prototypes, n)
    match plan.route_at(n, final, leave_one_out=plan.cv == "loo" and not final):
        case "dense" if plan.every_row and plan.method.has_dual:
            return steps * (n**3 / 2 + 3 * entry * n**2)
        case "dense":
            return steps * (3 * n * m**2 + 2 * m**3 + 3 * entry * n * m)
        case "nystrom":
            passes = PASSES * (1 + (plan.rechecks and final)) * steps**0.7
            return 3 * (sketch_size(int(n), int(m)) + m) * m**2 + passes * 2 * entry * n * m
        case "iterative":
            return steps * (8 * n * plan.cell_rows**2 + ITERATIONS * entry * n**2 / 2)
        case "cells":
            size = 0.8 * min(plan.local_rows, n)
            return steps * n * overlap(n, plan.local_rows) * (size**2 / 2 + 4 * entry * size)


def _table_bytes(plan: Plan, n: int, width: int) -> float:
    return n * (200 + 8 * width * (10 if plan.learns_widths else 6))


def _solver_bytes(plan: Plan, n: float, width: int) -> float:
    if plan.route == "cells":
        prototypes = len(plan.members) * n * overlap(n, plan.local_rows) * plan.kept_share
        return 12 * prototypes * (width + 3) + 24 * plan.resources.threads * plan.local_rows**2
    if plan.route == "iterative":
        return 16 * plan.cell_rows * n
    return 8 * n**2 if plan.every_row and plan.method.has_dual else 48 * plan.n_prototypes**2

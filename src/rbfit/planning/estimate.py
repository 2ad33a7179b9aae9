"""The time and memory that a plan should take, from counts of its operations."""

from functools import cache
from math import ceil
from time import perf_counter

import numpy as np

from rbfit.planning import sizing
from rbfit.planning.plan import Plan
from rbfit.planning.splits import Folds
from rbfit.searches import learned
from rbfit.searches.space import Search
from rbfit.solvers.cells import overlap
from rbfit.solvers.sketch import sketch_size
from rbfit.widths.learned_kernel import Priors
from rbfit.widths.learning import BLOCK_ROWS, rounds

# Costs are in floating-point operations of a large matrix product, as measured by
# benchmarks/routes.py.
ENTRY = 45  # of a kernel matrix, beside its columns
COLUMN = 1.2
CELL_OF_A_TABLE = 25_000  # to merge, encode and scale it
STEP_IN_PYTHON = 6e7  # around one block of a descent
TRIAL = 3e10
SEARCHED_POINTS = 16
LEARNED_POINTS: dict[Search, int] = {learned.search: 1, learned.search_alpha: 2}
NEWTON_STEPS = 6
ITERATIONS = (10, 6)  # for a trial, and from its weights
PASSES = 5
PROCESS_BYTES = 280e6
TRIALS, FINISH = "trials", "finish"  # stages, beside "try MEMBER" and "fit MEMBER"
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


def duration(seconds: float) -> str:
    return f"{max(seconds, 1):,.0f} s" if seconds < 600 else f"{seconds / 60:,.0f} min"


def statement(plan: Plan, n: int, width: int, stages: dict[str, float]) -> str:
    """With the `seconds` of the stages."""
    time = duration(sum(stages.values()))
    held = _table_bytes(plan, n, width) + _solver_bytes(plan, n * plan.stream.growth, width)
    route = DESCRIPTIONS[plan.route].format(**vars(plan))
    elsewhere = plan.resources.device or plan.stream.cluster
    return (
        f"Route: {route}, for {n * plan.stream.growth:,.0f} rows. Expect about "
        f"{time} and {(PROCESS_BYTES + held) / 1e9:.1f} GB"
        + (", if this machine's cores did it all." if elsewhere else ".")
    )


def seconds(plan: Plan, n: int, width: int, n_outputs: int) -> dict[str, float]:
    """Of each stage of a fit with n rows in memory."""
    speed = _operations_per_second() * plan.resources.threads**0.85
    return {name: count / speed for name, count in _stages(plan, width, n_outputs, n).items()}


def operations(plan: Plan, width: int, n_outputs: int, n: int) -> float:
    return sum(_stages(plan, width, n_outputs, n).values())


def _stages(plan: Plan, width: int, n_outputs: int, n: int) -> dict[str, float]:
    total, folds = n * plan.stream.growth, plan.cv.used if isinstance(plan.cv, Folds) else 1
    points = len(plan.sigmas or ()) * len(plan.alphas or ()) or SEARCHED_POINTS
    tuned = min(n if plan.cv == "loo" else 0.85 * n, plan.tuning_rows)
    table = CELL_OF_A_TABLE * (width + 10) * (n + 0.1 * total)
    trials = (plan.lineup.hopeful is not None) + (plan.rival_task is not None)
    stages = {TRIALS: TRIAL * trials + table / 2, FINISH: table / 2}
    for member in plan.members:
        entry, learning = ENTRY + COLUMN * (min(width, 20 + width / 3) + n_outputs), 0.0
        if member.priors:
            entry *= 1 + member.priors.two_scales
            learning = _learning(member.priors, n, entry)
            learning += (folds - (n > 2500)) * _learning(member.priors, 0.8 * n, entry)
        solves = folds * LEARNED_POINTS.get(plan.search_for(member), points)
        validation = solves * _solve(plan, tuned, entry, False) * (1 + (plan.cv == "loo"))
        stages[f"try {member}"] = learning + validation
        stages[f"fit {member}"] = _solve(plan, total, entry, True)
    for other in plan.lineup.column_members:
        rows = min(tuned, sizing.MOST_TUNING_ROWS)
        stages[f"try {other}"] = folds * other.operations(rows, width, n_outputs)
        # It often gets no share.
        stages[f"fit {other}"] = other.operations(total, width, n_outputs) / 2
    return stages


def _learning(priors: Priors, n: float, entry: float) -> float:
    block = n / ceil(n / BLOCK_ROWS)
    blocks = sum(steps * min(rows, n) / block for rows, steps in rounds(priors, n == block))
    return blocks * (STEP_IN_PYTHON + 2.3 * block**3 + (50 + entry) * block**2)


def _solve(plan: Plan, n: float, entry: float, final: bool) -> float:
    steps, m = 1 if plan.method.is_ridge else NEWTON_STEPS, min(plan.n_prototypes, n)
    match plan.route_at(n, final, leave_one_out=plan.cv == "loo" and not final):
        case "dense" if plan.every_row and plan.method.has_dual:
            return steps * (n**3 / 2 + 3 * entry * n**2)
        case "dense":
            return steps * (3 * n * m**2 + 2 * m**3 + 3 * entry * n * m)
        case "nystrom":
            passes = PASSES * (1 if plan.method.is_ridge else (1 + plan.rechecks) * steps)
            return 3 * (sketch_size(int(n), int(m)) + m) * m**2 + passes * 2 * entry * n * m
        case "iterative":
            return steps * (5 * n * plan.cell_rows**2 + ITERATIONS[final] * entry * n**2 / 2)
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

"""Descending the objective: on random blocks of rows, then on partitions of neighbours."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.kernels import Kernel
from rbfit.kernels.basis import inverse_widths
from rbfit.model.learned_kernel import Component, LearnedKernel
from rbfit.solvers.partitions import some_parts
from rbfit.solvers.replicates import Replicates
from rbfit.tables.scaling import Scaler
from rbfit.tables.statistics import mean_and_deviation, with_witnesses
from rbfit.widths.descent import descend
from rbfit.widths.geometry import Geometry, snapped
from rbfit.widths.objective import Evaluation, Objective
from rbfit.widths.priors import EncodedRows, Priors

BLOCK_ROWS = 800  # each evaluation inverts a matrix of this size for each block
BRIEF_BLOCK_ROWS = 400  # less accurate, at a third of the time
MATRICES_PER_BLOCK = 6  # that an evaluation holds at once
# In rows. A thin sample shows which columns matter; only neighbours show fine structure.
FIRST_ROUND, LATER_ROUNDS = 1600, 4800
# At most: of the first round, and of a later one. More would fit one partition's own noise.
STEPS = 14, 4
BRIEF_STEPS = 4  # more would settle in what suits random blocks, and miss a fine structure
NOISELESS_STEPS = 40  # in all rounds together, since λ has far to go
# In log likelihood for each row, which is about the share by which the error falls.
LEAST_GAIN = {False: 0.0025, True: 0.0002}  # by whether the target is noiseless
MAX_ENTRIES = 2e7  # of the rows that partitions are cut from
MIN_UNITS = 5  # fewer cannot tell a width from the noise


@dataclass(frozen=True, eq=False, kw_only=True)
class ResumableKernel(LearnedKernel):
    """A learned kernel with the point where its descent stopped, which is not saved."""

    stop: tuple[float, ...] = ()


def rounds(priors: Priors, one_block: bool) -> dict[int, tuple[int, int]]:
    """For each round of the descent, by its number: the most rows and the most steps."""
    count, (first, steps) = 0 if one_block else priors.later_rounds, STEPS
    if priors.noiseless:
        count = min(count, 1)
        first = steps = NOISELESS_STEPS // (1 + count)
    later = dict.fromkeys(range(1, 1 + count), (LATER_ROUNDS, steps))
    if priors.is_brief:
        return {0: (FIRST_ROUND, BRIEF_STEPS)}
    if priors.start:
        return later or {0: (FIRST_ROUND, first)}
    return {0: (FIRST_ROUND, first), **later}


def can_learn(rows: EncodedRows) -> bool:
    has_enough = len(rows.system) > 1 and len(rows.units.row) >= MIN_UNITS
    return has_enough and bool(_spread(rows)[1].any())


def _spread(rows: EncodedRows) -> tuple[Array, Array]:
    """Each unit's targets, and their standard deviations."""
    system, units = rows.system, rows.units
    observed = system.y[units.row] + units.deviation
    return observed, mean_and_deviation(observed, system.weights[units.row] * units.share)[1]


def learn_kernel(
    kernel: Kernel,
    priors: Priors,
    scaler: Scaler,
    rows: EncodedRows,
    resources: Resources,
    seed: int,
) -> LearnedKernel:
    system, units, owners = rows.system, rows.units, rows.owners
    observed, deviation = _spread(rows)
    rng = np.random.default_rng(seed)
    most = max(10_000, int(MAX_ENTRIES / len(owners)))
    kept = with_witnesses(system.X, rng.permutation(len(system)), most)
    system, units = system.take(kept), units.take(kept, len(system))
    # Classes keep their ±1. Each of several targets counts alike.
    classifies = "log_loss" in priors.criteria
    unit = 1 if classifies else np.where(deviation > 0, deviation, 1)
    centre = 0 if classifies else system.y[0]
    y = snapped((system.y - centre) / unit, priors.noiseless)
    weights = np.maximum(snapped(system.weights / system.weights.mean()), 1e-7)
    geometry = Geometry(kernel, priors, scaler, system.X, owners, rows.is_number)
    share = np.where(units.share < 1, np.minimum(snapped(units.share), 1 - 1e-7), 1)
    units = Replicates(units.row, share, snapped(units.deviation / unit))

    room = resources.memory / (8 * MATRICES_PER_BLOCK)
    block_rows = int(np.clip(np.sqrt(room / 2), 50, BLOCK_ROWS))
    threads = int(np.clip(room / block_rows**2, 1, resources.threads))
    objective = Objective(
        geometry, y, weights, units, replace(resources, threads=threads), system.trend
    )
    if priors.is_brief and len(system) > block_rows:
        block_rows = min(block_rows, BRIEF_BLOCK_ROWS)
    # On many rows, a step is cheap beside the solves that follow.
    per_row = LEAST_GAIN[priors.noiseless] * min(1, 2 * LATER_ROUNDS / len(rows.system))
    start, schedule = priors.start, list(rounds(priors, len(system) <= block_rows).items())
    if len(priors.guess) == len(objective.start):  # other rows may have other levels or knots
        start, schedule = priors.guess, schedule[-1:]
    vector, everyone = (
        np.clip(start or objective.start, *objective.bounds.T),
        np.arange(len(system)),
    )
    for number, (n_rows, steps) in schedule:
        if number == 0:
            parts = np.array_split(everyone[:n_rows], ceil(min(n_rows, len(system)) / block_rows))
        else:
            narrowest = objective.components(vector)[-1][1]
            n_parts = ceil(len(system) / block_rows)
            drawn = rng.permutation(n_parts)[: ceil(n_rows * n_parts / len(system))]
            parts = some_parts(geometry.project(narrowest, everyone)[1], block_rows, drawn)
        blocks = list(map(objective.block, parts))
        if number == 0 and not start and len(starts := objective.starts()) > 1:
            vector = min(starts, key=partial(objective.likelihood, blocks))
        evaluate = partial(Evaluation, objective, blocks, priors.criteria[number > 0])
        least_gain = per_row * sum(map(len, parts))
        limits = objective.bounds, objective.reach, steps, least_gain
        vector, nll, last = descend(evaluate, vector, *limits)

    components = [geometry.component(at, a) for a, at in objective.components(vector)]
    if not priors.noiseless:
        components.sort(key=partial(_narrowness, system.X[:BLOCK_ROWS]))  # they may have swapped
    alpha = objective.alpha(vector) * float(system.weights.mean())
    error = last.error / (np.sqrt((observed / unit).var(axis=0).mean()) or 1)
    sigma, stop = components[-1].sigma, tuple(vector.tolist())
    return ResumableKernel(kernel, components, sigma, alpha, error, nll, stop=stop)


def _narrowness(X: Array, component: Component) -> float:
    return float(component.scaler(X).std(axis=0) @ inverse_widths(component.metric))

"""Descending the objective: on random blocks of rows, then on cells of neighbours."""

from math import ceil

import numpy as np
from scipy.optimize import minimize

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.solvers.cells import cells
from rbfit.solvers.replicates import Replicates
from rbfit.solvers.system import System
from rbfit.tables.statistics import mean_and_deviation, with_witnesses
from rbfit.tuning.recipes import Component, Recipe, Shape, typical_distance
from rbfit.tuning.widths.geometry import Geometry, snapped
from rbfit.tuning.widths.objective import LOG_ALPHA, Objective

BLOCK_ROWS = 800
MATRICES_PER_BLOCK = 6
# In rows. A thin sample shows which columns matter; only neighbours show fine structure.
FIRST_ROUND, LATER_ROUNDS = 1600, 4800
STEPS = 30
FEWEST_STEPS = 10
MOST_ENTRIES = 2e7  # of the rows that cells are cut from
FEWEST_UNITS = 5


def rounds(recipe: Recipe, one_block: bool) -> list[tuple[int, int]]:
    """The most rows and the steps of each."""
    count = 1 if one_block else len(recipe.criteria)
    steps = max(FEWEST_STEPS, STEPS // count)
    return [(FIRST_ROUND, steps), *[(LATER_ROUNDS, steps)] * (count - 1)]


def learn_shape(
    recipe: Recipe,
    system: System,
    units: Replicates,
    owners: Array,
    is_number: Array,
    resources: Resources,
    seed: int,
) -> Shape:
    """Encoded columns with the same number in `owners` share a width."""
    scaler = recipe.scaling(system.X, system.weights, is_number)
    observed = system.y[units.row] + units.deviation
    deviation = mean_and_deviation(observed, system.weights[units.row] * units.share)[1]
    if not recipe.learns or len(system) < 2 or len(observed) < FEWEST_UNITS or not deviation.any():
        component = Component(1.0, scaler, np.ones(len(owners)), sigma=1.0)
        sigma = typical_distance(recipe.kernel, scaler(system.X).std(axis=0))
        return Shape(recipe.kernel, [component], sigma, alpha=float(system.weights.mean()))

    rng = np.random.default_rng(seed)
    most = max(10_000, int(MOST_ENTRIES / len(owners)))
    kept = with_witnesses(system.X, rng.permutation(len(system)), most)
    system, units = system.take(kept), units.take(kept, len(system))
    # Classes keep their ±1. Each of several targets counts alike.
    classifies = "log_loss" in recipe.criteria
    unit = 1 if classifies else np.where(deviation > 0, deviation, 1)
    centre = 0 if classifies else system.y[0]
    y = snapped((system.y - centre) / unit)
    weights = np.maximum(snapped(system.weights / system.weights.mean()), 1e-7)
    geometry = Geometry(recipe, scaler, system.X, owners, is_number)
    share = np.where(units.share < 1, np.minimum(snapped(units.share), 1 - 1e-7), 1)
    units = Replicates(units.row, share, snapped(units.deviation / unit))
    objective = Objective(geometry, y, weights, units, resources)

    affordable = np.sqrt(resources.memory / (8 * MATRICES_PER_BLOCK * resources.threads))
    block_rows = int(np.clip(affordable, 50, BLOCK_ROWS))
    vector, everyone = objective.start, np.arange(len(system))
    for number, (n_rows, steps) in enumerate(rounds(recipe, len(system) <= block_rows)):
        if number == 0:
            blocks = np.array_split(everyone[:n_rows], ceil(min(n_rows, len(system)) / block_rows))
            if len(starts := objective.starts()) > 1:
                vector = min(starts, key=lambda start: objective(start, blocks, "likelihood")[0])
        else:
            narrowest = objective.components(vector)[-1][1]
            blocks = cells(geometry.project(narrowest, everyone)[1], block_rows)
            blocks = [blocks[i] for i in rng.permutation(len(blocks))]
            blocks = blocks[: ceil(n_rows / len(blocks[0]))]
        vector = minimize(
            objective,
            vector,
            args=(blocks, recipe.criteria[number]),
            jac=True,
            method="L-BFGS-B",
            bounds=objective.bounds,
            options={"maxiter": steps, "maxfun": steps + 5, "maxcor": 20, "ftol": 1e-6},
        ).x

    components = [geometry.component(at, a) for a, at in objective.components(vector)]
    alpha = float(np.exp(vector[LOG_ALPHA]) * system.weights.mean())
    error = objective.error / (np.sqrt((observed / unit).var(axis=0).mean()) or 1)
    return Shape(recipe.kernel, components, components[-1].sigma, alpha, error)

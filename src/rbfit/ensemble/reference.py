"""The summaries of training, against which drift is measured."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.model.fitted import Model
from rbfit.planning.problem import Problem
from rbfit.prototypes import random_rows
from rbfit.tables.drift import Usual
from rbfit.tables.profile import Profile
from rbfit.tables.statistics import mean_and_deviation

PROFILED_ROWS = 20_000
PREDICTED_ROWS = 1000


def with_usual(model: Model, problem: Problem) -> Model:
    """Each row counts once, whatever its weight, as it does in a later batch."""
    rows, plan, encoder = problem.rows, problem.plan, problem.encoder
    order = np.lexsort([*rows.y.T, rows.owner])  # whatever the user's
    profiled = rows.table.take(rows.owner[random_rows(order, PROFILED_ROWS, seed=0)])
    some, truth = random_rows(order, PREDICTED_ROWS, seed=0), rows.y
    found = model.expectations(rows.table.take(rows.owner[some]), plan.resources)
    if model.classes:
        mean = _mean_probabilities(model, truth[:, 0], truth[some, 0], found)
    else:  # the targets of all rows correct the mean of a sample
        mean = truth.mean(axis=0) + (found - truth[some]).mean(axis=0)
    usual = replace(
        Usual.learn(encoder, rows.by_unit().table),
        profile=Profile.learn(encoder, profiled, plan.columns.time),
        predictions=np.array([mean, mean_and_deviation(found, np.ones(len(found)))[1]]),
    )
    return replace(model, usual=usual)


def _mean_probabilities(model: Model, codes: Array, sampled: Array, found: Array) -> Array:
    """Training rows get surer probabilities than new ones do. So validation tells how much each
    class's rows miss, and the `found` probabilities only which other classes get that."""
    count = found.shape[1]
    shares = np.bincount(codes, minlength=count) / len(codes)
    if not model.by_class:
        return shares
    missed = shares * [own.misses.mean() if own.misses.size else 1 for own in model.by_class]
    others = np.full((count, count), 1e-12)
    np.add.at(others, sampled, found)
    np.fill_diagonal(others, 0)
    return shares - missed + missed / others.sum(axis=1) @ others

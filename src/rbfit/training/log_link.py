"""Whether counts and amounts are better fitted through a log link than by squares."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.tweedie import deviances
from rbfit.planning import regressions
from rbfit.planning.choices import Settings, is_auto
from rbfit.planning.plan import Plan
from rbfit.planning.splits import held_together, own_folds
from rbfit.planning.stream import IN_MEMORY
from rbfit.planning.tasks import OutOfFold
from rbfit.searches import learned
from rbfit.tables.rows import Rows
from rbfit.training.problem import Problem
from rbfit.training.progress import Progress
from rbfit.training.tuner import Tuner
from rbfit.training.validation import Fold, Validation

TRIAL_ROWS = 1000
FOLDS = 4
FEWEST_UNITS = 100
TOLERATED_ERROR = 1.02  # squared, over that of the fit by squares
LEAST_ERROR = 1e-3  # squared, over the variance. With less, the target is a formula.
LEAST_MEAN = 0.01  # of the target's, for the deviance of a fit by squares


def is_worth_a_trial(settings: Settings, plan: Plan, rows: Rows) -> bool:
    """For the default model alone, on a skewed target that piles up at 0."""
    is_open = all(is_auto(settings, name) for name in ("loss", "target_transform", "search"))
    return (
        is_open
        and bool(plan.lineup.column_members)
        and plan.floor is not None
        and not plan.floor.any()
        and plan.route != "cells"
        and rows.n_units >= FEWEST_UNITS
        and bool(held_together(rows.sample(TRIAL_ROWS, plan.seed)).any())
        and regressions.is_skewed(rows)
    )


def is_favoured(rows: Rows, plain: Plan, linked: Plan) -> bool:
    """It must lower the Poisson deviance, and cost next to nothing in squared error."""
    sample = rows.sample(TRIAL_ROWS, plain.seed)
    validated = [_validated(sample, plan) for plan in (plain, linked)]
    judged, means = validated[0].rows, np.average(rows.y, axis=0, weights=rows.weight)
    y, weights = judged.y / means, judged.weight

    def errors(predicted: Array) -> Array:
        predicted = np.maximum(predicted / means, LEAST_MEAN)
        costs = np.square(y - predicted), deviances(y, predicted, power=1)
        return np.array([np.average(each.mean(axis=1), weights=weights) for each in costs])

    before, after = (
        errors(plan.task.predictions(own))
        for plan, own in zip((plain, linked), validated, strict=True)
    )
    is_noisy = before[0] > LEAST_ERROR * y.var(axis=0).mean()
    return bool(is_noisy and after[0] < TOLERATED_ERROR * before[0] and after[1] < before[1])


def _validated(rows: Rows, plan: Plan) -> OutOfFold:
    """The widths are learned once, on all the rows, which flatters both links alike."""
    plan = replace(plan, stream=IN_MEMORY, search=learned.search_alpha, scorer=None)
    member, whole = plan.lineup.for_trials.simplified(), Problem(rows, plan)
    kernel = whole.learn(member, plan.resources)
    folds = [
        Fold(Problem(rows.observations(train), plan, whole.encoder), rows.observations(test))
        for train, test in own_folds(rows, FOLDS, None, plan.seed)
    ]
    validation = Validation(folds, [kernel] * len(folds), kernel)
    return Tuner(validation, plan, Progress(verbose=False)).tune(member).validated

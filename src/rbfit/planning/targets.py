"""What a regression fits in place of its target."""

import numpy as np

from rbfit.arrays import Array
from rbfit.config import Config
from rbfit.losses.tweedie import DevianceLoss
from rbfit.model.classes import Classes
from rbfit.model.targets import Exponential, ExpTarget, Identity, Logarithm, Target
from rbfit.planning.tasks import Classification, Regression, Task, regression
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation

MIN_SHARE_OF_ZEROS = 0.02
MIN_ROWS_TO_TRY_LOG = 20
SKEW_THAT_SUGGESTS_LOG = 1.0


def asked_for(config: Config, rows: Rows, ends: Array) -> Regression:
    """`ends` are the (2, t) least and greatest targets, which a sample may have missed."""
    asked, loss, transform = config.target_transform, config.method.loss, Identity()
    if isinstance(loss, DevianceLoss):
        loss.require(*ends)
        # The ceiling leaves room above the greatest target, whatever the least is.
        transform = Logarithm.learn(np.array([ends[1] / 100, ends[1]]), not config.extrapolates)
    elif isinstance(asked, ExpTarget):
        transform = Exponential.learn(rows.y, float(asked.tau))
    elif asked == "log":
        Logarithm.learn(ends)
        transform = Logarithm.learn(rows.y, not config.extrapolates)
    return regression(loss, transform, standardizes=asked != "none")


def task_of(config: Config, link: Target | Classes) -> Task:
    """That a model with this link was fitted for."""
    if isinstance(link, Classes):
        return Classification(link.labels, config.has_auto_loss)
    return regression(config.method.loss, link.transform, config.target_transform != "none")


def floor(config: Config, rows: Rows, least: Array) -> Array | None:
    """(t,) 0 for each target that was never negative and is often 0, and −∞ for the others."""
    zeros = rows.y == 0
    often = (least == 0) & (zeros.sum(axis=0) > 1) & (zeros.mean(axis=0) >= MIN_SHARE_OF_ZEROS)
    if not often.any() or config.target_transform == "none":
        return None
    return np.where(often, 0.0, -np.inf)


def is_skewed(rows: Rows) -> bool:
    if rows.n_units < MIN_ROWS_TO_TRY_LOG:
        return False
    mean, deviation = mean_and_deviation(rows.y, rows.weight)
    cubes = ((rows.y - mean) / np.where(deviation > 0, deviation, 1)) ** 3
    return bool(np.average(cubes, axis=0, weights=rows.weight).min() > SKEW_THAT_SUGGESTS_LOG)

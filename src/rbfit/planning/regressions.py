"""What a regression fits in place of its target, and what else is worth a trial."""

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.losses.loss import Loss
from rbfit.losses.tweedie import DevianceLoss
from rbfit.model.targets import Exponential, ExpTarget, Identity, Logarithm
from rbfit.planning import options
from rbfit.planning.choices import Settings, is_auto
from rbfit.planning.tasks import Regression, regression
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation

FEWEST_ROWS_TO_TRY_LOG = 20
SKEW_THAT_SUGGESTS_LOG = 1.0
PILE = 0.02  # the share of the observations that are 0


def asked_for(
    settings: Settings, loss: Loss, rows: Rows, ends: Array, extrapolates: bool
) -> Regression:
    """`ends` are the (2, t) least and greatest targets, which a sample may have missed."""
    asked, transform = settings["target_transform"], Identity()
    if not isinstance(asked, ExpTarget):
        options.choice("target_transform", asked, ["auto", "standard", "log", "none"])
    if isinstance(loss, DevianceLoss):
        if isinstance(asked, ExpTarget) or asked == "log":
            raise InputError(
                f"loss={loss.name!r} has a log link of its own. Leave target_transform at 'auto'."
            )
        loss.require(*ends)
        # The ceiling leaves room above the greatest target, whatever the least is.
        transform = Logarithm.learn(np.array([ends[1] / 100, ends[1]]), not extrapolates)
    elif isinstance(asked, ExpTarget):
        transform = Exponential.learn(rows.y, float(asked.tau))
    elif asked == "log":
        Logarithm.learn(ends)
        transform = Logarithm.learn(rows.y, not extrapolates)
    return regression(loss, transform, standardizes=asked != "none")


def may_try_log(settings: Settings, loss: Loss, ends: Array) -> bool:
    return is_auto(settings, "target_transform") and loss.solver == "ridge" and ends.min() > 0


def is_skewed(rows: Rows) -> bool:
    if rows.n_units < FEWEST_ROWS_TO_TRY_LOG:
        return False
    mean, deviation = mean_and_deviation(rows.y, rows.weight)
    cubes = ((rows.y - mean) / np.where(deviation > 0, deviation, 1)) ** 3
    return bool(np.average(cubes, axis=0, weights=rows.weight).min() > SKEW_THAT_SUGGESTS_LOG)


def logged(rows: Rows) -> Regression | None:
    """The task on the target's logarithm, if the target's skew suggests it."""
    return Regression(Logarithm.learn(rows.y), standardizes=True) if is_skewed(rows) else None


def floor(settings: Settings, rows: Rows, least: Array) -> Array | None:
    """(t,) 0 for each target that was never negative and piles up there, and −∞ for the others."""
    zeros = rows.y == 0
    piles = (least == 0) & (zeros.sum(axis=0) > 1) & (zeros.mean(axis=0) >= PILE)
    if not piles.any() or options.is_word(settings["target_transform"], "none"):
        return None
    return np.where(piles, 0.0, -np.inf)

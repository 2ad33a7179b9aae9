"""Counts and amounts with a log link: the Poisson, gamma and Tweedie deviances."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import Outgrown
from rbfit.likelihoods.gaussian import Gaussian, Replay, flat
from rbfit.likelihoods.likelihood import Options, OutOfFold
from rbfit.losses.tweedie import DevianceLoss, deviances
from rbfit.model.targets import Identity, Logarithm, LogLink, Target
from rbfit.tables.offsets import EXPOSURE
from rbfit.tables.rows import Rows

LEAST_MEAN = 1e-100  # a deviance is undefined at a mean of 0


@dataclass(frozen=True, eq=False)
class LogLinear(Gaussian):
    """A log link. `truth` is y, or its rate given an offset, and members predict its log mean."""

    loss: DevianceLoss

    has_log_link = True
    fits_mean = False

    def refusal(self, options: Options) -> str | None:
        if options.target_transform in (None, "standard", "none"):
            return None
        name = self.loss.name
        return f"loss={name!r} has a log link of its own. Leave target_transform at 'auto'."

    def for_rows(self, options: Options, rows: Rows, ends: Array, labels: Array | None) -> Self:
        self.loss.require(*ends)
        # The ceiling leaves room above the greatest target, whatever the least is.
        transform = Logarithm.learn(np.array([ends[1] / 100, ends[1]]), not options.extrapolates)
        return replace(self, transform=transform, standardizes=options.target_transform != "none")

    def _covering(self, options: Options, link: Target, ends: Array) -> Identity:
        if ends.min() < 0 and options.has_chosen_loss:
            raise Outgrown("The model has a log link, and the target is now negative in places")
        return link.transform.covering(np.maximum(ends[1:], np.exp(link.centre)))

    def truth(self, rows: Rows) -> Array:
        return rows.y / np.exp(self.repeated_offset(rows))

    def weighted(self, rows: Rows) -> Rows:
        """Reweight the rows, so that the deviance of a rate equals that of its count."""
        factors = np.exp(np.ravel(self.repeated_offset(rows)) * (2 - self.loss.power))
        return replace(rows, weight=rows.weight * factors) if self.offsets else rows

    def target(self, rows: Rows) -> Target:
        centre = self.constant(rows) * self.standardizes
        return LogLink(centre, np.ones_like(centre), self.transform, power=self.loss.power)

    def error(self, validated: OutOfFold) -> float:
        """The mean deviance. Several targets are each divided by their mean first."""
        return float(np.average(self.costs(validated), weights=validated.rows.weight))

    def costs(self, validated: OutOfFold) -> Array:
        rows, means = validated.rows, np.maximum(self.predictions(validated), LEAST_MEAN)
        unit = np.exp(self.constant(rows)) if means.shape[1] > 1 else 1
        return deviances(rows.y / unit, means / unit, self.loss.power).mean(axis=1)

    def perfect_replay(self, rows: Rows) -> tuple[Any, Array]:
        return Replay(np.maximum(rows.y, LEAST_MEAN)), flat(rows.y)

    def metric(self, least: float | None = None) -> str:
        if least is not None and least < 0:
            return "rmse"
        return "gamma_deviance" if self.loss.power >= 2 and least != 0 else "poisson_deviance"

    @property
    def keeps_total(self) -> bool:
        return self.loss.power == 1 or any(column.role == EXPOSURE for column in self.offsets)

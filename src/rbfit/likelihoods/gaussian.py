"""Regression by least squares, on the target or a transform of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from rbfit.arrays import Array
from rbfit.errors import Outgrown
from rbfit.likelihoods.likelihood import Likelihood, Options, OutOfFold
from rbfit.losses import squared
from rbfit.model.targets import Exponential, ExpTarget, Identity, Logarithm, Target
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation

MIN_SHARE_OF_ZEROS = 0.02  # from this share on, 0 is a floor, not just the least target


@dataclass(frozen=True, eq=False)
class Gaussian(Likelihood):
    """The squared loss, and the base class of the other regression likelihoods."""

    standardizes: bool = False

    def refusal(self, options: Options) -> str | None:
        is_exponential = isinstance(options.target_transform, ExpTarget)
        return "An ExpTarget takes no offset." if options.offsets and is_exponential else None

    def for_rows(self, options: Options, rows: Rows, ends: Array, labels: Array | None) -> Self:
        asked, transform = options.target_transform, Identity()
        if isinstance(asked, ExpTarget):
            transform = Exponential.learn(rows.y, float(asked.tau))
        elif asked == "log":
            Logarithm.learn(ends)
            transform = Logarithm.learn(rows.y, not options.extrapolates)
        return replace(self, transform=transform, standardizes=asked != "none")

    def for_link(self, options: Options, link: Target, ends: Array | None = None) -> Self:
        transform = link.transform if ends is None else self._covering(options, link, ends)
        return replace(self, transform=transform, standardizes=options.target_transform != "none")

    def _covering(self, options: Options, link: Target, ends: Array) -> Identity:
        if link.transform.is_logarithm and options.target_transform is None and ends.min() <= 0:
            raise Outgrown(
                "The model fits the target's logarithm, and the target is no longer positive"
            )
        return link.transform.covering(ends)

    def truth(self, rows: Rows) -> Array:
        return self.transform.forward(rows.y) - self.repeated_offset(rows)

    def target(self, rows: Rows) -> Target:
        mean, deviation = mean_and_deviation(self.truth(rows), rows.weight)
        if self.standardizes:
            return Target(mean, np.where(deviation > 0, deviation, 1.0))
        return Target(np.zeros_like(mean), np.ones_like(mean))

    def with_logarithm(self, rows: Rows, capped: bool = True) -> Self:
        return replace(self, transform=Logarithm.learn(rows.y, capped), standardizes=True)

    def of_values(self) -> Likelihood:
        return Gaussian(squared.LOSS)

    def floor(self, options: Options, rows: Rows, least: Array) -> Array | None:
        """0 for each target that was never negative and is often 0."""
        zeros = rows.y == 0
        often = (least == 0) & (zeros.sum(axis=0) > 1) & (zeros.mean(axis=0) >= MIN_SHARE_OF_ZEROS)
        if self.offsets or not often.any() or options.target_transform == "none":
            return None
        return np.where(often, 0.0, -np.inf)

    def _corrected_transform(self, validated: OutOfFold) -> Identity:
        if not self.corrects_mean:
            return self.transform
        rows = validated.rows
        z = validated.by_observation + self.repeated_offset(rows)
        return self.transform.corrected(rows.y, z, rows.weight)

    def predictions(self, validated: OutOfFold) -> Array:
        z = validated.by_observation + self.repeated_offset(validated.rows)
        return self._corrected_transform(validated).mean(z)

    def error(self, validated: OutOfFold) -> float:
        """The mean squared error in the user's units. Several targets are standardized first."""
        errors = self.predictions(validated) - validated.rows.y
        unit = _deviations(validated.rows) if errors.shape[1] > 1 else 1
        return validated.mean_square(errors / unit)

    def costs(self, validated: OutOfFold) -> Array:
        errors = self.predictions(validated) - validated.rows.y
        return np.square(errors / _deviations(validated.rows)).sum(axis=1)

    def mixture_losses(self, members: Sequence[OutOfFold], mixtures: Array) -> tuple[Array, Array]:
        rows, scores = members[0].rows, [member.predicted for member in members]
        errors = [self.error(OutOfFold(rows, np.tensordot(mix, scores, 1))) for mix in mixtures]
        return np.log(np.array(errors) + 1e-300) / 2, np.ones(len(members))

    def replay(self, validated: OutOfFold) -> tuple[Any, Array]:
        return Replay(self.predictions(validated)), flat(validated.rows.y)

    def perfect_replay(self, rows: Rows) -> tuple[Any, Array]:
        return Replay(rows.y), flat(rows.y)

    def residuals(self, rows: Rows) -> Callable[[Array], Array]:
        unit = np.where(np.ptp(rows.y, axis=0) > 0, rows.y.std(axis=0), 1)
        cap = self._largest_residual(rows)
        return lambda values: np.clip(values[rows.owner] - rows.y, -cap, cap) / unit

    def _largest_residual(self, rows: Rows) -> Array | float:
        return np.inf

    def metric(self, least: float | None = None) -> str:
        return "rmse"

    def link(self, target: Target, validated: OutOfFold) -> Target:
        return replace(target, transform=self._corrected_transform(validated))


def _deviations(rows: Rows) -> Array:
    deviation = mean_and_deviation(rows.y, rows.weight)[1]
    return np.where(deviation > 0, deviation, 1.0)


class Replay(RegressorMixin, BaseEstimator):
    """A scorer wants an estimator. This one gives back the validation predictions."""

    def __init__(self, predicted: Array) -> None:
        self.predicted = predicted

    def predict(self, X: Array) -> Array:
        return flat(self.predicted)


def flat(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values

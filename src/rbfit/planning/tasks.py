"""What differs between regression and classification."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import softmax

from rbfit.arrays import Array
from rbfit.losses import huber
from rbfit.losses.loss import Loss
from rbfit.losses.tweedie import DevianceLoss, deviances
from rbfit.model.classes import Classes, by_class, calibrate, signs
from rbfit.model.targets import Identity, LogLink, Target
from rbfit.tables.offsets import OffsetColumn
from rbfit.tables.rows import Rows
from rbfit.tables.statistics import mean_and_deviation


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Rows with predictions of `Task.truth` by fits that did not see them."""

    rows: Rows
    predicted: Array  # one row for each distinct row

    @property
    def by_observation(self) -> Array:
        return self.predicted[self.rows.owner]

    def mean_square(self, errors: Array) -> float:
        return float(np.average(np.square(errors).mean(axis=1), weights=self.rows.weight))


@dataclass(frozen=True, eq=False)
class _Task:
    """Members fit what the user's offsets leave, and a task adds those before it judges."""

    offsets: tuple[OffsetColumn, ...] = field(default=(), kw_only=True)

    def offset(self, rows: Rows) -> Array | float:
        """(n, 1) at each input."""
        return sum((own(rows.table.values) for own in self.offsets), 0.0)

    def _offset_of_each(self, rows: Rows) -> Array | float:
        return np.asarray(self.offset(rows))[rows.owner] if self.offsets else 0.0

    def weighted(self, rows: Rows) -> Rows:
        """With the weights that the loss gives to `truth`."""
        return rows


@dataclass(frozen=True, eq=False)
class Regression(_Task):
    transform: Identity
    standardizes: bool

    def truth(self, rows: Rows) -> Array:
        return self.transform.forward(rows.y) - self._offset_of_each(rows)

    def strata(self, rows: Rows) -> Array | None:
        return None

    def target(self, rows: Rows) -> Target:
        mean, deviation = mean_and_deviation(self.truth(rows), rows.weight)
        if self.standardizes:
            return Target(mean, np.where(deviation > 0, deviation, 1.0))
        return Target(np.zeros_like(mean), np.ones_like(mean))

    def _corrected(self, validated: OutOfFold) -> Identity:
        rows = validated.rows
        z = validated.by_observation + self._offset_of_each(rows)
        return self.transform.corrected(rows.y, z, rows.weight)

    def predictions(self, validated: OutOfFold) -> Array:
        """For each observation, in the user's units."""
        z = validated.by_observation + self._offset_of_each(validated.rows)
        return self._corrected(validated).mean(z)

    def error(self, validated: OutOfFold) -> float:
        """Mean squared, in the user's units. Of several targets, each over its deviation."""
        rows = validated.rows
        errors = self.predictions(validated) - rows.y
        if errors.shape[1] > 1:
            deviation = mean_and_deviation(rows.y, rows.weight)[1]
            errors /= np.where(deviation > 0, deviation, 1.0)
        return validated.mean_square(errors)

    def loss(self, validated: OutOfFold) -> float:
        return self.error(validated)

    def costs(self, validated: OutOfFold) -> Array:
        """Of each observation, for a paired test."""
        rows = validated.rows
        deviation = mean_and_deviation(rows.y, rows.weight)[1]
        errors = (self.predictions(validated) - rows.y) / np.where(deviation > 0, deviation, 1.0)
        return np.square(errors).sum(axis=1)

    def constant(self, rows: Rows) -> Array:
        """(t,) the best prediction that ignores the inputs."""
        return np.average(self.truth(rows), axis=0, weights=rows.weight)

    def link(self, target: Target, validated: OutOfFold) -> Target:
        return replace(target, transform=self._corrected(validated))


@dataclass(frozen=True, eq=False)
class RobustRegression(Regression):
    """With Huber's loss. No outlier may drag its units, its validation or its constant."""

    def target(self, rows: Rows) -> Target:
        if not self.standardizes:
            return super().target(rows)
        return Target(*huber.centre_and_deviation(self.truth(rows), rows.weight))

    def _corrected(self, validated: OutOfFold) -> Identity:
        return self.transform

    def _unit(self, rows: Rows) -> Array:
        return huber.centre_and_deviation(self.truth(rows), rows.weight)[1]

    def error(self, validated: OutOfFold) -> float:
        """Mean squared, with outliers capped. Of several targets, each over its deviation."""
        rows, predicted = validated.rows, validated.by_observation
        unit = self._unit(rows) if predicted.shape[1] > 1 else 1
        total = huber.LOSS.error(self.truth(rows) / unit, rows.weight, predicted / unit)
        return float(total / rows.weight.sum() / predicted.shape[1])

    def costs(self, validated: OutOfFold) -> Array:
        errors = np.abs(self.truth(validated.rows) - validated.by_observation)
        return np.minimum(errors / self._unit(validated.rows), huber.WILD).sum(axis=1)

    def constant(self, rows: Rows) -> Array:
        return huber.LOSS.constant(self.truth(rows), rows.weight)


@dataclass(frozen=True, eq=False)
class LogLinkRegression(Regression):
    """With a deviance. Its truth is y or its rate, and its predictions are logarithms of that."""

    deviance: DevianceLoss

    def truth(self, rows: Rows) -> Array:
        return rows.y / np.exp(self._offset_of_each(rows))

    def weighted(self, rows: Rows) -> Rows:
        """Then the deviance of a rate is that of its count."""
        factors = np.exp(np.ravel(self._offset_of_each(rows)) * (2 - self.deviance.power))
        return replace(rows, weight=rows.weight * factors) if self.offsets else rows

    def target(self, rows: Rows) -> Target:
        centre = self.constant(rows) * self.standardizes
        return LogLink(centre, np.ones_like(centre), self.transform, power=self.deviance.power)

    def _corrected(self, validated: OutOfFold) -> Identity:
        return self.transform

    def error(self, validated: OutOfFold) -> float:
        """The mean deviance. Of several targets, each in units of its mean."""
        return float(np.average(self.costs(validated), weights=validated.rows.weight))

    def costs(self, validated: OutOfFold) -> Array:
        rows, means = validated.rows, np.maximum(self.predictions(validated), 1e-100)
        unit = np.exp(self.constant(rows)) if means.shape[1] > 1 else 1
        return deviances(rows.y / unit, means / unit, self.deviance.power).mean(axis=1)

    def constant(self, rows: Rows) -> Array:
        return self.deviance.constant(self.truth(rows), self.weighted(rows).weight)


def regression(loss: Loss, transform: Identity, standardizes: bool) -> Regression:
    if isinstance(loss, DevianceLoss):
        return LogLinkRegression(transform, standardizes, loss)
    kind = RobustRegression if isinstance(loss, huber.HuberLoss) else Regression
    return kind(transform, standardizes)


@dataclass(frozen=True, eq=False)
class Classification(_Task):
    labels: Array  # a row's y is its position here
    with_offset: bool
    by_log_loss: bool = False  # or else tuning minimizes the squared error of the ±1 scores

    def truth(self, rows: Rows) -> Array:
        return signs(rows.y[:, 0], len(self.labels))

    def strata(self, rows: Rows) -> Array | None:
        return rows.y[:, 0]

    def target(self, rows: Rows) -> Target:
        n_scores = 1 if len(self.labels) == 2 else len(self.labels)
        return Target(np.zeros(n_scores), np.ones(n_scores))

    def predictions(self, validated: OutOfFold) -> Array:
        """For each observation, a position among the labels."""
        return by_class(self.logits(validated)).argmax(axis=1)

    def scores(self, validated: OutOfFold, link: Classes) -> Array:
        """For each observation, with its offset."""
        return validated.by_observation + self._offset_of_each(validated.rows) / link.temperature

    def logits(self, validated: OutOfFold) -> Array:
        link = self.link(None, validated)
        return link.logits(self.scores(validated, link))

    def error(self, validated: OutOfFold) -> float:
        if self.by_log_loss:
            return self.loss(validated)
        return validated.mean_square(validated.by_observation - self.truth(validated.rows))

    def loss(self, validated: OutOfFold) -> float:
        """The log loss, once the scores are calibrated."""
        return log_loss(validated.rows, self.logits(validated))

    def costs(self, validated: OutOfFold) -> Array:
        """Each observation's Brier score."""
        probabilities = softmax(by_class(self.logits(validated)), axis=1)
        truth = np.eye(len(self.labels))[validated.rows.y[:, 0]]
        return np.square(probabilities - truth).sum(axis=1)

    def constant(self, rows: Rows) -> Array:
        return np.average(self.truth(rows), axis=0, weights=rows.weight)

    def link(self, target: Target | None, validated: OutOfFold) -> Classes:
        rows, scores, truth = validated.rows, validated.by_observation, self.truth(validated.rows)
        given = rows.weight, len(rows), self.with_offset, self._offset_of_each(rows)
        return calibrate(self.labels, scores, truth, *given)


Task = Regression | Classification


def log_loss(rows: Rows, logits: Array) -> float:
    """Of logits for each observation."""
    logits = by_class(logits)
    own = np.take_along_axis(logits, rows.y, axis=1)[:, 0]
    return float(np.average(np.logaddexp.reduce(logits, axis=1) - own, weights=rows.weight))


def constant(task: Task, rows: Rows) -> OutOfFold:
    return OutOfFold(rows, np.tile(task.constant(rows), (len(rows), 1)))


def left_out_mean(task: Task, rows: Rows, part: Rows) -> Array:
    """For each row of a part of these observations, the mean of all the others."""
    mean, own = task.constant(rows), part.total_weight[:, None]
    if isinstance(task, RobustRegression | LogLinkRegression):  # whose constant is no mean
        return np.tile(mean, (len(part), 1))
    rest = np.maximum(rows.weight.sum() - own, 1e-9 * own)
    return mean - own / rest * (part.mean(task.truth(part)) - mean)

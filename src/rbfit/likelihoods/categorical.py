"""Classification. Members fit a score for each class, which a temperature makes a logit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from rbfit.arrays import Array
from rbfit.compute.resources import row_slices
from rbfit.likelihoods.gaussian import flat
from rbfit.likelihoods.likelihood import Likelihood, Options, OutOfFold
from rbfit.losses import logistic
from rbfit.losses.loss import Loss
from rbfit.model.classes import Classes, by_class, calibrate, signs
from rbfit.model.targets import Target
from rbfit.tables.rows import Rows

SHARPENINGS = (1.0, 1.1)  # factors on a blend's logits, since their mean is underconfident
TILE_ENTRIES, MAX_LOG_ODDS = 2**16, 600  # the cap on log odds keeps exp from overflowing


@dataclass(frozen=True, eq=False)
class Categorical(Likelihood):
    labels: Array = field(default_factory=lambda: np.zeros(0))  # a row's y is its position here
    has_intercept: bool = False  # whether calibration may shift the logits too

    classifies = True

    def refusal(self, options: Options) -> str | None:
        if not options.offsets or self.loss is logistic.LOSS:
            return None
        name = self.loss.name
        return f"An offset is a logit, which loss={name!r} does not fit. Leave it at 'auto'."

    def for_rows(self, options: Options, rows: Rows, ends: Array, labels: Array | None) -> Self:
        assert labels is not None
        return replace(self, labels=labels, has_intercept=options.has_auto_loss)

    def for_link(self, options: Options, link: Classes, ends: Array | None = None) -> Self:
        return replace(self, labels=link.labels, has_intercept=options.has_auto_loss)

    @property
    def natural_loss(self) -> Loss:
        """Logistic, for the additive model and the trees. Kernels keep the squared loss by default:
        in a blend with those members, the logistic loss gains them nothing."""
        return logistic.LOSS

    def truth(self, rows: Rows) -> Array:
        return signs(rows.y[:, 0], len(self.labels))

    def target(self, rows: Rows) -> Target:
        n_scores = 1 if len(self.labels) == 2 else len(self.labels)
        return Target(np.zeros(n_scores), np.ones(n_scores))

    def solver_offset(self, rows: Rows) -> Array | None:
        return np.asarray(self.offset(rows)) if self.offsets else None

    def strata(self, rows: Rows) -> Array | None:
        return rows.y[:, 0]

    def _indicators(self, rows: Rows) -> Array:
        return np.eye(len(self.labels))[rows.y[:, 0]]

    def _scores(self, validated: OutOfFold, link: Classes) -> Array:
        """Each observation's held-out scores, with the user's offset added back."""
        return validated.by_observation + self.repeated_offset(validated.rows) / link.temperature

    def logits(self, validated: OutOfFold, calibrated_on: OutOfFold | None = None) -> Array:
        """(N, classes) held-out logits, calibrated on `calibrated_on` or else on these rows."""
        link = self.link(None, calibrated_on or validated)
        return by_class(link.logits(self._scores(validated, link)))

    def predictions(self, validated: OutOfFold) -> Array:
        return self.logits(validated).argmax(axis=1)

    def error(self, validated: OutOfFold) -> float:
        if self.loss.solver != "ridge":
            return self.blend_error(validated)
        return validated.mean_square(validated.by_observation - self.truth(validated.rows))

    def blend_error(self, validated: OutOfFold) -> float:
        """The log loss, once the scores are calibrated."""
        rows, logits = validated.rows, self.logits(validated)
        losses = np.logaddexp.reduce(logits, axis=1) - np.take_along_axis(logits, rows.y, 1)[:, 0]
        return float(np.average(losses, weights=rows.weight))

    def costs(self, validated: OutOfFold) -> Array:
        """Each observation's Brier score."""
        probabilities = softmax(self.logits(validated), axis=1)
        return np.square(probabilities - self._indicators(validated.rows)).sum(axis=1)

    def constant_costs(self, constant: OutOfFold) -> Array:
        """Brier scores of these rows' class frequencies. A model's calibration saw them too."""
        truth, weights = self._indicators(constant.rows), constant.rows.weight
        return np.square(truth - np.average(truth, axis=0, weights=weights)).sum(axis=1)

    def mixture_losses(self, members: Sequence[OutOfFold], mixtures: Array) -> tuple[Array, Array]:
        links = [self.link(None, member) for member in members]
        pairs = zip(links, members, strict=True)
        logits = np.array([by_class(link.logits(self._scores(m, link))) for link, m in pairs])
        losses = [_log_losses(members[0].rows, logits, factor * mixtures) for factor in SHARPENINGS]
        return np.min(losses, axis=0), np.array([link.temperature for link in links])

    def replay(self, validated: OutOfFold) -> tuple[Any, Array]:
        link = self.link(None, validated)
        return _Replay(link, self._scores(validated, link)), self.labels[validated.rows.y[:, 0]]

    def perfect_replay(self, rows: Rows) -> tuple[Any, Array]:
        sure = Classes(self.labels, temperature=30.0, offset=0.0)
        return _Replay(sure, self.truth(rows)), self.labels[rows.y[:, 0]]

    def residuals(self, rows: Rows) -> Callable[[Array], Array]:
        truth = self._indicators(rows)
        return lambda logits: softmax(by_class(logits), axis=1)[rows.owner] - truth

    def metric(self, least: float | None = None) -> str:
        return "log_loss"

    def link(self, target: Target | None, validated: OutOfFold) -> Classes:
        rows, scores, truth = validated.rows, validated.by_observation, self.truth(validated.rows)
        arguments = rows.weight, len(rows), self.has_intercept, self.repeated_offset(rows)
        return calibrate(self.labels, scores, truth, *arguments)


def _log_losses(rows: Rows, logits: Array, mixtures: Array) -> Array:
    """The mean log loss of each weighting in `mixtures` of the members' (k, n, classes) logits."""
    share, is_true = rows.weight / rows.weight.sum(), np.arange(logits.shape[2]) == rows.y
    # Each wrong class's logit, less the true one's, with the rows along the last axis.
    margins = (logits - logits[:, is_true][:, :, None])[:, ~is_true]
    margins = np.ascontiguousarray(margins.reshape(len(logits), len(share), -1).transpose(0, 2, 1))
    losses = []
    for batch in row_slices(len(mixtures), 1 + TILE_ENTRIES // margins[0].size):
        odds = np.exp(np.minimum(np.tensordot(mixtures[batch], margins, 1), MAX_LOG_ODDS))
        losses.append(np.log(1 + odds.sum(axis=1)) @ share)
    return np.concatenate(losses)


class _Replay(ClassifierMixin, BaseEstimator):
    def __init__(self, link: Classes, scores: Array) -> None:
        self.link = link
        self.scores = scores
        self.classes_ = link.labels

    def predict(self, X: Array) -> Array:
        return self.link.values(self.scores)

    def predict_proba(self, X: Array) -> Array:
        return self.link.probabilities(self.scores)

    def decision_function(self, X: Array) -> Array:
        return flat(self.link.logits(self.scores))

"""What tuning minimizes: the loss's own validation error, or a scikit-learn scorer's negative."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.model.classes import Classes
from rbfit.planning.tasks import Classification, LogLinkRegression, OutOfFold, Task
from rbfit.tables.rows import Rows

Scorer = Callable[..., float]


def scorer(scoring: Any) -> Scorer | None:
    if scoring is None or (isinstance(scoring, str) and scoring == "auto"):
        return None
    if callable(scoring) or isinstance(scoring, str):
        try:
            return get_scorer("accuracy" if scoring == "zero_one" else scoring)
        except ValueError as error:
            raise InputError(f"scoring={scoring!r} is not a scorer. {error}") from None
    raise InputError(f"scoring must be 'auto', a scorer or its name, not {scoring!r}.")


@dataclass(frozen=True, eq=False)
class Judge:
    task: Task
    scorer: Scorer | None

    def error(self, validated: OutOfFold) -> float:
        if not np.isfinite(validated.predicted).all():
            return np.inf
        if self.scorer is None:
            return self.task.error(validated)
        rows, scores = validated.rows, validated.by_observation
        if isinstance(self.task, Classification):
            return self._scored(_Classified(self.task.link(None, validated), scores), rows)
        return self._scored(_Regressed(self.task.predictions(validated)), rows)

    def least(self, rows: Rows) -> float:
        """The error of predictions that make no mistake."""
        if self.scorer is None:
            return 0.0
        if isinstance(self.task, Classification):
            sure = Classes(self.task.labels, temperature=30.0, offset=0.0)
            return self._scored(_Classified(sure, self.task.truth(rows)), rows)
        if isinstance(self.task, LogLinkRegression):  # a deviance takes no mean of 0
            return self._scored(_Regressed(np.maximum(rows.y, 1e-100)), rows)
        return self._scored(_Regressed(rows.y), rows)

    def _scored(self, replay: "_Classified | _Regressed", rows: Rows) -> float:
        assert self.scorer is not None
        y = replay.classes_[rows.y[:, 0]] if isinstance(replay, _Classified) else _flat(rows.y)
        weighted = {"sample_weight": rows.weight} if np.ptp(rows.weight) else {}
        try:
            return -float(self.scorer(replay, rows.table.values[rows.owner], y, **weighted))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"scoring cannot judge this model: {error}") from error


class _Regressed(RegressorMixin, BaseEstimator):
    """A scorer wants an estimator. This one replays the validation predictions."""

    def __init__(self, predicted: Array) -> None:
        self.predicted = predicted

    def predict(self, X: Array) -> Array:
        return _flat(self.predicted)


class _Classified(ClassifierMixin, BaseEstimator):
    def __init__(self, link: Classes, scores: Array) -> None:
        self.link = link
        self.scores = scores
        self.classes_ = link.labels

    def predict(self, X: Array) -> Array:
        return self.link.values(self.scores)

    def predict_proba(self, X: Array) -> Array:
        return self.link.probabilities(self.scores)

    def decision_function(self, X: Array) -> Array:
        return _flat(self.link.logits(self.scores))


def _flat(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values

"""What tuning minimizes: the loss's own validation error, or a scikit-learn scorer's negative."""

from functools import cached_property
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.metadata_routing import get_routing_for_object

from rbfit.arrays import Array
from rbfit.errors import InputError, warn
from rbfit.model.classes import Classes
from rbfit.planning.plan import Plan
from rbfit.planning.tasks import Classification, LogLinkRegression, OutOfFold
from rbfit.tables.rows import Rows


class Judge:
    """As in `GridSearchCV`, a scorer gets the user's weights if it takes them, and no class
    weights."""

    def __init__(self, plan: Plan) -> None:
        self.task, self.scorer = plan.task, plan.config.scorer
        self.class_weights = plan.stream.coder.class_weights

    def _weights(self, rows: Rows) -> Array | None:
        """None if they are all alike, or the scorer's metadata request declines them."""
        factors = 1 if self.class_weights is None else self.class_weights[rows.y[:, 0]]
        weights = rows.weight / factors
        request = get_routing_for_object(self.scorer).score.requests.get("sample_weight")
        return weights if request is not False and np.ptp(weights) > 1e-12 * weights.max() else None

    @cached_property
    def _takes_weights(self) -> bool:
        function: Any = getattr(self.scorer, "_score_func", self.scorer)
        parameters = signature(function).parameters.values()
        return any(p.name == "sample_weight" or p.kind is Parameter.VAR_KEYWORD for p in parameters)

    def warn_of_ignored_weights(self, rows: Rows) -> None:
        if self.scorer and not self._takes_weights and self._weights(rows) is not None:
            warn("The scorer takes no sample_weight, so tuning counts every row alike.")

    def error(self, validated: OutOfFold) -> float:
        if not np.isfinite(validated.predicted).all():
            return np.inf
        if self.scorer is None:
            return self.task.error(validated)
        rows = validated.rows
        if isinstance(self.task, Classification):
            link = self.task.link(None, validated)
            return self._scored(_Classified(link, self.task.scores(validated, link)), rows)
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
        weights = self._weights(rows) if self._takes_weights else None
        weighted = {} if weights is None else {"sample_weight": weights}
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

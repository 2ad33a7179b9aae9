"""What tuning minimizes: the loss's own validation error, or a scikit-learn scorer's negative."""

from functools import cached_property
from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn.utils.metadata_routing import get_routing_for_object

from rbfit.arrays import Array
from rbfit.errors import InputError, warn
from rbfit.likelihoods.likelihood import OutOfFold
from rbfit.planning.plan import Plan
from rbfit.tables.rows import Rows


class Judge:
    """Computes the validation error. As in `GridSearchCV`, a scorer gets the user's weights if it
    takes them, and no class weights."""

    def __init__(self, plan: Plan) -> None:
        self.likelihood, self.scorer = plan.likelihood, plan.config.scorer
        self.class_weights = plan.stream.coder.class_weights

    def _weights(self, rows: Rows) -> Array | None:
        """The user's weights, or None if they are equal or the scorer's metadata declines them."""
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
            return self.likelihood.error(validated)
        return self._scored(*self.likelihood.replay(validated), validated.rows)

    def least(self, rows: Rows) -> float:
        """The error of predictions that make no mistake."""
        return self._scored(*self.likelihood.perfect_replay(rows), rows) if self.scorer else 0.0

    def _scored(self, replay: Any, y: Array, rows: Rows) -> float:
        assert self.scorer is not None
        weights = self._weights(rows) if self._takes_weights else None
        weighted = {} if weights is None else {"sample_weight": weights}
        try:
            return -float(self.scorer(replay, rows.table.values[rows.owner], y, **weighted))
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"scoring cannot judge this model: {error}") from error

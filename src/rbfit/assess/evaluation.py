"""The mean cost on rows that a model never saw, with its interval."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit
from sklearn.base import is_classifier

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.tables import vectors
from rbfit.tuning import options

Cost = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class Evaluation:
    metric: str
    error: float
    low: float
    high: float
    level: float
    rows: int

    def __str__(self) -> str:
        return (
            f"{self.metric} {self.error:.5g} ({100 * self.level:g}% interval {self.low:.5g} to "
            f"{self.high:.5g}, {self.rows:,} rows)"
        )


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    metric: str | Cost = "auto",
    level: float = 0.9,
    groups: Any = None,
    sample_weight: Any = None,
) -> Evaluation:
    """The test error of any fitted estimator: mean ± t·s/√k over the k rows' costs.

    Parameters
    ----------
    X, y : rows that neither fitting nor tuning saw
    metric : "auto", "rmse", "mse", "zero_one", or a function of (y, predicted) giving a cost a row
        "auto" is "zero_one" for a classifier and "rmse" for anything else.
    level : the share of test sets whose interval should hold the true error
    groups : labels of rows that are not independent. The interval then counts groups.
    sample_weight : each row's importance in the mean. A heavy row is still one observation.

    Returns
    -------
    An object with `error`, `low`, `high`, `metric`, `level` and `rows`.
    """
    if not callable(metric):
        options.choice("metric", metric, ["auto", "rmse", "mse", "zero_one"])
    if metric == "auto":
        metric = "zero_one" if is_classifier(model) else "rmse"
    return score(y, model.predict(X), metric, level, groups, sample_weight)


def score(
    y: Any,
    predicted: Any,
    metric: str | Cost,
    level: float,
    groups: Any = None,
    sample_weight: Any = None,
) -> Evaluation:
    options.level(level)
    costs = _costs(y, np.asarray(predicted), metric)
    weights = vectors.row_weights(sample_weight, len(costs))
    groups = (
        np.arange(len(costs)) if groups is None else vectors.labels(groups, len(costs), "groups")
    )
    counted = weights > 0
    costs, share = costs[counted], weights[counted] / weights.sum()
    mean = share @ costs
    deviations = np.bincount(
        np.unique(groups[counted], return_inverse=True)[1], share * (costs - mean)
    )
    k = len(deviations)
    if k < 2:
        raise InputError("An interval needs at least two test rows, or two groups of them.")
    margin = stdtrit(k - 1, (1 + level) / 2) * np.sqrt(k / (k - 1) * np.square(deviations).sum())
    if metric == "zero_one" and costs.min() == costs.max():
        margin = 1 - ((1 - level) / 2) ** (1 / k)  # no spread to go by: the exact binomial bound
    ends = np.array([mean, mean - margin, mean + margin])
    if not callable(metric):
        ends = np.clip(ends, 0, 1 if metric == "zero_one" else None)
    error, low, high = map(float, np.sqrt(ends) if metric == "rmse" else ends)
    name = getattr(metric, "__name__", "cost") if callable(metric) else metric
    return Evaluation(name, error, low, high, level, len(costs))


def _costs(y: Any, predicted: Array, metric: str | Cost) -> Array:
    n_rows = len(predicted)
    if callable(metric):
        costs = np.asarray(metric(np.asarray(y), predicted), dtype=float)
        if costs.shape != (n_rows,) or not np.isfinite(costs).all():
            raise InputError("A metric must give one finite cost for each row.")
        return costs
    if metric == "zero_one":
        truth = vectors.labels(np.ravel(y), n_rows, "y")
        if isinstance(truth[0], str) != isinstance(predicted.flat[0], str):
            raise InputError(
                f"y has labels such as {truth[0]!r}, but the model's are like {predicted[0]!r}."
            )
        return (truth != predicted.ravel()).astype(float)
    truth = vectors.numeric_targets(y, n_rows)
    if truth.size != predicted.size:
        raise InputError(f"y has the shape {truth.shape}, and the predictions {predicted.shape}.")
    return np.square(truth.reshape(n_rows, -1) - predicted.reshape(n_rows, -1)).mean(axis=1)

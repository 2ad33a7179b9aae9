"""The mean cost on rows that a model never saw, with its interval."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np
from scipy.special import betaincinv, stdtrit

from rbfit.arrays import Array
from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator
from rbfit.planning import options
from rbfit.tables import vectors
from rbfit.tables.frames import without_named

Cost = Callable[[Array, Array], Array]

FEWEST_MISTAKES_FOR_STUDENT = 5


@dataclass(frozen=True)
class Evaluation:
    metric: str
    error: float
    low: float
    high: float
    level: float
    rows: int

    def as_json(self) -> dict[str, Any]:
        """JSON has no infinity, so an open end is null."""
        return {name: None if value in (-inf, inf) else value for name, value in vars(self).items()}

    def __str__(self) -> str:
        return (
            f"{self.metric} {self.error:.5g} ({100 * self.level:g}% interval {self.low:.5g} to "
            f"{self.high:.5g}, {self.rows:,} rows)"
        )


class Comparison(Evaluation):
    """The first model's error less the second's."""

    @property
    def significant(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        better = f"the {'first' if self.error < 0 else 'second'} is better"
        verdict = better if self.significant else "this may be noise"
        return f"difference in {super().__str__()}: {verdict}"


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    metric: str | Cost = "auto",
    level: float = 0.9,
    groups: Any = None,
    sample_weight: Any = None,
) -> Evaluation:
    """A model's test error with its interval: mean ± t·s/√k over the k rows' costs.

    Parameters
    ----------
    model : estimator
        Any fitted one with `predict`.
    X : table of n rows
        Rows that neither fitting nor tuning saw.
    y : array of n rows, or str
        Their true values, or the name of that column.
    metric : str or callable, default "auto"
        "rmse", "mse", "zero_one", or a function of (y, predicted) that gives a cost for each row.
        "auto" is "zero_one" for a classifier and "rmse" for anything else.
    level : float, default 0.9
        The share of test sets whose interval should hold the true error.
    groups : array of shape (n,), str or None
        Labels of rows that are not independent. The interval then counts groups.
    sample_weight : array of shape (n,), str or None
        Each row's weight in the mean. A heavy row is still one observation.

    Returns
    -------
    Evaluation
        With `error`, `low`, `high`, `metric`, `level` and `rows`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> new = X[:-1] + 0.1
    >>> rbfit.evaluate(model, new, np.sin(new[:, 0])).high < 0.1
    True
    """
    metric = _resolved(metric, model)
    X, y, groups, sample_weight = without_named(X, y, groups, sample_weight)
    result = score(y, model.predict(X), metric, level, groups, sample_weight)
    warn_if_seen(model, X, y)
    return result


def compare(
    a: Any,
    b: Any,
    X: Any,
    y: Any,
    metric: str | Cost = "auto",
    level: float = 0.9,
    groups: Any = None,
    sample_weight: Any = None,
) -> Comparison:
    """As `evaluate`, for one model's cost less another's. "rmse" is compared as "mse".

    Parameters
    ----------
    a : estimator
        Any fitted one. It is the better if the difference is negative.
    b : estimator
        Its rival.
    X : table of n rows
        Rows that neither fitting nor tuning saw.
    y : array of n rows, or str
        Their true values, or the name of that column.
    metric : str or callable, default "auto"
        "rmse", "mse", "zero_one", or a function of (y, predicted) that gives a cost for each row.
        "auto" is "zero_one" for a classifier and "rmse" for anything else.
    level : float, default 0.9
        The share of test sets whose interval should hold the true error.
    groups : array of shape (n,), str or None
        Labels of rows that are not independent. The interval then counts groups.
    sample_weight : array of shape (n,), str or None
        Each row's weight in the mean. A heavy row is still one observation.

    Returns
    -------
    Comparison
        As from `evaluate`, and `significant` says whether the interval leaves out 0.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> line = rbfit.RBFRegressor(kernel="linear").fit(X, np.sin(X[:, 0]))
    >>> new = X[:-1] + 0.1
    >>> rbfit.compare(model, line, new, np.sin(new[:, 0])).significant
    True
    """
    if hasattr(a, "classes_") != hasattr(b, "classes_") and options.is_word(metric, "auto"):
        raise InputError("Only one of these models is a classifier. Name a metric.")
    metric = _resolved(metric, a)
    X, y, groups, sample_weight = without_named(X, y, groups, sample_weight)
    first, second = (_costs(y, np.asarray(model.predict(X)), metric) for model in (a, b))
    mean = Mean.of(first - second, groups, sample_weight)
    margin = mean.margin(options.level(level))
    if metric == "zero_one" and np.ptp(first - second) == 0:  # the next row may still differ
        margin = _exact_binomial(0.0, mean.units, level)[1]
    for model in (a, b):
        warn_if_seen(model, X, y)
    name = "mse" if metric == "rmse" else _name(metric)
    return Comparison(name, mean.value, mean.value - margin, mean.value + margin, level, mean.rows)


def warn_if_seen(model: Any, X: Any, y: Any) -> None:
    if isinstance(model, RBFEstimator) and (share := model._seen_share(X, y)):
        warn(seen_warning(share))


def seen_warning(share: float) -> str:
    amount = f"About {share:.0%}" if share >= 0.01 else "Some"
    return f"{amount} of these test rows were seen in training, so their error is too low."


def score(
    y: Any,
    predicted: Any,
    metric: str | Cost,
    level: float,
    groups: Any = None,
    sample_weight: Any = None,
) -> Evaluation:
    mean = Mean.of(_costs(y, np.asarray(predicted), metric), groups, sample_weight)
    ends = mean.value + mean.margin(options.level(level)) * np.array([-1, 1])
    if metric == "zero_one":
        rate = min(mean.value, 1.0)
        if min(rate, 1 - rate) * mean.units < FEWEST_MISTAKES_FOR_STUDENT - 1e-9:
            ends = _exact_binomial(rate, mean.units, level)
    ends = np.r_[mean.value, ends]
    if not callable(metric):
        ends = np.clip(ends, 0, 1 if metric == "zero_one" else None)
    error, low, high = map(float, np.sqrt(ends) if metric == "rmse" else ends)
    return Evaluation(_name(metric), error, low, high, level, mean.rows)


@dataclass(frozen=True)
class Mean:
    value: float
    standard_error: float
    units: int  # independent rows, or groups
    rows: int

    @classmethod
    def of(cls, costs: Array, groups: Any = None, sample_weight: Any = None) -> "Mean":
        weights = vectors.row_weights(sample_weight, len(costs))
        counted = weights > 0
        share = weights[counted] / weights.sum()
        value = float(share @ costs[counted])
        deviations = share * (costs[counted] - value)
        if groups is not None:
            labels = vectors.labels(groups, len(costs), "groups")[counted]
            deviations = np.bincount(np.unique(labels, return_inverse=True)[1], deviations)
        k = len(deviations)
        error = np.sqrt(k / (k - 1) * np.square(deviations).sum()) if k > 1 else np.inf
        return cls(value, float(error), k, len(share))

    def margin(self, level: float) -> float:
        return float(stdtrit(max(self.units - 1, 1), (1 + level) / 2) * self.standard_error)


def _exact_binomial(rate: float, k: int, level: float) -> Array:
    """Clopper and Pearson's interval."""
    wrong, right, tail = rate * k, (1 - rate) * k, (1 - level) / 2
    low = betaincinv(wrong, right + 1, tail) if wrong > 1e-9 else 0.0
    high = betaincinv(wrong + 1, right, 1 - tail) if right > 1e-9 else 1.0
    return np.array([low, high])


def _resolved(metric: str | Cost, model: Any) -> str | Cost:
    if callable(metric):
        return metric
    if options.choice("metric", metric, ["auto", "rmse", "mse", "zero_one"]) != "auto":
        return metric
    return "zero_one" if hasattr(model, "classes_") else "rmse"


def _name(metric: str | Cost) -> str:
    return getattr(metric, "__name__", "cost") if callable(metric) else metric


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

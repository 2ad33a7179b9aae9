"""The mean cost on rows that a model never saw, with its interval."""

from dataclasses import dataclass
from math import inf
from typing import Any

import numpy as np

from rbfit import options
from rbfit.assess import metrics
from rbfit.assess.means import Mean, exact_binomial
from rbfit.assess.metrics import Cost
from rbfit.assess.rankings import RANKINGS, jackknife, share_ends
from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator
from rbfit.tables.frames import without_named
from rbfit.tables.text import counted

MIN_MISTAKES_FOR_STUDENT = 5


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
            f"{metrics.spoken(self.metric)} {self.error:.5g} ({100 * self.level:g}% interval "
            f"{self.low:.5g} to {self.high:.5g}, {counted(self.rows, 'row')})"
        )


class Comparison(Evaluation):
    """The first model's error minus the second's."""

    @property
    def significant(self) -> bool:
        return self.low > 0 or self.high < 0

    def __str__(self) -> str:
        is_first = self.error > 0 if self.metric in RANKINGS else self.error < 0
        better = f"the {'first' if is_first else 'second'} is better"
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
    *,
    method: str = "auto",
) -> Evaluation:
    """A model's test error with its interval.

    "roc_auc" and "average_precision" are better when higher, and take the jackknife's interval.

    Parameters
    ----------
    model : estimator
        Any fitted one with `predict`.
    X : table of n rows
        Rows that neither fitting nor tuning saw.
    y : array of n rows, or str
        Their true values, or the name of that column.
    metric : str or callable, default "auto"
        "rmse", "mse", "mae", "poisson_deviance", "gamma_deviance", "zero_one", "log_loss",
        "brier", "roc_auc", "average_precision", or a function of (y, predicted) that gives a cost
        for each row. "auto" is "zero_one" for a classifier and "rmse" for anything else.
    level : float, default 0.9
        The share of test sets whose interval should hold the true error.
    groups : array of shape (n,), str or None
        Labels of rows that are not independent. The interval then counts groups.
    sample_weight : array of shape (n,), str or None
        Each row's weight in the mean. A heavy row is still one observation.
    method : str, default "auto"
        "auto" widens the interval on the side of rare large costs. "t" is Student's t interval,
        mean ± t·s/√k over the k rows' costs.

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
    metric = metrics.resolved(metric, model)
    X, y, groups, sample_weight = without_named(X, y, groups, sample_weight)
    predicted = metrics.outputs(model, X, metric)
    result = score(y, predicted, metric, level, groups, sample_weight, method=method)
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
    *,
    method: str = "auto",
) -> Comparison:
    """As `evaluate`, for one model's cost minus another's. "rmse" is compared as "mse".

    Parameters
    ----------
    a : estimator
        Any fitted one. It is the better if the difference is negative, or for "roc_auc" and
        "average_precision" positive.
    b : estimator
        The estimator to compare it with.
    X : table of n rows
        Rows that neither fitting nor tuning saw.
    y : array of n rows, or str
        Their true values, or the name of that column.
    metric : str or callable, default "auto"
        "rmse", "mse", "mae", "poisson_deviance", "gamma_deviance", "zero_one", "log_loss",
        "brier", "roc_auc", "average_precision", or a function of (y, predicted) that gives a cost
        for each row. "auto" is "zero_one" for a classifier and "rmse" for anything else.
    level : float, default 0.9
        The share of test sets whose interval should hold the true error.
    groups : array of shape (n,), str or None
        Labels of rows that are not independent. The interval then counts groups.
    sample_weight : array of shape (n,), str or None
        Each row's weight in the mean. A heavy row is still one observation.
    method : str, default "auto"
        "auto" widens the interval on the side of rare large costs. "t" is Student's t interval,
        mean ± t·s/√k over the k rows' costs.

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
    if metrics.has_classes(a) != metrics.has_classes(b) and options.is_word(metric, "auto"):
        raise InputError("Only one of these models is a classifier. Name a metric.")
    metric = metrics.resolved(metric, a)
    level, corrects = options.level(level), _corrects(method)
    X, y, groups, sample_weight = without_named(X, y, groups, sample_weight)
    outputs = [metrics.outputs(model, X, metric) for model in (a, b)]
    if isinstance(metric, str) and metric in RANKINGS:
        mean = jackknife(
            [metrics.ranking(y, own, str(metric)) for own in outputs], groups, sample_weight
        )
        ends = mean.ends(level, corrects)
    else:
        first, second = (metrics.costs(y, own, metric) for own in outputs)
        mean = Mean.of(first - second, groups, sample_weight)
        ends = mean.ends(level, corrects)
        if corrects and metric == "zero_one" and np.ptp(first - second) == 0:
            # Equal differences have no spread, but the models may still differ on new rows.
            ends = mean.value + exact_binomial(0.0, mean.units, level)[1] * np.array([-1, 1])
    for model in (a, b):
        warn_if_seen(model, X, y)
    name = "mse" if metric == "rmse" else metrics.name(metric)
    return Comparison(name, mean.value, float(ends[0]), float(ends[1]), level, mean.rows)


def _corrects(method: str) -> bool:
    return options.choice("method", method, ["auto", "t"]) == "auto"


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
    *,
    method: str = "auto",
) -> Evaluation:
    """`predicted` is what `metrics.outputs` gives for this metric."""
    level, corrects = options.level(level), _corrects(method)
    if isinstance(metric, str) and metric in RANKINGS:
        mean = jackknife([metrics.ranking(y, predicted, str(metric))], groups, sample_weight)
        return Evaluation(str(metric), mean.value, *share_ends(mean, level), level, mean.rows)
    mean = Mean.of(metrics.costs(y, predicted, metric), groups, sample_weight)
    ends = mean.ends(level, corrects)
    if corrects and metric == "zero_one":
        rate = min(mean.value, 1.0)
        if min(rate, 1 - rate) * mean.units < MIN_MISTAKES_FOR_STUDENT - 1e-9:
            ends = exact_binomial(rate, mean.units, level)
    ends = np.r_[mean.value, ends]
    if not callable(metric):
        ends = np.clip(ends, 0, 1 if metric == "zero_one" else None)
    error, low, high = map(float, np.sqrt(ends) if metric == "rmse" else ends)
    return Evaluation(metrics.name(metric), error, low, high, level, mean.rows)

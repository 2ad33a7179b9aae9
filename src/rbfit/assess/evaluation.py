"""The mean cost on rows that a model never saw, with its interval."""

from typing import Any

from rbfit import options
from rbfit.assess import metrics, segments
from rbfit.assess.metrics import Cost
from rbfit.assess.scores import Comparison, Evaluation, Evaluator
from rbfit.errors import InputError, silenced, warn
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.pipelines import last_step, unwrapped
from rbfit.tables.frames import without_named
from rbfit.tables.lazy import collected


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
    by: Any = None,
) -> Evaluation:
    """A model's test error with its interval.

    "r2", "accuracy", "f1", "roc_auc" and "average_precision" are better when higher.

    Parameters
    ----------
    model : estimator
        Any fitted one with `predict`.
    X : table of n rows
        Rows that neither fitting nor tuning saw.
    y : array of n rows, or str
        Their true values, or the name of that column.
    metric : str or callable, default "auto"
        For numbers "rmse", "mse", "mae", "mape", "r2", "poisson_deviance" or "gamma_deviance". For
        classes "zero_one", "accuracy", "f1", "log_loss", "brier", "roc_auc" or "average_precision".
        Or a function of (y, predicted) that gives a cost for each row. "auto" is "zero_one" for a
        classifier and "rmse" for anything else.
    level : float, default 0.9
        The share of test sets whose interval should hold the true error.
    groups : array of shape (n,), str or None
        Labels of rows that are not independent. The interval then counts groups.
    sample_weight : array of shape (n,), str or None
        Each row's weight in the mean. A heavy row is still one observation.
    method : str, default "auto"
        "auto" widens the interval on the side of rare large costs. "t" is Student's t interval,
        mean ± t·s/√k over the k rows' costs.
    by : array of shape (n,), str or None
        Each row's segment, or the name of that column, which stays an input if it is one. Numbers
        or dates with over 50 values are cut into five ranges.

    Returns
    -------
    Evaluation
        With `error`, `low`, `high`, `metric`, `level` and `rows`. With `by`, `segments` maps each
        segment to the same, plus the `coverage` of rbfit's intervals or sets at that level, and
        `is_worse`, which allows for the number of segments.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> new = X[:-1] + 0.1
    >>> rbfit.evaluate(model, new, np.sin(new[:, 0])).high < 0.1
    True
    """
    metric = metrics.resolved(metric, model)
    X, y, groups, sample_weight, by = with_segments(model, X, y, groups, sample_weight, by)
    predicted = metrics.outputs(model, X, metric, metrics.positive_label(model))
    evaluator = Evaluator(y, sample_weight, groups, level, method)
    if by is None:
        result = evaluator.score(predicted, metric)
    else:
        covered = None
        if isinstance(last_step(model), RBFEstimator):
            with silenced():
                covered = segments.covered(*unwrapped(model, X, "evaluate")[:2], y, level)
        result = segments.Breakdown(evaluator, predicted, metric, covered).by(by)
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
        Any fitted one. It is the better if the difference is negative, or positive for a metric
        that is better when higher.
    b : estimator
        The estimator to compare it with.
    X : table of n rows
        Rows that neither fitting nor tuning saw.
    y : array of n rows, or str
        Their true values, or the name of that column.
    metric : str or callable, default "auto"
        For numbers "rmse", "mse", "mae", "mape", "r2", "poisson_deviance" or "gamma_deviance". For
        classes "zero_one", "accuracy", "f1", "log_loss", "brier", "roc_auc" or "average_precision".
        Or a function of (y, predicted) that gives a cost for each row. "auto" is "zero_one" for a
        classifier and "rmse" for anything else.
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
    X, y, groups, sample_weight = without_named(X, y, groups, sample_weight)
    outputs = [metrics.outputs(model, X, metric, metrics.positive_label(a, b)) for model in (a, b)]
    result = Evaluator(y, sample_weight, groups, level, method).difference(outputs, metric)
    for model in (a, b):
        warn_if_seen(model, X, y)
    return result


def with_segments(
    model: Any, X: Any, y: Any, groups: Any, weights: Any, by: Any
) -> tuple[Any, ...]:
    """As `without_named`, but the column `by` stays in X if it is an input, and is parsed."""
    if isinstance(by, str) and by in getattr(model, "feature_names_in_", [by]):
        by = without_named(X := collected(X), by)[1]
    *others, by = without_named(X, y, groups, weights, by)
    return *others, None if by is None else segments.column(by)


def warn_if_seen(model: Any, X: Any, y: Any) -> None:
    if isinstance(model, RBFEstimator) and (share := model._seen_share(X, y)):
        warn(seen_warning(share))


def seen_warning(share: float) -> str:
    amount = f"About {share:.0%}" if share >= 0.01 else "Some"
    return f"{amount} of these test rows were seen in training, so their error is too low."

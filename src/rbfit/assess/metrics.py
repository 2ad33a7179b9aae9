"""The metrics by name: what each asks of a model, and what each row costs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rbfit import options
from rbfit.arrays import Array
from rbfit.assess.rankings import RANKINGS, Ranking
from rbfit.errors import InputError, Undefined
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.pipelines import last_step
from rbfit.losses.tweedie import DEVIANCES, deviances
from rbfit.model.classes import by_class
from rbfit.tables import vectors

Cost = Callable[[Array, Array], Array]
OF_NUMBERS = ("rmse", "mse", "mae", "mape", "r2", *DEVIANCES)
OF_PROBABILITIES = ("log_loss", "brier", *RANKINGS)
OF_CLASSES = ("zero_one", "accuracy", "f1", *OF_PROBABILITIES)
COMPLEMENTS = ("r2", "accuracy", "f1")  # each is 1 minus a mean cost
HIGHER_IS_BETTER = (*COMPLEMENTS, *RANKINGS)
MIN_PROBABILITY = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Probabilities:
    labels: Array  # (c,)
    values: Array  # (n, c). A ranking metric also takes scores that rise with probability.
    positive: Any = None  # the label of the positive class, if the user named it

    @property
    def judged(self) -> list[int]:
        """The indices of the classes to score: the positive one of two, and otherwise all."""
        if len(self.labels) != 2:
            return list(range(len(self.labels)))
        return [options.positive(self.positive, self.labels)]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array) -> "Probabilities":
        return replace(self, values=self.values[rows])

    def marks(self, y: Any) -> Array:
        """(n, c) one-hot labels. The row of a label that the model does not know is all False."""
        return vectors.labels_like(y, len(self.values), self.labels[0])[:, None] == self.labels


def has_classes(model: Any) -> bool:
    """Whether the model is a classifier. A CatBoost regressor has `classes_` too, but empty."""
    classes = getattr(model, "classes_", None)
    return classes is not None and len(classes) > 0


def resolved(metric: str | Cost, model: Any) -> str | Cost:
    if callable(metric):
        return metric
    if options.choice("metric", metric, ["auto", *OF_NUMBERS, *OF_CLASSES]) != "auto":
        return metric
    return "zero_one" if has_classes(model) else "rmse"


def of_task(metric: str, classifies: bool) -> str:
    """`metric` if it suits the task, or the task's default for "auto"."""
    names = OF_CLASSES if classifies else OF_NUMBERS
    task = "classification" if classifies else "regression"
    return names[0] if metric == "auto" else options.choice(f"For {task}, --metric", metric, names)


def beside_the_usual(model: RBFEstimator, y: Array) -> list[str]:
    """Metrics to report beside the default, which says little for two classes or for counts."""
    if classes := model._model.classes:
        has_both = bool(0 < np.mean(y == classes.labels[-1]) < 1)
        return ["roc_auc"] * has_both + ["log_loss"] if len(classes.labels) == 2 else []
    likelihood = model._config().of_model(model._model.link).likelihood
    metric = likelihood.metric(vectors.numeric_targets(y, len(y)).min())
    return [metric] * (metric != "rmse")


def printed(model: RBFEstimator, y: Array) -> list[str]:
    """The extra metrics that the command line prints beside the one that was asked for."""
    names = beside_the_usual(model, y)
    if model._model.classes:
        return names + ["f1"] * ("roc_auc" in names)
    return names + ["r2"] * bool(np.ptp(y))


def spoken(metric: str) -> str:
    """The metric's name in output for people."""
    return "error rate" if metric == "zero_one" else metric


def name(metric: str | Cost) -> str:
    return getattr(metric, "__name__", "cost") if callable(metric) else metric


def positive_label(*models: Any) -> Any:
    """The `pos_label` that these models share, or None if none sets one."""
    steps = (last_step(model) for model in models)
    labels = [
        step.classes_[step._positive]
        for step in steps
        if isinstance(step, RBFClassifier) and step.pos_label is not None
    ]
    if len(set(labels)) > 1:
        raise InputError(f"The models' positive classes differ: {labels[0]} and {labels[1]}.")
    return labels[0] if labels else None


def outputs(model: Any, X: Any, metric: str | Cost, positive: Any = None) -> Array | Probabilities:
    """The predictions or probabilities that `metric` takes. For F1, one-hot predicted labels."""
    if metric not in (*OF_PROBABILITIES, "f1"):
        return np.asarray(model.predict(X))
    if has_classes(model):
        labels = np.asarray(model.classes_)
        if metric == "f1":
            return Probabilities(labels, np.reshape(model.predict(X), (-1, 1)) == labels, positive)
        if hasattr(model, "predict_proba"):
            return Probabilities(labels, np.asarray(model.predict_proba(X), float), positive)
        if metric in RANKINGS and hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X), float)
            scores = by_class(scores.reshape(len(scores), -1))
            is_pair = len(labels) == 2  # each class's score must rise with its probability
            return Probabilities(labels, scores - is_pair * scores[:, ::-1], positive)
    need = " that gives probabilities" * (metric != "f1")
    raise InputError(f"metric={metric!r} needs a classifier{need}.")


def ranking(y: Any, predicted: Any, metric: str) -> Ranking:
    """The ranking of the positive one of two classes, or of each class against the rest."""
    judged = predicted.judged
    return Ranking(RANKINGS[metric], predicted.marks(y)[:, judged], predicted.values[:, judged])


def costs(y: Any, predicted: Any, metric: str | Cost, sample_weight: Any = None) -> Array:
    """(n,) row costs whose weighted mean is the metric, its square (RMSE), or 1 minus it."""
    if isinstance(predicted, Probabilities):
        marks, values = predicted.marks(y), predicted.values
        if metric == "f1":
            marks, flags = marks[:, predicted.judged], values[:, predicted.judged]
            message = "f1 needs a row that is of the positive class, or is predicted to be."
            return _linearized(marks != flags, 1.0 * marks + flags, sample_weight, message)
        if metric == "log_loss":
            return -np.log(np.maximum((marks * values).sum(axis=1), MIN_PROBABILITY))
        squares = np.square(marks - values).sum(axis=1) + ~marks.any(axis=1)
        return squares / 2 if len(predicted.labels) == 2 else squares
    predicted = np.asarray(predicted)
    n_rows = len(predicted)
    if callable(metric):
        row_costs = np.asarray(metric(np.asarray(y), predicted), dtype=float)
        if row_costs.shape != (n_rows,) or not np.isfinite(row_costs).all():
            raise InputError("A metric must give one finite cost for each row.")
        return row_costs
    if metric in ("zero_one", "accuracy"):
        return 1.0 * (vectors.labels_like(y, n_rows, predicted.flat[0]) != predicted.ravel())
    truth = vectors.numeric_targets(y, n_rows)
    if truth.size != predicted.size:
        raise InputError(f"y has the shape {truth.shape}, and the predictions {predicted.shape}.")
    truth, predicted = truth.reshape(n_rows, -1), predicted.reshape(n_rows, -1)
    if metric in DEVIANCES:
        return _deviances(truth, predicted, metric).mean(axis=1)
    errors = np.abs(truth - predicted)
    if metric == "r2":
        truth = truth - truth[0]  # so that a constant is exactly its mean
        truth -= np.average(truth, 0, vectors.row_weights(sample_weight, n_rows))
        return _linearized(errors**2, truth**2, sample_weight, "r2 needs a y that varies.")
    if metric == "mape":
        if count := np.sum(truth == 0):
            raise Undefined(f"mape divides by y, which is 0 in {count:,} row(s). Use mae.")
        return np.mean(errors / np.abs(truth), axis=1)
    return np.mean(errors if metric == "mae" else errors**2, axis=1)


def _linearized(above: Array, below: Array, sample_weight: Any, message: str) -> Array:
    """Row costs whose mean is mean(above) / mean(below), averaged over the columns where defined.
    They linearize the ratio, so their standard error is that of the delta method."""
    weights = vectors.row_weights(sample_weight, len(above))
    if not (kept := weights @ below > 0).any():
        raise Undefined(message)
    above, below = above[:, kept], below[:, kept]
    means = np.average(below, axis=0, weights=weights)
    ratios = np.average(above, axis=0, weights=weights) / means
    return np.mean(ratios + (above - ratios * below) / means, axis=1)


def _deviances(truth: Array, predicted: Array, metric: str) -> Array:
    power = DEVIANCES[metric]
    if truth.min() < 0 or (power == 2 and truth.min() == 0):
        need = "of 0 or more" if power == 1 else "above 0"
        raise InputError(f"{metric} needs a y {need}, and it holds {truth.min():g}.")
    if (impossible := (predicted < 0) | (predicted == 0) & (truth > 0)).any():
        raise InputError(
            f"{metric} is infinite, since {impossible.sum():,} prediction(s) are 0 or less. "
            f"A model with loss={metric.removesuffix('_deviance')!r} has none such."
        )
    return deviances(truth, np.maximum(predicted, 1e-300), power)

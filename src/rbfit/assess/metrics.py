"""The metrics by name: what each asks of a model, and what each row costs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfit import options
from rbfit.arrays import Array
from rbfit.assess.rankings import RANKINGS, Ranking
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator
from rbfit.losses.tweedie import DEVIANCES, deviances
from rbfit.model.classes import Classes, by_class
from rbfit.model.targets import LogLink
from rbfit.tables import vectors

Cost = Callable[[Array, Array], Array]
OF_NUMBERS = ("rmse", "mse", "mae", *DEVIANCES)
OF_PROBABILITIES = ("log_loss", "brier", *RANKINGS)
OF_CLASSES = ("zero_one", *OF_PROBABILITIES)
MIN_PROBABILITY = np.finfo(float).eps


@dataclass(frozen=True, eq=False)
class Probabilities:
    labels: Array  # (c,)
    values: Array  # (n, c). For a ranking, any scores that rise with them will do.

    def marks(self, y: Any) -> Array:
        """(n, c) one-hot labels. The row of a label that the model does not know is all False."""
        return vectors.labels_like(y, len(self.values), self.labels[0])[:, None] == self.labels


def has_classes(model: Any) -> bool:
    """A regressor of CatBoost has `classes_` too, with nothing in it."""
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
    link = model._model.link
    if isinstance(link, Classes):
        has_both = bool(0 < np.mean(y == link.labels[-1]) < 1)
        return ["roc_auc"] * has_both + ["log_loss"] if len(link.labels) == 2 else []
    if isinstance(link, LogLink) and (least := vectors.numeric_targets(y, len(y)).min()) >= 0:
        return ["gamma_deviance" if link.power >= 2 and least > 0 else "poisson_deviance"]
    return ["mae"] * options.is_word(model.get_params()["loss"], "huber")


def spoken(metric: str) -> str:
    """The metric's name in output for people."""
    return "error rate" if metric == "zero_one" else metric


def name(metric: str | Cost) -> str:
    return getattr(metric, "__name__", "cost") if callable(metric) else metric


def outputs(model: Any, X: Any, metric: str | Cost) -> Array | Probabilities:
    if metric not in OF_PROBABILITIES:
        return np.asarray(model.predict(X))
    if has_classes(model):
        if hasattr(model, "predict_proba"):
            return Probabilities(
                np.asarray(model.classes_), np.asarray(model.predict_proba(X), float)
            )
        if metric in RANKINGS and hasattr(model, "decision_function"):
            scores = np.asarray(model.decision_function(X), float)
            return Probabilities(
                np.asarray(model.classes_), by_class(scores.reshape(len(scores), -1))
            )
    raise InputError(f"metric={metric!r} needs a classifier that gives probabilities.")


def joined(parts: list[Any]) -> Array | Probabilities:
    if isinstance(parts[0], Probabilities):
        return Probabilities(parts[0].labels, np.concatenate([part.values for part in parts]))
    return np.concatenate(parts)


def ranking(y: Any, predicted: Any, metric: str) -> Ranking:
    """The ranking of the second of two classes, or of each class against the rest."""
    judged = slice(int(len(predicted.labels) == 2), None)
    return Ranking(RANKINGS[metric], predicted.marks(y)[:, judged], predicted.values[:, judged])


def costs(y: Any, predicted: Any, metric: str | Cost) -> Array:
    if isinstance(predicted, Probabilities):
        marks, values = predicted.marks(y), predicted.values
        if metric == "log_loss":
            return -np.log(np.maximum((marks * values).sum(axis=1), MIN_PROBABILITY))
        squares = np.square(marks - values).sum(axis=1) + ~marks.any(axis=1)
        return squares / 2 if len(predicted.labels) == 2 else squares
    predicted = np.asarray(predicted)
    n_rows = len(predicted)
    if callable(metric):
        found = np.asarray(metric(np.asarray(y), predicted), dtype=float)
        if found.shape != (n_rows,) or not np.isfinite(found).all():
            raise InputError("A metric must give one finite cost for each row.")
        return found
    if metric == "zero_one":
        return 1.0 * (vectors.labels_like(y, n_rows, predicted.flat[0]) != predicted.ravel())
    truth = vectors.numeric_targets(y, n_rows)
    if truth.size != predicted.size:
        raise InputError(f"y has the shape {truth.shape}, and the predictions {predicted.shape}.")
    truth, predicted = truth.reshape(n_rows, -1), predicted.reshape(n_rows, -1)
    if metric in DEVIANCES:
        return _deviances(truth, predicted, metric).mean(axis=1)
    return np.mean(np.abs(truth - predicted) if metric == "mae" else (truth - predicted) ** 2, 1)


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

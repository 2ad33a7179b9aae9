"""What a model has to beat."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rbfit.arrays import Array
from rbfit.errors import InputError, RBFitWarning
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.model.fitted import Model
from rbfit.prototypes import random_rows
from rbfit.tables.calendar import DAYS_OF_A_YEAR
from rbfit.tables.table import Table

LINEAR, CONSTANT, NAIVE = "A linear model", "A constant", "The naive forecast"
RECENT = 0.1  # of the training times, whose classes a naive forecast repeats
MAX_ROWS = {"regression": 20_000, "classification": 5000}


class Constant:
    """Predicts the mean; or for classes the commonest label, with the class frequencies."""

    def __init__(self, y: Array, weights: Array, task: str) -> None:
        if task == "regression":
            self.value = np.average(y, axis=0, weights=weights)
        else:
            self.classes_, codes = np.unique(y, return_inverse=True)
            self.shares = np.bincount(codes, weights) / weights.sum()
            self.value = self.classes_[self.shares.argmax()]

    def predict(self, X: Table) -> Array:
        return np.repeat(np.array([self.value]), len(X), axis=0)

    def predict_proba(self, X: Table) -> Array:
        return np.tile(self.shares, (len(X), 1))


class Naive:
    """Predicts what a row's series did at the same point of the last week or year, or else last."""

    def __init__(self, model: Model, table: Table, y: Array, weights: Array) -> None:
        assert model.forecast is not None
        self.encoder, self.forecast, clock = model.encoder, model.forecast, model.forecast.clock
        cycle = 7.0 if clock.step < 6 else 364.0 if clock.step < 8 else DAYS_OF_A_YEAR
        self.cycle = cycle if clock.is_date and clock.step < cycle < clock.span else clock.step
        self.times, self.series = self._places(table)
        self.y, self.weights = y, weights

    def _places(self, table: Table) -> tuple[Array, Array]:
        X = self.encoder.encode(table)
        return self.forecast.clock.times(X)[:, 0], self.forecast.series(X)[:, 0]

    def predict(self, X: Table) -> Array:
        (times, series), clock = self._places(X), self.forecast.clock
        times = times - self.cycle * np.ceil((times - clock.last - clock.step / 2) / self.cycle)
        found = np.empty((len(X), *self.y.shape[1:]))
        for number in np.unique(series):
            own = self.series == number
            own |= not own.any()  # a new series takes all
            moments, moment = np.unique(self.times[own], return_inverse=True)
            shares = self.weights[own] / np.bincount(moment, self.weights[own])[moment]
            means = csr_array((shares, (moment, np.arange(len(moment))))) @ self.y[own]
            nearest = np.searchsorted((moments[1:] + moments[:-1]) / 2, times[series == number])
            found[series == number] = means[nearest]
        return found


def naive(model: Model, table: Table, y: Array, weights: Array, test: Table) -> Any:
    """The forecast to beat, if most test rows are later than training. Otherwise None."""
    if (forecast := model.forecast) is None:
        return None
    if forecast.holds(model.encoder.encode(test)).mean() <= 0.5:
        return None
    if not model.classes:
        return Naive(model, table, y, weights)
    times = forecast.clock.times(model.encoder.encode(table))[:, 0]
    is_recent = times >= np.quantile(times, 1 - RECENT)
    return Constant(y, weights * (is_recent + 1e-3), "classification")


def _linear(model: RBFEstimator, table: Table, y: Array, weights: Array) -> RBFEstimator:
    """With the model's loss and its offsets."""
    link, offsets = (
        model._model.classes,
        {own.parameter: own.column for own in model._encoder.offsets},
    )
    linear: RBFEstimator
    if link:
        is_negated = any(own.sign < 0 for own in model._encoder.offsets)
        first = link.labels[0] if is_negated else None
        linear = RBFClassifier(loss="logistic", alpha=0.5 * weights.mean(), pos_label=first)
    else:
        target, config = model._model.target, model._config()
        loss = "poisson" if config.of_model(target).has_chosen_loss else model.get_params()["loss"]
        is_logged = offsets and config.target_transform == "log"
        linear = RBFRegressor(loss=loss, target_transform="log" if is_logged else "standard")
    rows = random_rows(np.arange(len(table)), MAX_ROWS[_task(model)], seed=0)
    linear.set_params(kernel="linear", **offsets)
    # The model's own fit has already given these warnings.
    with warnings.catch_warnings(action="ignore", category=RBFitWarning):
        return linear.fit(table.take(rows), y[rows], weights[rows])


def _task(model: RBFEstimator) -> str:
    return "classification" if model._model.classes else "regression"


def constant(model: RBFEstimator, table: Table, y: Array, weights: Array) -> Any:
    """Beside the model's offsets, if it has any."""
    if not (columns := [own.column for own in model._encoder.offsets]):
        return Constant(y, weights, _task(model))
    table = model._encoder.aligned(table)
    values = np.where(np.isin(range(table.n_columns), columns), table.values, np.nan)
    return _linear(model, Table(values, table.names), y, weights)


def rivals(model: RBFEstimator, table: Table, y: Array, weights: Array) -> dict[str, Any]:
    """The fitted baselines: a constant, and a linear model if one fits."""
    found: dict[str, Any] = {}
    with suppress(InputError):
        found[LINEAR] = _linear(model, table, y, weights)
    return found | {CONSTANT: constant(model, table, y, weights)}

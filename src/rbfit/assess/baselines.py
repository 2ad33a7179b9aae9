"""The baselines that a model has to beat: a constant, a linear model and a naive forecast."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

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
RECENT = 0.1  # the latest share of the training rows, whose class frequencies a naive forecast uses
MAX_ROWS = {False: 20_000, True: 5000}  # by whether it classifies: logistic fits are slower


class Naive:
    """The seasonal naive forecast: a series' value whole weeks or years before, else its last."""

    def __init__(self, model: Model, table: Table, y: Array, weights: Array) -> None:
        assert model.forecast is not None
        self.encoder, self.forecast, clock = model.encoder, model.forecast, model.forecast.clock
        cycle = 7.0 if clock.step < 6 else 364.0 if clock.step < 8 else DAYS_OF_A_YEAR
        self.cycle = cycle if clock.is_date and clock.step < cycle < clock.span else clock.step
        self.times, self.series = self._coordinates(table)
        self.y, self.weights = y, weights

    def _coordinates(self, table: Table) -> tuple[Array, Array]:
        X = self.encoder.encode(table)
        return self.forecast.clock.times(X)[:, 0], self.forecast.series(X)[:, 0]

    def predict(self, X: Table) -> Array:
        (times, series), clock = self._coordinates(X), self.forecast.clock
        times = times - self.cycle * np.ceil((times - clock.last - clock.step / 2) / self.cycle)
        predicted = np.empty((len(X), *self.y.shape[1:]))
        for number in np.unique(series):
            rows = self.series == number
            rows |= not rows.any()  # an unseen series uses the rows of all series
            moments, moment = np.unique(self.times[rows], return_inverse=True)
            shares = self.weights[rows] / np.bincount(moment, self.weights[rows])[moment]
            means = csr_array((shares, (moment, np.arange(len(moment))))) @ self.y[rows]
            nearest = np.searchsorted((moments[1:] + moments[:-1]) / 2, times[series == number])
            predicted[series == number] = means[nearest]
        return predicted


@dataclass(frozen=True, eq=False)
class Ahead:
    """Test rows of which most are later than the training rows."""

    times: Array
    period: dict[str, str]  # the time's "column", and the rows' times "from" and "to"
    naive: Any  # the naive forecast, fitted to the training rows


def ahead(model: Model, table: Table, y: Array, weights: Array, test: Table) -> Ahead | None:
    """None unless the model forecasts most of the `test` rows. The other rows are of training."""
    forecast, encoder = model.forecast, model.encoder
    if forecast is None or forecast.holds(X := encoder.encode(test)).mean() <= 0.5:
        return None
    clock, known = forecast.clock, encoder.aligned(test).observed(forecast.time)
    ends = {"from": clock.text(known.min()), "to": clock.text(known.max())}
    if model.classes:
        times = clock.times(encoder.encode(table))[:, 0]
        is_recent = times >= np.quantile(times, 1 - RECENT)
        naive = DummyClassifier().fit(table, y, weights * (is_recent + 1e-3))
    else:
        naive = Naive(model, table, y, weights)
    return Ahead(clock.times(X)[:, 0], {"column": encoder.name(forecast.time), **ends}, naive)


def _linear_baseline(model: RBFEstimator, table: Table, y: Array, weights: Array) -> RBFEstimator:
    """A linear model fitted on a sample of the rows, with the offsets and loss of `model`."""
    classes = model._model.classes
    offsets = {offset.parameter: offset.column for offset in model._encoder.offsets}
    linear: RBFEstimator
    if classes:
        is_negated = any(offset.sign < 0 for offset in model._encoder.offsets)
        first = classes.labels[0] if is_negated else None
        linear = RBFClassifier(loss="logistic", alpha=0.5 * weights.mean(), pos_label=first)
    else:
        target, config = model._model.target, model._config()
        loss = "poisson" if config.of_model(target).has_chosen_loss else model.get_params()["loss"]
        is_logged = offsets and config.target_transform == "log"
        linear = RBFRegressor(loss=loss, target_transform="log" if is_logged else "standard")
    rows = random_rows(np.arange(len(table)), MAX_ROWS[bool(classes)], seed=0)
    linear.set_params(kernel="linear", **offsets)
    # The model's own fit has already given these warnings.
    with warnings.catch_warnings(action="ignore", category=RBFitWarning):
        return linear.fit(table.take(rows), y[rows], weights[rows])


def constant(model: RBFEstimator, table: Table, y: Array, weights: Array) -> Any:
    """The best constant prediction, fitted together with the model's offsets if it has any."""
    if not (columns := [offset.column for offset in model._encoder.offsets]):
        dummy = DummyClassifier() if is_classifier(model) else DummyRegressor()
        return dummy.fit(table, y, weights)
    table = model._encoder.aligned(table)
    values = np.where(np.isin(range(table.n_columns), columns), table.values, np.nan)
    return _linear_baseline(model, Table(values, table.names), y, weights)


def rivals(model: RBFEstimator, table: Table, y: Array, weights: Array) -> dict[str, Any]:
    """The fitted baselines: a constant, and a linear model if one fits."""
    fitted: dict[str, Any] = {}
    with suppress(InputError):
        fitted[LINEAR] = _linear_baseline(model, table, y, weights)
    return fitted | {CONSTANT: constant(model, table, y, weights)}

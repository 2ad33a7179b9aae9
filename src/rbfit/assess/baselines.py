"""What a model has to beat."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError, RBFitWarning
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.prototypes import random_rows
from rbfit.tables.table import Table

LINEAR, CONSTANT = "A linear model", "A constant"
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


def rivals(table: Table, y: Array, weights: Array, task: str, loss: Any) -> dict[str, Any]:
    """The fitted baselines: a constant, and a linear model if one fits. `loss` is for numbers."""
    rows = random_rows(np.arange(len(table)), MAX_ROWS[task], seed=0)
    linear = (
        RBFRegressor(kernel="linear", loss=loss, target_transform="standard")
        if task == "regression"
        else RBFClassifier(kernel="linear", loss="logistic", alpha=0.5 * weights.mean())
    )
    found: dict[str, Any] = {}
    # The model's own fit has already given these warnings.
    with warnings.catch_warnings(action="ignore", category=RBFitWarning), suppress(InputError):
        found[LINEAR] = linear.fit(table.take(rows), y[rows], weights[rows])
    return found | {CONSTANT: Constant(y, weights, task)}

"""What a model has to beat."""

import warnings
from contextlib import suppress

import numpy as np

from rbfit.arrays import Array
from rbfit.errors import InputError, RBFitWarning
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.prototypes import random_rows
from rbfit.tables.table import Table

LINEAR, CONSTANT = "A linear model", "A constant"
MOST_ROWS = {"regression": 20_000, "classification": 5000}


def constant(y: Array, weights: Array, task: str, n_rows: int) -> Array:
    """The mean, or the commonest label."""
    if task == "regression":
        return np.full((n_rows, *y.shape[1:]), np.average(y, axis=0, weights=weights))
    labels, codes = np.unique(y, return_inverse=True)
    return labels[np.full(n_rows, np.bincount(codes, weights).argmax())]


def guesses(table: Table, y: Array, weights: Array, task: str, test: Table) -> dict[str, Array]:
    """The predictions of ridge or logistic regression, where it can be fitted, and a constant's."""
    rows = random_rows(np.arange(len(table)), MOST_ROWS[task], seed=0)
    linear = (
        RBFRegressor(kernel="linear", target_transform="standard")
        if task == "regression"
        else RBFClassifier(kernel="linear", loss="logistic", alpha=0.5 * weights.mean())
    )
    found = {}
    # The model's own fit gave the warnings.
    with warnings.catch_warnings(action="ignore", category=RBFitWarning), suppress(InputError):
        found[LINEAR] = linear.fit(table.take(rows), y[rows], weights[rows]).predict(test)
    return found | {CONSTANT: constant(y, weights, task, len(test))}

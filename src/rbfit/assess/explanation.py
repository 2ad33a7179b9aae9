"""Why a row got its score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.estimators.base import RBFEstimator, require_ours
from rbfit.model.explainer import Explainer
from rbfit.model.fitted import Model
from rbfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Explanation:
    base: Any  # a float, or (outputs,): the mean score of the training rows
    columns: list[str]
    contributions: Array  # (n, columns), or (n, outputs, columns)
    errors: Array  # their standard errors


def explain(model: RBFEstimator, X: Any) -> Explanation:
    """Each column's Shapley contribution to each row, with absent ones drawn from training rows.

    A row's contributions and the base add up to `predict`, or for classes to `decision_function`.
    What has no closed form is sampled, until a row's standard errors are under 1% of the scores'
    deviation.

    Parameters
    ----------
    model : RBFRegressor or RBFClassifier
        A fitted model.
    X : table of n rows
        With the columns of `fit`: by name in any order if both have names, or by position.

    Returns
    -------
    Explanation
        With `base`, the names of the `columns` of `fit`, `contributions` of shape (n, columns) or
        (n, outputs, columns), and their standard `errors`.

    Examples
    --------
    >>> rows = {"hours": [1, 2, 3, 4, 5, 6], "bonus": [0, 9, 9, 0, 0, 0]}
    >>> model = rbfit.RBFRegressor(kernel="linear").fit(rows, [20, 49, 69, 80, 100, 120])
    >>> why = rbfit.explain(model, {"hours": 5, "bonus": 0})
    >>> print(round(why.base), why.columns, why.contributions.round())
    73 ['hours', 'bonus'] [[30. -3.]]
    """
    require_ours(model, "explain")
    explainer = explainer_of(model._model, model._resources())
    found, base = model._by_pieces(X, lambda table, _: explainer(table)), explainer.base
    names = model._encoder.names or [f"x{j}" for j in range(model.n_features_in_)]
    if found.shape[1] == 1 and not model._notes.target_shape:
        return Explanation(float(base[0]), list(names), found[:, 0, :, 0], found[:, 0, :, 1])
    return Explanation(base, list(names), found[..., 0], found[..., 1])


def explainer_of(model: Model, resources: Resources) -> Explainer:
    model.encoder.require_columns("contributions by column")
    return Explainer(model, resources)


def reasons(explainer: Explainer, table: Table, count: int) -> list[list[str]]:
    """Each row's largest contributions in words, as in "age = 71: +0.43". Of several outputs they
    are those of the predicted class, or of the first target."""
    model, table = explainer.model, explainer.model.encoder.aligned(table)
    outputs = np.zeros(len(table), np.intp)
    if model.spread is None:
        outputs = model.scores(table, explainer.resources).argmax(axis=1)
    found, used = explainer(table)[np.arange(len(table)), outputs, :, 0], model.encoder.used
    return [
        [
            f"{table.name(j)} = {table.cell_text(row, j) or 'a gap'}: {_signed(own[j])}"
            for j in sorted(used, key=lambda j: -abs(own[j]))[:count]
        ]
        for row, own in enumerate(found)
    ]


def _signed(value: float) -> str:
    return f"{value:+,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:+.3g}"

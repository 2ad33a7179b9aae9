"""Why a row got its score."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.estimators.pipelines import unwrapped
from rbfit.model.classes import Threshold
from rbfit.model.explainer import Explainer
from rbfit.model.fitted import Model
from rbfit.model.prepared import prepared
from rbfit.tables.table import Table


@dataclass(frozen=True, eq=False)
class Explanation:
    base: Any  # a float, or (outputs,): the mean score of the training rows
    columns: list[str]
    contributions: Array  # (n, columns), or (n, outputs, columns)
    errors: Array  # the contributions' standard errors
    index: Any = None  # of X, if that was a pandas frame
    outputs: list[Any] | None = None  # the classes or the targets' positions, if there are several

    def to_frame(self) -> Any:
        """The contributions as a pandas frame, with the index of X. Several outputs make the upper
        level of its columns."""
        import pandas as pd  # optional

        columns = self.columns
        if self.outputs is not None:
            columns = pd.MultiIndex.from_product([self.outputs, self.columns])
        values = self.contributions.reshape(len(self.contributions), -1)
        return pd.DataFrame(values, self.index, columns, copy=True)


def explain(model: Any, X: Any) -> Explanation:
    """Each column's Shapley contribution to each row, with absent ones drawn from training rows.

    A row's contributions and the base add up to `predict`, or for classes to `decision_function`:
    of two, to the log odds of the positive one. What has no closed form is sampled, until a row's
    standard errors are under 1% of the scores' deviation. The first call on a model takes longer.

    Parameters
    ----------
    model : RBFRegressor, RBFClassifier or a Pipeline that ends in one
        A fitted model. A pipeline is explained by the columns that reach its last step.
    X : table of n rows
        With the columns of `fit`: by name in any order if both have names, or by position.

    Returns
    -------
    Explanation
        With `base`, the names of the `columns` of `fit`, `contributions` of shape (n, columns) or
        (n, outputs, columns), and their standard `errors`. `to_frame()` gives a pandas frame.

    Examples
    --------
    >>> rows = {"hours": [1, 2, 3, 4, 5, 6], "bonus": [0, 9, 9, 0, 0, 0]}
    >>> model = rbfit.RBFRegressor(kernel="linear").fit(rows, [20, 49, 69, 80, 100, 120])
    >>> why = rbfit.explain(model, {"hours": 5, "bonus": 0})
    >>> print(round(why.base), why.columns, why.contributions.round())
    73 ['hours', 'bonus'] [[30. -3.]]
    """
    index = X.index if nw.dependencies.is_pandas_dataframe(X) else None
    model, X, names = unwrapped(model, X, "explain")
    explainer = explainer_of(model._model, model._resources())
    shapley, base = model._by_pieces(X, lambda table, _: explainer(table)), explainer.base
    sign = 1 if model._positive else -1
    if shapley.shape[1] == 1 and not model._notes.target_shape:
        return Explanation(
            sign * float(base[0]), names, sign * shapley[:, 0, :, 0], shapley[:, 0, :, 1], index
        )
    outputs = getattr(model, "classes_", np.arange(len(base))).tolist()
    return Explanation(base.copy(), names, shapley[..., 0], shapley[..., 1], index, outputs)


def explainer_of(model: Model, resources: Resources) -> Explainer:
    """The model's Shapley explainer, which is built on the first call and then cached."""
    model.encoder.require_columns("contributions by column")
    return prepared(model, resources, lambda: Explainer(replace(model), resources))


def reasons(
    explainer: Explainer,
    table: Table,
    count: int,
    threshold: Threshold | None,
    withheld: Container[int] = (),
) -> list[list[str]]:
    """Each row's `count` largest contributions as text, such as "age = 71: +0.43", padded with "".
    They are those to the first target, or toward the predicted label. The `withheld` columns are
    named without their values."""
    model, table = explainer.model, explainer.model.encoder.aligned(table)
    shapley, used = explainer(table)[..., 0], model.encoder.used
    if model.classes:
        codes = model.classes.codes(model.scores(table, explainer.resources), threshold)
        shapley = np.concatenate([-shapley, shapley], axis=1) if shapley.shape[1] == 1 else shapley
        sizes = shapley = shapley[np.arange(len(table)), codes]
    else:
        sizes = np.abs(shapley := shapley[:, 0])

    def cell(row: int, j: int) -> str:
        return table.name(j) + f" = {table.cell_text(row, j) or 'a gap'}" * (j not in withheld)

    return [
        [
            f"{cell(row, j)}: {_signed(values[j])}" * (size[j] > 0)
            for j in sorted(used, key=lambda j: -size[j])[:count]
        ]
        for row, (values, size) in enumerate(zip(shapley.tolist(), sizes.tolist(), strict=True))
    ]


def _signed(value: float) -> str:
    return f"{value:+,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:+.3g}"

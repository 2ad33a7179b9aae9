"""A fitted estimator on other rows, without tuning again."""

from typing import Any, TypeVar

from sklearn.base import clone

from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator, require_ours
from rbfit.planning.stream import IN_MEMORY
from rbfit.refitting.new_rows import refitted
from rbfit.refitting.second_fit import new_levels
from rbfit.tables import lazy, vectors
from rbfit.tables.encoder import Encoder
from rbfit.tables.frames import without_named
from rbfit.tables.pooling import pooled_rows
from rbfit.tables.rows import Rows

Estimator = TypeVar("Estimator", bound=RBFEstimator)


def refit(
    model: Estimator, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Estimator:
    """A new fitted estimator on these rows, with the widths, alpha and blend of `model`.

    It only solves for the weights, so it is many times quicker than `fit`. The coding of the
    columns and the calibration are held too, and it warns if the rows do not suit them.

    Parameters
    ----------
    model : RBFRegressor or RBFClassifier
        A fitted model, which stays as it is.
    X : table of n rows
        All the rows to fit, old and new, in memory and with the columns of `fit`.
    y : array of n rows, or str
        Their targets, or the name of that column.
    sample_weight : array of shape (n,), str or None
        As in `fit`, and on the same scale as there, since alpha is held.
    groups : array of shape (n,), str or None
        As in `fit`.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X[:30], np.sin(X[:30, 0]))
    >>> rbfit.refit(model, X, np.sin(X[:, 0])).predict([[5.5]]).round(2)
    array([-0.71])
    """
    require_ours(model, "refit")
    settings = model.get_params(deep=False)
    if "compression" in model._notes:
        raise InputError(
            "refit does not take a compressed model. Refit the full one, and compress."
        )
    if lazy.is_lazy(X):
        raise InputError("refit takes rows in this process's memory. For streams, use fit.")
    X, y, sample_weight, groups = without_named(X, y, sample_weight, groups)
    table = model._table(X)
    targets, class_weights = model._observed(y, len(table))
    weights = class_weights * vectors.row_weights(sample_weight, len(table))
    if groups is not None:
        groups = vectors.labels(groups, len(table), "groups")
    rows = pooled_rows(model._encoder.aligned(table), targets, weights, groups)
    _warn_of_new_levels(model._encoder, rows)

    new: Estimator = clone(model)
    new._adopt(refitted(model._model, settings, rows), model.cv_results_)
    new._notes = {name: note for name, note in model._notes.items() if name != "test"}
    new._remember_rows(table, targets, weights, groups, IN_MEMORY)
    return new


def _warn_of_new_levels(encoder: Encoder, rows: Rows) -> None:
    for column, count in new_levels(encoder, rows).items():
        warn(
            f"Column {rows.table.name(column)!r} has levels that the first fit did not have, in "
            f"{count:,} rows. They count as one level. To tell them apart, fit again."
        )

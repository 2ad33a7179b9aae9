"""A fitted estimator on other rows, without tuning again."""

from dataclasses import replace
from typing import Any, TypeVar

from sklearn.base import clone

from rbfit.ensemble.fit import without_gaps
from rbfit.ensemble.refit import new_levels
from rbfit.ensemble.upkeep import checked_refit
from rbfit.errors import InputError, warn
from rbfit.estimators.base import RBFEstimator, require_ours
from rbfit.tables import lazy

Estimator = TypeVar("Estimator", bound=RBFEstimator)


def refit(
    model: Estimator, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
) -> Estimator:
    """A new fitted estimator on these rows, with the widths, alpha and blend of `model`.

    It only solves for the weights, so it is many times quicker than `fit`. The coding of the
    columns is held too. It first scores `model` on the rows that are new. If they disagree with
    it, or if the rows are far fewer than it had, it calibrates again and warns.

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
    if model._notes.compression:
        raise InputError(
            "refit does not take a compressed model. Refit the full one, and compress."
        )
    if lazy.is_lazy(X):
        raise InputError("refit takes rows in this process's memory. For streams, use fit.")
    given, seen = model._labelled(X, y, sample_weight, groups, True), model._notes.seen
    data, _ = without_gaps(model._config(), given)
    rows = data.rows_for(model._encoder)
    for column, count in new_levels(model._encoder, rows).items():
        warn(
            f"Column {rows.table.name(column)!r} has levels that the first fit did not have, in "
            f"{count:,} rows. They count as one level. To tell them apart, fit again."
        )
    is_new = seen.is_new(model._hashes(given.table, given.y))[rows.position]
    unseen = rows.observations(is_new) if is_new.any() else None
    fitted = checked_refit(model._model, model._config(), rows, unseen, seen.repeats)
    new: Estimator = clone(model)
    new._adopt(fitted, model.cv_results_, model._notes)
    new._notes = replace(model._notes, seen=new._remember_rows(given), held_out=None)
    return new

"""A smaller model, and what it cost."""

from dataclasses import dataclass
from typing import Any, TypeVar

from sklearn.base import clone, is_classifier

from rbfit.assess.evaluation import evaluate, score
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator, require_ours
from rbfit.kernels import Monomials
from rbfit.tables import vectors
from rbfit.tables.frames import without_named
from rbfit.tuning import options
from rbfit.tuning.distilling.compression import compressed

Estimator = TypeVar("Estimator", bound=RBFEstimator)


@dataclass(frozen=True, eq=False)
class Labelled:
    X: Any
    y: Any
    groups: Any = None
    weights: Any = None


def compress(
    model: Estimator,
    X: Any,
    y: Any,
    n_prototypes: int = 300,
    X_test: Any = None,
    y_test: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
) -> Estimator:
    """A new fitted estimator with at most `n_prototypes`, which imitates `model`.

    Parameters
    ----------
    X, y : the rows that `model` was fitted on
    X_test, y_test : rows that it never saw. They only measure the cost.
    groups, sample_weight : of the rows of X, as in `fit`. With groups, the stated error and the
        intervals hold for rows of new groups.

    Returns
    -------
    The estimator. Its `compression_` maps "error_before" and "error_after" to the two models'
    errors in "metric", "rows" to their number, and "measured_on" to "test" or "rehearsal".
    """
    if (X_test is None) != (y_test is None):
        raise InputError("X_test and y_test go together.")
    test = None if X_test is None else Labelled(*without_named(X_test, y_test))
    train = Labelled(*without_named(X, y, groups, sample_weight))
    return compress_rows(model, train, n_prototypes, test)


def compress_rows(
    model: Estimator, train: Labelled, n_prototypes: int, test: Labelled | None
) -> Estimator:
    """As `compress`, with weights and groups for the test rows too."""
    require_ours(model, "compress")
    if not options.is_count(n_prototypes) or n_prototypes < 1:
        raise InputError(f"n_prototypes must be a positive count, not {n_prototypes!r}.")
    if isinstance(kernel := model._model.terms[0].basis.kernel, Monomials):
        raise InputError(
            f"kernel={kernel.name!r} has no prototypes to compress. penalty='l1' makes it smaller."
        )
    table, groups = model._table(train.X), train.groups
    targets, weights = model._observed(train.y, len(table))
    row_weights = vectors.row_weights(train.weights, len(table))
    if groups is not None:
        groups = vectors.labels(groups, len(table), "groups")
    if test is not None:
        before = evaluate(model, test.X, test.y, groups=test.groups, sample_weight=test.weights)
    settings, count = model.get_params(deep=False), int(n_prototypes)
    found = compressed(model._model, settings, table, targets, weights * row_weights, groups, count)

    small: Estimator = clone(model)
    small._adopt(found.model, model.cv_results_)
    small._training = model._training
    small._notes = {name: note for name, note in model._notes.items() if name != "test"}
    metric = "zero_one" if is_classifier(model) else "rmse"
    if test is None:
        rows = found.rehearsed
        before, after = (
            score(rows.y, predicted, metric, 0.9, rows.group, row_weights[rows.position])
            for predicted in (found.before, found.after)
        )
    else:
        after = score(test.y, small.predict(test.X), metric, 0.9, test.groups, test.weights)
    small._notes["compression"] = {
        "prototypes_before": model.n_prototypes_,
        "error_before": before.error,
        "error_after": after.error,
        "metric": after.metric,
        "rows": after.rows,
        "measured_on": "rehearsal" if test is None else "test",
    }
    return small

"""Compressing a model, and measuring the accuracy that this costs."""

from dataclasses import replace
from typing import Any, TypeVar

from sklearn.base import clone, is_classifier

from rbfit import options
from rbfit.assess.evaluation import evaluate
from rbfit.assess.scores import Evaluator
from rbfit.compression.cross_fitting import compressed
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator, require_ours
from rbfit.kernels import Monomials
from rbfit.model.notes import CompressionCost
from rbfit.tables import vectors
from rbfit.tables.frames import without_named

Estimator = TypeVar("Estimator", bound=RBFEstimator)
Labelled = tuple[Any, Any, Any, Any]  # X, y, weights and groups, as `fit` takes them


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
    """A new fitted estimator with fewer prototypes, which imitates `model`.

    Parameters
    ----------
    model : RBFRegressor or RBFClassifier
        A fitted model.
    X : table of n rows
        The rows that it was fitted on.
    y : array of n rows, or str
        Their targets, or the name of that column.
    n_prototypes : int, default 300
        The most that the result may have.
    X_test : table or None
        Rows that the model never saw. They only measure the cost.
    y_test : array or None
        Their targets.
    groups : array of shape (n,), str or None
        As in `fit`. The stated error and the intervals then hold for rows of new groups.
    sample_weight : array of shape (n,), str or None
        As in `fit`.

    Returns
    -------
    RBFRegressor or RBFClassifier
        Its `compression_` maps "error_before" and "error_after" to the two models' errors in
        "metric", "rows" to their number, and "measured_on" to "test" or, without test rows,
        "rehearsal", which means cross-fitting: the fit and the compression were repeated on folds.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> rbfit.compress(model, X, np.sin(X[:, 0]), n_prototypes=5).n_prototypes_ <= 5
    True
    """
    if (X_test is None) != (y_test is None):
        raise InputError("X_test and y_test go together.")
    test = None if X_test is None else without_named(X_test, y_test, None, None)
    return compress_rows(model, without_named(X, y, sample_weight, groups), n_prototypes, test)


def compress_rows(
    model: Estimator, train: Labelled, n_prototypes: int, test: Labelled | None
) -> Estimator:
    """As `compress`, with weights and groups for the test rows too."""
    require_ours(model, "compress")
    if not options.is_count(n_prototypes) or n_prototypes < 1:
        raise InputError(f"n_prototypes must be a positive count, not {n_prototypes!r}.")
    if isinstance(kernel := model._model.kernels[0].basis.kernel, Monomials):
        raise InputError(
            f"kernel={kernel.name!r} has no prototypes to compress. penalty='l1' makes it smaller."
        )
    model._require_nothing_known("compress")
    X, y, weights, groups = train
    data = model._labelled(X, y, weights, groups)
    if test is not None:
        X_test, y_test, test_weights, test_groups = test
        before = evaluate(model, X_test, y_test, groups=test_groups, sample_weight=test_weights)
    result = compressed(model._model, model._config(), data, int(n_prototypes))

    small: Estimator = clone(model)
    small._adopt(result.model, model.cv_results_, model._notes)
    small._training = model._training
    metric = "zero_one" if is_classifier(model) else "rmse"
    if test is None:
        rows, weights = result.judged, vectors.row_weights(weights, len(data.y))
        evaluator = Evaluator(rows.y, weights[rows.position], rows.group)
        before, after = (
            evaluator.score(result.before, metric),
            evaluator.score(result.after, metric),
        )
    else:
        after = Evaluator(y_test, test_weights, test_groups).score(small.predict(X_test), metric)
    errors = model.n_prototypes_, before.error, after.error, after.metric, after.rows
    cost = CompressionCost(*errors, measured_on="rehearsal" if test is None else "test")
    small._notes = replace(model._notes, held_out=None, compression=cost)
    return small

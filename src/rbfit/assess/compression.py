"""A smaller model, and what it cost."""

from typing import Any, TypeVar

from sklearn.base import clone, is_classifier

from rbfit.assess.evaluation import evaluate, score
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator, require_ours
from rbfit.kernels import Monomials
from rbfit.tuning import options
from rbfit.tuning.distilling.compression import compressed

Estimator = TypeVar("Estimator", bound=RBFEstimator)


def compress(
    model: Estimator,
    X: Any,
    y: Any,
    n_prototypes: int = 300,
    X_test: Any = None,
    y_test: Any = None,
) -> Estimator:
    """A new fitted estimator with at most `n_prototypes`, which imitates `model`.

    Parameters
    ----------
    X, y : the rows that `model` was fitted on
    X_test, y_test : rows that it never saw. They only measure the cost.

    Returns
    -------
    The estimator. Its `compression_` maps "error_before" and "error_after" to the two models'
    errors in "metric", "rows" to their number, and "measured_on" to "test" or "rehearsal".
    """
    require_ours(model, "compress")
    if not options.is_count(n_prototypes) or n_prototypes < 1:
        raise InputError(f"n_prototypes must be a positive count, not {n_prototypes!r}.")
    if (X_test is None) != (y_test is None):
        raise InputError("X_test and y_test go together.")
    if isinstance(kernel := model._model.terms[0].basis.kernel, Monomials):
        raise InputError(
            f"kernel={kernel.name!r} has no prototypes to compress. penalty='l1' makes it smaller."
        )
    table = model._table(X)
    targets, weights = model._observed(y, len(table))
    before = None if X_test is None else evaluate(model, X_test, y_test)
    settings = model.get_params(deep=False)
    found = compressed(model._model, settings, table, targets, weights, int(n_prototypes))

    small: Estimator = clone(model)
    small._adopt(found.model, model.cv_results_)
    small._training = model._training
    small._notes = {name: note for name, note in model._notes.items() if name != "test"}
    if before is None:
        truth, metric = found.rehearsed.y, "zero_one" if is_classifier(model) else "rmse"
        before, after = (score(truth, p, metric, 0.9) for p in (found.before, found.after))
    else:
        after = score(y_test, small.predict(X_test), before.metric, before.level)
    small._notes["compression"] = {
        "prototypes_before": model.n_prototypes_,
        "error_before": before.error,
        "error_after": after.error,
        "metric": after.metric,
        "rows": after.rows,
        "measured_on": "rehearsal" if X_test is None else "test",
    }
    return small

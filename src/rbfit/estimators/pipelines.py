"""Our estimator at the end of a scikit-learn `Pipeline`."""

from typing import Any

from sklearn.pipeline import Pipeline

from rbfit.estimators.base import RBFEstimator, require_ours


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if isinstance(model, Pipeline) else model


def unwrapped(model: Any, X: Any, action: str) -> tuple[RBFEstimator, Any, list[str]]:
    """Our estimator, the rows as they reach it, and the names of its columns."""
    require_ours(last_step(model), action)
    named = getattr(model, "feature_names_in_", None)
    while isinstance(model, Pipeline):
        for step in (step for _, step in model.steps[:-1] if step not in (None, "passthrough")):
            X, names_of = step.transform(X), getattr(step, "get_feature_names_out", None)
            named = names_of and names_of(named)
        model = model[-1]
    encoder = model._encoder
    if encoder.names is None and named is not None:
        return model, X, list(map(str, named))
    return model, X, list(map(encoder.name, range(len(encoder.codings))))

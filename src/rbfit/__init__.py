"""Radial-basis-function models for tables that tune themselves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rbfit.assess.evaluation import evaluate
    from rbfit.errors import InputError, RBFitWarning
    from rbfit.estimators.classifier import RBFClassifier
    from rbfit.estimators.features import RBFFeatures
    from rbfit.estimators.loading import load
    from rbfit.estimators.regressor import RBFRegressor
    from rbfit.kernels.radial import Radial
    from rbfit.model.targets import ExpTarget

__version__ = "0.1.0"

__all__ = [
    "ExpTarget",
    "InputError",
    "RBFClassifier",
    "RBFFeatures",
    "RBFRegressor",
    "RBFitWarning",
    "Radial",
    "evaluate",
    "load",
]

# Imported on first use, so that `rbfit --help` does not wait for scikit-learn.
_HOMES = {
    "ExpTarget": "model.targets",
    "InputError": "errors",
    "RBFClassifier": "estimators.classifier",
    "RBFFeatures": "estimators.features",
    "RBFRegressor": "estimators.regressor",
    "RBFitWarning": "errors",
    "Radial": "kernels.radial",
    "evaluate": "assess.evaluation",
    "load": "estimators.loading",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'rbfit' has no attribute {name!r}")
    return getattr(import_module(f"rbfit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""A model file to a fitted estimator."""

from os import PathLike

from rbfit.errors import InputError
from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.model import file
from rbfit.model.classes import Classes


def load(path: str | PathLike[str]) -> RBFRegressor | RBFClassifier:
    """Read what an estimator's `save` wrote. Loading runs no code from the file."""
    model, about = file.read(path)
    kind = RBFClassifier if isinstance(model.link, Classes) else RBFRegressor
    try:
        estimator = kind(**about["parameters"])
        estimator._adopt(model, about["cv_results"])
        estimator._notes = about["notes"]
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged, or needs a newer rbfit ({error}).") from error
    return estimator

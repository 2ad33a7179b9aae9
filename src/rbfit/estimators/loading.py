"""A model file to a fitted estimator."""

from os import PathLike

from rbfit.estimators.classifier import RBFClassifier
from rbfit.estimators.regressor import RBFRegressor
from rbfit.estimators.saved import Saved


def load(path: str | PathLike[str]) -> RBFRegressor | RBFClassifier:
    """The fitted estimator in a model file. Loading runs no code from the file.

    Parameters
    ----------
    path : str or path
        What an estimator's `save` or `rbfit fit -o` wrote, in this release or an earlier one.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.save("wave.rbfit")
    >>> rbfit.load("wave.rbfit").predict([[1.57]]).round(1)
    array([1.])
    """
    saved = Saved.read(path)
    estimator = (RBFClassifier if saved.classifies else RBFRegressor)(**saved.parameters)
    estimator._adopt(saved.model, saved.cv_results, saved.notes)
    return estimator

"""A fitted estimator to an ONNX file."""

from importlib.util import find_spec
from os import PathLike

from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator, require_ours
from rbfit.tables.atomic import replacing


def export_onnx(model: RBFEstimator, path: str | PathLike[str]) -> None:
    """Write the model, preprocessing included, in standard ONNX operators and double precision.

    If every column is a number, the input is `X`, with NaN for a gap. Otherwise each column that
    the model uses is an (n, 1) input under its own name, with "" for a gap in text. The outputs
    are `prediction` and, for a classifier, `probabilities`. The file's `doc_string` says how the
    caller must spell each input, and its metadata lists the `columns` and the `classes` in JSON.
    A model that reads free text is refused.

    Parameters
    ----------
    model : RBFRegressor or RBFClassifier
        A fitted model.
    path : str or path
        The ONNX file to write.

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> rbfit.export_onnx(model, "wave.onnx")
    """
    require_ours(model, "export_onnx")
    if find_spec("onnx") is None:
        raise InputError("Exporting needs the onnx package: pip install 'rbfit[onnx]'.")
    from rbfit.model.export import serialized

    content = serialized(model._model, model._threshold)
    with replacing(path) as file:
        file.write(content)

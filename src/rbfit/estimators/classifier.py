"""The classifier."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from rbfit.arrays import Array
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator
from rbfit.kernels import Polynomial, Radial
from rbfit.model.classes import Classes
from rbfit.solvers.criteria import L0
from rbfit.tables import vectors
from rbfit.tables.columns import as_table
from rbfit.tables.frames import without_named
from rbfit.tuning import options
from rbfit.tuning.arrival import arrived
from rbfit.tuning.stream import Coder


class RBFClassifier(ClassifierMixin, RBFEstimator):
    """Fits each class as +1 against −1, then calibrates the scores on validation predictions.

    The label is always the most probable class. Parameters and attributes are those of
    `RBFRegressor`, without `target_transform`, and with these:

    Parameters
    ----------
    loss : "auto", "squared", "logistic", "hinge" or "perceptron"
        With a named loss the label is the sign of the fitted score. "auto" is the squared loss,
        with a calibrated offset.
    class_weight : None, "balanced", or a mapping from labels to weights

    Attributes
    ----------
    classes_ : the sorted labels
    """

    def __init__(
        self,
        *,
        kernel: str | Radial | Polynomial = "auto",
        sigma: Any = "auto",
        alpha: Any = "auto",
        widths: str = "auto",
        penalty: str | L0 = "auto",
        prototypes: Any = "auto",
        selection: str = "auto",
        trend: str = "auto",
        scale: str = "auto",
        loss: str = "auto",
        class_weight: Mapping[Any, float] | str | None = None,
        search: str = "auto",
        cv: Any = "auto",
        scoring: Any = "auto",
        time_budget: float | None = None,
        memory_budget: float | str | None = None,
        precision: str = "auto",
        backend: str = "cpu",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.sigma = sigma
        self.alpha = alpha
        self.widths = widths
        self.penalty = penalty
        self.prototypes = prototypes
        self.selection = selection
        self.trend = trend
        self.scale = scale
        self.loss = loss
        self.class_weight = class_weight
        self.search = search
        self.cv = cv
        self.scoring = scoring
        self.time_budget = time_budget
        self.memory_budget = memory_budget
        self.precision = precision
        self.backend = backend
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows of one group are never validated on each other."""
        with arrived(vars(self), X, (y, sample_weight, groups), classifies=True) as given:
            X, y, sample_weight, groups, stream = given
            table = as_table(X)
            known = stream.survey.class_weights if stream.survey else None
            labels, codes = _classes(y, len(table), known)
            weights = vectors.row_weights(sample_weight, len(table))
            totals = np.bincount(codes, weights, len(labels))
            if known:
                totals = np.array([known[label] for label in labels.tolist()])
            factors = _class_weights(self.class_weight, labels, totals)
            if not (weights := weights * factors[codes]).any():
                raise InputError("class_weight makes all the weights zero.")
            stream = replace(stream, coder=Coder(labels, factors))
            self._fit(table, codes[:, None], weights, groups, labels, stream)
        return self

    def _coded(self, y: Any, n_rows: int) -> Array:
        labels, codes = np.unique(vectors.labels(np.ravel(y), n_rows, "y"), return_inverse=True)
        known = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in known]:
            raise InputError(f"y has labels that the model does not know: {unknown[:5]}.")
        return np.array([known[label] for label in labels.tolist()])[codes, None]

    def _observed(self, y: Any, n_rows: int) -> tuple[Array, Array]:
        codes = self._coded(y, n_rows)
        totals = np.bincount(codes[:, 0], minlength=len(self.classes_))
        return codes, _class_weights(self.class_weight, self.classes_, totals)[codes[:, 0]]

    @property
    def _classes(self) -> Classes:
        self._require_fit()
        return cast(Classes, self._model.link)

    @property
    def classes_(self) -> Array:
        return self._classes.labels

    def predict(self, X: Any) -> Array:
        return self._classes.values(self._scores(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of right labels. `y` and the weights may be names of columns of X."""
        return super().score(*without_named(X, y, sample_weight))

    def predict_proba(self, X: Any) -> Array:
        """(n, classes), in the order of `classes_`."""
        return self._classes.probabilities(self._scores(X))

    def decision_function(self, X: Any) -> Array:
        """Calibrated logits: (n,) for the second of two classes, else (n, classes)."""
        logits = self._classes.logits(self._scores(X))
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def predict_set(self, X: Any, level: float = 0.9) -> Array:
        """(n, classes) booleans: conformal sets that hold at least about `level` of new labels."""
        level = options.level(level)
        return self._by_pieces(X, lambda table, r: self._model.sets(table, level, r))


def _classes(y: Any, n_rows: int, known: Iterable[Any] | None) -> tuple[Array, Array]:
    """`known` are the labels of all rows, where these are a sample."""
    if np.shape(np.asarray(y))[1:] == (1,):
        y = column_or_1d(y, warn=True)
    labels, codes = np.unique(vectors.labels(y, n_rows, "y"), return_inverse=True)
    if known:
        everyone = np.array(sorted(known))
        labels, codes = everyone, np.searchsorted(everyone, labels)[codes]
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and len(labels) > 2 and (labels % 1).any():
        raise InputError("Unknown label type: y is continuous. Use a regressor for it.")
    vectors.require_few_classes(len(labels))
    if len(labels) < 2:
        raise InputError(f"A classifier needs two classes, and y has one class: {labels[0]}.")
    return labels, codes


def _class_weights(class_weight: Any, labels: Array, totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(labels))
    if options.is_word(class_weight, "balanced"):
        even = totals.sum() / np.count_nonzero(totals)
        return np.divide(even, totals, out=np.ones(len(labels)), where=totals > 0)
    if not isinstance(class_weight, Mapping) or not all(
        isinstance(weight, Real) and 0 <= float(weight) < np.inf for weight in class_weight.values()
    ):
        raise InputError(
            "class_weight must be None, 'balanced' or a mapping from labels to weights from 0, "
            f"not {class_weight!r}."
        )
    known = labels.tolist()
    unknown = [label for label in class_weight if label not in known]
    # A fold may lack a class. A spare name beside a class with no weight is a misspelling.
    if unknown and any(label not in class_weight for label in known):
        raise InputError(f"class_weight names {unknown}, but the classes are {known}.")
    return np.array([class_weight.get(label, 1.0) for label in known], dtype=float)

"""The classifier."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from rbfit import options
from rbfit.arrays import Array
from rbfit.config import Config
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.on_workers import lazy_on_dask
from rbfit.estimators.parameters import with_shared_help
from rbfit.intake.rows import TrainingData
from rbfit.model.classes import Classes, Threshold
from rbfit.model.notes import Notes
from rbfit.planning.stream import Coder
from rbfit.tables import vectors
from rbfit.tables.frames import without_named


@with_shared_help
@dataclass(kw_only=True, eq=False, repr=False)
class RBFClassifier(ClassifierMixin, RBFEstimator):
    """Fits each class as +1 against −1, then calibrates the scores on validation predictions.

    Whatever is left at "auto" is tuned by validation. The first value of each is its default.

    Parameters
    ----------
    loss : str
        "auto" (the squared loss, with a calibrated offset), "squared", "logistic", "hinge" or
        "perceptron", which takes no `alpha` and no `penalty`. With a named loss, the label is the
        sign of the fitted score.
    class_weight : None, str or mapping
        None, "balanced" for an equal total weight in each class, or a weight for each label.
    threshold : float or None
        None, to predict the most probable class. Or, with two classes, the probability above
        which the positive one is predicted. Changing it needs no new fit.
    pos_label : label or None
        None, for the second of `classes_`. Or the positive one of two classes, which thresholds,
        constraints, offsets, explanations, metrics and the report are about. It does not reorder
        `classes_`, `predict_proba` or `decision_function`. Meta-estimators such as
        `VotingClassifier` and `BaggingClassifier` recode the sorted labels as 0 and 1. Inside one,
        give 0 for the first label or 1 for the second, even if the labels are 1 and 2.

    Examples
    --------
    >>> model = rbfit.RBFClassifier().fit({"size": range(40)}, 20 * ["small"] + 20 * ["big"])
    >>> print(model.predict({"size": 3}))
    ['small']
    """

    loss: str = "auto"
    class_weight: Mapping[Any, float] | str | None = None
    threshold: float | None = None
    pos_label: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune the model, fit it and calibrate its probabilities.

        Parameters
        ----------
        X : table of n rows
            An array, a pandas or polars frame, a dict of columns or a list of dicts, which may hold
            text, dates and gaps; or a sparse matrix. Lazy frames, memory-mapped arrays and Dask
            collections stream.
        y : array of shape (n,), or str
            The labels, or the name of their column, which is then no input.
        sample_weight : array of shape (n,), str or None
            Each row's weight in the loss, or a column's name. By default all are 1.
        groups : array of shape (n,), str or None
            Labels, or a column's name. Rows of one group are never validated on each other.

        Examples
        --------
        >>> rows = [{"age": age, "adult": age >= 18} for age in range(40)]
        >>> rbfit.RBFClassifier().fit(rows, "adult").classes_
        array([False,  True])
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def _with_targets(
        self, config: Config, data: TrainingData, notes: Notes
    ) -> tuple[Config, TrainingData, Notes]:
        survey_totals = data.stream.survey.class_weights if data.stream.survey else None
        labels, codes = _classes(data.y, len(data.table), survey_totals)
        options.threshold(self.threshold, self.pos_label, labels)
        totals = np.bincount(codes, data.weights, len(labels))
        if survey_totals:
            totals = np.array([survey_totals[label] for label in labels])
        factors = _class_weights(self.class_weight, labels, totals)
        if not (weights := data.weights * factors[codes]).any():
            raise InputError("class_weight makes all the weights zero.")
        stream = replace(data.stream, coder=Coder(labels, factors))
        data = replace(data, y=codes[:, None], weights=weights, labels=labels, stream=stream)
        return self._about_positive(config, labels), data, notes

    def _about_positive(self, config: Config, labels: Array) -> Config:
        if self.pos_label is None:
            return config
        place = options.positive(self.pos_label, labels)
        return config.about_class(place, labels[place])

    def _config(self) -> Config:
        return self._about_positive(super()._config(), self.classes_)

    def _coded(self, y: Any, n_rows: int, takes_gaps: bool = False) -> Array:
        labels, codes = np.unique(vectors.labels(np.ravel(y), n_rows, "y"), return_inverse=True)
        code_of = {label: code for code, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in labels.tolist() if label not in code_of]:
            raise InputError(f"y has labels that the model does not know: {unknown[:5]}.")
        return np.array([code_of[label] for label in labels.tolist()])[codes, None]

    def _labelled(self, *args: Any, **kwargs: Any) -> TrainingData:
        """With the labels, and with the class weights in the weights."""
        data = super()._labelled(*args, **kwargs)
        totals = np.bincount(codes := data.y[:, 0], data.weights, len(self.classes_))
        factors = _class_weights(self.class_weight, self.classes_, totals)
        return replace(data, weights=data.weights * factors[codes], labels=self.classes_)

    @property
    def _classes(self) -> Classes:
        self._require_fit()
        return cast(Classes, self._model.link)

    @property
    def _threshold(self) -> Threshold | None:
        return options.threshold(self.threshold, self.pos_label, self.classes_)

    @property
    def _positive(self) -> int:
        return options.positive(self.pos_label, self.classes_)

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self._classes.labels

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """(n,) the most probable labels, or those by `threshold`. It warns of rows unlike training.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.

        Examples
        --------
        >>> model = rbfit.RBFClassifier().fit({"size": range(40)}, 20 * ["small"] + 20 * ["big"])
        >>> print(model.predict({"size": [3, 33]}))
        ['small' 'big']
        """
        return self._classes.values(self._scores(X), self._threshold)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of right labels.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.
        y : array of n rows, or str
            The true values, or the name of their column.
        sample_weight : array of shape (n,), str or None
            Each row's weight in the mean. By default all are 1.

        Examples
        --------
        >>> model = rbfit.RBFClassifier().fit({"size": range(40)}, 20 * ["small"] + 20 * ["big"])
        >>> model.score({"size": [3, 33]}, ["small", "small"])
        0.5
        """
        X, y, sample_weight = without_named(X, y, sample_weight)
        predicted = np.asarray(self.predict(X))
        right = vectors.labels_like(y, len(predicted), self.classes_[0]) == predicted
        return float(np.average(right, weights=vectors.row_weights(sample_weight, len(right))))

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """(n, classes) calibrated probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.

        Examples
        --------
        >>> model = rbfit.RBFClassifier().fit({"size": range(40)}, 20 * ["small"] + 20 * ["big"])
        >>> model.predict_proba({"size": 3}).round()
        array([[0., 1.]])
        """
        return self._classes.probabilities(self._scores(X))

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """Calibrated logits: (n,) for the second of two classes, else (n, classes).

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.

        Examples
        --------
        >>> model = rbfit.RBFClassifier().fit({"size": range(40)}, 20 * ["small"] + 20 * ["big"])
        >>> model.decision_function({"size": [3, 33]}) > 0
        array([ True, False])
        """
        logits = self._classes.logits(self._scores(X))
        return logits[:, 0] if logits.shape[1] == 1 else logits

    @lazy_on_dask
    def predict_set(self, X: Any, level: float = 0.9, *, by_class: bool = False) -> Array:
        """(n, classes) booleans: conformal sets of the labels that cannot be ruled out.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.
        level : float, default 0.9
            The share of new rows to cover, between 0 and 1.
        by_class : bool, default False
            Cover that share of each class, however rare. Such a set is never empty, but may lack
            the predicted label, which the usual set always holds.

        Examples
        --------
        >>> model = rbfit.RBFClassifier().fit({"size": range(40)}, 20 * ["small"] + 20 * ["big"])
        >>> print(model.classes_[model.predict_set({"size": 3}, level=0.8)[0]])
        ['small']
        """
        level = options.level(level)
        threshold = self._threshold
        if not by_class:
            return self._by_pieces(X, lambda table, r: self._model.sets(table, level, r, threshold))
        return self._by_pieces(X, lambda table, r: self._model.sets_by_class(table, level, r))


def _classes(y: Any, n_rows: int, all_labels: Iterable[Any] | None) -> tuple[Array, Array]:
    """The sorted labels and each row's code. `all_labels` are a stream's, if y is its sample."""
    if np.shape(np.asarray(y))[1:] == (1,):
        y = column_or_1d(y, warn=True)
    labels, codes = np.unique(vectors.labels(y, n_rows, "y"), return_inverse=True)
    if all_labels:
        classes = np.array(sorted(all_labels))
        labels, codes = classes, np.searchsorted(classes, labels)[codes]
    labels = vectors.plain_labels(labels)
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
    classes = labels.tolist()
    unknown = [label for label in class_weight if label not in classes]
    # A fold may lack a class. A spare name beside a class with no weight is a misspelling.
    if unknown and any(label not in class_weight for label in classes):
        raise InputError(f"class_weight names {unknown}, but the classes are {classes}.")
    return np.array([class_weight.get(label, 1.0) for label in classes], dtype=float)

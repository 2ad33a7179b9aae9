"""What the estimators share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from os import PathLike
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import NotFittedError

from rbfit import options
from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.config import Config
from rbfit.ensemble import refit, subjects
from rbfit.ensemble.fit import Fitted, fit_model
from rbfit.ensemble.skill import no_skill
from rbfit.errors import InputError, advice, warn
from rbfit.estimators.on_workers import lazy_on_dask
from rbfit.estimators.parameters import Parameters
from rbfit.intake import noise
from rbfit.intake.leaks import leak_warnings
from rbfit.intake.rows import TrainingData
from rbfit.model import file
from rbfit.model.classes import Threshold
from rbfit.model.fitted import Model
from rbfit.model.notes import Notes
from rbfit.model.seen import Seen
from rbfit.options import is_count, is_rows, is_word
from rbfit.prototypes import random_rows
from rbfit.tables import lazy, vectors
from rbfit.tables.drift import Watch, watching
from rbfit.tables.encoder import Encoder
from rbfit.tables.frames import without_named
from rbfit.tables.hashing import row_hashes
from rbfit.tables.table import Table

MAX_KEPT_CELLS = 2_000_000


class TableEstimator(BaseEstimator):
    """Takes arrays and frames, with text and gaps."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _remember_columns(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.n_features_in_ = encoder.n_sparse_columns or len(encoder.codings)
        self.__dict__.pop("feature_names_in_", None)
        if encoder.names is not None and not encoder.n_sparse_columns:
            self.feature_names_in_ = np.array(encoder.names, dtype=object)

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _require_columns(self, action: str, error: type[Exception] = InputError) -> None:
        self._require_fit()
        self._encoder.require_columns(action, error)

    def _table(self, X: Any) -> Table:
        self._require_fit()
        table = self._encoder.table(X)
        if not self._encoder.matches(table):
            raise InputError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return table


class RBFEstimator(TableEstimator, Parameters):
    """The regressor and the classifier."""

    _training: TrainingData | None = None
    _watch: Watch | None = None

    @property
    def _threshold(self) -> Threshold | None:
        return None

    @property
    def _positive(self) -> int:
        """Of two classes, the position of the one that matters."""
        return 1

    def _config(self) -> Config:
        """Of the last fit."""
        usual = self._notes.usual_noise
        return noise.with_usual_noise(self._parsed(), usual) if usual else self._parsed()

    def _parsed(self) -> Config:
        return Config.parse(self.get_params(deep=False), is_classifier(self))

    def _fit(self, config: Config, data: TrainingData, target_shape: tuple[int, ...] = ()) -> None:
        takes_noise = data.labels is None and not data.stream.is_out_of_core
        if usual := noise.usual_noise(self.alpha, len(data.y) if takes_noise else None):
            config = noise.with_usual_noise(config, usual)
            factors = noise.noise_weights(self.alpha, usual, config, len(data.y))
            data = replace(data, weights=data.weights * factors)
        first = self.__dict__.pop("_first", None)
        model = first and refit.continued(first.model, config, data)
        fitted = replace(first, model=model) if model else fit_model(config, data)
        self._remember_columns(fitted.model.encoder)
        notes = Notes(self._remember_rows(data), target_shape, fitted.has_skill, usual_noise=usual)
        self._adopt(fitted.model, fitted.cv_results, notes)
        if not fitted.has_skill:
            warn(no_skill(data.labels is not None))
        for each in fitted.notices:
            warn(each)
        if notice := subjects.notice(fitted.model):
            how = advice("name it with --group", "give it as groups")
            warn(f"{notice} If new ones are what you will predict, {how}.")
        if (kept := self._training) is None:
            return
        known = self._encoder.aligned(kept.table)
        for leak in leak_warnings(known, kept.y, self._encoder, data.labels is not None):
            warn(leak)

    def _expect_more_rows(self, is_streamed: bool) -> None:
        """The next fit has these rows and some more of their kind, so it need not tune again."""
        model = self.__dict__.pop("_model")  # whose memory may be needed
        if refit.may_be_continued(model, self._parsed(), is_streamed):
            self._first = Fitted(model, self.cv_results_, self._notes.has_skill)

    def _remember_rows(self, data: TrainingData) -> Seen:
        """Keeps some for the report, which are neither saved nor pickled."""
        table, y, survey = data.table, data.y, data.stream.survey
        used = np.flatnonzero(data.weights)
        whole = used[~np.isnan(y[used]).any(axis=1)]
        kept = random_rows(whole, max(1000, MAX_KEPT_CELLS // table.n_columns), seed=0)
        groups = None if data.groups is None else data.groups[kept]
        training = TrainingData(table.take(kept), y[kept], data.weights[kept], groups)
        self._training = training if len(kept) else None
        return Seen.learn(self._hashes(table, y)[used], survey.copies[used] if survey else None)

    def _labelled(
        self, X: Any, y: Any, weights: Any = None, groups: Any = None, takes_gaps: bool = False
    ) -> TrainingData:
        """Training rows that the user gives to a fitted model. A vector may be a column's name."""
        X, y, weights, groups = without_named(X, y, weights, groups)
        table = self._table(X)
        targets, class_weights = self._observed(y, len(table), takes_gaps)
        weights = class_weights * vectors.row_weights(weights, len(table))
        if usual := self._notes.usual_noise:
            weights = weights * noise.noise_weights(self.alpha, usual, self._config(), len(table))
        return TrainingData(table, targets, weights, vectors.groups(groups, len(table)))

    def __dir__(self) -> list[str]:
        """scikit-learn reads each attribute that it lists, here and for a notebook's display."""
        names = set(object.__dir__(self)) - {"feature_importances_"}
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        state.pop("_training", None)
        return state

    def _hashes(self, table: Table, y: Array) -> Array:
        """Without the levels that the model does not store, or they would confirm a guess."""
        used = self._encoder.select(table)
        for column, reading in enumerate(self._encoder.used_readings):
            if column in used.levels and not reading.is_projected:
                unknown = [
                    k for k, text in enumerate(used.levels[column]) if text not in reading.known
                ]
                used.values[np.isin(used.values[:, column], unknown), column] = np.nan
        return row_hashes(used, Table(y.astype(float)))

    def _seen_share(self, X: Any, y: Any) -> float:
        table = self._table(next(filter(len, lazy.pieces(X))) if lazy.is_lazy(X) else X)
        try:
            targets = self._coded(np.asarray(y)[: len(table)], len(table))
        except InputError:  # labels that training did not have
            return 0.0
        return self._notes.seen.share(self._hashes(table, targets))

    def _adopt(self, model: Model, cv_results: dict[str, Any], notes: Notes) -> None:
        self._model, self._notes = model, notes
        self._remember_columns(model.encoder)
        self._watch = model.watch()
        self.sigma_ = np.array([term.sigma for term in model.kernels])
        self.alpha_ = np.array([term.alpha for term in model.kernels])
        self.n_prototypes_ = model.n_prototypes
        self.cv_results_ = cv_results

    def _require_nothing_known(self, action: str) -> None:
        known = ["monotonic_cst"] * bool(self._encoder.signs.any())
        if known := known + [own.parameter for own in self._encoder.offsets]:
            raise InputError(
                f"{action} cannot keep the model's {known[0]}, so it does not take it."
            )

    def _coded(self, y: Any, n_rows: int) -> Array:
        """Targets as (n, t) numbers, or labels as (n, 1) positions among the classes."""
        raise NotImplementedError

    def _observed(self, y: Any, n_rows: int, takes_gaps: bool = False) -> tuple[Array, Array]:
        """The coded targets, and each row's class weight."""
        raise NotImplementedError

    def predict(self, X: Any) -> Any:
        raise NotImplementedError

    def _by_pieces(
        self, X: Any, work: Callable[[Table, Resources], Array], watched: bool = True
    ) -> Array:
        """With a warning if the rows have drifted, unless X is a Table: its reader has checked."""
        watch = self._watch if watched and not isinstance(X, Table) else None
        if lazy.is_lazy(X):
            tables: Iterable[Table] = map(self._table, filter(len, lazy.pieces(X)))
        else:
            table = self._table(X)
            if watch is None or (len(table.values) == 1 and watch.is_ordinary_row(table)):
                return work(table, self._resources())
            tables = [table]
        with watching(watch) as seen:
            parts = [work(seen(table), self._resources()) for table in tables]
        if not parts:
            raise InputError("X has no rows.")
        return np.concatenate(parts)

    def _scores(self, X: Any) -> Array:
        self._require_fit()
        return self._by_pieces(X, self._model.scores)

    def _resources(self) -> Resources:
        return options.resources(self.n_jobs, self.memory_budget, self.backend)

    @lazy_on_dask
    def novelty(self, X: Any) -> Array:
        """(n,) from 0 to 1. Near 1, a row is farther from the prototypes than training rows are,
        and neither its prediction nor its interval should be trusted.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.

        Examples
        --------
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
        >>> model.novelty([[60]])
        array([1.])
        """
        self._require_fit()
        return self._by_pieces(X, self._model.novelties, watched=False)

    @lazy_on_dask
    def gradient(self, X: Any) -> Array:
        """(n, columns) or (n, outputs, columns): the gradient of `predict`, or for classes of
        `decision_function`, by the columns of `fit` and in their units.

        A gap, and a column that is no number, get NaN. At a kink it is the mean of both sides, and
        the steps of trees count as level.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.

        Examples
        --------
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
        >>> model.gradient([[np.pi]]).round(3)
        array([[-1.]])
        """
        self._require_columns("gradient")
        found = self._by_pieces(X, self._model.gradients)
        return found[:, 0] if found.shape[1] == 1 and not self._notes.target_shape else found

    @property
    def widths_(self) -> Array:
        """(kernels, columns): each kernel's σ along each column, in the units of X, or in days.

        It is NaN for a category, and where a kernel has none. With rank scaling it is a mean."""
        self._require_columns("widths_", AttributeError)
        return self._model.widths()

    @property
    def feature_importances_(self) -> Array:
        """A share for each column of X: how much shuffling it changes the scores."""
        self._require_columns("feature_importances_", AttributeError)
        return self._model.importances(self._resources())

    def _linear_form(self) -> tuple[Array, Array]:
        self._require_columns("coef_ or intercept_", AttributeError)
        if (form := self._model.linear_form()) is None:
            raise AttributeError(
                "coef_ and intercept_ need kernel='linear', with no rank scaling or monotonic_cst."
            )
        return form

    def _by_output(self, values: Array) -> Any:
        return values

    @property
    def coef_(self) -> Array:
        """For `kernel="linear"`: each score's slope by each encoded column, in the units of X
        and y. For classes, the sign or the largest of the scores is the label.
        """
        return self._by_output(self._linear_form()[0].T)

    @property
    def intercept_(self) -> Any:
        """For `kernel="linear"`: each score where every encoded column is 0."""
        return self._by_output(self._linear_form()[1])

    @property
    def compression_(self) -> dict[str, Any]:
        """What `rbfit.compress` cost, if this model came from it."""
        self._require_fit()
        if self._notes.compression is None:
            raise AttributeError("Only a model from rbfit.compress has compression_.")
        return asdict(self._notes.compression)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to a file that holds no code. `rbfit.load` reads it.

        Parameters
        ----------
        path : str or path
            A file that is there is replaced only when all of the new one has been written.

        Examples
        --------
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
        >>> model.save("wave.rbfit")
        """
        self._require_fit()
        _ = self._threshold  # a wrong one is refused now, not where the file is used
        about = {
            "parameters": _storable(self.get_params(deep=False), self._encoder),
            "cv_results": self.cv_results_,
            "notes": self._notes,
        }
        file.write(path, self._model, about)


def require_ours(model: Any, action: str) -> None:
    if not isinstance(model, RBFEstimator):
        raise InputError(
            f"{action} takes an RBFRegressor or an RBFClassifier, not a {type(model).__name__}."
        )
    model._require_fit()


def _storable(parameters: dict[str, Any], encoder: Encoder) -> dict[str, Any]:
    """The backend, splitters, scorers and random generators serve only a fit, and are left out."""
    stored = dict(parameters)
    del stored["backend"]
    if not (is_count(stored["cv"]) or is_word(stored["cv"], "loo")):
        del stored["cv"]
    if not (is_count(stored["random_state"]) or stored["random_state"] is None):
        del stored["random_state"]
    if callable(stored["scoring"]):
        del stored["scoring"]
    if is_rows(stored["prototypes"]):
        stored["prototypes"] = encoder.table(stored["prototypes"])
    for name in ("sigma", "alpha", "monotonic_cst", "periods", "coordinates"):
        if isinstance(stored[name], Mapping):
            stored[name] = dict(stored[name])
        elif is_rows(stored[name]) and not isinstance(stored[name], tuple):
            stored[name] = list(stored[name])
    return stored

"""The regressor."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self, overload

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from rbfit import options
from rbfit.arrays import Array
from rbfit.config import Config
from rbfit.errors import InputError
from rbfit.estimators.base import RBFEstimator
from rbfit.estimators.on_workers import lazy_on_dask
from rbfit.estimators.parameters import with_shared_help
from rbfit.intake.rows import TrainingData
from rbfit.losses.tweedie import Tweedie
from rbfit.model import joint
from rbfit.model.notes import Notes
from rbfit.model.targets import ExpTarget
from rbfit.tables import lazy, vectors
from rbfit.tables.drift import watching
from rbfit.tables.frames import without_named
from rbfit.tables.table import Table


@with_shared_help
@dataclass(kw_only=True, eq=False, repr=False)
class RBFRegressor(RegressorMixin, RBFEstimator):
    """f(x) = Σⱼ wⱼ·k(x, cⱼ) + trend(x), minimizing Σᵢ sᵢ·(f(xᵢ) − yᵢ)² + alpha·penalty(w).

    Whatever is left at "auto" is tuned by validation. The first value of each is its default.

    Parameters
    ----------
    loss : str or Tweedie
        "auto" ("squared", or "poisson" where a trial favours it), "squared", "poisson" for counts,
        "gamma" or a `Tweedie` for amounts, or "huber", which wild targets cannot drag. For counts
        and amounts the model is exp(f(x)).
    target_transform : str or ExpTarget
        What is fitted in place of y: "auto" ("standard", or "log" where a trial favours it),
        "standard", "log" or "none". Predictions are always in the units of y.
    exposure : str, int or None
        None, or a column that is no input, and to which the mean is proportional, such as years
        insured. With it, `loss="auto"` is "poisson".

    Examples
    --------
    >>> X = np.linspace(0, 6, 40)[:, None]
    >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
    >>> model.predict([[1.57]]).round(1)
    array([1.])
    """

    loss: str | Tweedie = "auto"
    target_transform: str | ExpTarget = "auto"
    exposure: str | int | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Tune the model and fit it.

        Parameters
        ----------
        X : table of n rows
            An array, a pandas or polars frame, a dict of columns or a list of dicts, which may hold
            text, dates and gaps; or a sparse matrix. Lazy frames, memory-mapped arrays and Dask
            collections stream.
        y : array of shape (n,) or (n, targets), or str
            The targets, or the name of their column, which is then no input. Durations are fitted
            and predicted as days, and dates as days since 1970-01-01. Several targets in memory may
            have gaps: each is fitted on the rows that have it, and borrows from the denser ones.
        sample_weight : array of shape (n,), str or None
            Each row's weight in the loss, or a column's name. By default all are 1.
        groups : array of shape (n,), str or None
            Labels, or a column's name. Rows of one group are never validated on each other.

        Examples
        --------
        >>> rows = {"hours": [1, 2, 3, 4, 5, 6], "pay": [20, 40, 60, 80, 100, 120]}
        >>> rbfit.RBFRegressor(kernel="linear").fit(rows, "pay").predict({"hours": 7}).round()
        array([140.])
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def _with_targets(
        self, config: Config, data: TrainingData, notes: Notes
    ) -> tuple[Config, TrainingData, Notes]:
        targets = vectors.numeric_targets(data.y, len(data.table), takes_gaps=True)
        data = replace(data, y=targets.reshape(len(targets), -1))
        return config, data, replace(notes, target_shape=targets.shape[1:])

    def _coded(self, y: Any, n_rows: int, takes_gaps: bool = False) -> Array:
        targets = vectors.numeric_targets(y, n_rows, takes_gaps).reshape(n_rows, -1)
        if targets.shape[1] != (n_targets := self._model.n_outputs):
            raise InputError(f"The model has {n_targets} target(s), and y {targets.shape[1]}.")
        return targets

    @overload
    def predict(self, X: Any, return_std: Literal[False] = False) -> Array: ...

    @overload
    def predict(self, X: Any, return_std: Literal[True]) -> tuple[Array, Array]: ...

    @overload
    def predict(self, X: Any, *, return_cov: Literal[True]) -> tuple[Array, Array]: ...

    @lazy_on_dask
    def predict(
        self, X: Any, return_std: bool = False, *, return_cov: bool = False
    ) -> Array | tuple[Array, Array]:
        """(n,) or (n, targets) values, as y was in `fit`. It warns of rows unlike training.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.
        return_std : bool, default False
            Also return the standard deviation of the fitted function, without the noise, as a
            Gaussian process gives it. It has the shape of the values, and grows away from the data.
        return_cov : bool, default False
            Instead, also return its covariance: (n, n), or (n, n, targets) for two or more.

        Examples
        --------
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
        >>> model.predict([[1.57], [4.71]]).round(1)
        array([ 1., -1.])
        >>> values, deviations = model.predict([[3], [12]], return_std=True)
        >>> print(deviations[0] < 0.001 < deviations[1])
        True
        """
        if return_cov:
            if return_std:
                raise InputError("Ask for return_std or return_cov, and not for both.")
            table = self._whole_table(X)
            values, covariance = joint.values_and_covariances(self._model, table, self._resources())
            covariance = covariance.reshape(len(table), len(table), *self._several_targets)
            return values.reshape(-1, *self._notes.target_shape), covariance
        if return_std:
            self._require_fit()
            both = self._by_pieces(X, self._model.values_and_deviations)
            both = both.reshape(-1, *self._notes.target_shape, 2)
            return both[..., 0], both[..., 1]
        scores = self._scores(X)
        return self._model.link.values(scores).reshape(-1, *self._notes.target_shape)

    def sample_y(self, X: Any, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Draws of the fitted function, without the noise: (n, n_samples), or for two or more
        targets (n, targets, n_samples). They have the covariance of `predict`, and need no matrix
        of it.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.
        n_samples : int, default 1
            The number of draws.
        random_state : int, generator or None, default 0
            The same seed gives the same draws for the same set of rows.

        Examples
        --------
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
        >>> model.sample_y([[1.57], [6.5]], n_samples=3).shape
        (2, 3)
        """
        if not options.is_count(n_samples) or n_samples < 1:
            raise InputError(f"n_samples must be a positive count, not {n_samples!r}.")
        table, seed = self._whole_table(X), options.seed(random_state)
        draws = joint.draws(self._model, table, int(n_samples), seed, self._resources())
        return draws.reshape(len(table), *self._several_targets, -1)

    @property
    def _several_targets(self) -> tuple[int, ...]:
        """The targets' axis in covariances and draws. As in `GaussianProcessRegressor`, one target
        has none, even if y was a column."""
        return self._notes.target_shape if self._model.n_outputs > 1 else ()

    def _whole_table(self, X: Any) -> Table:
        self._require_fit()
        if lazy.is_lazy(X):
            raise InputError("return_cov and sample_y take rows in this process's memory.")
        with watching(self._watch) as checked:
            return checked(self._table(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², which is 1 for no error and 0 for the mean.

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
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
        >>> round(model.score(X[:-1] + 0.1, np.sin(X[:-1, 0] + 0.1)), 2)
        1.0
        """
        X, y, sample_weight = without_named(X, y, sample_weight)
        predicted = np.asarray(self.predict(X))
        truth = vectors.numeric_targets(y, len(predicted))
        return float(r2_score(truth, predicted, sample_weight=sample_weight))

    @lazy_on_dask
    def predict_interval(self, X: Any, level: float = 0.9) -> Array:
        """Conformal intervals in the units of y: (n, 2), or (n, targets, 2).

        They widen in gaps of the training rows, and outside them.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.
        level : float, default 0.9
            The share of new rows to cover, between 0 and 1.

        Examples
        --------
        >>> X = np.linspace(0, 6, 40)[:, None]
        >>> model = rbfit.RBFRegressor().fit(X, np.sin(X[:, 0]))
        >>> low, high = model.predict_interval([[1.57]], level=0.8)[0]
        >>> print(0.8 < low < high < 1.2)
        True
        """
        level = options.level(level)
        ends = self._by_pieces(X, lambda table, r: self._model.intervals(table, level, r))
        return ends.reshape(-1, *self._notes.target_shape, 2)

    @lazy_on_dask
    def predict_quantiles(self, X: Any, quantiles: Any = (0.1, 0.5, 0.9)) -> Array:
        """Values that y stays at or below with these chances: (n, quantiles), or
        (n, targets, quantiles). They follow skewed errors, and never cross.

        Parameters
        ----------
        X : table of n rows
            With the columns of `fit`: by name in any order if both have names, or by position.
        quantiles : list of float, default (0.1, 0.5, 0.9)
            Each between 0 and 1. The result has their order.

        Examples
        --------
        >>> X = np.linspace(0, 6, 300)[:, None]
        >>> y = X[:, 0] + np.random.default_rng(0).exponential(size=300)
        >>> low, median, high = rbfit.RBFRegressor().fit(X, y).predict_quantiles([[3]])[0]
        >>> print(high - median > 2 * (median - low))
        True
        """
        levels = options.quantiles(quantiles)
        values = self._by_pieces(X, lambda table, r: self._model.quantiles_at(table, levels, r))
        return values.reshape(-1, *self._notes.target_shape, len(levels))

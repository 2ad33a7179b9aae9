"""Training rows to a structural term without trees, and what it leaves unexplained."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import row_slices
from rbfit.kernels.splines import Splines
from rbfit.losses import huber
from rbfit.members import additive
from rbfit.members.time import seasons, trend
from rbfit.members.time.history import History
from rbfit.members.time.regression import TILE_ROWS, Priors, Regression
from rbfit.model.terms import Additive, Structural
from rbfit.model.timeline import Days, rows_of
from rbfit.prototypes import random_rows
from rbfit.solvers.monotone import projected

MAX_COSINES, TIMES_PER_COSINE = 48, 4  # that follow a series' level
DRIFTS = 4  # cosines of the time, by which the seasons change
MAX_COLUMN_FEATURES = 150
FIRST_VARIANCE = 0.1
ROBUST_ROUNDS = 3
PRIOR_CHANGES = 3  # of the usual size, beside a series' own


class _Parts(NamedTuple):
    y: Array  # (n, t) clipped, under Huber's loss
    scales: Array  # (series, t)
    own: Array  # the regression's weights for each series
    shared: Array
    holidays: Array | None
    explained: Array  # (n, t) all but the level and the residual
    residuals: Array  # (n, t) over the scales


class Decomposition:
    """Its features serve the target and its logarithm alike."""

    def __init__(self, history: History, weights: Array | None = None) -> None:
        self.history, clock = history, history.clock
        weights = history.weights if weights is None else weights
        self.times, self.weights = history.times, weights / weights.mean()
        self.seasons, band = seasons.seasons_of(clock, history.months)
        n_cosines = min(MAX_COSINES, len(np.unique(self.times)) // TIMES_PER_COSINE)
        self.frequencies = np.pi * np.arange(1, n_cosines + 1)
        self.splines, of_columns = _splines(history)
        self.is_pooled = len(history.series) > 1
        octave = np.log2(np.arange(1, n_cosines + 1)).astype(np.intp)
        own = [np.zeros(2, np.intp), octave, *[band] * self.is_pooled]
        shared = [band, np.tile(band, DRIFTS), of_columns]
        firsts = np.cumsum([0, *(each.max(initial=-1) + 1 for each in own + shared)])
        group = np.concatenate(
            [first + each for first, each in zip(firsts, own + shared, strict=False)]
        )
        self.priors = Priors(group, np.r_[np.inf, np.full(firsts[-1] - 1, FIRST_VARIANCE)])
        self.n_seasons = len(band)
        # Rows of one time share its features, so sines are computed for the distinct ones.
        moments, self.moment = np.unique(self.times[:, None], axis=0, return_inverse=True)
        self.moment, share = self.moment.ravel(), (moments - clock.first) / clock.span
        self.levels = np.c_[np.ones(len(share)), share - 0.5, np.cos(share * self.frequencies)]
        self.waves = self.seasons(Days(moments)) if self.seasons else share[:, :0]
        self.drifts = np.cos(share * np.pi * np.arange(1, DRIFTS + 1))
        by_series = np.argsort(history.slot, kind="stable")
        rows = np.split(by_series, np.flatnonzero(np.diff(history.slot[by_series])) + 1)
        self.order = np.argsort([-len(own) for own in rows], kind="stable")
        self.rows = [rows[k] for k in self.order]

    def _features(self, rows: Array) -> tuple[Array, Array]:
        at = self.moment[rows]
        waves, levels = self.waves[at], self.levels[at]
        drifting = [waves * own[:, None] for own in self.drifts[at].T]
        columns = [self.splines(self.history.X[rows])[:, 1:]] if self.splines else []
        return np.c_[levels, waves] if self.is_pooled else levels, np.hstack(
            [waves, *drifting, *columns]
        )

    def _parts(self, y: Array) -> _Parts:
        history, slot = self.history, self.history.slot
        scales, centres = self._scales(y), self._means(y)
        z = (y - centres[slot]) / scales[slot]
        regression = Regression(self._features, self.rows, self.weights, self.priors)
        special, effects = np.zeros_like(z), None
        own, shared, level, rest = self._fitted(regression, z)
        for _ in range(ROBUST_ROUNDS * history.problem.plan.likelihood.is_robust):
            most = huber.LOSS.threshold(z, self.weights, level + rest)
            z = np.clip(z, level + rest - most, level + rest + most)
            y = centres[slot] + scales[slot] * z
            own, shared, level, rest = self._fitted(regression, z)
        if history.clock.is_date and history.clock.step <= 1:
            keys = Days(self.times[:, None]).keys
            for _ in range(2):  # at first, the seasons have taken up a part of each holiday
                if (found := seasons.holidays(self.times, z - level - rest, self.weights)) is None:
                    break
                effects, special = found, np.sum([rows_of(found, key) for key in keys], axis=0)
                own, shared, level, rest = self._fitted(regression, z - special)
        explained = scales[slot] * (rest + special)
        return _Parts(y, scales, own, shared, effects, explained, z - level - rest - special)

    def explained(self, y: Array) -> Array:
        """(n, t) the part of these targets that seasons, holidays and other columns make."""
        return self._parts(y).explained

    def term(self, is_logarithmic: bool) -> tuple[Structural, Array]:
        """With the (n, t) residuals, in units of each series' scale."""
        history, slot, n_levels = self.history, self.history.slot, self.levels.shape[1]
        y = np.log(history.y) if is_logarithmic else history.y
        y, scales, own, shared, effects, explained, residuals = self._parts(y)
        horizons, levels = trend.continued(
            history.clock, self.times, slot, y - explained, self.weights, scales
        )
        if direction := history.direction:
            levels = direction * np.maximum.accumulate(direction * levels, axis=2)

        n = self.n_seasons
        latest = np.tensordot(
            np.r_[1, self.drifts[-1]],
            shared[: (1 + DRIFTS) * n].reshape(1 + DRIFTS, n, y.shape[1]),
            1,
        )
        waves = (latest + (own[:, n_levels:] if self.is_pooled else 0)) * scales[:, None]
        weights = np.concatenate([np.diff(levels, prepend=0), waves.transpose(0, 2, 1)], axis=2)
        columns = None
        if self.splines:
            slopes = np.r_[np.zeros((1, y.shape[1])), shared[(1 + DRIFTS) * n :]]
            if (signs := history.encoded.signs).any():
                slopes = np.column_stack(
                    [projected(self.splines, signs, own, self._root) for own in slopes.T]
                )
            columns = Additive(self.splines, slopes, np.zeros(len(slopes)))
        factor = np.ones(y.shape[1])
        if is_logarithmic:  # Duan's smearing, from the median to the mean
            factor = (
                self.weights @ np.exp(y) / (self.weights @ np.exp(y - scales[slot] * residuals))
            )
        weights, scales = (
            np.r_[each, each.mean(axis=0, keepdims=True)] for each in (weights, scales)
        )
        parts = horizons, self.seasons, weights.transpose(1, 0, 2), scales, effects, columns
        return Structural(
            history.clock, history.series, *parts, None, is_logarithmic, factor
        ), residuals

    @cached_property
    def _root(self) -> Array:
        """L⁻¹, for the mean products LLᵀ of the other columns' features."""
        assert self.splines is not None
        Z = self.splines(random_rows(self.history.X, TILE_ROWS, seed=0))
        return np.linalg.inv(np.linalg.cholesky(Z.T @ Z / len(Z) + 1e-6 * np.eye(Z.shape[1])))

    def _fitted(self, regression: Regression, z: Array) -> tuple[Array, Array, Array, Array]:
        """Its weights, and each row's level and the rest of its fitted value."""
        own, shared = regression.fit(z)
        own, n_levels = own[np.argsort(self.order)], self.levels.shape[1]
        level, rest = np.empty((2, *z.shape))
        for part in row_slices(len(z), TILE_ROWS):
            alone, common = self._features(np.arange(len(z))[part])
            each = alone[:, :, None] * own[self.history.slot[part]]
            level[part] = each[:, :n_levels].sum(axis=1)
            rest[part] = each[:, n_levels:].sum(axis=1) + common @ shared
        return own, shared, level, rest

    def _means(self, values: Array, rows: Array | slice = slice(None)) -> Array:
        slot, weights, size = self.history.slot[rows], self.weights[rows], len(self.rows)
        sums = np.column_stack([np.bincount(slot, weights * own, size) for own in values.T])
        return sums / (np.bincount(slot, weights, size)[:, None] + 1e-300)

    def _scales(self, y: Array) -> Array:
        """(series, t) the usual change from one row to the next."""
        slot = self.history.slot
        order = np.lexsort((self.times, slot))
        follows = np.diff(slot[order]) == 0
        changes = np.square(np.diff(y[order], axis=0)[follows])
        own = self._means(changes, order[1:][follows])
        counts = np.bincount(slot[order[1:][follows]], minlength=len(own))[:, None]
        usual = np.array([np.median(each[each > 0]) if each.any() else 1.0 for each in own.T])
        logs = counts * np.log(np.where(own > 0, own, usual)) + PRIOR_CHANGES * np.log(usual)
        return np.exp(logs / (counts + PRIOR_CHANGES) / 2)


def _splines(history: History) -> tuple[Splines | None, Array]:
    """Of the other columns, with each feature's group."""
    columns = history.others
    if not len(columns):
        return None, np.zeros(0, np.intp)
    rows = history.encoded.select(columns)
    splines, groups, _ = additive.main_effects(
        rows, history.weights / history.weights.mean(), MAX_COLUMN_FEATURES, 1.0
    )
    return replace(splines, columns=columns[splines.columns]), groups.group

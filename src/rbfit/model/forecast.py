"""Rows that random validation says nothing of: those of a later time, or of a new subject."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.recipe import Part
from rbfit.model.terms import Term
from rbfit.model.timeline import Clock, Series, rows_of
from rbfit.model.uncertainty import Conformal


@dataclass(frozen=True, eq=False)
class Recalibration:
    """How such rows were missed on folds of their own kind."""

    error: float  # the RMSE of the first target, or the error rate
    widening: Array  # (t,) of a regression's intervals
    conformal: Conformal | None = None  # for classes
    by_class: tuple[Conformal, ...] = ()


@dataclass(frozen=True, eq=False)
class Forecast:
    """Past the training times, the values or logits are share·ensemble + Σ terms + offset."""

    time: int  # the user's column
    series_columns: tuple[int, ...]
    clock: Clock
    series: Series
    share: float
    parts: tuple[Part, ...]
    terms: tuple[Term, ...]  # one for each part, with its weight
    offset: Array  # (t,)
    limits: Array  # (2, t)
    longest: float  # of the horizons that were validated
    drift: float  # the share of a squared error that grows with the horizon, at half of that one
    between_series: Array  # (t,) the variance of the scores that a new series adds
    recalibration: Recalibration
    short_series: Array | None = None  # (series, t) the variance that a short history adds
    direction: int = 0  # of a monotone time. The ensemble then bounds the forecast on one side.
    unseen: tuple[Array, ...] = ()  # for each of `calendar.PARTS`, those that training never had

    def __post_init__(self) -> None:
        if not (self.longest > 0 and 0 <= self.drift < 1 and len(self.parts) == len(self.terms)):
            raise ValueError("a forecast needs a horizon, and a term for each of its parts")

    @property
    def moves(self) -> bool:
        """Whether it changes predictions, and not only their intervals."""
        return bool(self.terms) or self.share != 1

    def is_later(self, X: Array) -> Array:
        return X[:, self.clock.column] > self.clock.last

    def outputs(self, X: Array, of_ensemble: Array, run: Callable[[Term, Array], Array]) -> Array:
        """`run` gives a term's outputs."""
        total = sum((run(term, X) for term in self.terms), self.share * of_ensemble + self.offset)
        return bounded(total, of_ensemble, self.limits, self.direction)

    def gradient(self, X: Array, of_ensemble: Array, slopes: Array, resources: Resources) -> Array:
        """(n, t, D), given the ensemble's outputs and their gradient."""
        if not self.moves:
            return slopes
        outputs = self.outputs(X, of_ensemble, lambda term, rows: term(rows, resources))
        is_free = (self.limits[0] < outputs) & (outputs < self.limits[1])
        total = sum((term.gradient(X, resources) for term in self.terms), self.share * slopes)
        is_bound = (outputs == of_ensemble) & bool(self.direction)
        return np.where(is_bound[:, :, None], slopes, is_free[:, :, None] * total)

    def widening(self, X: Array) -> Array:
        """(n, t)"""
        ahead = self.clock.horizons(X) / self.longest
        return self.recalibration.widening * growth(ahead, self.drift)

    def doubt(self, X: Array) -> Array:
        """(n, t) the variance of the scores that validation could not show."""
        known = np.zeros((len(self.series), 1)) if self.short_series is None else self.short_series
        each = np.r_[known + 0 * self.between_series, [self.between_series]]
        return rows_of(each, self.series(X))


def bounded(outputs: Array, of_ensemble: Array, limits: Array, direction: int) -> Array:
    """Within the limits. Along a monotone time, the ensemble goes on from the last training time
    without a step back, so a forecast that stays beyond it does too."""
    outputs = np.minimum(np.maximum(outputs, limits[0]), limits[1])
    if not direction:
        return outputs
    return (np.maximum if direction > 0 else np.minimum)(outputs, of_ensemble)


def growth(ahead: Array, drift: float) -> Array:
    """Of the error, by the horizon over the longest validated. Up to that one the level wanders as
    a random walk. Past it, a wrong slope is assumed, whose error grows in proportion."""
    return np.sqrt(1 - drift + 2 * drift * ahead * np.maximum(ahead, 1))


@dataclass(frozen=True, eq=False)
class Subjects:
    """A column of IDs that repeat."""

    column: int
    known: Series | None  # None if the column is no input, so that any row may be of a new subject
    usual_error: float  # on known subjects
    recalibration: Recalibration

    def is_new(self, X: Array) -> Array:
        return self.known(X)[:, 0] == len(self.known) if self.known else np.ones(len(X), bool)

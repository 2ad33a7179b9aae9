"""The unpenalized part of a model, which is all that remains far from the prototypes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.errors import InputError
from rbfit.model.terms.term import Term
from rbfit.shapley.game import NO_PAIRS, Game
from rbfit.tables.encoder import Encoder
from rbfit.tables.statistics import mean_and_deviation

TRENDS = {"none": -1, "constant": 0, "linear": 1, "quadratic": 2}  # and their degrees
DEPENDENT = 1e-10  # a direction with less of the leading singular value is dropped
MAX_QUADRATIC_COLUMNS = 50  # which make 1,325 unpenalized columns


def with_products(X: Array) -> Array:
    """The columns, and then xⱼ·xₖ for j ≤ k."""
    if X.shape[1] > MAX_QUADRATIC_COLUMNS:
        raise InputError(
            f"trend='quadratic' multiplies every pair of columns, so it takes at most "
            f"{MAX_QUADRATIC_COLUMNS}. With one for each category, there are {X.shape[1]:,}."
        )
    first, second = np.triu_indices(X.shape[1])
    return np.c_[X, X[:, first] * X[:, second]]


@dataclass(frozen=True, eq=False)
class Trend(Term, tag="trend"):
    """intercept + (x − centre)·slopes, on encoded rows. A quadratic one has more slopes than there
    are columns, for the products that `with_products` adds."""

    intercept: Array  # (t,)
    centre: Array  # (D,)
    slopes: Array  # (D, t), or (D + D·(D + 1)/2, t)

    @cached_property
    def is_constant(self) -> bool:
        return not self.slopes.any()

    @property
    def is_quadratic(self) -> bool:
        return len(self.slopes) > len(self.centre)

    def __call__(self, X: Array, resources: Resources) -> Array:
        if self.is_constant:
            return np.zeros((len(X), 1)) + self.intercept
        X = X - self.centre
        return self.intercept + (with_products(X) if self.is_quadratic else X) @ self.slopes

    def gradient(self, X: Array, resources: Resources) -> Array:
        size = len(self.centre)
        linear, products = np.vsplit(self.slopes, [size])
        slopes = np.tile(linear.T, (len(X), 1, 1))
        if self.is_quadratic:
            half = np.zeros((size, size, len(self.intercept)))
            half[np.triu_indices(size)] = products
            slopes += np.einsum("nj,jkt->ntk", X - self.centre, half + half.transpose(1, 0, 2))
        return slopes

    def shapley(self, game: Game) -> Callable[[Array], Array]:
        columns = np.arange(len(self.centre))
        pairs = np.array(np.triu_indices(len(columns))) if self.is_quadratic else NO_PAIRS
        return game.of_sum(lambda X: X - self.centre, columns, self.slopes, pairs)

    def to_onnx(self, X: Any) -> Any:
        if self.is_constant:  # an array, so that it folds into other constants
            return self.intercept
        X = X - self.centre
        if self.is_quadratic:
            first, second = (X.take(side, axis=1) for side in np.triu_indices(len(self.centre)))
            X = np.hstack([X, first * second])
        return self.intercept + X @ self.slopes

    def times(self, factor: Array | float) -> Self:
        return replace(self, intercept=factor * self.intercept, slopes=factor * self.slopes)

    def raised(self, level: Array) -> Self:
        return replace(self, intercept=self.intercept + level)


@dataclass(frozen=True, eq=False)
class TrendColumns:
    """Independent, well-scaled columns that span a trend on the training rows."""

    constant: bool
    centre: Array  # (D,)
    directions: Array  # (D, q − constant), with a row for each product too
    means: Array | None = None  # of the columns and products of a quadratic trend

    @classmethod
    def learn(
        cls, kind: str, X: Array, weights: Array, encoder: Encoder | None = None
    ) -> "TrendColumns":
        """Learn a trend's columns. Given an encoder, leave out its offsets and monotone columns."""
        if TRENDS[kind] < 1:  # without slopes, any centre will do
            return cls(kind != "none", np.zeros(X.shape[1]), np.zeros((X.shape[1], 0)))
        centre, deviation = mean_and_deviation(X, weights)
        if encoder is not None:
            deviation = deviation * (
                (encoder.is_input | encoder.is_signature) & (encoder.signs == 0)
            )
        if not deviation.any():
            return cls(True, centre, np.zeros((X.shape[1], 0)))
        columns, means = X - centre, None
        if kind == "quadratic":
            columns = with_products(columns * (deviation > 0))
            # Not centred: the square of a two-valued column may be constant but for rounding.
            deviation = np.sqrt(np.square(columns).mean(0))
            means = weights @ columns / weights.sum()
            columns -= means
        factor = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 0)
        _, singular, axes = np.linalg.svd(columns * factor, full_matrices=False)
        kept = singular > DEPENDENT * singular[0]
        directions = factor[:, None] * axes[kept].T * (np.sqrt(len(X)) / singular[kept])
        return cls(True, centre, directions, means)

    def __call__(self, X: Array) -> Array:
        if not self.directions.size:
            return np.ones((len(X), int(self.constant)))
        columns = X - self.centre
        if self.means is not None:
            columns = with_products(columns) - self.means
        return np.c_[np.ones((len(X), int(self.constant))), columns @ self.directions]

    def trend(self, coefficients: Array) -> Trend:
        intercept, along = np.vsplit(coefficients, [int(self.constant)])
        trend = Trend(intercept.sum(axis=0), self.centre, self.directions @ along)
        return trend if self.means is None else trend.raised(-self.means @ trend.slopes)

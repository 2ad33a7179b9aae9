"""Summaries and samples of columns. A weight of 2 is the same as a row given twice."""

from math import ceil

import numpy as np
from scipy.special import stdtrit

from rbfit.arrays import Array

MIN_OTHERS, CHANCE = 6, 1e-3  # the smallest sample, and the significance level, of `stands_out`


def mean_and_deviation(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and standard deviation of each column; exactly 0 spread if constant."""
    share = weights / weights.sum()
    mean = values[0] + share @ (values - values[0])
    centred = values - mean
    size = np.maximum(np.abs(centred).max(axis=0), np.finfo(float).tiny)  # squares stay in range
    return mean, size * np.sqrt(share @ np.square(centred / size))


def quantiles(values: Array, weights: Array, levels: float | Array) -> Array:
    """The smallest values that have at least these shares of the weight at or below them."""
    if np.ndim(levels) == 0 and not np.ptp(weights):  # equal weights need no full sort
        rank = min(max(ceil((levels - 1e-10) * len(values)) - 1, 0), len(values) - 1)
        return np.partition(values, rank)[rank]
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    # The slack keeps rounding in the sums from deciding an exact tie.
    ranks = np.searchsorted(shares, np.asarray(levels) - 1e-10)
    return values[order[np.minimum(ranks, len(values) - 1)]]


def constant_columns(values: Array) -> Array:
    """(d,) True where all the cells are equal, or all are gaps."""
    return np.count_nonzero(_differ(values, values[0]), axis=0) == 0


def with_witnesses(values: Array, order: Array, size: int) -> Array:
    """The first `size` rows in this order. For each column that is constant in them, also the next
    row in which it is not, so that a sample never hides that a column varies."""
    kept, rest = order[:size], order[size:]
    if not len(rest):
        return kept
    columns = np.flatnonzero(constant_columns(values[kept]))
    differ = _differ(values[np.ix_(rest, columns)], values[kept[0], columns])
    return np.r_[kept, rest[np.unique(differ.argmax(axis=0)[differ.any(axis=0)])]]


def _differ(values: Array, row: Array) -> Array:
    return (values != row) & ~(np.isnan(values) & np.isnan(row))


def stands_out(size: float, others: Array, least: float = 0.0) -> bool:
    """Whether `size` is an outlier among `others` by a t-test, and over twice as large as any.
    `least` is a floor on their root mean square."""
    if (count := len(others)) < MIN_OTHERS:
        return False
    by_chance = stdtrit(count, 1 - CHANCE / count / 2) * max(np.square(others).mean() ** 0.5, least)
    return bool(size > max(by_chance, 2 * np.abs(others).max()))

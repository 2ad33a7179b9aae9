"""Summaries and samples of columns. A weight of 2 is the same as a row given twice."""

from collections.abc import Callable, Iterator
from itertools import chain, count
from math import ceil

import numpy as np
from scipy.special import stdtrit

from rbfit.arrays import Array
from rbfit.team import Result, shared

CELLS_IN_CACHE, MIN_BLOCK_ROWS = 2**17, 256
COLUMNS_AT_ONCE = 8  # a cache line
ROWS_IN_A_LINE = 64
TINY = np.finfo(float).tiny
MIN_OTHERS, CHANCE = 6, 1e-3  # the smallest sample, and the significance level, of `stands_out`


def row_blocks(values: Array) -> list[slice]:
    """Blocks that stay in cache, so that no pass over a large table needs a copy of it."""
    step = max(MIN_BLOCK_ROWS, CELLS_IN_CACHE * len(values) // max(values.size, 1))
    return [slice(first, first + step) for first in range(0, len(values), step)]


def in_columns(values: Array) -> Iterator[Array]:
    """Each column of a matrix without gaps in memory. Copying a few at once reads it less often."""
    for first in range(0, values.shape[1], COLUMNS_AT_ONCE):
        part = values[:, first : first + COLUMNS_AT_ONCE]
        if not part.flags.f_contiguous:
            part, rows = np.empty(part.shape, part.dtype, "F"), part
            for block in row_blocks(rows):
                part[block] = rows[block]
        yield from part.T


def each_column(work: Callable[[int, Array], Result], values: Array) -> list[Result]:
    """work(number, cells) for each column of a matrix, on all threads if it is large."""

    def on(first: int) -> list[Result]:
        return list(map(work, count(first), in_columns(values[:, first : first + step])))

    width = values.shape[1]
    n_groups = min(ceil(width / COLUMNS_AT_ONCE), ceil(values.size / CELLS_IN_CACHE))
    step = ceil(width / n_groups) if n_groups else 1
    return list(chain.from_iterable(shared(on, range(0, width, step))))


def taken(values: Array, rows: Array) -> Array:
    """values[rows], on all threads, since a large table's rows come slowly from memory."""
    out = np.empty((len(rows), *values.shape[1:]), values.dtype)
    shared(lambda part: values.take(rows[part], 0, out[part], "clip"), row_blocks(out))
    return out


def extremes(values: Array) -> tuple[Array, Array]:
    """The least and the greatest of each column, or NaN for one with a gap."""
    (n, width), folded = values.shape, [values, values]
    if values.flags.c_contiguous and n > ROWS_IN_A_LINE:  # NumPy is slow along short lines
        lines = values[: n - n % ROWS_IN_A_LINE].reshape(n // ROWS_IN_A_LINE, -1)
        ends = lines.min(axis=0), lines.max(axis=0)
        folded = [np.r_[end.reshape(-1, width), values[-ROWS_IN_A_LINE:]] for end in ends]
    return folded[0].min(axis=0), folded[1].max(axis=0)


def mean_and_deviation(values: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean and standard deviation of each column; exactly 0 spread if constant."""
    share, first = weights / weights.sum(), values[0]

    def moments(rows: slice) -> tuple[Array, Array, Array]:
        centred, total = np.subtract(values[rows], first, dtype=float, order="F"), share[rows].sum()
        centred -= (mean := share[rows] @ centred / (total or 1))
        size = np.maximum(np.maximum(centred.max(axis=0), -centred.min(axis=0)), TINY)
        centred /= size  # so that squares stay in range
        return total, mean, size * np.sqrt(share[rows] @ np.square(centred, out=centred))

    totals, means, within = map(np.array, zip(*shared(moments, row_blocks(values)), strict=True))
    mean = totals @ means / totals.sum()
    between = (np.sqrt(totals) * (means - mean).T).T
    return first + mean, np.hypot.reduce(np.r_[within, between])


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
    if (n := len(others)) < MIN_OTHERS:
        return False
    by_chance = stdtrit(n, 1 - CHANCE / n / 2) * max(np.square(others).mean() ** 0.5, least)
    return bool(size > max(by_chance, 2 * np.abs(others).max()))

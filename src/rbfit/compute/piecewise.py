"""Piecewise-linear functions of columns, as routines that take a strip of rows at a time.

Every row meets every piece. In vectors, that is quicker than a search for its own.
"""

from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.routines import Buffer, Code, Routine, Variable
from rbfit.compute.traced import Traced
from rbfit.kernels.splines import Splines
from rbfit.tables.scaling import Scaler, Warp

LANES = 16
ROWS_IN_CACHE = 4 * LANES


def applied(scaler: Scaler, X: Array) -> Array:
    """scaler(X), for finite X."""
    ones = np.ones(X.shape[1])
    return scaled(scaler, X, 0 * ones, ones, np.inf, np.float64)


def scaled(
    scaler: Scaler, X: Array, origin: Array, factor: Array, limit: float, dtype: type[np.floating]
) -> Array:
    """(scaler(X) − origin)·factor within ±limit, for finite X."""
    form: tuple[Array | None, ...]
    if isinstance(scaler, Warp):
        form = scaler.values, scaler.knot_slopes, scaler.knots, scaler.starts
    else:
        form = np.asarray(scaler.centre, float), np.asarray(scaler.factor, float), None, None
    out, room = np.empty(X.shape, dtype), np.zeros(ROWS_IN_CACHE)
    _scale(np.asarray(X, float), *form, origin, factor, limit, room, out)
    return out


def spline_sums(splines: Splines, weights: Array, X: Array) -> Array:
    """splines(X)·weights"""
    out, pieces = np.empty((len(X), weights.shape[1])), np.zeros((1 + len(splines.columns), LANES))
    form = splines.columns, splines.ends, 1 / (splines.ends[1] - splines.ends[0]), splines.means
    _sum_splines(np.asarray(X, float), *form, splines.pairs, weights, pieces, out)
    return out


@Routine
def _scale(
    code: Code, X: Buffer, levels: Buffer, slopes: Buffer, knots: Buffer | None, starts: Buffer,
    origin: Buffer, factor: Buffer, limit: Traced, room: Buffer, out: Buffer,
) -> None:  # fmt: skip
    def of_column(x: Traced, j: Traced) -> Any:
        if knots is None:
            # Clipped, so that it is rounded before the origin is taken off, and can equal that.
            return ((x - levels[j]) * slopes[j]).clip(-1e300, 1e300)
        total = Variable(levels[starts[j]].spread(LANES))
        for k in code.range(starts[j], starts[j + 1] - 1):
            total += (x.clip(knots[k], knots[k + 1]) - knots[k]) * slopes[k]
        return total

    for start, stop in code.spans(X.shape[0], ROWS_IN_CACHE):
        for j in code.range(X.shape[1]):
            for row in code.range(start, stop):
                room[row - start] = X[row, j]
            for first in code.range(stop - start, step=LANES):
                x = of_column(room.vector(LANES, first), j)
                room[first] = ((x - origin[j]) * factor[j]).clip(-limit, limit)
            for row in code.range(start, stop):
                out[row, j] = room[row - start]


@Routine
def _sum_splines(
    code: Code, X: Buffer, columns: Buffer, ends: Buffer, slopes: Buffer, means: Buffer,
    pairs: Buffer, weights: Buffer, pieces: Buffer, out: Buffer,
) -> None:  # fmt: skip
    """The last line of `pieces` holds the cells of the current column."""
    n_pieces = columns.shape[0]
    for start, stop in code.spans(X.shape[0], LANES):
        current, x = Variable(code.whole(-1)), Variable(X.zeros(LANES))
        for k in code.range(n_pieces):
            with code.when((columns[k] - current) ** 2 > 0):
                current.set(columns[k])
                for row in code.range(start, stop):
                    pieces[n_pieces, row - start] = X[row, current]
                x.set(pieces.vector(LANES, n_pieces))
            pieces[k] = (x.clip(ends[0, k], ends[1, k]) - ends[0, k]) * slopes[k] - means[k]
        for t in code.range(out.shape[1]):
            total = Variable(weights[0, t].spread(LANES))
            for k in code.range(n_pieces):
                total += pieces.vector(LANES, k) * weights[1 + k, t]
            for k in code.range(pairs.shape[1]):
                first, second = (pieces.vector(LANES, pairs[side, k]) for side in range(2))
                total += first * second * weights[1 + n_pieces + k, t]
            pieces[n_pieces] = total
            for row in code.range(start, stop):
                out[row, t] = pieces[n_pieces, row - start]

"""A Warp as a compiled routine. np.interp's search mispredicts a branch at most of its steps."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.routines import Buffer, Code, Routine, Variable
from rbfit.compute.traced import WHOLE, Traced
from rbfit.tables.scaling import Warp

ROWS_AT_ONCE = 4  # whose searches go side by side, so that none waits for its own last step
ROWS_IN_CACHE = 256


def warped(warp: Warp, X: Array) -> Array:
    """warp(X), for finite X."""
    out = np.empty(X.shape)
    _warp(np.asarray(X, float), warp.knots, warp.values, warp.knot_slopes, warp.starts, out)
    return out


def last_before(
    code: Code, knots: Buffer, first: Traced, end: Traced, cells: list[Traced], or_at: bool = False
) -> list[Variable]:
    """For each cell, the last of these sorted knots that lies before it, or else the first."""
    places, size = [Variable(first) for _ in cells], Variable(end - first)
    for _ in code.while_above(size, 1):
        half: Traced = size >> 1
        for at, x in zip(places, cells, strict=True):
            at += half * (knots[at + half] <= x if or_at else knots[at + half] < x).astype(WHOLE)
        size.set(size - half)
    return places


@Routine
def _warp(
    code: Code,
    X: Buffer,
    knots: Buffer,
    values: Buffer,
    slopes: Buffer,
    starts: Buffer,
    out: Buffer,
) -> None:
    for start, stop in code.spans(X.shape[0], ROWS_IN_CACHE):
        for j in code.range(X.shape[1]):
            first, end = starts[j], starts[j + 1]
            low, high = knots[first], knots[end - 1]
            for top in code.range(start, stop, step=ROWS_AT_ONCE):
                rows = [(top + step).clip(max=stop - 1) for step in range(ROWS_AT_ONCE)]
                cells = [X[row, j].clip(low, high) for row in rows]
                places = last_before(code, knots, first, end, cells, or_at=True)
                for row, at, x in zip(rows, places, cells, strict=True):
                    out[row, j] = slopes[at] * (x - knots[at]) + values[at]

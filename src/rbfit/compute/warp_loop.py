"""A Warp as a compiled loop. np.interp's search mispredicts a branch at most of its steps."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled
from rbfit.tables.scaling import Warp


def warped(warp: Warp, X: Array) -> Array:
    """warp(X), for finite X."""
    columns = np.array(X.T, np.float64, order="C")
    passed = np.empty(len(X), np.uint64)
    _warp_in_place(columns, warp.knots, warp.values, warp.knot_slopes, warp.starts, passed)
    return columns.T


@compiled
def _warp_in_place(
    columns: Array, knots: Array, values: Array, slopes: Array, starts: Array, at: Array
) -> None:
    """A binary search that takes each step for all rows, so that none waits on another."""
    for j in range(len(columns)):
        x, first, size = columns[j], starts[j], starts[j + 1] - starts[j]
        low, high = knots[first], knots[first + size - 1]
        for i in range(len(x)):
            x[i], at[i] = min(max(x[i], low), high), first
        while size > 1:
            half = np.uint64(size // 2)
            for i in range(len(x)):
                at[i] += half * np.uint64(knots[at[i] + half] <= x[i])
            size -= size // 2
        for i in range(len(x)):
            x[i] = slopes[at[i]] * (x[i] - knots[at[i]]) + values[at[i]]

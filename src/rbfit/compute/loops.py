"""Compiled loops over the tiles of a kernel matrix, each small enough to stay in cache.

`finder`, `distances`, `profile`, `slopes`, `product` and `transposed` are addresses of steps, for
the precision of the rows. Numba's cache notices changes to this file only, not to their signatures.
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled, inner, widest_vectors
from rbfit.compute.distance_steps import DISTANCES, NEAR
from rbfit.compute.distances import EXPANDED, SQUARED
from rbfit.compute.product_steps import PRODUCT
from rbfit.compute.profile_steps import PROFILE, SLOPES

find_near, find_distances = NEAR.call, DISTANCES.call
to_values, to_slopes, multiply = PROFILE.call, SLOPES.call, PRODUCT.call


@compiled
def fill_block(
    rows: Array,
    panels: Array,
    distances: int,
    absolute: bool,
    profile: int,
    root: bool,
    shape: Array,
    workspace: Array,
    out: Array,
) -> None:
    """out (n, m) = K. `panels` (p, d, width) holds the centres, transposed and padded."""
    widest_vectors()
    height, width = workspace.shape
    for panel in range(len(panels)):
        first = panel * width
        for start in range(0, len(rows), height):
            batch = rows[start : start + height]
            tile = workspace[: len(batch)]
            find_distances(distances, (batch, panels[panel], absolute, tile))
            to_values(profile, (tile.reshape(-1), root, shape))
            for i in range(len(batch)):
                line = out[start + i][first : first + width]
                for j in range(len(line)):
                    line[j] = tile[i, j]


@compiled
def add_sums(
    rows: Array,
    panels: Array,
    boxes: Array,
    reach: float,
    finder: int,
    distances: int,
    absolute: bool,
    profile: int,
    root: bool,
    shape: Array,
    product: int,
    transposed: int,
    workspace: Array,
    vectors: Array,
    out: Array,
    row_vectors: Array,
    mirrored: Array,
) -> None:
    """out (n, t) += K·V, with V in panels (p, t, width). From the same tiles, mirrored
    (p, s, width) += Kᵀ·row_vectors (n, s). Panels are summed in double, and t or s may be 0, with
    no `transposed` step.

    With a `finder`, a row skips a panel whose box is beyond `reach`, as a sum over the columns."""
    widest_vectors()
    height = len(workspace)
    near, sums = np.empty(len(rows), np.intp), np.empty((height, out.shape[1]))
    for i in range(len(rows)):
        near[i] = i
    gathered = np.empty((height, rows.shape[1]), rows.dtype)
    factors = np.empty((height, row_vectors.shape[1]), rows.dtype)
    for panel in range(len(panels)):
        count = len(rows)
        if finder:
            count = find_near(finder, (rows, boxes[panel], absolute, reach, near))
        for start in range(0, count, height):
            size = min(height, count - start)
            tile = workspace[:size]
            batch = rows[start : start + size] if count == len(rows) else gathered[:size]
            for i in range(size):
                place = near[start + i]
                for k in range(rows.shape[1] * (count < len(rows))):
                    gathered[i, k] = rows[place, k]
                for t in range(factors.shape[1]):
                    factors[i, t] = row_vectors[place, t]
                for t in range(sums.shape[1]):
                    sums[i, t] = 0
            find_distances(distances, (batch, panels[panel], absolute, tile))
            to_values(profile, (tile.reshape(-1), root, shape))
            multiply(product, (tile, vectors[panel], sums))
            if transposed:
                multiply(transposed, (tile, factors[:size], mirrored[panel]))
            for i in range(size):
                for t in range(sums.shape[1]):
                    out[near[start + i], t] += sums[i, t]


@compiled
def add_normal_sums(
    rows: Array,
    panels: Array,
    distances: int,
    absolute: bool,
    profile: int,
    root: bool,
    shape: Array,
    product: int,
    transposed: int,
    workspace: Array,
    vectors: Array,
    weights: Array,
    scores: Array,
    mirrored: Array,
) -> None:
    """scores (n, t) += K·V, and then mirrored (p, t, width) += Kᵀ·diag(weights)·scores.

    The workspace (p, height, width) keeps some rows' tiles from the one product to the other."""
    widest_vectors()
    height = workspace.shape[1]
    factors = np.empty((height, scores.shape[1]), rows.dtype)
    for start in range(0, len(rows), height):
        batch, batch_scores = rows[start : start + height], scores[start : start + height]
        size = len(batch)
        for panel in range(len(panels)):
            tile = workspace[panel][:size]
            find_distances(distances, (batch, panels[panel], absolute, tile))
            to_values(profile, (tile.reshape(-1), root, shape))
            multiply(product, (tile, vectors[panel], batch_scores))
        for i in range(size):
            for t in range(batch_scores.shape[1]):
                factors[i, t] = weights[start + i] * batch_scores[i, t]
        for panel in range(len(panels)):
            multiply(transposed, (workspace[panel][:size], factors[:size], mirrored[panel]))


@inner
def _add_gradient(row: Array, centres: Array, method: int, slopes: Array, out: Array) -> None:
    widest_vectors()
    real = row.dtype.type
    for k in range(len(out)):
        x, column, total = row[k], centres[k], real(0)
        if method == SQUARED:
            for j in range(len(slopes)):
                total += real(2) * slopes[j] * (x - column[j])
        else:
            for j in range(len(slopes)):
                above = slopes[j] if x > column[j] else real(0)
                total += above - (slopes[j] if x < column[j] else real(0))
        out[k] += total


@compiled
def backward(
    rows: Array,
    panels: Array,
    method: int,
    distances: int,
    absolute: bool,
    slopes: int,
    root: bool,
    shape: Array,
    workspace: Array,
    G: Array,
    out: Array,
) -> float:
    """Returns Σ G·K, and adds its gradient by the rows to `out`. It cannot be SPARSE."""
    height, width = workspace.shape
    n_columns, total = out.shape[1], 0.0
    for panel in range(len(panels)):
        centres, first = panels[panel], panel * width
        for start in range(0, len(rows), height):
            batch = rows[start : start + height]
            tile = workspace[: len(batch)]
            find_distances(distances, (batch, centres, absolute, tile))
            for i in range(len(batch)):
                factors = G[start + i][first : first + width]
                total += to_slopes(slopes, (tile[i], factors, root, shape))
                if method != EXPANDED:
                    _add_gradient(batch[i], centres, method, tile[i], out[start + i])
            if method == EXPANDED:
                sums = np.dot(tile, centres.T)
                for i in range(len(batch)):
                    for k in range(n_columns):
                        out[start + i, k] += 2 * batch[i, k] * sums[i, n_columns] + sums[i, k]
    return total


@compiled
def add_upper_kernel(
    sums: Array, profile: int, root: bool, shape: Array, amplitude: float, line: Array, out: Array
) -> None:
    """The upper triangle of out (n, n) += amplitude·K, from the sums over columns among n rows."""
    widest_vectors()
    n, zero, factor = len(out), sums.dtype.type(0), sums.dtype.type(amplitude)
    for i in range(n):
        upper, values, row = sums[i, i:n], line[: n - i], out[i, i:]
        upper[0] = 0
        for j in range(len(upper)):
            values[j] = upper[j] = max(upper[j], zero)
        to_values(profile, (values, root, shape))
        for j in range(len(upper)):
            row[j] += factor * values[j]


@compiled
def to_upper_slopes(
    sums: Array, slopes: int, root: bool, shape: Array, G: Array, step: int
) -> float:
    """Replaces the upper triangle of `sums` with the slopes of G·k by them. Each row is set to 0
    from the last multiple of `step` up to the diagonal. Returns Σ G·k over the upper triangle."""
    total = 0.0
    for i in range(len(G)):
        total += to_slopes(slopes, (sums[i, i:], G[i, i:], root, shape))
        for j in range(i - i % step, i + 1):
            sums[i, j] = 0
    return total

"""Steps that fill a tile with the sums over columns between some rows and a panel of centres."""

import numpy as np
from numba import boolean, float64, intp, void

from rbfit.arrays import Array
from rbfit.compute.compiler import widest_vectors
from rbfit.compute.distances import ABSOLUTE, CANCELLATION, EXPANDED, SPARSE, SQUARED
from rbfit.compute.steps import StepKind

COLUMN_STEP = 4  # columns for each load and store of a tile's line
MAX_SINGLE_REPAIRS = 16  # beyond it, a whole line in vectors is quicker

DISTANCES = StepKind(lambda real: void(real[:, ::1], real[:, ::1], boolean, real[:, ::1]))
NEAR = StepKind(lambda real: intp(real[:, ::1], real[:, ::1], boolean, float64, intp[::1]))


@DISTANCES.step
def by_column(rows: Array, centres: Array, absolute: bool, tile: Array) -> None:
    widest_vectors()
    zero = tile.dtype.type(0)
    for step in range(len(centres) // COLUMN_STEP):
        k = step * COLUMN_STEP
        c0, c1, c2, c3 = centres[k], centres[k + 1], centres[k + 2], centres[k + 3]
        for i in range(len(rows)):
            x0, x1, x2, x3 = rows[i, k], rows[i, k + 1], rows[i, k + 2], rows[i, k + 3]
            line = tile[i]
            if absolute:
                for j in range(len(line)):
                    a, b, c, d = x0 - c0[j], x1 - c1[j], x2 - c2[j], x3 - c3[j]
                    line[j] = (line[j] if step else zero) + abs(a) + abs(b) + abs(c) + abs(d)
            else:
                for j in range(len(line)):
                    a, b, c, d = x0 - c0[j], x1 - c1[j], x2 - c2[j], x3 - c3[j]
                    line[j] = (line[j] if step else zero) + a * a + b * b + c * c + d * d


@DISTANCES.step
def by_product(rows: Array, centres: Array, absolute: bool, tile: Array) -> None:
    """A row is (x, ‖x‖², 1) and a centre (−2c, 1, ‖c‖²)."""
    widest_vectors()
    np.dot(rows, centres, tile)
    n_columns, half = rows.shape[1] - 2, tile.dtype.type(0.5)
    for i in range(len(rows)):
        line = tile[i]
        floor = tile.dtype.type(CANCELLATION) * rows[i, n_columns]
        cancelled = 0
        for j in range(len(line)):
            cancelled += line[j] < floor
        if cancelled > MAX_SINGLE_REPAIRS:
            for j in range(len(line)):
                line[j] = 0
            for k in range(n_columns):
                x, column = rows[i, k], centres[k]
                for j in range(len(line)):
                    line[j] += (x + half * column[j]) ** 2
        elif cancelled:
            for j in range(len(line)):
                if line[j] < floor:
                    line[j] = 0
                    for k in range(n_columns):
                        line[j] += (rows[i, k] + half * centres[k, j]) ** 2


@DISTANCES.step
def of_sparse_rows(rows: Array, centres: Array, absolute: bool, tile: Array) -> None:
    """‖x‖₁ + ‖c‖₁ − 2·Σ min(|x|, |c|), over the cells of equal sign. A centre is (c⁺, c⁻, ‖c‖₁)."""
    widest_vectors()
    n_columns, real = rows.shape[1], tile.dtype.type
    nonzero, sizes = np.empty(n_columns + 3, np.intp), np.empty(n_columns + 3, tile.dtype)
    for i in range(len(rows)):
        row, line, count, norm = rows[i], tile[i], 0, real(0)
        for k in range(n_columns):
            nonzero[count], sizes[count] = k + n_columns * (row[k] < 0), abs(row[k])
            count += row[k] != 0
            norm += abs(row[k])
        for spare in range(count, count + 3):  # to fill up a step
            nonzero[spare], sizes[spare] = 0, 0
        for j in range(len(line)):
            line[j] = norm + centres[2 * n_columns, j]
        for k in range(0, count, 4):
            x0, x1, x2, x3 = sizes[k], sizes[k + 1], sizes[k + 2], sizes[k + 3]
            c0, c1 = centres[nonzero[k]], centres[nonzero[k + 1]]
            c2, c3 = centres[nonzero[k + 2]], centres[nonzero[k + 3]]
            for j in range(len(line)):
                shared = min(x0, c0[j]) + min(x1, c1[j]) + min(x2, c2[j]) + min(x3, c3[j])
                line[j] -= real(2) * shared


@NEAR.step
def near_box(rows: Array, box: Array, absolute: bool, reach: float, near: Array) -> int:
    """How many rows lie within reach of the box (2, d). `near` starts with their numbers."""
    low, high, zero, count = box[0], box[1], rows.dtype.type(0), 0
    for i in range(len(rows)):
        row, total = rows[i], zero
        for k in range(len(low)):
            gap = max(max(low[k] - row[k], row[k] - high[k]), zero)
            total += gap if absolute else gap * gap
        near[count] = i
        count += total <= reach
    return count


BY_METHOD = {ABSOLUTE: by_column, SQUARED: by_column, EXPANDED: by_product, SPARSE: of_sparse_rows}

"""Compiled loops over the upper triangle of the pairs among n points.

`columns` (d, m) holds the points transposed, and filled up with zeros to whole vectors. A line of
an (n, m) array begins at the last whole vector before the diagonal.

For the L1 distance, the points have no negative cell. Then ‖x − c‖₁ = ‖x‖₁ + ‖c‖₁ − 2·Σ min(x, c),
so a cell of 0 costs nothing, and a category costs one column however many levels it has.
"""

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled, widest_vectors
from rbfit.compute.layout import VECTOR_LENGTH


@compiled
def squared_sums(columns: Array, out: Array) -> None:
    """The count of columns is even."""
    widest_vectors()
    zero = out.dtype.type(0)
    for i in range(len(out)):
        first = i - i % VECTOR_LENGTH
        line = out[i, first:]
        for k in range(0, len(columns), 2):
            x0, x1 = columns[k, i], columns[k + 1, i]
            c0, c1 = columns[k, first:], columns[k + 1, first:]
            for j in range(len(line)):
                a, b = x0 - c0[j], x1 - c1[j]
                line[j] = (line[j] if k else zero) + a * a + b * b


@compiled
def absolute_sums(columns: Array, norms: Array, nonzero: Array, out: Array) -> None:
    """The last column is all zeros. `nonzero` has room for three more than the columns."""
    widest_vectors()
    two, last = out.dtype.type(2), len(columns) - 1
    for i in range(len(out)):
        first, count = i - i % VECTOR_LENGTH, 0
        line, others, norm = out[i, first:], norms[first:], norms[i]
        for k in range(last):
            nonzero[count] = k
            count += columns[k, i] > 0
        nonzero[count] = nonzero[count + 1] = nonzero[count + 2] = last
        for j in range(len(line)):
            line[j] = norm + others[j]
        for step in range(0, count, 4):
            k0, k1, k2, k3 = nonzero[step], nonzero[step + 1], nonzero[step + 2], nonzero[step + 3]
            x0, x1, x2, x3 = columns[k0, i], columns[k1, i], columns[k2, i], columns[k3, i]
            c0, c1 = columns[k0, first:], columns[k1, first:]
            c2, c3 = columns[k2, first:], columns[k3, first:]
            for j in range(len(line)):
                shared = min(x0, c0[j]) + min(x1, c1[j]) + min(x2, c2[j]) + min(x3, c3[j])
                line[j] -= two * shared


@compiled
def add_absolute_gradients(columns: Array, slopes: Array, totals: Array, out: Array) -> None:
    """Makes out (d, m) + totals (m,) the gradient of Σ slopes·distance by each positive cell."""
    widest_vectors()
    zero = out.dtype.type(0)
    for i in range(len(slopes)):
        first, total = i - i % VECTOR_LENGTH, zero
        line, others = slopes[i, first:], totals[first:]
        for j in range(len(line)):
            total += line[j]
            others[j] += line[j]
        totals[i] -= total
        for k in range(len(columns)):
            x, row_gradient = columns[k, i], zero
            if x > 0:
                column, gradients = columns[k, first:], out[k, first:]
                for j in range(len(line)):
                    slope = line[j]
                    part = (slope if x > column[j] else zero) + (slope if x >= column[j] else zero)
                    row_gradient += part
                    gradients[j] -= part
                out[k, i] += row_gradient

"""Steps that multiply a tile of a kernel matrix with vectors, and add to sums in double."""

import numpy as np
from numba import float64, void

from rbfit.arrays import Array
from rbfit.compute.compiler import widest_vectors
from rbfit.compute.steps import StepKind

MAX_OUTPUTS_WITHOUT_BLAS = 4  # since the loops read a tile again for each output

PRODUCT = StepKind(lambda real: void(real[:, ::1], real[:, ::1], float64[:, ::1]))


def product_step(n_outputs: int, dtype: type[np.floating]) -> int:
    """The step for out (n, t) += tile (n, width) · vectors (t, width)ᵀ."""
    return (_by_blas if n_outputs > MAX_OUTPUTS_WITHOUT_BLAS else _by_loops)(dtype)


def transposed_step(n_outputs: int, dtype: type[np.floating]) -> int:
    """The step for out (t, width) += vectors (n, t)ᵀ · tile (n, width)."""
    is_wide = n_outputs > MAX_OUTPUTS_WITHOUT_BLAS
    return (_transposed_by_blas if is_wide else _transposed_by_loops)(dtype)


@PRODUCT.step
def _by_blas(tile: Array, vectors: Array, out: Array) -> None:
    product = np.dot(tile, vectors.T)
    for i in range(len(tile)):
        for t in range(len(vectors)):
            out[i, t] += product[i, t]


@PRODUCT.step
def _by_loops(tile: Array, vectors: Array, out: Array) -> None:
    widest_vectors()
    for t in range(len(vectors)):
        for i in range(len(tile)):
            total = tile.dtype.type(0)
            for j in range(tile.shape[1]):
                total += tile[i, j] * vectors[t, j]
            out[i, t] += total


@PRODUCT.step
def _transposed_by_blas(tile: Array, vectors: Array, out: Array) -> None:
    widest_vectors()
    product = np.dot(vectors.T, tile)
    for t in range(len(out)):
        for j in range(tile.shape[1]):
            out[t, j] += product[t, j]


@PRODUCT.step
def _transposed_by_loops(tile: Array, vectors: Array, out: Array) -> None:
    widest_vectors()
    whole = len(tile) - len(tile) % 4
    for t in range(len(out)):
        line = out[t]
        for i in range(0, whole, 4):  # since a sum in double is the slow part
            a, b, c, d = vectors[i, t], vectors[i + 1, t], vectors[i + 2, t], vectors[i + 3, t]
            p, q, r, s = tile[i], tile[i + 1], tile[i + 2], tile[i + 3]
            for j in range(len(line)):
                line[j] += a * p[j] + b * q[j] + c * r[j] + d * s[j]
        for i in range(whole, len(tile)):
            factor, values = vectors[i, t], tile[i]
            for j in range(len(line)):
                line[j] += factor * values[j]

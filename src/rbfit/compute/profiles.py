"""The built-in kernels in NumPy, as functions of a sum over the columns: of |x − c| or (x − c)²."""

import numpy as np
from scipy.spatial.distance import cdist

from rbfit.arrays import Array
from rbfit.compute.distances import CUTOFF
from rbfit.kernels import Algebraic, Decaying, Fused

TINY = 1e-30


def sums(kernel: Fused, rows: Array, centres: Array) -> Array:
    metric = "cityblock" if kernel.distance == "l1" else "sqeuclidean"
    return cdist(np.ascontiguousarray(rows), np.ascontiguousarray(centres), metric)


def values(kernel: Fused, sums: Array) -> Array:
    if isinstance(kernel, Decaying):
        r, decay = _decay(kernel, sums)
        if kernel.linear or kernel.quadratic:
            decay *= 1 + r * (kernel.linear + r * kernel.quadratic)
        return decay
    if kernel.power == 2:
        return sums * np.log(np.maximum(sums, TINY)) / 2
    base = sums + (kernel.power < 2)
    return kernel.sign * base ** (kernel.power // 2) * (np.sqrt(base) if kernel.power % 2 else 1)


def slopes(kernel: Fused, sums: Array) -> Array:
    """Of the values by the sums."""
    if isinstance(kernel, Algebraic):
        base = np.maximum(sums + (kernel.power < 2), TINY)
        return kernel.power / 2 * values(kernel, sums) / base + (kernel.power == 2) / 2
    r, decay = _decay(kernel, sums)
    linear, quadratic = kernel.linear, kernel.quadratic
    decay *= kernel.rate * (linear - 1 + r * (2 * quadratic - linear - r * quadratic))
    return decay / np.maximum(2 / kernel.rate * r, 2e-6) if kernel.distance == "l2" else decay


def _decay(kernel: Decaying, sums: Array) -> tuple[Array, Array]:
    r = np.minimum(kernel.rate * (np.sqrt(sums) if kernel.distance == "l2" else sums), CUTOFF)
    decay = np.exp(-r)
    decay[r == CUTOFF] = 0
    return r, decay

"""The built-in kernels, as functions of a sum over the columns: of |x − c| or of (x − c)².

Every backend runs these formulas. `xp` gives `sqrt`, `exp`, `log` and `where` for its numbers:
NumPy, PyTorch, or `Traced` for the compiled loops.
"""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from rbfit.arrays import Array
from rbfit.compute.distances import CUTOFF
from rbfit.kernels import Algebraic, Decaying, Fused

TINY = 1e-30  # keeps a logarithm or a quotient finite, in single precision too


def sums(kernel: Fused, rows: Array, centres: Array) -> Array:
    metric = "cityblock" if kernel.distance == "l1" else "sqeuclidean"
    return cdist(np.ascontiguousarray(rows), np.ascontiguousarray(centres), metric)


def values(kernel: Fused, sums: Any, xp: Any = np) -> Any:
    if isinstance(kernel, Decaying):
        exponent = (-kernel.rate * _distance(kernel, sums, xp)).clip(min=-CUTOFF)
        decay = xp.where(exponent <= -CUTOFF, 0.0, xp.exp(exponent))
        if kernel.linear or kernel.quadratic:
            decay *= 1 + exponent * (exponent * kernel.quadratic - kernel.linear)
        return decay
    if kernel.power == 2:
        return sums * xp.log(sums.clip(min=TINY)) / 2
    base = sums if kernel.is_spline else sums + 1
    if kernel.power < 0:
        return 1 / (xp.sqrt(base) if kernel.power == -1 else base)
    return kernel.sign * base ** (kernel.power // 2) * (xp.sqrt(base) if kernel.power % 2 else 1)


def with_slopes(kernel: Fused, sums: Any, G: Any, xp: Any = np) -> tuple[Any, Any]:
    """G times the values, and the derivatives of that by the sums. On a centre those are 0."""
    if isinstance(kernel, Algebraic):
        base = sums.clip(min=TINY) if kernel.is_spline else sums + 1
        value = values(kernel, sums, xp)
        slope = kernel.power / 2 * value / base + (kernel.power == 2) / 2
        return G * value, xp.where(sums > 0, G * slope, 0.0)
    rate, linear, quadratic = kernel.rate, kernel.linear, kernel.quadratic
    distance = _distance(kernel, sums, xp)
    r = (rate * distance).clip(max=CUTOFF)
    decay, polynomial = G * xp.exp(-r), 1 + r * (linear + r * quadratic)
    slope = rate * (linear + 2 * quadratic * r - polynomial) * decay
    if kernel.distance == "l2":
        slope = slope / (2 * distance.clip(min=1e-6))
    return polynomial * decay, xp.where(sums > 0, slope, 0.0)


def _distance(kernel: Decaying, sums: Any, xp: Any) -> Any:
    return xp.sqrt(sums) if kernel.distance == "l2" else sums

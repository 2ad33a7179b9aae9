"""The built-in kernels, as functions of a sum over the columns: of |x − c| or of (x − c)².

Every backend runs these formulas. `xp` gives `sqrt`, `exp2`, `log` and `where` for its numbers:
NumPy, PyTorch, or `Traced` for the compiled loops.
"""

from math import log
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from rbfit.arrays import Array
from rbfit.kernels import Algebraic, Decaying, Fused

TINY = 1e-30  # keeps a logarithm or a quotient finite, in single precision too
LEAST_EXPONENT = -72  # of 2. Beyond it the kernel is 0, which keeps slow subnormals away.


def sums(kernel: Fused, rows: Array, centres: Array) -> Array:
    metric = "cityblock" if kernel.distance == "l1" else "sqeuclidean"
    return cdist(np.ascontiguousarray(rows), np.ascontiguousarray(centres), metric)


def values(kernel: Fused, sums: Any, xp: Any = np) -> Any:
    if isinstance(kernel, Decaying):
        exponent, decay = _decay(kernel, _distance(kernel, sums, xp), xp)
        return _times([1, kernel.linear, kernel.quadratic], exponent, decay)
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
    exponent, decay = _decay(kernel, distance, xp)
    decay, rises = G * decay, [linear - 1, 2 * quadratic - linear, -quadratic]
    slope = _times([rate * rise for rise in rises], exponent, decay)
    if kernel.distance == "l2":
        slope = slope / (2 * distance.clip(min=1e-6))
    return _times([1, linear, quadratic], exponent, decay), xp.where(sums > 0, slope, 0.0)


def _decay(kernel: Decaying, distance: Any, xp: Any) -> tuple[Any, Any]:
    """log₂ of exp(−r), and exp(−r), which reaches exactly 0."""
    exponent = (distance * (-kernel.rate / log(2))).clip(min=LEAST_EXPONENT)
    return exponent, xp.exp2(exponent) - 2.0**LEAST_EXPONENT


def _times(coefficients: list[float], exponent: Any, decay: Any) -> Any:
    """The decay times a polynomial in r."""
    constant, linear, quadratic = (c * (-log(2)) ** k for k, c in enumerate(coefficients))
    if linear or quadratic:
        return decay * (
            constant + exponent * (linear + exponent * quadratic if quadratic else linear)
        )
    return decay if constant == 1 else constant * decay


def _distance(kernel: Decaying, sums: Any, xp: Any) -> Any:
    return xp.sqrt(sums) if kernel.distance == "l2" else sums

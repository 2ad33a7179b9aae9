"""Preconditioned conjugate gradients, for several right-hand sides at once."""

from collections.abc import Callable, Iterator

import numpy as np

from rbfit.arrays import Array

Operator = Callable[[Array], Array]


def iterates(
    apply: Operator, precondition: Operator, b: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Successive iterates x of A·x = b, each with its residual r and rᵀM⁻¹r. They never end."""
    x, residual = np.zeros_like(b), b
    direction = precondition(residual)
    energy = _dots(residual, direction)
    while True:
        yield x, residual, energy
        image = apply(direction)
        step = _ratio(energy, _dots(direction, image))
        x, residual = x + step * direction, residual - step * image
        preconditioned = precondition(residual)
        previous, energy = energy, _dots(residual, preconditioned)
        direction = preconditioned + _ratio(energy, previous) * direction


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->j", a, b)


def _ratio(top: Array, bottom: Array) -> Array:
    """top/bottom, or 0 where bottom is not positive, so that a solved column stays put."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)

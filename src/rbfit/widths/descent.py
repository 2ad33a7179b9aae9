"""Newton's steps within a trust region, with a curvature that costs no further factorization."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

import numpy as np
from scipy.linalg import cho_solve

from rbfit.arrays import Array
from rbfit.compute import dense

FIRST_RADIUS, MAX_RADIUS = 1.0, 2.0  # the most that a step moves a parameter, in its `reach`
GOOD, POOR = 0.7, 0.25  # shares of the expected gain, for which the radius grows or shrinks
DAMPING = 2.0  # added to the curvature, at a radius of 1
ROUNDING = 1e-5  # of the curvature's diagonal, since it is summed in single precision
SECANTS = 5  # Without noise, the curvature is far off, and needs that many.
MAX_HELD = 20  # parameters at their limits, in one step

Inverse = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Directions:
    """A basis in which each parameter belongs to one direction. Most have their own."""

    owner: Array  # (p,) its direction
    share: Array  # (p,) its entry in that direction, which has unit length

    @classmethod
    def along(cls, gradient: Array, groups: Array) -> "Directions":
        """Parameters with the same number in `groups` move together, along the gradient."""
        _, owner, counts = np.unique(groups, return_inverse=True, return_counts=True)
        share = np.where(counts[owner] == 1, 1, gradient + 1e-30)
        return cls(owner, share / np.sqrt(np.bincount(owner, np.square(share)))[owner])

    def of(self, vector: Array) -> Array:
        return np.bincount(self.owner, self.share * vector)


@dataclass(frozen=True, eq=False)
class Curvature:
    """A Hessian of JᵀJ + diag(prior), in some directions."""

    directions: Directions
    root: Array  # J
    prior: Array  # (p,)

    def inverse(self, damping: float) -> Inverse:
        """Of the Hessian with this added to its diagonal."""
        along, J = self.directions, self.root
        diagonal = (
            along.of(along.share * self.prior) + damping + ROUNDING * np.einsum("ij,ij->j", J, J)
        )
        scale = diagonal**-0.5
        J = J * scale.astype(J.dtype)
        is_wide = J.shape[1] > len(J)
        square = (J @ J.T if is_wide else J.T @ J).astype(float)
        L = dense.Cholesky(square, np.ones(len(square)), None).L
        solved = partial(cho_solve, (L, True), check_finite=False)

        def divided(vector: Array) -> Array:
            vector = scale * along.of(vector)
            vector = vector - solved(J @ vector) @ J if is_wide else solved(vector)  # by Woodbury
            return along.share * (scale * vector)[along.owner]

        return divided


class Point(Protocol):
    vector: Array
    value: float
    gradient: Array

    def curvature(self) -> Curvature: ...


AnyPoint = TypeVar("AnyPoint", bound=Point)
Secant = tuple[Array, Array]  # a step, and the change in the gradient over it


def descend(
    evaluate: Callable[[Array], AnyPoint],
    start: Array,
    bounds: Array,
    reach: Array,
    steps: int,
    least_gain: float,
) -> tuple[Array, float, AnyPoint]:
    """The vector after at most so many steps, the value that is expected there, and the last point
    before it. It stops when a step should gain less than `least_gain`."""
    point, radius, secants, curvature = evaluate(start), FIRST_RADIUS, list[Secant](), None
    for left in reversed(range(steps)):
        curvature = curvature or point.curvature()
        damping = DAMPING / radius**2
        inverse = _corrected(curvature.inverse(damping), secants[-SECANTS:], damping)
        low, high = np.clip(bounds.T - point.vector, -radius * reach, radius * reach)
        change, gain = _step(inverse, point.gradient, low, high)
        if not left or not gain > least_gain * min(radius, 1) ** 2 or not np.isfinite(point.value):
            break
        trial = evaluate(point.vector + change)
        if np.isfinite(trial.value):
            secants.append((change, trial.gradient - point.gradient))
        if (share := (point.value - trial.value) / gain) > 0:
            point, curvature = trial, None
            radius = min(MAX_RADIUS, radius * (1.5 if share > GOOD else 1 if share > POOR else 0.6))
        else:
            radius = min(radius, max(np.abs(change / reach).max(), radius / 2)) / 2.5
    return point.vector + change, point.value - gain, point


def _corrected(inverse: Inverse, secants: list[Secant], damping: float) -> Inverse:
    """The inverse after BFGS updates, so that it agrees with the secants."""

    def updated(inverse: Inverse, change: Array, rise: Array, vector: Array) -> Array:
        share = change @ vector / (bend := change @ rise)
        vector = inverse(vector - share * rise)
        return vector + (share - rise @ vector / bend) * change

    for change, rise in secants:
        if change @ rise > 0:
            inverse = partial(updated, inverse, change, rise + damping * change)
    return inverse


def _step(inverse: Inverse, gradient: Array, low: Array, high: Array) -> tuple[Array, float]:
    """A step within limits, and its gain. It heads for the quadratic's least until a parameter
    meets its limit, holds that one, and goes on with the others."""
    change, gain, left = np.zeros(len(gradient)), 0.0, 1.0
    way, held = -inverse(gradient), np.empty((0, len(gradient)))
    for _ in range(MAX_HELD):
        shares = np.where(way > 0, high - change, change - low) / (left * np.abs(way) + 1e-300)
        shares[np.abs(way) < 1e-9] = np.inf
        share = min(shares[first := int(shares.argmin())], 1)
        change += share * left * way
        gain -= (share - share**2 / 2) * left**2 * (gradient @ way)
        if not (left := left * (1 - share)) > 0:
            break
        column = inverse(np.eye(1, len(way), first)[0]) - held[:, first] @ held
        if not column[first] > 0:
            break
        way -= way[first] / column[first] * column
        held = np.vstack([held, column / np.sqrt(column[first])])
    return change, float(gain)

"""The default: a trust-region descent on a quadratic model of the log error, from a cheap start."""

from collections.abc import Callable, Sequence
from itertools import combinations, combinations_with_replacement, product

import numpy as np

from rbfit.arrays import Array
from rbfit.searches import grid
from rbfit.searches.space import Axis, Point, SearchObjective, SearchSpace, logarithms

MAX_STEPS = 15  # a backstop: most descents stop after a few
MIN_GAIN = 3e-3  # the least predicted gain worth a step, in the log of the squared error
LITTLE_SKILL = 0.8  # above this share of a constant's error, a pilot may have missed the signal


def search(space: SearchSpace) -> None:
    """Every combination of the user's candidates, with a descent along the other axes."""
    if all(axis.candidates for axis in space.axes):
        grid.search(space)
    else:
        for fixed in product(*(axis.candidates or [None] for axis in space.axes)):
            _descend_free_axes(space.objective, space.axes, fixed)


def _descend_free_axes(
    objective: SearchObjective, axes: Sequence[Axis], fixed: Sequence[float | None]
) -> tuple[Array, float]:
    free = [axis for axis, value in zip(axes, fixed, strict=True) if value is None]

    def point(z: Array) -> Point:
        free_z = iter(z)
        pairs = zip(axes, fixed, strict=True)
        return tuple(axis.value(next(free_z)) if value is None else value for axis, value in pairs)

    def errors(positions: Array) -> Array:
        return np.array(objective.errors([point(z) for z in positions]))

    starts = np.array(list(product(*(axis.probes for axis in free))), dtype=float)
    if pilot := objective.pilot():
        start, error = _descend_free_axes(pilot, axes, fixed)
        # Fewer rows may have missed a fine structure altogether.
        finer = start + np.array([axis.drift for axis in free])
        starts = np.array([start, finer, *([] if error < LITTLE_SKILL else starts[::2])])
    return descend(errors, starts, np.array([axis.bounds for axis in free]).T)


def descend(errors: Callable[[Array], Array], starts: Array, bounds: Array) -> tuple[Array, float]:
    """The best position found from the best of `starts` (k, d), and its error."""
    seen: dict[Point, float] = {}

    def visit(positions: Array) -> Array:
        """Evaluate the positions that are new, and return the best position so far."""
        clipped = dict.fromkeys(map(tuple, np.clip(positions, *bounds)))
        if new := [z for z in clipped if z not in seen]:
            seen.update(zip(new, logarithms(errors(np.array(new))), strict=True))
        return np.array(min(seen, key=seen.__getitem__))

    best = visit(starts)
    axes = np.eye(len(best))
    visit(np.r_[best + axes, best - axes])
    lower = [min((1, -1), key=lambda s: seen[tuple(np.clip(best + s * a, *bounds))]) for a in axes]
    downhill = axes * np.array(lower)[:, None]
    best = visit(np.array([best, *(best + a + b for a, b in combinations(downhill, 2))]))

    radius = 1.5
    moves = np.array(list(product(np.linspace(-1, 1, 13), repeat=len(best))))
    for _ in range(MAX_STEPS):
        options = np.clip(best + radius * moves, *bounds)
        change = _monomials(options - best) @ _local_quadratic(seen, best, radius)
        previous = best
        if change.min() < -MIN_GAIN:
            best = visit(options[[change.argmin()]])
        else:
            # The quadratic is least sure along the valley, so try the region's edge, then stop.
            rim = np.abs(options - best).max(axis=1) > 0.99 * radius
            best = visit(options[[np.where(rim, change, np.inf).argmin()]])
            if seen[tuple(best)] > seen[tuple(previous)] - MIN_GAIN / 3:
                break
        moved = np.abs(best - previous).max()
        radius = max(0.75, 2 * moved) if moved else radius / 2
        if radius < 0.15:
            break
    return best, float(np.exp(seen[tuple(best)]))


def _monomials(offsets: Array) -> Array:
    products = [a * b for a, b in combinations_with_replacement(offsets.T, 2)]
    return np.column_stack([offsets, *products])


def _local_quadratic(seen: dict[Point, float], centre: Array, radius: float) -> Array:
    """Coefficients of `_monomials` that fit the rise from the centre, most closely near it."""
    offsets = np.array(list(seen)) - centre
    rises = np.array(list(seen.values())) - seen[tuple(centre)]
    # A quadratic fits worse with the cube of the distance, and where the error rises steeply.
    weights = 1 / ((radius / 3) ** 3 + np.linalg.norm(offsets, axis=1) ** 3) / (0.1 + rises)
    return np.linalg.lstsq(weights[:, None] * _monomials(offsets), weights * rises, rcond=1e-9)[0]

"""The nearest weights with which a sum of splines is monotone in some columns, for every row.

Between two knots of such a column, its slope is a constant plus a function of each column that it
is paired with. Each of those is least at one of its own knots. So the constraints are linear, and
the worst of them are added until none is broken. Each round's dual is non-negative least squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from rbfit.arrays import Array
from rbfit.kernels.splines import Splines

MAX_ROUNDS = 8  # what is still broken after them is mended
TOLERANCE = 1e-4  # of the largest weight. What is broken by less is mended without a solve.
MARGIN = 1e-10  # the same, for the least rise, so that rounding cannot turn a level stretch


def _heights(splines: Splines, column: int) -> Array:
    """(knots, pieces) every piece at this column's knots, and 0 for those of other columns."""
    in_column, (low, high) = splines.columns == column, splines.ends
    knots = np.unique(splines.ends[:, in_column])[:, None]
    return in_column * (np.clip((knots - low) / (high - low), 0, 1) - splines.means)


@dataclass(frozen=True, eq=False)
class _Column:
    """A monotone column's rise between each two knots, as a function of the weights."""

    rises: Array  # (stretches, pieces) times its sign
    partners: list[tuple[Array, Array, Array]]  # their features; by stretch; by the partner's knot

    @classmethod
    def of(cls, splines: Splines, column: int, sign: float) -> "_Column":
        rises, partners = sign * np.diff(_heights(splines, column), axis=0), []
        for side, other in (splines.pairs, splines.pairs[::-1]):
            in_column = splines.columns[side] == column
            for partner in np.unique(splines.columns[other[in_column]]):
                pairs = np.flatnonzero(in_column & (splines.columns[other] == partner))
                factors = rises[:, side[pairs]], _heights(splines, partner)[:, other[pairs]]
                partners.append((1 + len(splines.columns) + pairs, *factors))
        return cls(rises, partners)

    def least(self, weights: Array) -> Array:
        """(stretches, features), whose product with these weights is the least rise of any row."""
        lowest = np.zeros((len(self.rises), len(weights)))
        lowest[:, 1 : 1 + self.rises.shape[1]] = self.rises
        for features, rises, heights in self.partners:
            worst = ((rises * weights[features]) @ heights.T).argmin(axis=1)
            lowest[:, features] += rises * heights[worst]
        return lowest

    def mend(self, weights: Array, margin: float) -> None:
        """Lifts each stretch that rises by less than `margin`, through its narrowest piece."""
        for rises, short in zip(self.rises, margin - self.least(weights) @ weights, strict=True):
            if short > 0 and rises[piece := np.abs(rises).argmax()]:
                weights[1 + piece] += short / rises[piece]


def projected(splines: Splines, signs: Array, weights: Array, root: Array | None = None) -> Array:
    """(features,) weights. `signs` are by encoded column. The distance is in the metric LLᵀ of a
    Hessian, and `root` is L⁻¹."""
    present = np.intersect1d(splines.columns, np.flatnonzero(signs))
    columns = [_Column.of(splines, column, signs[column]) for column in present]
    if not columns:
        return weights
    root = np.eye(len(weights)) if root is None else root.astype(float)
    start, size = solve_triangular(root.T, weights), np.abs(weights[1:]).max()
    nearest, cuts = weights.copy(), np.zeros((0, len(weights)))
    for _ in range(MAX_ROUNDS):
        worst = np.vstack([constraint.least(nearest) for constraint in columns])
        if not (broken := worst @ nearest < -TOLERANCE * size).any():
            break
        # Any stretch may be the next to break, so the first round takes them all.
        new = (worst[broken] if len(cuts) else worst[worst.any(axis=1)]) @ root.T
        cuts = np.r_[cuts, new / np.linalg.norm(new, axis=1, keepdims=True)]
        multipliers = nnls(cuts.T, -start, maxiter=50 * len(cuts))[0]
        nearest = weights + (multipliers @ cuts) @ root
    for constraint in columns:
        constraint.mend(nearest, MARGIN * size)
    return nearest

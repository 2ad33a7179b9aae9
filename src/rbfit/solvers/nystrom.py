"""Far more rows than prototypes: passes over the rows, preconditioned by a sample's exact factor.

This is the method of Falkon (Rudi, Carratino and Rosasco, 2017), with a sample of rows in place of
the prototypes in its preconditioner. A pass returns sums of the size of the prototypes.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from operator import add
from typing import Literal

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from rbfit.arrays import Array
from rbfit.compute.matrix import Parts
from rbfit.compute.pieces import Pieces
from rbfit.compute.resources import Resources
from rbfit.compute.sums import SumMatrix
from rbfit.kernels import Monomials
from rbfit.losses.loss import Loss
from rbfit.solvers.conjugate_gradients import iterates
from rbfit.solvers.descents import Descents
from rbfit.solvers.least_squares import LeastSquares
from rbfit.solvers.newton import Newton
from rbfit.solvers.spaces import Primal
from rbfit.solvers.system import Solution, System

# A larger sketch saves passes, which pays as they grow longer.
SKETCH_ROWS_PER_PROTOTYPE = (3, 20)
SKETCH_SHARE = 0.01
FEWEST_SKETCH_ROWS = 3000
MOST_STEPS = 200
LEAST_CURVATURE = 1e-3  # of a row's weight, since a sketch is surer than all the rows

Quantity = Loss | Literal["squared", "curvature"]  # whose slopes a pass sums


@dataclass(frozen=True, eq=False)
class AllRows:
    pieces: Pieces  # of Systems
    count: int
    sample: System  # weighted to stand for them all
    excluded: System | None = None
    excluded_groups: Array | None = None

    def total(self, kind: Quantity, matrix: SumMatrix, unknowns: Array) -> Array:
        """The loss's gradient, with one more row that holds its value."""
        work = partial(_sums, kind, matrix.parts, unknowns, self.excluded_groups)
        total = self.pieces.fold(work, add, matrix.resources)
        return total if self.excluded is None else total - work(self.excluded, matrix.resources)


def _sums(
    kind: Quantity,
    parts: Parts,
    unknowns: Array,
    excluded_groups: Array | None,
    piece: System,
    resources: Resources,
) -> Array:
    if excluded_groups is not None and piece.groups is not None:
        piece = replace(piece, weights=piece.weights * ~np.isin(piece.groups, excluded_groups))
    matrix, value = SumMatrix(parts, resources), np.zeros((1, unknowns.shape[1]))
    weights, trend = np.vsplit(unknowns, [matrix.size])
    scores = matrix.apply(piece.X, weights) + piece.trend @ trend
    if isinstance(kind, Loss):
        loss = kind.on(piece.y, piece.weights)
        value[0, 0], slopes = loss.value(scores), loss.slopes(scores)
    else:  # half the squared loss; its "curvature" is the same with no target
        slopes = piece.weights[:, None] * (scores - piece.y if kind == "squared" else scores)
    return np.r_[matrix.apply_transposed(piece.X, slopes), piece.trend.T @ slopes, value]


def sketch_size(n_rows: int, n_prototypes: int) -> int:
    least, most = (factor * n_prototypes for factor in SKETCH_ROWS_PER_PROTOTYPE)
    return max(FEWEST_SKETCH_ROWS, least, min(most, int(SKETCH_SHARE * n_rows)))


class Nystrom:
    """Solves what LeastSquares does, in n·m operations a step where that takes n·m² in all."""

    def __init__(
        self,
        rows: AllRows,
        matrix: SumMatrix,
        loss: Loss,
        penalty: str,
        tolerance: float,
        seed: int,
    ) -> None:
        """`tolerance` bounds the error of the fitted values, over the target's size."""
        self.rows, self.matrix, self.penalty, self.tolerance = rows, matrix, penalty, tolerance
        self.loss = loss
        self.system = _sketch(rows.sample, matrix, self._sketch_size(), seed)
        self.unknowns: Array | None = None  # the last solution starts the next
        self.sketch = self._prepare()

    def _sketch_size(self) -> int:
        return sketch_size(self.rows.count, self.matrix.size)

    def _prepare(self) -> LeastSquares:
        return LeastSquares(self.system, self.matrix, self.penalty)

    def _penalty_slopes(self, unknowns: Array) -> Array:
        """Half the gradient of the penalty."""
        root, out = self.sketch.penalty_root, np.zeros_like(unknowns)
        out[: len(root)] = root.T @ (root @ unknowns[: len(root)])
        return out

    def _solution(self, unknowns: Array, remaining: float) -> Solution:
        self.unknowns = unknowns
        weights, trend = np.vsplit(unknowns, [self.matrix.size])
        return Solution(
            weights, trend, unconverged=remaining if remaining > self.tolerance else None
        )

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out

        def gradient(kind: Quantity, unknowns: Array) -> Array:
            sums = self.rows.total(kind, self.matrix, unknowns)[:-1]
            return sums + alpha * self._penalty_slopes(unknowns)

        factor, sample = self.sketch.factor(alpha), self.rows.sample
        start = factor.solution() if self.unknowns is None else self.unknowns
        downhill = -gradient("squared", start)
        steps = iterates(partial(gradient, "curvature"), factor.solve_normal, downhill)
        size = np.maximum(sample.weights @ np.square(sample.y), np.finfo(float).tiny)
        best, least = start, np.inf
        for change, _, energy in islice(steps, MOST_STEPS):
            # Preconditioned so, the energy estimates the squared error of the fitted values.
            if (error := np.sqrt(np.max(energy / size))) < least:
                best, least = start + change, error
            if least <= self.tolerance:
                break
        return self._solution(best, least)


class NystromDescent(Nystrom):
    """L-BFGS from the sketch's own solution, in coordinates that its Hessian whitens."""

    def _sketch_size(self) -> int:
        return sketch_size(0, self.matrix.size)  # its features are held in memory

    def _prepare(self) -> LeastSquares:
        return LeastSquares(self.system.take(slice(0)), self.matrix, self.penalty)

    def _start(self, alpha: float) -> tuple[Array, Array]:
        """Unknowns, and the Cholesky factor of the Hessian there."""
        system, start = self.system, self.unknowns
        if start is None:
            # As many rows as these, at their own weight, deserve this λ.
            shrunk = replace(system, weights=system.weights * len(system) / self.rows.count)
            newton = Newton(Primal(shrunk, self.matrix, self.penalty))
            found = Descents(newton, self.loss, 1e-3).solve(alpha)
            start = np.r_[found.weights, found.trend]
            del newton
        weights, trend = np.vsplit(start, [self.matrix.size])
        scores = self.matrix.apply(system.X, weights) + system.trend @ trend
        self.loss = self.loss.settled(system.y, system.weights, scores)
        diagonal, coupling = self.loss.on(system.y, system.weights).curvature(scores)
        bends = (diagonal if coupling is None else diagonal - np.square(coupling)).mean(axis=1)
        bent = replace(system, weights=np.maximum(bends, LEAST_CURVATURE * system.weights))
        return start, LeastSquares(bent, self.matrix, self.penalty).factor(2 * alpha).L

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        start, L = self._start(alpha)
        size, best = self.rows.sample.weights.sum(), (np.inf, start)

        def objective(flat: Array) -> tuple[float, Array]:
            nonlocal best
            unknowns = start + solve_triangular(L.T, size**0.5 * flat.reshape(start.shape))
            sums, pull = (
                self.rows.total(self.loss, self.matrix, unknowns),
                self._penalty_slopes(unknowns),
            )
            gradient = solve_triangular(L, sums[:-1] + 2 * alpha * pull, lower=True) / size**0.5
            best = min(best, (float(np.linalg.norm(gradient)), unknowns), key=lambda pair: pair[0])
            return (sums[-1, 0] + alpha * np.vdot(unknowns, pull)) / size, gradient.ravel()

        def stop_when_flat(_: Array) -> None:
            if best[0] <= self.tolerance:
                raise StopIteration

        limits = {"maxfun": MOST_STEPS, "maxcor": 30, "ftol": 0, "gtol": 0}
        origin = np.zeros(start.size)
        minimize(
            objective, origin, jac=True, method="L-BFGS-B", callback=stop_when_flat, options=limits
        )
        return self._solution(best[1], best[0])


def _sketch(system: System, matrix: SumMatrix, size: int, seed: int) -> System:
    """A sample weighted to stand for all rows, favouring those that a uniform one would miss."""
    influence = system.weights
    if not isinstance(matrix.parts[0][1].kernel, Monomials):
        density = np.abs(matrix.apply(system.X, np.ones((matrix.size, 1))))[:, 0]
        # A row near few prototypes does much to decide them, unless it is near none.
        influence = influence * (np.minimum(density, 1) / np.maximum(density, 1) + 1 / matrix.size)
    trend_leverage = np.square(np.linalg.qr(system.trend)[0]).sum(axis=1)
    chance = size * influence / influence.sum() + 50 * trend_leverage
    chance = np.minimum(1, chance + (size >= len(system)))
    rows = np.flatnonzero(np.random.default_rng(seed).random(len(system)) < chance)
    sample = system.take(rows)
    return replace(sample, weights=sample.weights / chance[rows])

"""A loss, minimized by Newton's or the lasso's steps from the last λ's solution."""

from dataclasses import replace

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.hinge import SmoothedHinge
from rbfit.losses.loss import Loss, by_sign
from rbfit.solvers.lasso import Lasso
from rbfit.solvers.newton import Newton
from rbfit.solvers.system import Solution

MOST_ROUNDS = 40
STIFFENING = 4.0
MOST_STIFFNESS = 1e5


class Descents:
    def __init__(self, descent: Newton | Lasso, loss: Loss, tolerance: float) -> None:
        """`tolerance` bounds the estimated distance to the minimum, over the objective."""
        self.descent = descent
        self.loss = loss
        self.tolerance = tolerance
        system = descent.space.system
        self.weights = system.weights[:, None]
        self.targets = np.hsplit(system.y, 1 if loss.couples_outputs else system.y.shape[1])
        self.points = [descent.space.origin(y.shape[1]) for y in self.targets]

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        found = [
            self._minimize(y, point, alpha)
            for y, point in zip(self.targets, self.points, strict=True)
        ]
        self.points = [point for point, _ in found]
        remaining = max(remaining for _, remaining in found)
        solution = self.descent.space.solution(np.hstack(self.points))
        return replace(solution, unconverged=remaining if remaining > self.tolerance else None)

    def _minimize(self, y: Array, point: Array, alpha: float) -> tuple[Array, float]:
        if self.loss.solver == "multipliers":
            return self._minimize_hinge(y, point, alpha)
        assert self.loss.function is not None
        function = self.loss.function(y, self.weights)
        return self.descent.minimize(function, point, alpha, self.tolerance)

    def _minimize_hinge(self, y: Array, point: Array, alpha: float) -> tuple[Array, float]:
        """The method of multipliers, until the duality gap closes."""
        weights = by_sign(y, self.weights)
        loss = SmoothedHinge(weights, np.full(weights.shape, 0.5))
        remaining = 1.0
        for _ in range(MOST_ROUNDS):
            inner = max(min(1e-3 * remaining, remaining**2), self.tolerance / 10)
            point, short = self.descent.minimize(loss, point, alpha, inner)
            scores = self.descent.space.scores(point)
            gap, hinge = loss.gap(scores)
            objective = max(hinge + alpha * self.descent.penalty(point), 1e-6 * weights.sum())
            if (remaining := max(gap / objective, short)) <= self.tolerance:
                break
            loss = loss.stiffened(scores, STIFFENING if loss.stiffness < MOST_STIFFNESS else 1)
        return point, remaining

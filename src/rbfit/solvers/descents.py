"""Minimizing a loss by Newton's method or the lasso, warm-started from the previous λ."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.hinge import SmoothedHinge
from rbfit.losses.huber import HuberLoss
from rbfit.losses.loss import Loss, by_sign
from rbfit.solvers.newton import Newton
from rbfit.solvers.spaces import Dual
from rbfit.solvers.system import Solution

if TYPE_CHECKING:
    from rbfit.solvers.lasso import Lasso  # whose loops need Numba

MAX_ROUNDS = 40  # of thresholds or multipliers, before a fit counts as unconverged
MAX_GUESSES, SETTLED_SHARE = 12, 0.005  # of the rows, that change sides
STIFFENING = 4.0  # a round, gently enough for the last point to be a good start
MAX_STIFFNESS = 1e5  # beyond it, the Newton steps are ill-conditioned
THRESHOLD_CURVATURE = 0.01  # about the objective's relative curvature in the log of the threshold
SECANT_SLOPES = (0.3, 10)  # bounds, since two inexact fits can give any slope


class Descents:
    def __init__(self, descent: "Newton | Lasso", loss: Loss, tolerance: float) -> None:
        """`tolerance` bounds the estimated suboptimality, relative to the objective."""
        self.descent = descent
        self.loss = loss
        self.tolerance = tolerance
        system = descent.space.system
        self.weights = system.weights[:, None]
        self.targets = np.hsplit(system.y, 1 if loss.couples_outputs else system.y.shape[1])
        self.points = [descent.space.origin(y.shape[1]) for y in self.targets]

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        minima = [
            self._minimize(y, point, alpha)
            for y, point in zip(self.targets, self.points, strict=True)
        ]
        self.points = [point for point, _ in minima]
        remaining = max(remaining for _, remaining in minima)
        solution = self.descent.space.solution(np.hstack(self.points))
        return replace(solution, unconverged=remaining if remaining > self.tolerance else None)

    def _minimize(self, y: Array, point: Array, alpha: float) -> tuple[Array, float]:
        if self.loss.solver == "multipliers":
            return self._minimize_hinge(y, point, alpha)
        if isinstance(self.loss, HuberLoss):
            return self._minimize_huber(self.loss, y, point, alpha)
        function = self.loss.beside(self.descent.space.system.offset).on(y, self.weights[:, 0])
        return self.descent.minimize(function, point, alpha, self.tolerance)

    def _minimize_huber(
        self, loss: HuberLoss, y: Array, point: Array, alpha: float
    ) -> tuple[Array, float]:
        """Alternate fits with estimates of the threshold from their residuals, until the two agree.
        The secant method on the threshold's logarithm speeds this up."""
        weights, scores = self.weights[:, 0], self.descent.space.scores
        if isinstance(self.descent.space, Dual):
            point = self._by_active_sets(loss, y, point, alpha)
        start = scores(point) if point.any() else loss.constant(y, weights)
        at, last, mismatch = float(np.log(loss.threshold(y, weights, start)[0])), None, 1.0
        for _ in range(MAX_ROUNDS):
            function, inner = loss.at(np.exp([at])).on(y, weights), max(mismatch**2, self.tolerance)
            point, short = self.descent.minimize(function, point, alpha, 1e-2 * min(inner, 0.1))
            mismatch = float(np.log(loss.threshold(y, weights, scores(point))[0])) - at
            if (remaining := max(THRESHOLD_CURVATURE * mismatch**2, short)) <= self.tolerance:
                break
            slope = 1.0 if last is None else (last[1] - mismatch) / (at - last[0] or 1)
            last, at = (at, mismatch), at + mismatch / float(np.clip(slope, *SECANT_SLOPES))
        return point, remaining

    def _by_active_sets(self, loss: HuberLoss, y: Array, point: Array, alpha: float) -> Array:
        """A start for Huber's loss, by whole Newton steps that each guess which rows are clipped.

        Where λ is small, a line search would cut each step to a few percent of its length."""
        space, weights, signs = self.descent.space, self.weights[:, 0], np.zeros_like(y)
        for count in range(MAX_GUESSES):
            errors = space.scores(point) - y
            threshold = loss.threshold(y, weights, space.scores(point))
            if point.any():  # or else the first step is a ridge fit
                guess = np.sign(errors) * (np.abs(errors) > threshold)
                guess[guess == -signs] = 0  # a row that jumped across is fitted first
                if count and np.mean(guess != signs) <= SETTLED_SHARE:
                    break
                signs = guess
            slopes = 2 * self.weights * np.where(signs, signs * threshold, errors)
            inverse = space.inverse(2 * weights * (signs[:, 0] == 0), alpha)
            point = point - inverse(space.gradient(slopes, point, alpha))
        return point

    def _minimize_hinge(self, y: Array, point: Array, alpha: float) -> tuple[Array, float]:
        """The method of multipliers, until the duality gap closes."""
        weights = by_sign(y, self.weights)
        loss = SmoothedHinge(weights, np.full(weights.shape, 0.5))
        remaining = 1.0
        for _ in range(MAX_ROUNDS):
            inner = max(min(1e-3 * remaining, remaining**2), self.tolerance / 10)
            point, short = self.descent.minimize(loss, point, alpha, inner)
            scores = self.descent.space.scores(point)
            gap, hinge = loss.gap(scores)
            objective = max(hinge + alpha * self.descent.penalty(point), 1e-6 * weights.sum())
            if (remaining := max(gap / objective, short)) <= self.tolerance:
                break
            loss = loss.stiffened(scores, STIFFENING if loss.stiffness < MAX_STIFFNESS else 1)
        return point, remaining

"""The hinge loss on every row, with the kernel penalty: sequential minimal optimization.

The dual minimizes aᵀKa/2 − yᵀa for 0 ≤ yᵢaᵢ ≤ sᵢ/2λ, with Σa = 0 if there is an intercept. A row
whose copies disagree has a variable for each sign. The worst violators of the optimality conditions
are optimized together, on a block of K that stays in cache.
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import Resources
from rbfit.losses.loss import SIGNS, by_sign
from rbfit.solvers.system import Solution, System

BLOCK = 512  # rows, whose part of K stays in cache
BLOCK_GAIN = 0.1  # a block is done when its violation falls to this share of the largest
STEPS_PER_BLOCK = 50_000  # so that the clock is checked now and then


class SupportVectors:
    def __init__(
        self,
        system: System,
        operator: KernelOperator,
        stores: bool,
        tolerance: float,
        max_steps: int,
    ) -> None:
        """Unless it `stores` K, it evaluates the parts that it needs. `tolerance` is the largest
        violation allowed, in units of the margin."""
        self.system = system
        self.operator = operator
        self.tolerance = tolerance
        self.max_steps = max_steps
        self.K = operator.block() if stores else None
        self.duals = [_Dual(y, system) for y in np.hsplit(system.y, system.y.shape[1])]

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        gap = max(self.operator.resources.map(lambda dual: self._optimize(dual, alpha), self.duals))
        weights = [np.bincount(dual.rows, dual.a, len(self.system)) for dual in self.duals]
        trend = np.array([[dual.intercept() for dual in self.duals]])[: self.system.trend.shape[1]]
        return Solution(
            np.column_stack(weights), trend, unconverged=gap if gap > self.tolerance else None
        )

    def _optimize(self, dual: "_Dual", alpha: float) -> float:
        dual.rescale(alpha)
        steps = 0
        while True:
            self.operator.resources.check_clock()
            violations = dual.violations()
            gap = float(violations.max())
            if gap <= self.tolerance or steps >= self.max_steps:
                return gap
            chosen = np.flatnonzero(violations > -gap)
            if len(chosen) > BLOCK:
                chosen = chosen[np.sort(dual.most_promising(violations[chosen], chosen))]
            rows, a = dual.rows[chosen], dual.a[chosen]
            bounds = dual.lower[chosen], dual.upper[chosen]
            goal = max(BLOCK_GAIN * gap, self.tolerance / 2)
            steps += BLOCK + _optimize_block(
                self._among(rows), a, dual.residuals[chosen], *bounds, dual.balanced, goal
            )
            moved = np.flatnonzero(change := a - dual.a[chosen])
            if not len(moved):
                return gap
            dual.a[chosen] = a
            dual.residuals -= self._scores(rows[moved], change[moved])[dual.rows]

    def _among(self, rows: Array) -> Array:
        if self.K is not None:
            return _gathered(self.K, rows)
        return self.operator.on(self.system.X[rows], Resources()).block()

    def _scores(self, rows: Array, weights: Array) -> Array:
        if self.K is not None:
            return weights @ self.K[rows]
        part = self.operator.on(self.system.X[rows]).at(self.system.X)
        return (part @ weights[:, None])[:, 0]


class _Dual:
    """The dual problem of one class against the rest."""

    def __init__(self, y: Array, system: System) -> None:
        weights = by_sign(y, system.weights[:, None])
        self.rows, side = np.nonzero(weights)
        self.signs, self.weights = SIGNS[side], weights[self.rows, side]
        self.balanced = system.trend.shape[1] == 1
        self.a = np.zeros(len(self.rows))
        self.residuals = self.signs.copy()  # y − K·a
        self.limits = np.zeros_like(self.a)
        self.alpha = 1.0

    def rescale(self, alpha: float) -> None:
        """Scaled with its bounds, the last solution is a feasible start."""
        ratio, limits = self.alpha / alpha, self.signs * self.weights / (2 * alpha)
        self.a = np.where(self.a == self.limits, limits * (self.a != 0), ratio * self.a)
        self.residuals = self.signs - ratio * (self.signs - self.residuals)
        self.alpha, self.limits = alpha, limits
        self.lower, self.upper = np.minimum(limits, 0), np.maximum(limits, 0)

    def intercept(self) -> float:
        if not self.balanced:
            return 0.0
        rising, falling = self.residuals[self.a < self.upper], self.residuals[self.a > self.lower]
        if not len(rising) or not len(falling):  # one class alone
            return float(self.signs[0])
        return float(rising.max() + falling.min()) / 2

    def violations(self) -> Array:
        """Each variable's KKT violation, which is negative if its bound holds it back."""
        descent = self.residuals - self.intercept()
        return np.where(
            self.a <= self.lower, descent, np.where(self.a >= self.upper, -descent, abs(descent))
        )

    def most_promising(self, violations: Array, chosen: Array) -> Array:
        """A block of the worst violators, half to rise and half to fall, as steps move pairs."""
        rises = self.residuals[chosen] > self.intercept()
        order = np.argsort(-violations, kind="stable")
        rank = np.where(rises[order], np.cumsum(rises[order]), np.cumsum(~rises[order]))
        return order[np.argsort(rank + len(order) * (violations[order] < 0), kind="stable")[:BLOCK]]


@compiled
def _gathered(K: Array, rows: Array) -> Array:
    """K[np.ix_(rows, rows)], which in NumPy makes a solve half as long again."""
    block = np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        line = K[rows[i]]
        for j in range(len(rows)):
            block[i, j] = line[rows[j]]
    return block


@compiled
def _optimize_block(
    K: Array, a: Array, residuals: Array, lower: Array, upper: Array, balanced: bool, goal: float
) -> int:
    """Each step moves one variable, or if `balanced` the best pair. Returns the steps taken."""
    diagonal = np.diag(K).copy()
    for step in range(STEPS_PER_BLOCK):
        highest, lowest, i, j = -1e300, 1e300, -1, -1
        for k in range(len(a)):
            if residuals[k] > highest and a[k] < upper[k]:
                highest, i = residuals[k], k
            if residuals[k] < lowest and a[k] > lower[k]:
                lowest, j = residuals[k], k
        if ((highest - lowest) / 2 if balanced else max(highest, -lowest)) <= goal:
            return step
        if balanced:
            best, best_curvature = 0.0, 1.0
            for k in range(len(a)):
                curvature = max(diagonal[i] + diagonal[k] - 2 * K[i, k], 1e-12)
                difference = max(highest - residuals[k], 0.0)
                if difference**2 * best_curvature > best * curvature and a[k] > lower[k]:
                    best, best_curvature, j = difference**2, curvature, k
            rise, fall = upper[i] - a[i], a[j] - lower[j]
            change = min((highest - residuals[j]) / best_curvature, rise, fall)
            a[i] = upper[i] if change == rise else a[i] + change
            a[j] = lower[j] if change == fall else a[j] - change
            for k in range(len(a)):
                residuals[k] -= change * (K[i, k] - K[j, k])
        else:
            i = i if highest > -lowest else j
            new = min(max(a[i] + residuals[i] / diagonal[i], lower[i]), upper[i])
            change, a[i] = new - a[i], new
            for k in range(len(a)):
                residuals[k] -= change * K[i, k]
    return STEPS_PER_BLOCK

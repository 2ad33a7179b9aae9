"""Every row a prototype, with a smooth loss, from one factorization.

The ridge solve is Newton's step for a loss whose curvature is the same everywhere. Conjugate
directions and an exact line search make up for the difference, and need no product with K.
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.losses.loss import Loss, LossFunction
from rbfit.solvers.kernel_ridge import KernelRidge
from rbfit.solvers.system import Solution

MOST_STEPS = 100
LINE_STEPS = 5


class KernelNewton:
    """Minimize Σ sᵢ·lossᵢ + curvature·λ/2·wᵀKw. So λ is that of a ridge fit as smooth as this."""

    def __init__(self, ridge: KernelRidge, loss: Loss, curvature: float, tolerance: float) -> None:
        """`curvature` is the loss's usual one, and `tolerance` a share of the loss."""
        assert loss.function is not None
        self.ridge, self.curvature, self.tolerance = ridge, curvature, tolerance
        self.function = loss.function(ridge.system.y, ridge.system.weights[:, None])

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        system, inverse = self.ridge.system, self.ridge.inverse(alpha)
        n, counts, penalty = len(system), system.weights[:, None], self.curvature * alpha
        # Both hold weights, then scores, then the trend's coefficients.
        point, direction = np.zeros((2, 2 * n + system.trend.shape[1], system.y.shape[1]))
        last_pull, last_size = np.zeros_like(system.y), np.inf
        for _ in range(MOST_STEPS):
            self.ridge.resources.check_clock()
            pull = -self.function.slopes(point[n : 2 * n]) - penalty * point[:n]
            step = inverse(targets := pull / (self.curvature * counts))
            scores = targets - alpha * step.weights / counts
            size = float(np.vdot(pull, scores))
            if size <= self.tolerance * self.function.value(point[n : 2 * n]):
                break
            direction *= max(0, (size - np.vdot(last_pull, scores)) / last_size)
            direction += np.r_[step.weights, scores, step.trend]
            point += _length(self.function, penalty, point, direction, n) * direction
            last_pull, last_size = pull, size
        return Solution(point[:n], point[2 * n :])


def _length(function: LossFunction, penalty: float, point: Array, step: Array, n: int) -> float:
    """Newton's method along the step, held inside the bracket that the slopes have shown."""
    change, length, low, high = step[n : 2 * n], 0.0, 0.0, np.inf
    for _ in range(LINE_STEPS):
        moved = point + length * step
        slope = np.vdot(function.slopes(moved[n : 2 * n]) + penalty * moved[:n], change)
        diagonal, coupling = function.curvature(moved[n : 2 * n])
        bend = np.vdot(diagonal * change + penalty * step[:n], change)
        if coupling is not None:
            bend -= np.square((coupling * change).sum(axis=1)).sum()
        low, high = (length, high) if slope < 0 else (low, length)
        length -= float(slope / max(bend, 1e-300))
        length = length if low <= length <= high else (low + high) / 2
    return length

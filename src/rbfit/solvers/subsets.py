"""Squared loss with the l0 penalty: the best subset of each size, then the best size."""

from itertools import combinations

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.operator import KernelOperator
from rbfit.errors import InputError
from rbfit.solvers.criteria import CRITERIA, Fits
from rbfit.solvers.stepwise import Stepwise
from rbfit.solvers.system import Solution, System

MAX_FOR_EXHAUSTIVE_SEARCH = 15  # candidates, whose 2¹⁵ subsets are still quick to try
MIN_PATIENCE = 10  # sizes tried beyond the best


class Subsets:
    def __init__(
        self,
        system: System,
        operator: KernelOperator,
        criterion: str,
        n_observed: int,
        scatter: float,
    ) -> None:
        """The rows merge `n_observed` observations, with a sum of squares `scatter` within rows."""
        self.system = system
        self.criterion = criterion
        self.n_observed = n_observed
        self.scatter = scatter
        self.features = operator.at(system.X).block()
        self.steps = Stepwise(self.features, system, operator.resources)
        spare = n_observed - system.trend.shape[1] - (criterion != "validation")
        self.most = max(0, min(operator.size, spare))
        self.best: list[tuple[float, list[int]]] = [(self.steps.residual, [])]  # by size
        if operator.size <= MAX_FOR_EXHAUSTIVE_SEARCH:
            self.best += [self._best_of_all(size) for size in range(1, self.most + 1)]
        self.noise = self._noise() if criterion == "cp" else np.nan

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        assert not leave_one_out
        while True:
            size = self._best_size(alpha)
            wanted = size + max(MIN_PATIENCE, size // 4)
            if len(self.best) > min(wanted, self.most):
                break
            self._extend(wanted)
        chosen = self.best[size][1]
        unknowns = self._fit(chosen)[0]
        weights = np.zeros((self.features.shape[1], unknowns.shape[1]))
        weights[chosen] = unknowns[:size]
        return Solution(weights, unknowns[size:])

    def _best_size(self, alpha: float) -> int:
        residuals = np.array([residual for residual, _ in self.best]) + self.scatter
        sizes = np.arange(len(residuals))
        if self.criterion == "validation" or len(sizes) == 1:
            return int(np.argmin(residuals + alpha * sizes))
        n_outputs = self.system.y.shape[1]
        coefficients = n_outputs * (sizes + self.system.trend.shape[1])
        fits = Fits(residuals, coefficients, n_outputs * self.n_observed, self.noise)
        return int(np.argmin(CRITERIA[self.criterion](fits)))

    def _extend(self, wanted: int) -> None:
        """Floating search: after each step forward, step back while that beats the best known."""
        steps, best = self.steps, self.best
        while len(best) <= min(wanted, self.most):
            if not steps.add_best():
                self.most = len(best) - 1
                return
            size = len(steps.chosen)
            if size == len(best) or steps.residual < best[size][0]:
                best[size : size + 1] = [(steps.residual, list(steps.chosen))]
            for smaller in range(size - 1, 0, -1):
                position, cost = steps.weakest()
                if not 0 < cost < (1 - 1e-6) * best[smaller][0] - steps.residual:
                    break
                steps.remove(position)
                best[smaller] = steps.residual, list(steps.chosen)

    def _best_of_all(self, size: int) -> tuple[float, list[int]]:
        steps = self.steps
        subsets = np.array(list(combinations(range(steps.size), size)))
        lift = np.diag(1e-3 * steps.least_squares + 1e-300)  # dependent features gain nothing
        grams = (steps.gram[: steps.size, : steps.size] + lift)[
            subsets[:, :, None], subsets[:, None, :]
        ]
        products = steps.products[subsets]
        gains = np.sum(products * np.linalg.solve(grams, products), axis=(1, 2))
        residual = max(steps.residual - gains.max(), 1e-10 * steps.residual)
        return residual, subsets[gains.argmax()].tolist()

    def _fit(self, chosen: list[int] | slice) -> tuple[Array, float, int]:
        """The coefficients, the residual sum of squares and the rank."""
        root = np.sqrt(self.system.weights)[:, None]
        A, y = root * np.c_[self.features[:, chosen], self.system.trend], root * self.system.y
        norms = np.linalg.norm(A, axis=0)
        norms[norms == 0] = 1
        unknowns, _, rank, _ = np.linalg.lstsq(A / norms, y)
        unknowns /= norms[:, None]
        return unknowns, float(np.square(A @ unknowns - y).sum()), int(rank)

    def _noise(self) -> float:
        _, residual, rank = self._fit(slice(None))
        if rank >= self.n_observed:
            raise InputError(
                f"L0(criterion='cp') needs more rows than candidates, and {self.n_observed:,} rows "
                f"have {self.features.shape[1]:,}. Ask for fewer prototypes, or use 'bic'."
            )
        spare = self.system.y.shape[1] * (self.n_observed - rank)
        return max(residual + self.scatter, 1e-10 * self.steps.residual) / spare

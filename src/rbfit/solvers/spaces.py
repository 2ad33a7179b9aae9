"""The primal and dual parameterizations in which a loss is minimized.

A point is one (m + q + n, t) array: the weights, the trend's coefficients, and the scores that they
give. Carrying the scores along makes line searches free of kernel products. A gradient has the same
shape, and its plain inner product with a step is the change that it predicts.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.solvers.conjugate_gradients import Operator
from rbfit.solvers.least_squares import kernel_root
from rbfit.solvers.system import Solution, System, ill_conditioned

MIN_CURVATURE = 1e-9  # of a row's weight


class Space(ABC):
    def __init__(self, system: System, operator: KernelOperator) -> None:
        self.system = system
        self.operator = operator
        self.n_unknowns = operator.size + system.trend.shape[1]

    def origin(self, n_outputs: int) -> Array:
        return np.zeros((self.n_unknowns + len(self.system), n_outputs))

    def weights(self, point: Array) -> Array:
        return point[: self.operator.size]

    def scores(self, point: Array) -> Array:
        return point[self.n_unknowns :]

    def solution(self, point: Array) -> Solution:
        return Solution(self.weights(point), point[self.operator.size : self.n_unknowns])

    @abstractmethod
    def gradient(self, by_scores: Array, point: Array, alpha: float) -> Array:
        """The gradient of ⟨by_scores, scores⟩ + λ·penalty, for a quadratic penalty."""

    @abstractmethod
    def inverse(self, curvature: Array, alpha: float) -> Operator:
        """The map from a gradient to the Newton step, given each row's (n,) second derivative."""


class Primal(Space):
    """The features are held in memory. For the kernel penalty they are whitened to Z·U⁻¹, where
    UᵀU = K, so that either quadratic penalty is a sum of squares."""

    def __init__(self, system: System, operator: KernelOperator, penalty: str) -> None:
        super().__init__(system, operator)
        self.root = kernel_root(operator) if penalty == "kernel" else None
        self.features = np.empty((len(system), self.n_unknowns), order="F")
        self.features[:, : operator.size] = operator.at(system.X).block()
        self.features[:, operator.size :] = system.trend
        if self.root is not None:
            dense.solve_upper_from_right(
                self.features[:, : operator.size], np.asfortranarray(self.root.T)
            )

    @staticmethod
    def bytes_needed(n_rows: int, n_prototypes: int) -> int:
        return 16 * n_prototypes * (n_rows + n_prototypes)

    def point(self, unknowns: Array) -> Array:
        return np.r_[unknowns, self.features @ unknowns]

    def solution(self, point: Array) -> Solution:
        whitened = super().solution(point)
        if self.root is None:
            return whitened
        return replace(whitened, weights=solve_triangular(self.root, whitened.weights))

    def gradient(self, by_scores: Array, point: Array, alpha: float) -> Array:
        out = np.r_[self.features.T @ by_scores, np.zeros_like(by_scores)]
        self.weights(out)[:] += 2 * alpha * self.weights(point)
        return out

    def inverse(self, curvature: Array, alpha: float) -> Operator:
        least = MIN_CURVATURE * self.system.weights
        curved = curvature > least
        hessian = dense.gram(self.features, curvature * curved, self.operator.resources)
        diagonal = np.einsum("ii->i", hessian)
        diagonal *= 1 + 1e-13
        diagonal[: self.operator.size] += 2 * alpha
        diagonal[self.operator.size :] += least.sum()
        if not dense.cholesky(hessian, self.operator.resources):
            raise ill_conditioned(alpha)
        return lambda gradient: self.point(
            cho_solve((hessian, True), gradient[: self.n_unknowns], check_finite=False)
        )


class Ridge(Protocol):
    def inverse(self, alpha: float) -> Callable[[Array], Solution]:
        """A function that fits any targets, all from one factorization."""


class Dual(Space):
    """Every row a prototype, with the kernel penalty. A gradient is given by the scores, and a
    Newton step is a weighted kernel ridge fit, so K is neither stored nor inverted."""

    def __init__(
        self, system: System, operator: KernelOperator, ridge: Callable[[System, bool], Ridge]
    ) -> None:
        """`ridge` is also told whether some rows are flat: they have no curvature."""
        super().__init__(system, operator)
        self.ridge = ridge

    def gradient(self, by_scores: Array, point: Array, alpha: float) -> Array:
        return np.r_[
            np.zeros_like(point[: self.n_unknowns]), by_scores + 2 * alpha * self.weights(point)
        ]

    def inverse(self, curvature: Array, alpha: float) -> Operator:
        least = MIN_CURVATURE * self.system.weights
        has_flat, curved = bool((curvature <= least).any()), np.maximum(curvature, least)
        fit = self.ridge(replace(self.system, weights=curved), has_flat).inverse(2 * alpha)

        def step(gradient: Array) -> Array:
            ridge = fit(self.scores(gradient) / curved[:, None])
            scores = self.operator @ ridge.weights + self.system.trend @ ridge.trend
            return np.r_[ridge.weights, ridge.trend, scores]

        return step

"""Any prototypes, either penalty: a QR factorization, so the condition number is not squared."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import row_slices
from rbfit.errors import InputError
from rbfit.solvers.system import Solution, System, ill_conditioned, left_out_predictions

MIN_FOLDED_CELLS = 2**16  # at once, or Python would take longer than the work


class LeastSquares:
    """‖√S·(Z·w + T·β − y)‖² + λ‖U·w‖², where UᵀU is K for the kernel penalty and I for l2.

    The rows of √S·[Z T y] are folded into a triangle, some at a time, so memory does not grow with
    their number. Each λ then folds √λ·U into a copy of that triangle.
    """

    def __init__(
        self, system: System, operator: KernelOperator, penalty: str, root: Array | None = None
    ) -> None:
        """`root` is U, if that is known."""
        self.system = system
        self.operator = operator
        self.n_unknowns = operator.size + system.trend.shape[1]
        self.penalty_root = penalty_root(operator, penalty) if root is None else root
        self.triangle = np.zeros((self.n_unknowns + system.y.shape[1],) * 2, order="F")
        for _, rows in self._weighted_rows():
            dense.fold_rows(self.triangle, rows, operator.resources)

    @staticmethod
    def bytes_needed(n_prototypes: int) -> int:
        return 48 * n_prototypes**2

    def _weighted_rows(self) -> Iterator[tuple[slice, Array]]:
        size = self.operator.size
        for rows in row_slices(
            len(self.system), max(size, MIN_FOLDED_CELLS // len(self.triangle), 256)
        ):
            part = self.system.take(rows)
            stacked = np.empty((len(part), len(self.triangle)), order="F")
            stacked[:, :size] = self.operator.at(part.X).block()
            stacked[:, size:] = np.c_[part.trend, part.y]
            stacked *= np.sqrt(part.weights)[:, None]
            yield rows, stacked

    def factor(self, alpha: float) -> "NormalFactor":
        penalty = np.zeros_like(self.triangle)
        np.multiply(
            self.penalty_root,
            np.sqrt(alpha),
            out=penalty[: self.operator.size, : self.operator.size],
        )
        triangle = self.triangle.copy(order="F")
        dense.fold_rows(triangle, penalty, self.operator.resources, triangular=True)
        del penalty
        unknowns = self.n_unknowns
        if not np.diag(triangle)[:unknowns].all():
            raise ill_conditioned(alpha)
        return NormalFactor(triangle[:unknowns, :unknowns], triangle[:unknowns, unknowns:])

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        factor = self.factor(alpha)
        unknowns = factor.solution()
        weights, trend = np.vsplit(unknowns, [self.operator.size])
        if not leave_one_out:
            return Solution(weights, trend)

        residuals, freedom = np.empty_like(self.system.y), np.empty(len(self.system))
        for rows, stacked in self._weighted_rows():
            features, y = np.hsplit(stacked, [self.n_unknowns])
            residuals[rows] = (y - features @ unknowns) / np.sqrt(self.system.weights[rows, None])
            freedom[rows] = 1 - self._leverages(factor, features)
        left_out = left_out_predictions(self.system.y, residuals, freedom)
        return Solution(weights, trend, left_out, freedom)

    def _leverages(self, factor: "NormalFactor", features: Array) -> Array:
        resources = self.operator.resources
        parts = row_slices(len(features), max(256, 1 + len(features) // resources.threads))
        resources.run(lambda rows: dense.solve_upper_from_right(features[rows], factor.L), parts)
        return np.einsum("ij,ij->i", features, features)


class NormalFactor:
    """LLᵀ is the matrix of the normal equations."""

    def __init__(self, R: Array, rotated_y: Array) -> None:
        self.L = np.asfortranarray(R.T)
        self.rotated_y = rotated_y.copy()

    def solution(self) -> Array:
        return solve_triangular(self.L.T, self.rotated_y, check_finite=False)

    def solve_normal(self, right: Array) -> Array:
        return cho_solve((self.L, True), right, check_finite=False)


def penalty_root(operator: KernelOperator, penalty: str) -> Array:
    return kernel_root(operator) if penalty == "kernel" else np.eye(operator.size)


def kernel_root(operator: KernelOperator) -> Array:
    gram = operator.at(operator.prototypes).block().T
    # Close prototypes make K singular to rounding. This lifts it by no more than that rounding.
    np.einsum("ii->i", gram)[:] *= 1 + 8 * operator.size * np.finfo(float).eps
    if not dense.cholesky(gram, operator.resources):
        raise InputError(
            "The kernel is not positive definite on these prototypes. Use penalty='l2'."
        )
    return np.triu(gram.T)

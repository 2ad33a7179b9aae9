"""Any prototypes, either penalty: a QR factorization, so the condition number is not squared."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.operator import KernelOperator
from rbfit.compute.resources import row_slices
from rbfit.errors import InputError
from rbfit.solvers.system import Solution, System, ill_conditioned, left_out_predictions

MIN_FOLDED_CELLS = 2**16  # at once, or Python would take longer than the work
BLOCKS_OF_A_RUN = 16  # that one thread folds into a triangle of its own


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
        self._width = width = self.n_unknowns + system.y.shape[1]
        self._blocks = row_slices(len(system), max(operator.size, MIN_FOLDED_CELLS // width, 256))
        runs = [self._blocks[run] for run in row_slices(len(self._blocks), BLOCKS_OF_A_RUN)]
        self.triangle = reduce(self._joined, operator.resources.map(self._folded, runs))

    def _folded(self, blocks: list[slice]) -> Array:
        triangle = np.zeros((self._width,) * 2, order="F")
        for rows in blocks:
            dense.fold_rows(triangle, self._weighted_rows(rows), self.operator.resources)
        return triangle

    def _joined(self, triangle: Array, other: Array) -> Array:
        """Both are spent."""
        dense.fold_rows(triangle, other, self.operator.resources, triangular=True)
        return triangle

    @staticmethod
    def bytes_needed(n_prototypes: int) -> int:
        return 48 * n_prototypes**2

    def _weighted_rows(self, rows: slice) -> Array:
        part, size = self.system.take(rows), self.operator.size
        stacked = np.empty((len(part), self._width), order="F")
        stacked[:, :size] = self.operator.at(part.X).block()
        stacked[:, size:] = np.c_[part.trend, part.y]
        stacked *= np.sqrt(part.weights)[:, None]
        return stacked

    def factor(self, alpha: float) -> "NormalFactor":
        penalty = np.zeros_like(self.triangle)
        np.multiply(
            self.penalty_root,
            np.sqrt(alpha),
            out=penalty[: self.operator.size, : self.operator.size],
        )
        triangle = self._joined(self.triangle.copy(order="F"), penalty)
        del penalty
        unknowns = self.n_unknowns
        if not np.diag(triangle)[:unknowns].all():
            raise ill_conditioned(alpha)
        return NormalFactor(triangle[:unknowns, :unknowns], triangle[:unknowns, unknowns:])

    def solve(self, alpha: float, leave_one_out: bool = False) -> Solution:
        if leave_one_out:
            return self.leaving_out([alpha])[0]
        unknowns, size = self.factor(alpha).solution(), self.operator.size
        return Solution(unknowns[:size], unknowns[size:])

    def leaving_out(self, alphas: Sequence[float]) -> list[Solution]:
        """A solution for each λ with its leave-one-out predictions, from one pass over the rows."""
        system, factors = self.system, list(map(self.factor, alphas))
        unknowns = [factor.solution() for factor in factors]
        residuals = np.empty((len(alphas), *system.y.shape))
        freedom, roots = np.empty((len(alphas), len(system))), np.sqrt(system.weights)[:, None]

        def leave_out(rows: slice) -> None:
            features, y = np.hsplit(self._weighted_rows(rows), [self.n_unknowns])
            for k, factor in enumerate(factors):
                residuals[k, rows] = (y - features @ unknowns[k]) / roots[rows]
                freedom[k, rows] = 1 - self._leverages(factor, features.copy("F"))

        self.operator.resources.run(leave_out, self._blocks)
        size = self.operator.size
        return [
            Solution(own[:size], own[size:], left_out_predictions(system.y, errors, free), free)
            for own, errors, free in zip(unknowns, residuals, freedom, strict=True)
        ]

    def _leverages(self, factor: "NormalFactor", features: Array) -> Array:
        resources, parts = self.operator.resources, row_slices(len(features), 512)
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

"""A criterion on one block of projected rows, with its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.pairs import Pairs
from rbfit.compute.precision import single_suffices
from rbfit.compute.pulls import Segments
from rbfit.kernels import Fused
from rbfit.solvers.projected import ProjectedSolve
from rbfit.solvers.replicates import Replicates
from rbfit.widths.criteria import CRITERIA, TINY, Block, Criterion, likelihood, scatter

MIN_CURVATURE = 1e-10  # over the greatest, since subnormal products are slow
# A constant added to K changes no criterion, and keeps slow subnormals out of its factor.
LEVEL = 1e-3


@dataclass(eq=False)
class BlockRows:
    rows: Array  # their numbers
    y: Array
    weights: Array
    units: Replicates
    segments: Segments
    trend: Array | None  # orthonormal columns, for a kernel that grows; else a constant
    tries_single: bool  # until that has failed, since it would most likely fail again


class BlockFit:
    """The fit of a block at one point of a descent. It `exists` if A = K + noise is definite."""

    def __init__(
        self, kernel: Fused, components: Sequence[tuple[float, Array]], alpha: float, own: BlockRows
    ) -> None:
        """`components` are amplitudes, with the rows in each one's space."""
        self.own, self.noise = own, alpha / own.weights
        for dtype in [np.float32] * own.tries_single + [np.float64]:
            self.pairs = [Pairs(kernel, U, dtype) for _, U in components]
            A, rounding = self.pairs[0].zeros(), 0.0
            if dtype == np.float32:
                A += LEVEL
            for (amplitude, _), pairs in zip(components, self.pairs, strict=True):
                pairs.add_to(A, amplitude)
                rounding = rounding + amplitude * pairs.rounding * np.finfo(dtype).eps
            if own.trend is not None:
                dense.mirror(A)
            factor = dense.Cholesky(A.T, self.noise, None, own.trend)
            self.exists = factor.exists
            if self.exists and single_suffices("widths", rounding, factor.diagonal() ** 2):
                break
            own.tries_single = False
        if self.exists:
            trend = np.ones((len(own.y), 1)) if own.trend is None else own.trend
            self.L, self.solve = factor.L, ProjectedSolve(factor, own.y, trend)

    def _block(self, diagonal: Array) -> Block:
        own, solve = self.own, self.solve
        fit = solve.weights, float(np.vdot(solve.whitened, solve.whitened)), solve.rank
        return Block(
            diagonal, solve.log_determinant, own.y, own.weights, self.noise, own.units, *fit
        )

    def likelihood(self) -> float:
        """That criterion alone, which needs no inverse."""
        return likelihood(self._block(np.empty(0)), 0.0).value

    def differentiate(self, criterion: str, log_temperature: float, keeps_root: bool) -> Array:
        """Returns the gradient by A, and sets the `block` and its `criterion`. That spends the
        factor, so `curvature_root` can follow only if this `keeps_root`."""
        directions, P = np.asfortranarray(self.solve.directions, self.L.dtype), self.L
        dense.invert_lower(P)
        self.inverse_root = P.copy("F") if keeps_root else None
        dense.square_lower(P)
        dense.subtract_square(P, directions)
        self.block = self._block(np.diag(P).astype(float))
        self.criterion = CRITERIA[criterion](self.block, log_temperature)
        dense.mirror(G := _by_matrix(P, self.block.fitted, self.criterion))
        del self.L, self.solve.factor
        return G

    def curvature_root(self, moves: Array, mix: Array) -> Array:
        """J, with JᵀJ about the criterion's Hessian. A column of `moves` (n, p) is (∂A/∂θ)·w for
        the fit's weights w, whose outputs are added with the random signs in `mix`. The first θ
        is log λ, and the second is the log temperature.

        For the likelihood it is the average information (Gilmour, Thompson and Cullis, 1995), and
        for the others Gauss and Newton's, as if the diagonal of P moved alike in all rows."""
        solve, criterion, root = self.solve, self.criterion, self.inverse_root
        assert root is not None
        dense.multiply_lower(root, J := np.asfortranarray(moves, root.dtype))
        dense.remove_directions(J, solve.Q)
        if criterion.stiffness is None:
            within = np.sqrt(scatter(self.own.units)[1] @ (1 / self.noise))
            J = np.vstack(
                [J.astype(np.float32), within * np.eye(1, J.shape[1], dtype=np.float32)],
                dtype=np.float32,
            )
            along, scale = np.r_[solve.whitened @ mix, within], np.sqrt(criterion.by_energy)
            J = np.asfortranarray(J * np.float32(scale))
            dense.remove_directions(J, along[:, None] / (np.linalg.norm(along) + TINY))
            return J
        dense.multiply_lower(root, J, transposed=True)
        diagonal = np.maximum(self.block.diagonal, TINY)[:, None]
        J /= diagonal
        residuals = self.block.fitted @ mix[:, None] / diagonal
        dense.remove_directions(J, residuals / (np.linalg.norm(residuals) + TINY))
        if criterion.by_temperature:
            J[:, 1] = self.own.y @ mix - residuals[:, 0]
        J *= np.sqrt(criterion.stiffness)[:, None] * diagonal
        return J.astype(np.float32, copy=False)


def _by_matrix(P: Array, fitted: Array, criterion: Criterion) -> Array:
    """The lower triangle of the gradient by A, in the place of P, from dP = −P·dA·P."""
    kept = criterion.by_log_determinant
    if criterion.by_fit is not None:
        by_fitted, by_diagonal = criterion.by_fit
        dense.mirror(P)
        solved = P @ (by_fitted / 2).astype(P.dtype)
        # −P·diag(by_diagonal)·P as a difference of squares, which BLAS does in half the time.
        order, n_added = np.argsort(by_diagonal > 0, kind="stable"), np.sum(by_diagonal <= 0)
        sizes, columns = np.abs(by_diagonal[order]), P.T[order].T
        columns *= np.sqrt(sizes + MIN_CURVATURE * sizes.max()).astype(P.dtype)
        dense.add_square(P, columns[:, :n_added], 1.0, kept)
        dense.add_square(P, columns[:, n_added:], -1.0)
        dense.subtract_products(P, solved, fitted)
        kept = 1.0
    dense.add_square(P, fitted, -criterion.by_energy, kept)  # BLAS skips this at 0 and 1
    return P

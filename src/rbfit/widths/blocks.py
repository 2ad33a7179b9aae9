"""A criterion on one block of projected rows, with its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.pairs import CompiledPairs, Pairs, PlainPairs, are_few
from rbfit.compute.precision import single_suffices
from rbfit.kernels import Fused
from rbfit.solvers.projected import ProjectedSolve
from rbfit.solvers.replicates import Replicates
from rbfit.widths.criteria import CRITERIA, Block, Criterion

MIN_CURVATURE = 1e-10  # over the greatest, since subnormal products are slow
# A constant added to K changes no criterion, and keeps slow subnormals out of its factor.
LEVEL = 1e-3


@dataclass(frozen=True, eq=False)
class BlockInputs:
    kernel: Fused
    components: Sequence[tuple[float, Array]]  # amplitudes, and the rows in each one's space
    noise: Array
    y: Array
    weights: Array
    criterion: str
    log_temperature: float
    tied: bool  # whether equal cells of a column move together
    units: Replicates
    trend: Array | None = None  # orthonormal columns, for a kernel that grows; else a constant
    tries_single: bool = True

    def solve(self, factor: dense.Factor) -> ProjectedSolve:
        trend = np.ones((len(self.y), 1)) if self.trend is None else self.trend
        return ProjectedSolve(factor, self.y, trend)

    def evaluate(self, solve: ProjectedSolve, diagonal: Array) -> tuple[Block, Criterion]:
        """The criterion, given the diagonal of P."""
        given = self.y, self.weights, self.noise, self.units
        fit = solve.weights, float(np.vdot(solve.whitened, solve.whitened)), solve.rank
        block = Block(diagonal, solve.log_determinant, *given, *fit)
        return block, CRITERIA[self.criterion](block, self.log_temperature)


@dataclass(frozen=True, eq=False)
class BlockGradient:
    value: float
    by_logs: Array  # of λ, of the temperature, and of the first amplitude
    by_rows: list[Array]  # for each component
    squares: float  # of the leave-one-out residuals


def gradient(inputs: BlockInputs) -> BlockGradient | None:
    """The criterion and its gradient, or None if the kernel matrix is not positive definite."""
    if (factorized := _factorized(inputs)) is None:
        return None
    pairs, factor = factorized
    solve = inputs.solve(factor)
    directions = np.asfortranarray(solve.directions, factor.L.dtype)  # before L is overwritten
    dense.invert(P := factor.L)
    dense.subtract_square(P, directions)
    block, criterion = inputs.evaluate(solve, np.diag(P).astype(float))
    G = _by_matrix(P, block.fitted, criterion)
    amplitudes = [amplitude for amplitude, _ in inputs.components]
    totals, by_rows = zip(*(component.backward(G) for component in pairs), strict=True)
    by_noise = np.diag(G) @ inputs.noise + criterion.by_log_noise
    return BlockGradient(
        criterion.value,
        np.array([by_noise, criterion.by_temperature, amplitudes[0] * totals[0]]),
        [amplitude * part for amplitude, part in zip(amplitudes, by_rows, strict=True)],
        block.squares(),
    )


def _factorized(inputs: BlockInputs) -> tuple[list[Pairs], dense.Cholesky] | None:
    """The components and the Cholesky factor of A, in the least precision that can be trusted."""
    n, n_columns = inputs.components[0][1].shape
    are_plain = are_few(n, n_columns)
    for dtype in [np.float32] * (inputs.tries_single and not are_plain) + [np.float64]:
        pairs: list[Pairs] = [
            PlainPairs(inputs.kernel, U)
            if are_plain
            else CompiledPairs(inputs.kernel, U, dtype, inputs.tied)
            for _, U in inputs.components
        ]
        A = np.full((n, n), LEVEL * (dtype == np.float32), dtype, order="F")
        rounding: Array | float = 0.0
        for (amplitude, _), component in zip(inputs.components, pairs, strict=True):
            component.add_to(A, amplitude)
            rounding = rounding + amplitude * component.rounding * np.finfo(dtype).eps
        if inputs.trend is not None:
            dense.mirror(A)
        factor = dense.Cholesky(A.T, inputs.noise, None, inputs.trend)
        if factor.exists and (
            dtype == np.float64 or single_suffices("widths", rounding, factor.diagonal() ** 2)
        ):
            return pairs, factor
    return None


def _by_matrix(P: Array, fitted: Array, criterion: Criterion) -> Array:
    """The lower triangle of the gradient by A, in the place of P, from dP = −P·dA·P."""
    kept = criterion.by_log_determinant
    if criterion.by_fit is not None:
        by_fitted, by_diagonal = criterion.by_fit
        dense.mirror(P)
        solved = P @ (by_fitted / 2).astype(P.dtype)
        # −P·diag(by_diagonal)·P as a difference of squares, which BLAS does in half the time.
        order, n_added = np.argsort(by_diagonal > 0, kind="stable"), np.sum(by_diagonal <= 0)
        sizes, columns = np.abs(by_diagonal[order]), P.T.take(order, axis=0).T
        columns *= np.sqrt(sizes + MIN_CURVATURE * sizes.max()).astype(P.dtype)
        dense.add_square(P, columns[:, :n_added], 1.0, kept)
        dense.add_square(P, columns[:, n_added:], -1.0)
        dense.subtract_products(P, solved, fitted)
        kept = 1.0
    dense.add_square(P, fitted, -criterion.by_energy, kept)  # BLAS skips this at 0 and 1
    return P

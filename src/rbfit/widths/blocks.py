"""A criterion on one block of projected rows, with its derivatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.pairs import CompiledPairs, Pairs, PlainPairs, are_few
from rbfit.kernels import Fused
from rbfit.solvers.replicates import Replicates
from rbfit.widths.criteria import CRITERIA, Block

MAX_ROUNDING = 5e-4  # in single precision, as a share of a pivot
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


@dataclass(frozen=True, eq=False)
class BlockGradient:
    value: float
    by_logs: Array  # of λ, of the temperature, and of the first amplitude
    by_rows: list[Array]  # for each component
    squares: float  # of the leave-one-out residuals
    is_single: bool = False


def gradient(inputs: BlockInputs) -> BlockGradient | None:
    """None where the kernel matrix is not positive definite."""
    if (found := next(_factors(inputs), None)) is None:
        return None
    pairs, block = found[0], _inverted(found[1], inputs)
    loss = CRITERIA[inputs.criterion](block, inputs.log_temperature)
    amplitudes = [amplitude for amplitude, _ in inputs.components]
    totals, by_rows = zip(*(own.backward(loss.by_matrix) for own in pairs), strict=True)
    by_noise = np.diag(loss.by_matrix) @ inputs.noise + loss.by_log_noise
    return BlockGradient(
        loss.value,
        np.array([by_noise, loss.by_temperature, amplitudes[0] * totals[0]]),
        [amplitude * own for amplitude, own in zip(amplitudes, by_rows, strict=True)],
        block.unit_weights @ np.square(block.residuals).mean(axis=1),
        block.P.dtype == np.float32,
    )


def _factors(inputs: BlockInputs) -> Iterator[tuple[list[Pairs], Array]]:
    """The components and the Cholesky factor of A, in each precision that can be trusted."""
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
        for (amplitude, _), own in zip(inputs.components, pairs, strict=True):
            own.add_to(A, amplitude)
            rounding = rounding + amplitude * own.rounding
        if inputs.trend is not None:
            dense.mirror(A)
            dense.project_out(A, inputs.trend)
        np.einsum("ii->i", A)[:] += inputs.noise
        if dense.small_cholesky(A) and (dtype == np.float64 or _is_clear(A, rounding)):
            yield pairs, A


def _is_clear(L: Array, rounding: Array | float) -> bool:
    """Whether each row's variance, given those before it, stands well above its rounding."""
    return bool(np.all(np.finfo(L.dtype).eps * rounding < MAX_ROUNDING * np.square(np.diag(L))))


def _inverted(L: Array, inputs: BlockInputs) -> Block:
    log_determinant = 2 * np.log(np.diag(L), dtype=float).sum()
    trend = np.ones((len(L), 1)) if inputs.trend is None else inputs.trend
    # Solves keep digits that products with the inverse lose where λ is tiny.
    whitened = np.asfortranarray(np.hstack([trend, inputs.y]), L.dtype)
    dense.solve_lower(L, whitened)
    Q, R = np.linalg.qr(whitened[:, : trend.shape[1]].astype(float))
    y = whitened[:, trend.shape[1] :]
    y = y - Q @ (Q.T @ y)
    restored = np.asfortranarray(np.hstack([Q, y]), L.dtype)
    dense.solve_lower(L, restored, transposed=True)
    dense.invert(L)
    dense.subtract_square(L, restored[:, : trend.shape[1]])
    log_determinant += 2 * np.log(np.abs(np.diag(R))).sum()
    fitted, diagonal = restored[:, trend.shape[1] :].astype(float), np.diag(L).astype(float)
    parts = fitted, float(np.vdot(y, y)), len(L) - len(R)
    given = inputs.y, inputs.weights, inputs.noise, inputs.units
    return Block(L, diagonal, log_determinant, *given, *parts)

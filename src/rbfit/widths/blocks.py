"""A criterion on one block of projected rows, with its derivatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.compute.gradient import on_points, pull_back
from rbfit.compute.resources import Resources
from rbfit.kernels import Fused
from rbfit.solvers.replicates import Replicates
from rbfit.widths.criteria import CRITERIA, Block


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
    precision: type[np.floating] = np.float32  # of the gradient


@dataclass(frozen=True, eq=False)
class BlockGradient:
    value: float
    by_logs: Array  # of λ, of the temperature, and of the first amplitude
    by_rows: list[Array]  # for each component
    squares: float  # of the leave-one-out residuals


def gradient(inputs: BlockInputs) -> BlockGradient | None:
    """None where the kernel matrix is not positive definite."""
    kernel, A = inputs.kernel, None
    for amplitude, U in reversed(inputs.components):
        matrix = on_points(kernel, U, "double")
        K = matrix.new_block(matrix.centres).T
        A = K if A is None else np.add(A, np.multiply(K, amplitude, out=K), out=A)
    assert A is not None
    if inputs.trend is not None:
        dense.project_out(A, inputs.trend)
    np.einsum("ii->i", A)[:] += inputs.noise
    if not dense.cholesky(A, Resources()):
        return None

    block = _inverted(A, inputs)
    loss = CRITERIA[inputs.criterion](block, inputs.log_temperature)
    pulls = [(a, *pull_back(kernel, U, loss.by_matrix, inputs.tied)) for a, U in inputs.components]
    by_noise = np.diag(loss.by_matrix) @ inputs.noise + loss.by_log_noise
    by_amplitude = pulls[0][0] * pulls[0][1]
    return BlockGradient(
        loss.value,
        np.array([by_noise, loss.by_temperature, by_amplitude]),
        [amplitude * by_rows for amplitude, _, by_rows in pulls],
        block.unit_weights @ np.square(block.residuals).mean(axis=1),
    )


def _inverted(L: Array, inputs: BlockInputs) -> Block:
    log_determinant = 2 * np.log(np.diag(L)).sum()
    trend = np.ones((len(L), 1)) if inputs.trend is None else inputs.trend
    # Solves keep digits that products with the inverse lose where λ is tiny.
    whitened = np.asfortranarray(np.c_[trend, inputs.y])
    dense.solve_lower(L, whitened)
    Q, R = np.linalg.qr(whitened[:, : trend.shape[1]])
    y = whitened[:, trend.shape[1] :]
    y = y - Q @ (Q.T @ y)
    restored = np.asfortranarray(np.c_[Q, y])
    dense.solve_lower(L, restored, transposed=True)
    directions, fitted = np.hsplit(restored, [trend.shape[1]])
    dense.invert(L)
    for direction in directions.T:
        dense.subtract_outer(L, direction, direction)
    log_determinant += 2 * np.log(np.abs(np.diag(R))).sum()
    parts = fitted, float(np.vdot(y, y)), len(L) - len(R), inputs.precision
    return Block(L, log_determinant, inputs.y, inputs.weights, inputs.noise, inputs.units, *parts)

"""What the widths minimize on a block of rows, with its gradient by A = K + λS⁻¹.

P is A⁻¹ with the trend projected out, so that P·y are the weights of a fit.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from rbfit.arrays import Array
from rbfit.compute import dense
from rbfit.model.classes import by_class
from rbfit.solvers.replicates import Replicates

TINY = 1e-30
FIRST_TEMPERATURE = 3.0
MIN_CURVATURE = 1e-10  # over the greatest, since subnormal products are slow
# Noise differs among inputs, so one that is very common must not speak for all.
MAX_DEGREES_OF_A_ROW = 20


@dataclass(frozen=True, eq=False)
class Block:
    P: Array  # (n, n) its lower triangle, which a criterion spends
    diagonal: Array  # (n,) of P
    log_determinant: float  # of A, on the complement of the trend
    y: Array  # (n, t)
    weights: Array  # (n,)
    noise: Array  # (n,) the diagonal of λS⁻¹
    units: Replicates
    fitted: Array  # (n, t) the weights of a fit, P·y
    energy: float  # yᵀ·P·y
    rank: int  # of P

    @cached_property
    def unit_weights(self) -> Array:
        return self.weights[self.units.row] * self.units.share

    @cached_property
    def residuals(self) -> Array:
        """(units, t) of leaving one unit out."""
        diagonal = np.maximum(self.diagonal, TINY)
        return self.units.residuals(self.fitted / diagonal[:, None], self.noise * diagonal)


@dataclass(frozen=True, eq=False)
class Criterion:
    value: float
    by_matrix: Array  # (n, n) its lower triangle
    by_log_noise: float  # apart from its way through A
    by_temperature: float = 0.0


def scatter(units: Replicates) -> tuple[Array, Array]:
    """For each row, the degrees of freedom among its replicates, and their mean square."""
    spare = np.bincount(units.row) - 1
    degrees = np.minimum(spare, MAX_DEGREES_OF_A_ROW)
    squares = np.bincount(units.row, units.share * np.square(units.deviation).sum(axis=1))
    return degrees, squares * degrees / np.maximum(spare, 1)


def likelihood(block: Block, _log_temperature: float) -> Criterion:
    """Minus the log marginal likelihood of a Gaussian process, at its best overall variance.

    It is that of the rows' means, and of the replicates' scatter about them."""
    degrees, squares = scatter(block.units)
    freedom, within = block.rank + degrees.sum(), squares @ (1 / block.noise)
    energy = block.energy + within + TINY
    dense.add_square(block.P, block.fitted, -freedom / energy / 2, kept=0.5)
    value = block.log_determinant + degrees @ np.log(block.noise) + freedom * np.log(energy)
    return Criterion(value / 2, block.P, (degrees.sum() - freedom * within / energy) / 2)


def squared_error(block: Block, _log_temperature: float) -> Criterion:
    """Of leave-one-out predictions."""
    by_residuals = 2 * block.unit_weights[:, None] * block.residuals
    return Criterion(
        float(np.vdot(by_residuals, block.residuals)) / 2, *_through_residuals(block, by_residuals)
    )


def log_loss(block: Block, log_temperature: float) -> Criterion:
    """Of leave-one-out scores for classes coded ±1."""
    y = block.y[block.units.row] + block.units.deviation
    temperature = FIRST_TEMPERATURE * np.exp(log_temperature)
    logits = temperature * (y - block.residuals)
    truth = (y + 1) / 2
    if truth.shape[1] == 1:
        truth = np.c_[1 - truth, truth]
    log_p = log_softmax(by_class(logits), axis=1)
    by_residuals = (block.unit_weights[:, None] * (np.exp(log_p) - truth))[:, -logits.shape[1] :]
    return Criterion(
        -block.unit_weights @ (truth * log_p).sum(axis=1),
        *_through_residuals(block, -temperature * by_residuals),
        float(np.vdot(by_residuals, logits)),
    )


def _through_residuals(block: Block, by_residuals: Array) -> tuple[Array, float]:
    """From the gradient by the residuals to those by A, from dP = −P·dA·P, and by the log noise.

    A unit with the deviation d and the share s of a row whose noise is v has the residual
    r = (d + v·(Py)ᵢ)/(1 − s + s·v·Pᵢᵢ).
    """
    units, weights, noise = block.units, block.fitted, block.noise[:, None]
    by_residuals = by_residuals / units.freedoms(block.noise * block.diagonal)
    along = by_residuals * block.residuals
    by_log_noise = (1 - units.share) @ along.sum(axis=1) - np.vdot(by_residuals, units.deviation)
    dense.mirror(P := block.P)
    solved = P @ (noise * units.totals(by_residuals) / 2).astype(P.dtype)
    curvatures = block.noise * np.bincount(units.row, units.share * along.sum(axis=1))
    # P·diag(curvatures)·P as a difference of squares, which BLAS does in half the time.
    order, n_rising = np.argsort(curvatures < 0, kind="stable"), np.sum(curvatures >= 0)
    columns = P.T.take(order, axis=0).T
    columns *= np.sqrt(np.abs(curvatures[order]) + MIN_CURVATURE * np.abs(curvatures).max()).astype(
        P.dtype
    )
    dense.add_square(P, columns[:, :n_rising], 1.0, kept=0.0)
    dense.add_square(P, columns[:, n_rising:], -1.0)
    dense.subtract_products(P, solved, weights)
    return P, float(by_log_noise)


CRITERIA = {"likelihood": likelihood, "squared_error": squared_error, "log_loss": log_loss}

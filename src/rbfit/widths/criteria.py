"""What the widths minimize on a block of rows.

P is the inverse of A = K + λS⁻¹ with the trend projected out, so that P·y are the weights of a fit.
A criterion sees only vectors and numbers that come from P, and gives its derivatives by those.
`blocks` carries them back to A.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from rbfit.arrays import Array
from rbfit.model.classes import by_class
from rbfit.solvers.replicates import Replicates

TINY = 1e-30
FIRST_TEMPERATURE = 3.0  # which turns scores of ±1 into a chance of 95%
# Noise differs among inputs, so one that is very common must not speak for all.
MAX_DEGREES_OF_A_ROW = 20


@dataclass(frozen=True, eq=False)
class Block:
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
        """(units, t) each unit's error in a fit without it."""
        diagonal = np.maximum(self.diagonal, TINY)
        return self.units.residuals(self.fitted / diagonal[:, None], self.noise * diagonal)

    def squares(self) -> float:
        """The weighted sum of the squared leave-one-out residuals, averaged over the outputs."""
        return float(self.unit_weights @ np.square(self.residuals).mean(axis=1))


@dataclass(frozen=True, eq=False)
class Criterion:
    """A value, and its derivatives by the fields of a `Block`."""

    value: float
    by_log_noise: float  # apart from its way through A
    by_log_determinant: float = 0.0
    by_energy: float = 0.0
    by_fit: tuple[Array, Array] | None = None  # by `fitted` and by `diagonal`
    by_temperature: float = 0.0
    stiffness: Array | None = None  # (n,) about the second derivative by a row of `fitted`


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
    value = block.log_determinant + degrees @ np.log(block.noise) + freedom * np.log(energy)
    by_log_noise = (degrees.sum() - freedom * within / energy) / 2
    return Criterion(
        value / 2, by_log_noise, by_log_determinant=0.5, by_energy=freedom / energy / 2
    )


def squared_error(block: Block, _log_temperature: float) -> Criterion:
    """The weighted squared error of leave-one-out predictions."""
    by_residuals = 2 * block.unit_weights[:, None] * block.residuals
    value = float(np.vdot(by_residuals, block.residuals)) / 2
    return _of_residuals(block, value, by_residuals, 2 * block.unit_weights)


def log_loss(block: Block, log_temperature: float) -> Criterion:
    """The log loss of leave-one-out scores, for classes coded ±1."""
    y = block.y[block.units.row] + block.units.deviation
    temperature = FIRST_TEMPERATURE * np.exp(log_temperature)
    logits = temperature * (y - block.residuals)
    truth = (y + 1) / 2
    if truth.shape[1] == 1:
        truth = np.c_[1 - truth, truth]
    log_p = log_softmax(by_class(logits), axis=1)
    by_residuals = (block.unit_weights[:, None] * (np.exp(log_p) - truth))[:, -logits.shape[1] :]
    value = -block.unit_weights @ (truth * log_p).sum(axis=1)
    by_temperature = float(np.vdot(by_residuals, logits))
    bends = temperature**2 * block.unit_weights * (np.exp(log_p) * -np.expm1(log_p)).mean(axis=1)
    return _of_residuals(block, value, -temperature * by_residuals, bends, by_temperature)


def _of_residuals(
    block: Block, value: float, by_residuals: Array, bends: Array, by_temperature: float = 0.0
) -> Criterion:
    """A criterion, from its first and second derivatives by the leave-one-out residuals.

    A unit with the deviation d and the share s of a row whose noise is v has the residual
    r = (d + v·(Py)ᵢ)/(1 − s + s·v·Pᵢᵢ).
    """
    units, noise = block.units, block.noise
    by_residuals = by_residuals / (freedoms := units.freedoms(noise * block.diagonal))
    along = by_residuals * block.residuals
    by_log_noise = (1 - units.share) @ along.sum(axis=1) - np.vdot(by_residuals, units.deviation)
    by_fitted = noise[:, None] * units.totals(by_residuals)
    by_diagonal = -noise * np.bincount(units.row, units.share * along.sum(axis=1))
    stiffness = noise**2 * np.bincount(units.row, bends / freedoms[:, 0] ** 2)
    by_fit = by_fitted, by_diagonal
    return Criterion(value, float(by_log_noise), 0.0, 0.0, by_fit, by_temperature, stiffness)


CRITERIA = {"likelihood": likelihood, "squared_error": squared_error, "log_loss": log_loss}

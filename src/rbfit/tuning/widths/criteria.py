"""What the widths minimize on a block of rows, with its gradient by A = K + λS⁻¹.

P is A⁻¹ with a constant projected out, so that P·y are the weights of a fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from rbfit.arrays import Array
from rbfit.model.classes import by_class

TINY = 1e-30
FIRST_TEMPERATURE = 3.0


@dataclass(frozen=True, eq=False)
class Block:
    P: Array  # (n, n)
    log_determinant: float  # of A, on the complement of the constant
    y: Array  # (n, t)
    weights: Array  # (n,)

    def residuals(self) -> Array:
        """Leave-one-out, (n, t)."""
        return self.P @ self.y / np.diag(self.P)[:, None]


@dataclass(frozen=True, eq=False)
class Loss:
    value: float
    by_matrix: Array  # (n, n), symmetric. It only steers the descent, so it is single.
    by_temperature: float = 0.0


def likelihood(block: Block, _log_temperature: float) -> Loss:
    """Minus the log marginal likelihood of a Gaussian process, at its best overall variance."""
    freedom = len(block.y) - 1
    weights = block.P @ block.y
    energy = np.vdot(weights, block.y) + TINY
    by_matrix = np.multiply(block.P.T, 0.5, dtype=np.float32)
    scaled = (weights * np.sqrt(freedom / energy / 2)).astype(np.float32)
    by_matrix -= np.dot(scaled, scaled.T.copy())
    return Loss((block.log_determinant + freedom * np.log(energy)) / 2, by_matrix)


def squared_error(block: Block, _log_temperature: float) -> Loss:
    """Of leave-one-out predictions."""
    residuals = block.residuals()
    slopes = 2 * block.weights[:, None] * residuals
    return Loss(float(np.vdot(slopes, residuals)) / 2, _through_residuals(block, residuals, slopes))


def log_loss(block: Block, log_temperature: float) -> Loss:
    """Of leave-one-out scores for classes coded ±1."""
    residuals = block.residuals()
    temperature = FIRST_TEMPERATURE * np.exp(log_temperature)
    logits = temperature * (block.y - residuals)
    truth = (block.y + 1) / 2
    if truth.shape[1] == 1:
        truth = np.c_[1 - truth, truth]
    log_p = log_softmax(by_class(logits), axis=1)
    slopes = (block.weights[:, None] * (np.exp(log_p) - truth))[:, -logits.shape[1] :]
    return Loss(
        -block.weights @ (truth * log_p).sum(axis=1),
        _through_residuals(block, residuals, -temperature * slopes),
        float(np.vdot(slopes, logits)),
    )


def _through_residuals(block: Block, residuals: Array, slopes: Array) -> Array:
    """Slopes by the residuals rᵢ = (Py)ᵢ/Pᵢᵢ to the gradient by A, from dP = −P·dA·P."""
    diagonal = np.diag(block.P)[:, None]
    weights, pulled = residuals * diagonal, block.P @ (slopes / diagonal) / 2
    curvatures = (slopes * residuals).sum(axis=1) / diagonal[:, 0]
    rows = block.P.T.astype(np.float32)
    rows *= np.sqrt(np.abs(curvatures), dtype=np.float32)[:, None]
    # P·diag(curvatures)·P as a difference of squares, which BLAS does in half the time.
    rising, falling = rows[curvatures > 0], rows[curvatures < 0]
    by_matrix = rising.T @ rising
    if len(falling):
        by_matrix -= falling.T @ falling
    by_matrix -= (
        np.c_[pulled, weights].astype(np.float32) @ np.c_[weights, pulled].astype(np.float32).T
    )
    return by_matrix


CRITERIA = {"likelihood": likelihood, "squared_error": squared_error, "log_loss": log_loss}

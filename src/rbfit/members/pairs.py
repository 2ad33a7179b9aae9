"""Finding the pairs of columns whose interaction explains the residuals of an additive model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rbfit.arrays import Array

MAX_PIECES = 12  # of a category, in a pair
VARIANCES = np.array([0.003, 0.02, 0.15, 1])  # the prior variances to try, relative to the noise
MIN_GAIN = 3.0  # in the log evidence


class Pair(NamedTuple):
    first: int
    second: int
    variance: float


def strongest(axes: Sequence[Array], gradients: Array, hessians: Array, noise: float) -> list[Pair]:
    """The pairs that raise the evidence, best first. `axes` holds each column's (n, few) features.

    Each column's features are made orthogonal, so their products nearly are, and a pair's gain is a
    sum over its products. Then three matrix products score all pairs at once.
    """
    weights = hessians.mean(axis=1)
    centred = (axis - weights @ axis / weights.sum() for axis in axes)
    C = np.hstack([axis @ np.linalg.eigh((axis.T * weights) @ axis)[1] for axis in centred])
    squares, variances = np.square(C), noise * VARIANCES[:, None, None]
    gains = np.zeros((len(VARIANCES), C.shape[1], C.shape[1]))
    for gradient, hessian in zip(
        gradients.T, np.broadcast_to(hessians, gradients.shape).T, strict=True
    ):
        expected, scatter = ((squares.T * w) @ squares for w in (hessian, gradient**2))
        # Where a sum scatters more than expected, discount it, so that outliers select no pair.
        scores = np.square((C.T * gradient) @ C) * expected / np.maximum(expected, scatter + 1e-300)
        gains += variances * scores / (1 + variances * expected) - np.log1p(variances * expected)
    starts = np.cumsum([0, *(axis.shape[1] for axis in axes[:-1])])
    gains = np.add.reduceat(np.add.reduceat(gains, starts, axis=1), starts, axis=2) / 2
    best, passing = gains.max(axis=0), np.argwhere(np.triu(gains.max(axis=0), 1) > MIN_GAIN)
    ranked = sorted(passing.tolist(), key=lambda pair: -best[*pair])
    return [Pair(a, b, noise * VARIANCES[gains[:, a, b].argmax()]) for a, b in ranked]

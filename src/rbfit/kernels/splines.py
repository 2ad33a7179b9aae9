"""A piecewise-linear spline basis for single columns, and its products for pairs."""

from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array


@dataclass(frozen=True, eq=False)
class Splines:
    """A constant, p linear pieces and q products of two pieces.

    A piece rises from 0 to 1 between two knots of its column, and has its training mean taken out.
    With independent weights, a column's pieces are a one-column laplace kernel at a large σ.
    """

    columns: Array  # (p,) of the encoded rows
    ends: Array  # (2, p)
    means: Array  # (p,)
    pairs: Array  # (2, q) positions among the pieces

    @property
    def size(self) -> int:
        return 1 + len(self.columns) + self.pairs.shape[1]

    def __call__(self, X: Array) -> Array:
        """(n, 1 + p + q)"""
        out, (low, high) = np.ones((len(X), self.size)), self.ends
        pieces = np.minimum(np.maximum(X[:, self.columns], low), high)
        pieces -= low
        pieces /= high - low
        pieces -= self.means
        out[:, 1 : 1 + len(low)] = pieces
        out[:, 1 + len(low) :] = pieces[:, self.pairs[0]] * pieces[:, self.pairs[1]]
        return out

    def apply(self, X: Array, weights: Array) -> Array:
        """self(X)·weights. With a line for each piece, every pass runs along the rows."""
        (low, high), (first, second) = self.ends[:, :, None], self.pairs
        pieces = np.ascontiguousarray(X.T, float).take(self.columns, axis=0)
        pieces.clip(low, high, out=pieces)
        pieces -= low
        pieces /= high - low
        pieces -= self.means[:, None]
        products = pieces.take(first, axis=0)
        products *= pieces.take(second, axis=0)
        unpaired, paired = np.vsplit(weights[1:], [len(low)])
        return weights[0] + pieces.T @ unpaired + products.T @ paired

    def gradient(self, X: Array, weights: Array) -> Array:
        """(n, t, D) of self(X)·weights. At a knot, it takes the mean of both sides."""
        values, (low, high) = X[:, self.columns], self.ends
        slopes = (np.sign(values - low) + np.sign(high - values)) / (2 * (high - low))
        heights, (unpaired, paired) = (
            self(X)[:, 1 : 1 + len(low)],
            np.vsplit(weights[1:], [len(low)]),
        )
        owners, out = np.eye(X.shape[1])[self.columns], []
        for single, products in zip(unpaired.T, paired.T, strict=True):
            coupling = np.zeros((len(low), len(low)))
            np.add.at(coupling, tuple(self.pairs), products)
            out.append((slopes * (single + heights @ (coupling + coupling.T))) @ owners)
        return np.stack(out, axis=1)

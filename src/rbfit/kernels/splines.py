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

    def _pieces_and_products(self, X: Array) -> tuple[Array, Array]:
        """(p, n) and (q, n). With a line for each, every pass runs along the rows."""
        (low, high), (first, second) = self.ends[:, :, None], self.pairs
        pieces = np.ascontiguousarray(X.T, float).take(self.columns, axis=0)
        pieces.clip(low, high, out=pieces)
        pieces -= low
        pieces /= high - low
        pieces -= self.means[:, None]
        products = pieces.take(first, axis=0)
        products *= pieces.take(second, axis=0)
        return pieces, products

    def __call__(self, X: Array) -> Array:
        """(n, 1 + p + q)"""
        out, end = np.ones((len(X), self.size)), 1 + len(self.columns)
        out.T[1:end], out.T[end:] = self._pieces_and_products(X)
        return out

    def apply(self, X: Array, weights: Array) -> Array:
        """self(X)·weights"""
        pieces, products = self._pieces_and_products(X)
        unpaired, paired = np.vsplit(weights[1:], [len(pieces)])
        return weights[0] + pieces.T @ unpaired + products.T @ paired

    def gradient(self, X: Array, weights: Array) -> Array:
        """(n, t, D) of self(X)·weights. At a knot, it takes the mean of both sides."""
        values, (low, high) = X[:, self.columns], self.ends
        slopes = (np.sign(values - low) + np.sign(high - values)) / (2 * (high - low))
        heights = self._pieces_and_products(X)[0].T
        unpaired, paired = np.vsplit(weights[1:], [len(low)])
        owners, out = np.eye(X.shape[1])[self.columns], []
        for single, products in zip(unpaired.T, paired.T, strict=True):
            coupling = np.zeros((len(low), len(low)))
            np.add.at(coupling, tuple(self.pairs), products)
            out.append((slopes * (single + heights @ (coupling + coupling.T))) @ owners)
        return np.stack(out, axis=1)

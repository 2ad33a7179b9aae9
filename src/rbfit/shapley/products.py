"""Shapley values for kernels that are products over the user's columns.

A coalition's worth is then a sum over the prototypes of two factors, one from the explained row and
one from the background. The second is computed once, and serves every row.
"""

from functools import cached_property
from math import ceil, comb

import numpy as np
from scipy.special import roots_sh_legendre

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.matrix import KernelMatrix
from rbfit.compute.resources import row_slices
from rbfit.kernels import Box, Decaying, Matching, Monomials
from rbfit.kernels.basis import Basis
from rbfit.shapley.game import Game
from rbfit.tables.scaling import Affine

MAX_ENUMERATED_PLAYERS = 8
MAX_ENUMERATED_ENTRIES = 3e9  # sets times background rows times prototypes
MAX_NODES = 12  # of Gauss-Legendre quadrature: exact for 24 players, and nearly so for more
TILE_CELLS = 2**17


class Product:
    def __init__(self, game: Game, basis: Basis, weights: Array, precision: str) -> None:
        self.game, self.basis, self.weights, self.precision = game, basis, weights, precision
        self.has_exponents = isinstance(basis.kernel, Monomials)
        self.centres = basis.prototypes if self.has_exponents else self.project(basis.prototypes)
        self.background = self.project(game.background)
        is_mapped = basis.metric.ndim == 2  # with a coordinate for each category
        self.players = game.players[basis.metric.argmax(axis=0)] if is_mapped else game.players

    @staticmethod
    def takes(basis: Basis) -> bool:
        kernel = basis.kernel
        adds_up = isinstance(kernel, Decaying) and kernel.distance in ("l1", "squared")
        factors = (adds_up or isinstance(kernel, Box)) and basis.metric.ndim == 1
        return factors or isinstance(kernel, Matching | Monomials)

    def project(self, X: Array) -> Array:
        scaled = self.basis.scaler(X)
        return scaled if self.has_exponents else self.basis.stretch(scaled)

    def _select(self, points: Array, present: Array) -> Array:
        """The present players' coordinates, plus a zero one so that an empty coalition has one."""
        return np.c_[points[:, present[self.players]], np.zeros(len(points), points.dtype)]

    def _matrix(self, present: Array) -> KernelMatrix:
        centres = self._select(self.centres, present)
        ones = np.ones(centres.shape[1])
        basis = Basis(self.basis.kernel, centres, Affine(0 * ones, ones), ones)
        return kernel_matrix(basis, self.game.resources, self.precision)

    def means(self, absent: Array, rows: Array | slice = slice(None)) -> Array:
        """(m, 1) the absent players' factor at each prototype, averaged over background rows."""
        drawn = self._select(self.background[rows], absent)
        return self._matrix(absent).apply_transposed(drawn, np.ones((len(drawn), 1))) / len(drawn)

    def worth(self, U: Array, present: Array, means: Array) -> Array:
        """(n, t) the coalition's worth at projected rows U, given the absent players' `means`."""
        return self._matrix(present).apply(self._select(U, present), self.weights * means)

    @property
    def can_enumerate(self) -> bool:
        size, entries = self.game.size, len(self.background) * len(self.centres)
        return size <= MAX_ENUMERATED_PLAYERS and 2**size * entries <= MAX_ENUMERATED_ENTRIES

    def enumerated(self, X: Array) -> Array:
        """Exact contributions, from the worth of every set of players."""
        size, U = self.game.size, self.project(X)
        out = np.zeros((len(X), self.weights.shape[1], size))
        for bits in np.ndindex(*[2] * size):
            present, count = np.array(bits, bool), sum(bits)
            shares = np.where(present, 1 / max(count, 1), -1 / max(size - count, 1))
            worth = self.worth(U, present, self.means(~present))
            out += worth[:, :, None] * shares / comb(size, count)
        return out

    @cached_property
    def single_means(self) -> Array:
        """(players, m, 1)"""
        return np.array([self.means(one) for one in np.eye(self.game.size, dtype=bool)])

    def if_independent(self, X: Array) -> Array:
        """Contributions if each absent column came from a background row of its own.

        With aₖ the row's factors and bₖ the background's, they are Owen's integral from 0 to 1 of
        (aₖ − bₖ)·Π (t·aₗ + (1 − t)·bₗ) over the other players l. No factor may be negative."""
        singles, U = np.eye(self.game.size, dtype=bool), self.project(X)
        matrices = [self._matrix(one) for one in singles]
        points = [
            own.project(self._select(U, one)) for own, one in zip(matrices, singles, strict=True)
        ]
        others = np.maximum(self.single_means.transpose(0, 2, 1), 1e-100)
        nodes = roots_sh_legendre(min(MAX_NODES, ceil(len(singles) / 2)))

        def of_tile(rows: slice) -> Array:
            blocks = [own.new_block(at[rows]) for own, at in zip(matrices, points, strict=True)]
            rises = np.array(blocks) - others
            total = np.zeros_like(rises)
            for node, weight in zip(*nodes, strict=True):
                factors = others + node * rises
                total += np.divide(weight * factors.prod(axis=0), factors, out=factors)
            return np.moveaxis((total * rises) @ self.weights, 0, -1)

        tiles = row_slices(len(X), max(1, TILE_CELLS // others.size))
        return np.concatenate(list(self.game.resources.map(of_tile, tiles)))

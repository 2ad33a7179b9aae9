"""Shapley values for kernels that are products over the user's columns, or sums of a few such.

A coalition's worth is then a sum over the prototypes of two factors, one from the explained row and
one from the background. The second is computed once, and serves every row of every call.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from math import ceil, comb, exp

import numpy as np
from scipy.special import roots_sh_legendre

from rbfit.arrays import Array
from rbfit.compute import shapley_loops as loops
from rbfit.compute.backends import kernel_matrix
from rbfit.compute.distances import DTYPES
from rbfit.compute.resources import row_slices
from rbfit.kernels import Box, Decaying, Matching, Monomials
from rbfit.kernels.basis import Basis
from rbfit.shapley.game import Game
from rbfit.shapley.sampling import converged_means

MAX_ENUMERATED_PLAYERS = 8  # their 256 coalitions cost as much as two rounds of sampling
MAX_ENUMERATED_ENTRIES = 1e10  # sets times background rows times prototypes: the set-up's work
MAX_NODES = 12  # of Gauss-Legendre quadrature: exact for 24 players, and nearly so for more
ORDERS_PER_ROUND = 8  # enough for a first estimate of the variance
MAX_ROUNDS = 8  # each needs a set-up of its own
MIN_ROWS_OF_AN_ORDER = 256  # of the background: the effect of dependence has a bias of 1/rows
MAX_KEPT_BYTES = 2**28  # of the background's factors, which stay with the model
PANEL_WIDTH = 256  # prototypes whose factors stay in cache together
TILE_CELLS, MAX_TILE_ROWS = 2**21, 32  # bound the distances that a thread holds


@dataclass(frozen=True, eq=False)
class Mixture:
    """The kernel Σ amplitude·exp(−rate·distance). A rate of 0 stands for another product kernel."""

    rates: Array
    amplitudes: Array
    precision: str

    @classmethod
    def exactly(cls, basis: Basis, precision: str) -> "Mixture | None":
        kernel = basis.kernel
        if isinstance(kernel, Matching | Monomials) or (
            isinstance(kernel, Box) and basis.metric.ndim == 1
        ):
            return cls(np.zeros(1), np.ones(1), "double")
        if isinstance(kernel, Decaying) and kernel.distance != "l2" and basis.metric.ndim == 1:
            return cls(np.array([float(kernel.rate)]), np.ones(1), precision)
        return None


@dataclass(frozen=True, eq=False)
class _Coalitions:
    """Coalitions of players, in the order and layout in which the compiled loops walk them."""

    sizes: Array
    players: Array
    means: Array  # (panels, rates, coalitions, width) the absent players' factor
    shares: Array  # (orders, players, coalitions) of their worths in each contribution
    offsets: Array  # (orders, players, t) the empty coalition's part


class Product:
    """Exact for a few players. For more, it is exact for independent columns, and what their
    dependence adds is sampled over orders of the players, each walked forward and backward."""

    def __init__(self, game: Game, basis: Basis, weights: Array, mixture: Mixture) -> None:
        self.game, self.basis, self.mixture = game, basis, mixture
        self.dtype = DTYPES[mixture.precision]
        self.has_exponents = isinstance(basis.kernel, Monomials)
        self.floor = -1e300 if self.has_exponents else exp(loops.LEAST_LOG)
        is_mapped = basis.metric.ndim == 2  # with a coordinate for each category
        self.players = game.players[basis.metric.argmax(axis=0)] if is_mapped else game.players
        self.origin = basis.centres()[1] if mixture.rates.any() else 0
        self.centres = basis.prototypes if self.has_exponents else self._projected(basis.prototypes)
        self.panels, self.weights = self._in_panels(self.centres), self._in_panels(weights)
        entries = len(game.background) * len(weights) * len(mixture.rates)
        self.is_exact = game.size <= 3 or (
            game.size <= MAX_ENUMERATED_PLAYERS and 2**game.size * entries <= MAX_ENUMERATED_ENTRIES
        )
        count = 2**game.size if self.is_exact else 2 * ORDERS_PER_ROUND * game.size
        size = count * len(mixture.rates) * self.weights[:, 0].nbytes
        self.n_rounds = int(min(MAX_ROUNDS, min(MAX_KEPT_BYTES, game.resources.memory / 4) // size))
        self._rounds: dict[int, _Coalitions] = {}

    @property
    def is_usable(self) -> bool:
        """Whether a round fits in memory. Monomials may be negative, so they must be enumerated."""
        return self.n_rounds > 0 and (self.is_exact or not self.has_exponents)

    def _projected(self, X: Array) -> Array:
        scaled = self.basis.scaler(X)
        return scaled if self.has_exponents else self.basis.stretch(scaled - self.origin)

    def _in_panels(self, values: Array) -> Array:
        """(m, k) to (panels, k, width), filled up with zeros."""
        count = ceil(len(values) / PANEL_WIDTH)
        width = 32 * ceil(len(values) / count / 32)
        padded = np.pad(values, [(0, count * width - len(values)), (0, 0)])
        return np.ascontiguousarray(padded.reshape(count, width, -1).swapaxes(1, 2), self.dtype)

    def _distances(self, X: Array) -> Array:
        """(panels, n, players, width) distances to the prototypes, or factors if the rate is 0."""
        U, (n_panels, _, width) = self._projected(X), self.panels.shape
        out = np.zeros((n_panels, len(X), self.game.size, width), self.dtype)
        if self.mixture.rates.any():
            absolute = getattr(self.basis.kernel, "distance", "") == "l1"
            rows = np.ascontiguousarray(U, self.dtype)
            loops.add_distances(rows, self.panels, self.players, absolute, out)
            return out
        for player in range(self.game.size):
            # A further coordinate of 0 serves a player that has none.
            points, centres = (
                np.pad(A[:, self.players == player], [(0, 0), (0, 1)]) for A in (U, self.centres)
            )
            basis = Basis.on_points(self.basis.kernel, centres)
            matrix = kernel_matrix(basis, self.game.resources.serial)
            out[:, :, player] = self._in_panels(matrix.new_block(matrix.project(points)).T)
        return out

    def _tiles(self, n_rows: int) -> list[slice]:
        cells = self.game.size * self.weights[:, 0].size
        return row_slices(n_rows, int(np.clip(TILE_CELLS // cells, 1, MAX_TILE_ROWS)))

    def _means(self, sizes: Array, players: Array, rows: Array) -> Array:
        """(panels, rates, coalitions, width) each coalition's factor, averaged over these rows."""
        rates, (n_panels, _, width) = self.mixture.rates, self.panels.shape
        out = np.zeros((n_panels, len(rates), len(sizes), width))
        for tile in self._tiles(len(rows)):
            loops.add_products(self._distances(rows[tile]), rates, sizes, players, self.floor, out)
        return out / len(rows)

    def _summed(self, means: Array) -> Array:
        """(t,) the worth of (panels, rates, width) factors."""
        amplitudes = self.mixture.amplitudes
        return np.einsum("pqj,q,ptj->t", means, amplitudes, self.weights, optimize=True)

    def _kept(self, means: Array) -> Array:
        return np.ascontiguousarray(np.where(np.abs(means) > self.floor, means, 0), self.dtype)

    @cached_property
    def _all_coalitions(self) -> _Coalitions:
        size, background = self.game.size, self.game.background
        sets = sorted([k for k in range(size) if bits >> k & 1] for bits in range(1, 2**size))
        sizes, players = np.array([(len(S), S[-1]) for S in sets]).T.copy()
        parts = np.array_split(background, min(2, len(background)))
        part_means = self.game.resources.map(partial(self._means, sizes, players), parts)
        means = np.average(list(part_means), axis=0, weights=list(map(len, parts)))
        means = np.concatenate([means, np.ones_like(means[:, :, :1])], axis=2)
        places = {tuple(S): place for place, S in enumerate([*sets, []])}
        absent = [places[tuple(k for k in range(size) if k not in S)] for S in [*sets, []]]
        shares = [
            [(1 / len(S) if k in S else -1 / (size - len(S))) / comb(size, len(S)) for S in sets]
            for k in range(size)
        ]
        offsets = np.tile(-self._summed(means[:, :, absent[-1]]) / size, (1, size, 1))
        return _Coalitions(
            sizes, players, self._kept(means[:, :, absent[:-1]]), np.array([shares]), offsets
        )

    def _of_order(self, number: int) -> tuple[_Coalitions, Array]:
        """One order's coalitions for the effect of dependence, and each single player's factor."""
        size, background = self.game.size, self.game.background
        order = np.random.default_rng(number).permutation(size)
        most_parts = np.clip(len(background) // MIN_ROWS_OF_AN_ORDER, 1, ORDERS_PER_ROUND)
        count = 2 ** int(np.log2(most_parts))  # each order sees one such part of the background
        shuffled = np.random.default_rng(number // count).permutation(background)
        rows = shuffled[number % count :: count]
        sizes, players = np.tile(np.arange(1, size + 1), 2), np.r_[order, order[::-1]]
        factors = self._means(np.r_[sizes, np.ones(size, int)], np.r_[players, :size], rows)
        forward, backward, singles = np.split(factors, 3, axis=2)
        forward -= singles[:, :, order].cumprod(axis=2)
        backward -= singles[:, :, order[::-1]].cumprod(axis=2)
        # The players missing from a prefix of one walk form a prefix of the reversed walk.
        means = np.concatenate([backward[:, :, -2::-1], forward[:, :, -2::-1]], axis=2)
        steps = (np.eye(size, size - 1) - np.eye(size, size - 1, -1)) / 2
        shares, offsets = np.c_[steps, steps[::-1]], np.zeros((size, self.weights.shape[1]))
        offsets[[0, -1]] = -self._summed(forward[:, :, -1]) / 2
        places, is_proper = np.argsort(order), sizes < size
        kept = sizes[is_proper], players[is_proper], self._kept(means)
        return _Coalitions(*kept, shares[None, places], offsets[None, places]), singles

    def _round(self, number: int) -> _Coalitions:
        if number not in self._rounds:
            numbers = range(number * ORDERS_PER_ROUND, (number + 1) * ORDERS_PER_ROUND)
            orders, singles = zip(*self.game.resources.map(self._of_order, numbers), strict=True)
            if not number:
                self._singles = self._kept(np.mean(singles, axis=0))
            self._rounds[number] = _Coalitions(
                np.concatenate([order.sizes for order in orders]),
                np.concatenate([order.players for order in orders]),
                np.concatenate([order.means for order in orders], axis=2),
                np.concatenate([order.shares for order in orders]),
                np.concatenate([order.offsets for order in orders]),
            )
        return self._rounds[number]

    def _contributions(self, sets: _Coalitions, X: Array, integrates: bool) -> tuple[Array, Array]:
        """(orders, n, t, players) contributions, and with `integrates` the independent part."""
        size, t, mixture = self.game.size, self.weights.shape[1], self.mixture
        nodes = self._nodes if integrates else np.empty((2, 0))
        singles = self._singles if integrates else sets.means
        kernel = np.array([mixture.rates, mixture.amplitudes])
        inputs = kernel, sets.sizes, sets.players, self.floor, sets.means, singles, nodes

        def of_tile(rows: slice) -> tuple[Array, Array]:
            n = rows.stop - rows.start
            worths, integrals = np.zeros((n, len(sets.sizes), t)), np.zeros((n, size, t))
            loops.add_worths(self._distances(X[rows]), *inputs, self.weights, worths, integrals)
            worths = worths.reshape(n, len(sets.shares), -1, t)
            return sets.shares @ worths + sets.offsets, integrals

        tiles = self.game.resources.map(of_tile, self._tiles(len(X)))
        by_order, independent = map(np.concatenate, zip(*tiles, strict=True))
        return by_order.transpose(1, 0, 3, 2), independent.swapaxes(1, 2)

    @cached_property
    def _nodes(self) -> Array:
        return np.array(roots_sh_legendre(min(MAX_NODES, ceil(self.game.size / 2))))

    def __call__(self, X: Array, tolerances: Array) -> tuple[Array, Array]:
        """Contributions and their variances.

        With aₖ the row's factors and bₖ the background's, those for independent columns are Owen's
        integral from 0 to 1 of (aₖ − bₖ)·Π (t·aₗ + (1 − t)·bₗ) over the other players l."""
        if self.is_exact:
            exact = self._contributions(self._all_coalitions, X, False)[0][0]
            return exact, np.zeros_like(exact)
        first, independent = self._contributions(self._round(0), X, True)

        def draws(number: int, rows: Array) -> Array:
            return self._contributions(self._round(number), X[rows], False)[0] if number else first

        dependence, variances = converged_means(draws, tolerances, 1, self.n_rounds)
        return independent + dependence, variances

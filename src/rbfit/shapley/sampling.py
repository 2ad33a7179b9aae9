"""Shapley values as means over random orders of the players, with their standard errors.

Each order is also walked backwards (antithetic sampling), which is exact for pairwise effects. An
additive surrogate of the function is a control variate for the background's noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from scipy.linalg import solve

from rbfit.arrays import Array
from rbfit.compute.paths import Paths
from rbfit.compute.precision import rounding_bound
from rbfit.compute.resources import row_slices
from rbfit.kernels import Decaying
from rbfit.kernels.basis import Basis
from rbfit.kernels.splines import Splines
from rbfit.shapley.game import NO_PAIRS, Game
from rbfit.shapley.products import Product

MIN_ROUNDS = 8

SURROGATE_ROWS = 6000
MAX_SPLINES = (10, 1000)  # for each column, and in all
MIXED_CELLS = 2**21
MAX_ROUNDING = 2e-3  # of a term's deviation, in single precision


@dataclass(eq=False)
class Sampler:
    """Samples the Shapley values of any function from encoded rows to (n, t) values."""

    game: Game
    function: Callable[[Array], Array]
    orders_per_round = 4
    rows_per_order = 1
    max_steps = 20_000  # from one set of players to the next, for one row

    @cached_property
    def base(self) -> Array:
        return self.function(self.game.background).mean(axis=0)

    @cached_property
    def _main_effects(self) -> Array:
        """(B, t, players) the additive surrogate's centred effects at the background rows."""
        game, rng, B = self.game, np.random.default_rng(0), self.game.background
        pairs = B[rng.integers(len(B), size=(2, SURROGATE_ROWS))]
        heads = rng.random((SURROGATE_ROWS, game.size)) < 0.5
        mixed = np.where(heads[:, game.players], pairs[0], pairs[1])
        count = int(np.clip(MAX_SPLINES[1] // B.shape[1], 1, MAX_SPLINES[0]))
        knots = np.quantile(B, np.linspace(0, 1, count + 1), axis=0, method="nearest")
        places, columns = (each[: MAX_SPLINES[1]] for each in np.nonzero(np.diff(knots, axis=0)))
        ends = np.array([knots[places, columns], knots[places + 1, columns]])
        splines = Splines(columns, ends, np.zeros(len(columns)), NO_PAIRS)
        Z, own = (each - each.mean(axis=0) for each in (splines(mixed), splines(B)))
        weights = solve(Z.T @ Z + np.eye(splines.size), Z.T @ self.function(mixed), assume_a="pos")
        return game.totals(own[:, 1:], weights[1:], game.players[columns])

    def worths(self, X: Array, places: Array, rows: Array) -> Array:
        """(sets, n, t) the worth of each coalition in `_sets(places)`, on these background rows."""
        mask = _sets(places)[:, None, self.game.players]
        found = []
        for part in row_slices(len(X), max(1, MIXED_CELLS // mask.size)):
            mixed = np.where(mask, X[part], self.game.background[rows])
            found.append(self.function(mixed.reshape(-1, X.shape[1])).reshape(*mixed.shape[:2], -1))
        return np.concatenate(found, axis=1)

    def _walk(self, number: int, X: Array, full: Array, empty: Array) -> Array:
        """The estimate from one order, given the worths of all players and of none."""
        game, size = self.game, self.rows_per_order
        rows = (number * size + np.arange(size)) % len(game.background)
        places = np.random.default_rng(number).permutation(game.size)
        effects = self._main_effects[rows].mean(axis=0)
        forward, backward = np.split(self.worths(X, places, rows), 2)
        # At a training row the model has fitted that row's noise, so the surrogate is used instead.
        empty = empty + effects.sum(axis=1)
        gains = np.diff([empty, *forward, full], axis=0) - np.diff([full, *backward, empty], axis=0)
        return np.moveaxis(gains[places], 0, -1) / 2 + effects

    def _sampled(
        self, X: Array, full: Array, empty: Array, tolerances: Array
    ) -> tuple[Array, Array]:
        size, each = self.game.size, self.orders_per_round
        if size == 1:
            return (full - empty)[:, :, None], np.zeros((*full.shape, 1))
        means, squares, variances = np.zeros((3, *full.shape, size))
        active, rounds = np.arange(len(X)), max(MIN_ROUNDS, self.max_steps // (2 * each * size))
        for count in range(1, rounds * each + 1):
            found = self._walk(count - 1, X[active], full[active], empty[active])
            change = found - means[active]
            means[active] += change / count
            squares[active] += change * (found - means[active])
            if count >= MIN_ROUNDS * each and count % each == 0:
                variances[active] = squares[active] / (count * (count - 1))
                is_open = variances[active] > tolerances[active]
                if not len(active := active[is_open.any(axis=(1, 2))]):
                    break
        return means, variances

    def __call__(self, X: Array, tolerances: Array) -> tuple[Array, Array]:
        """Contributions and their variances. Each row is sampled until its variances are within
        tolerance. All rows use the same orders, so a result does not depend on the batch."""
        values = self.function(X)
        return self._sampled(X, values, np.broadcast_to(self.base, values.shape), tolerances)


class ProductSampler(Sampler):
    """For product kernels: exact for independent columns, plus a sampled term for dependence."""

    orders_per_round = 1
    max_steps = 2500

    def __init__(self, product: Product, function: Callable[[Array], Array]) -> None:
        super().__init__(game := product.game, function)
        self.product, self.rows_per_order = product, ceil(len(game.background) / MIN_ROUNDS)

    def worths(self, X: Array, places: Array, rows: Array) -> Array:
        product, U = self.product, self.product.project(X)

        def beyond_independence(own: Array) -> Array:
            means = product.means(~own, rows) - product.single_means[~own].prod(axis=0)
            return product.worth(U, own, means)

        return np.array(list(self.game.resources.map(beyond_independence, list(_sets(places)))))

    def __call__(self, X: Array, tolerances: Array) -> tuple[Array, Array]:
        known = self.product.if_independent(X)
        empty = self.base + known.sum(axis=2) - self.function(X)
        found, variances = self._sampled(X, np.zeros_like(empty), empty, tolerances)
        return known + found, variances


class EuclideanSampler(Sampler):
    """For built-in Euclidean kernels, whose distances are updated as each player is added."""

    def __init__(
        self, game: Game, function: Callable[[Array], Array], basis: Basis, weights: Array
    ) -> None:
        super().__init__(game, function)
        deviation = self.function(game.background).std(axis=0)
        is_harmless = isinstance(basis.kernel, Decaying) and np.all(
            rounding_bound(basis, weights, "single") < MAX_ROUNDING * deviation
        )
        precision = "single" if is_harmless else "double"
        self.paths = Paths(basis, weights, game.resources, precision)

    def worths(self, X: Array, places: Array, rows: Array) -> Array:
        start, steps = self.game.background[rows[0]], places[self.game.players]
        forward, backward = (self.paths(start, X, own) for own in (steps, steps.max() - steps))
        return np.concatenate([forward, backward[:, ::-1]], axis=1).transpose(1, 0, 2)


def _sets(places: Array) -> Array:
    """(sets, players) masks of an order's proper prefixes, followed by their complements."""
    present = places < np.arange(1, len(places))[:, None]
    return np.r_[present, ~present]

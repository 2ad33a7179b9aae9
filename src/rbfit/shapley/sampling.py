"""Shapley values as means over random orders of the players, with their standard errors.

Each order is also walked backwards (antithetic sampling), which is exact for pairwise effects. An
additive surrogate of the function is a control variate for the background's noise. It matters for
columns that no kernel sees: with an exposure, it halves the error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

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

ORDERS_PER_ROUND, MIN_ROUNDS = 16, 2  # fewer orders give no reliable standard error
MIN_ORDERS = ORDERS_PER_ROUND * MIN_ROUNDS
PILOT_ROWS = 8  # enough to see whether a control variate halves the work
MAX_STEPS = 20_000  # from one set of players to the next, for one row
SURROGATE_ROWS = 6000  # several for each spline
MAX_SPLINES = (10, 1000)  # for each column, and in all
MIXED_CELLS = 2**21  # of mixed rows, held at once
MAX_ROUNDING = 2e-3  # of a term's deviation, in single precision: well within the tolerance


@dataclass(eq=False)
class Sampler:
    """Samples the Shapley values of any function from encoded rows to (n, t) values."""

    game: Game
    function: Callable[[Array], Array]

    @cached_property
    def base(self) -> Array:
        return self.function(self.game.background).mean(axis=0)

    @cached_property
    def _main_effects(self) -> Array:
        """(B, t, players) the additive surrogate's centred effects at the background rows."""
        game, B = self.game, self.game.background
        mixed = game.mixed_rows(SURROGATE_ROWS, 0.5)
        count = int(np.clip(MAX_SPLINES[1] // B.shape[1], 1, MAX_SPLINES[0]))
        knots = np.quantile(B, np.linspace(0, 1, count + 1), axis=0, method="nearest")
        places, columns = (axis[: MAX_SPLINES[1]] for axis in np.nonzero(np.diff(knots, axis=0)))
        ends = np.array([knots[places, columns], knots[places + 1, columns]])
        splines = Splines(columns, ends, np.zeros(len(columns)), NO_PAIRS)
        Z, Z_background = (raw - raw.mean(axis=0) for raw in (splines(mixed), splines(B)))
        weights = solve(Z.T @ Z + np.eye(splines.size), Z.T @ self.function(mixed), assume_a="pos")
        return game.totals(weights[1:], game.players[columns])(Z_background[:, 1:])

    def worths(self, X: Array, places: Array, starts: Array) -> Array:
        """(orders, sets, n, t) the worths of each order's proper prefixes, then of their
        complements. An order has the players' `places`, and a background row in `starts`."""
        present = places[:, None] < np.arange(1, self.game.size)[:, None]
        masks = np.hstack([present, ~present])[:, :, None, self.game.players]
        parts = []
        for part in row_slices(len(X), max(1, MIXED_CELLS // masks.size)):
            mixed = np.where(masks, X[part], starts[:, None, None])
            parts.append(self.function(mixed.reshape(-1, X.shape[1])).reshape(*mixed.shape[:3], -1))
        return np.concatenate(parts, axis=2)

    def _round(self, number: int, X: Array, full: Array) -> Array:
        """(orders, n, t, players) each order's estimate, given the worth of all players."""
        game = self.game
        rows = (number * ORDERS_PER_ROUND + np.arange(ORDERS_PER_ROUND)) % len(game.background)
        places = np.random.default_rng(number).random((ORDERS_PER_ROUND, game.size)).argsort(axis=1)
        worths = self.worths(X, places, game.background[rows])
        effects = self._main_effects[rows, None]
        # The model has fitted a training row's noise, so the surrogate gives the empty worth.
        empty, full = np.broadcast_arrays((self.base + effects.sum(axis=3))[:, None], full)
        forward, backward = np.split(worths, 2, axis=1)
        gains = np.diff(forward - backward, axis=1, prepend=empty - full, append=full - empty)
        return np.moveaxis(gains[np.arange(len(places))[:, None], places], 1, -1) / 2 + effects

    def orders_needed(self) -> float:
        """How many orders reach the tolerance: the median over a few rows like the background's."""
        if self.game.size == 1:
            return 0.0
        full = self.function(X := self.game.mixed_rows(PILOT_ROWS, 0.2))
        estimates = np.concatenate([self._round(number, X, full) for number in range(MIN_ROUNDS)])
        needed = estimates.var(axis=0).max(axis=2) / self.game.tolerance**2
        return float(np.median(needed.max(axis=1)))

    def __call__(self, X: Array, tolerances: Array) -> tuple[Array, Array]:
        """Contributions and their variances."""
        full, size = self.function(X), self.game.size
        if size == 1:
            return (full - self.base)[:, :, None], np.zeros((*full.shape, 1))
        most = max(MIN_ROUNDS, MAX_STEPS // (2 * ORDERS_PER_ROUND * size))
        return converged_means(
            lambda k, rows: self._round(k, X[rows], full[rows]), tolerances, MIN_ROUNDS, most
        )


def converged_means(
    draws: Callable[[int, Array], Array], tolerances: Array, least: int, most: int
) -> tuple[Array, Array]:
    """The means of rounds of estimates, and their variances. `draws` takes a round's number and the
    rows that are not yet within tolerance, so no row's result depends on the others."""
    sums, squares, means, variances = np.zeros((4, *tolerances.shape))
    active, count = np.arange(len(tolerances)), 0
    for number in range(most):
        estimates = draws(number, active)
        if not number:
            origin = estimates[0]  # so that the squares do not cancel
        estimates, count = estimates - origin[active], count + len(estimates)
        sums[active] += estimates.sum(axis=0)
        squares[active] += np.square(estimates).sum(axis=0)
        means[active] = sums[active] / count
        spread = np.maximum(squares[active] / count - means[active] ** 2, 0)
        variances[active] = spread / (count - 1)
        if number + 1 >= least:
            active = active[(variances[active] > tolerances[active]).any(axis=(1, 2))]
            if not len(active):
                break
    return origin + means, variances


class EuclideanSampler(Sampler):
    """A sampler for built-in Euclidean kernels, which updates distances as each player is added.
    That is two to three times as fast as computing them anew."""

    def __init__(
        self, game: Game, function: Callable[[Array], Array], basis: Basis, weights: Array
    ) -> None:
        super().__init__(game, function)
        deviation = self.function(game.background).std(axis=0)
        is_harmless = isinstance(basis.kernel, Decaying) and np.all(
            rounding_bound(basis, weights, "single") < MAX_ROUNDING * deviation
        )
        self.precision = "single" if is_harmless else "double"
        self.paths = Paths(basis, weights, game.resources, self.precision)

    def worths(self, X: Array, places: Array, starts: Array) -> Array:
        steps = places[:, self.game.players]
        forward, backward = np.split(
            self.paths(np.r_[starts, starts], X, np.r_[steps, steps.max() - steps]), 2
        )
        return np.concatenate([forward, backward[:, :, ::-1]], axis=2).swapaxes(1, 2)

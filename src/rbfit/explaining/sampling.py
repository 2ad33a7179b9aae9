"""Shapley values as means over random orders of the players, with their standard errors.

Each order is also walked backwards, which makes the pair exact for effects of two columns. A sum
over the columns that imitates the function takes out most of the background's noise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
from scipy.linalg import solve

from rbfit.arrays import Array
from rbfit.compute.resources import row_slices
from rbfit.explaining.exact import worth_of_product
from rbfit.explaining.game import Game
from rbfit.kernels.ramps import Ramps
from rbfit.model.terms import Term

FEWEST_ROUNDS = 8
MOST_STEPS = 40_000  # from one set of players to the next, for one row
IMITATED_ROWS = 6000
MOST_RAMPS = (10, 1000)  # of a column, and of all
MIXED_CELLS = 2**21


@dataclass(eq=False)
class Sampler:
    """For any function from encoded rows to (n, t) values."""

    game: Game
    function: Callable[[Array], Array]
    orders_per_round = 4
    rows_per_order = 1

    @cached_property
    def base(self) -> Array:
        return self.function(self.game.background).mean(axis=0)

    @cached_property
    def _main_effects(self) -> Array:
        """(B, t, players) of the background rows in the imitation, less their means."""
        game, rng, B = self.game, np.random.default_rng(0), self.game.background
        pairs = B[rng.integers(len(B), size=(2, IMITATED_ROWS))]
        heads = rng.random((IMITATED_ROWS, game.size)) < 0.5
        mixed = np.where(heads[:, game.players], pairs[0], pairs[1])
        count = int(np.clip(MOST_RAMPS[1] // B.shape[1], 1, MOST_RAMPS[0]))
        knots = np.quantile(B, np.linspace(0, 1, count + 1), axis=0, method="nearest")
        places, columns = (each[: MOST_RAMPS[1]] for each in np.nonzero(np.diff(knots, axis=0)))
        ends = np.array([knots[places, columns], knots[places + 1, columns]])
        ramps = Ramps(columns, ends, np.zeros(len(columns)), np.zeros((2, 0), np.intp))
        Z, own = (each - each.mean(axis=0) for each in (ramps(mixed), ramps(B)))
        weights = solve(Z.T @ Z + np.eye(ramps.size), Z.T @ self.function(mixed), assume_a="pos")
        return game.totals(own[:, 1:], weights[1:], game.players[columns])

    def worths(self, X: Array, present: Array, background: Array) -> Array:
        """(sets, n, t) for each row of (sets, players) `present`."""
        mask = present[:, None, self.game.players]
        found = []
        for part in row_slices(len(X), max(1, MIXED_CELLS // mask.size)):
            mixed = np.where(mask, X[part], background)
            found.append(self.function(mixed.reshape(-1, X.shape[1])).reshape(*mixed.shape[:2], -1))
        return np.concatenate(found, axis=1)

    def _walk(self, number: int, X: Array, values: Array) -> Array:
        """The estimate from one order. It adds up to `values` less the base."""
        game, size = self.game, self.rows_per_order
        rows = (number * size + np.arange(size)) % len(game.background)
        places, effects = np.random.default_rng(number).permutation(game.size), self._main_effects
        effects = effects[rows].mean(axis=0)
        present = places < np.arange(1, game.size)[:, None]
        worths = self.worths(X, np.r_[present, ~present], game.background[rows])
        # At a training row itself the model holds that row's noise, so the imitation stands in.
        empty = np.broadcast_to(self.base + effects.sum(axis=1), values.shape)
        forward, backward = np.split(worths, 2)
        gains = np.diff([empty, *forward, values], axis=0) - np.diff(
            [values, *backward, empty], axis=0
        )
        return np.moveaxis(gains[places], 0, -1) / 2 + effects

    def __call__(self, X: Array, tolerance: Array) -> tuple[Array, Array]:
        """Contributions and their variances. A row gets orders until its errors are within the
        (t,) tolerance. They are the same orders for every row, so its batch does not matter."""
        values, size, each = self.function(X), self.game.size, self.orders_per_round
        if size == 1:
            return (values - self.base)[:, :, None], np.zeros((*values.shape, 1))
        means, squares, variances = np.zeros((3, *values.shape, size))
        active = np.arange(len(X))
        for count in range(1, max(FEWEST_ROUNDS, MOST_STEPS // (2 * each * size)) * each + 1):
            found = self._walk(count - 1, X[active], values[active])
            change = found - means[active]
            means[active] += change / count
            squares[active] += change * (found - means[active])
            if count >= FEWEST_ROUNDS * each and count % each == 0:
                variances[active] = squares[active] / (count * (count - 1))
                is_open = variances[active].max(axis=2) > np.square(tolerance)
                if not len(active := active[is_open.any(axis=1)]):
                    break
        return means, variances


class ProductSampler(Sampler):
    """For a product over the columns, where many background rows cost little more than one."""

    orders_per_round = 1

    def __init__(self, game: Game, term: Term) -> None:
        super().__init__(game, lambda X: term(X, game.resources))
        self.term, self.rows_per_order = term, ceil(len(game.background) / (2 * FEWEST_ROUNDS))

    def worths(self, X: Array, present: Array, background: Array) -> Array:
        return np.array(
            [worth_of_product(self.game, self.term, X, own, background) for own in present]
        )

"""What a Shapley value is of: the user's columns, and the rows that absent ones are drawn from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.model.fitted import Model
from rbfit.prototypes import random_rows

MOST_BACKGROUND_ROWS = 4096
MOST_RANKED_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class Game:
    """A set of players is worth the mean score over the background rows, each with those players'
    cells replaced by the explained row's. Contributions are (n, t, players)."""

    players: Array  # (D,) from 0, for each encoded column
    background: Array  # (B, D) in a random order
    resources: Resources

    @classmethod
    def of(cls, model: Model, resources: Resources) -> "Game":
        players = np.unique(model.encoder.sources, return_inverse=True)[1]
        X, weights = model.novelty.basis.prototypes, model.novelty.weights
        if weights is not None or len(X) > MOST_BACKGROUND_ROWS:
            # Even steps along the scores stand for all rows far better than a random sample.
            rows = random_rows(np.arange(len(X)), MOST_RANKED_ROWS, seed=0)
            rows = rows[
                np.argsort(model.scores_at(X[rows], resources)[:, 0].round(9), kind="stable")
            ]
            totals = np.cumsum(np.ones(len(rows)) if weights is None else weights[rows])
            totals *= 1 + model.novelty.is_synthetic  # each of a pair has half of whole weights
            is_few = totals[-1] <= MOST_BACKGROUND_ROWS and not (totals % 1).any()
            size = round(totals[-1]) if is_few else MOST_BACKGROUND_ROWS
            X = X[rows[np.searchsorted(totals, totals[-1] * (np.arange(size) + 0.5) / size)]]
        return cls(players, np.random.default_rng(0).permutation(X), resources)

    @cached_property
    def size(self) -> int:
        return int(self.players.max()) + 1

    def totals(self, parts: Array, weights: Array, players: Array) -> Array:
        """The contributions that (n, p) parts make, each with its (p, t) weights and its player."""
        out = np.zeros((len(parts), weights.shape[1], self.size))
        for player in np.unique(players):
            own = players == player
            out[:, :, player] = parts[:, own] @ weights[own]
        return out

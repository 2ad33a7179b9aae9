"""The cooperative game behind the Shapley values. Its players are the user's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources

NO_PAIRS = np.zeros((2, 0), np.intp)


@dataclass(frozen=True, eq=False)
class Game:
    """A coalition's worth is the mean score over the background rows, with its players' columns
    set to the explained row's values. Contributions are (n, t, players)."""

    players: Array  # (D,) the player that each encoded column belongs to
    background: Array  # (B, D) in a random order
    resources: Resources

    @cached_property
    def size(self) -> int:
        return int(self.players.max()) + 1

    def totals(self, parts: Array, weights: Array, players: Array) -> Array:
        """Contributions from (n, p) parts: each times its (p, t) weights, summed by player."""
        out = np.zeros((len(parts), weights.shape[1], self.size))
        for player in np.unique(players):
            own = players == player
            out[:, :, player] = parts[:, own] @ weights[own]
        return out

    def of_sum(
        self,
        X: Array,
        features: Callable[[Array], Array],
        columns: Array,
        weights: Array,
        pairs: Array = NO_PAIRS,
    ) -> Array:
        """Exact contributions of a weighted sum of one-column features and products of `pairs`."""
        own, others = features(X), features(self.background)
        means, (a, b) = others.mean(axis=0), pairs
        together = own[:, a] * own[:, b] - (others[:, a] * others[:, b]).mean(axis=0)
        lead = own[:, a] * means[b] - own[:, b] * means[a]
        parts = np.c_[own - means, (together + lead) / 2, (together - lead) / 2]
        players = self.players[np.r_[columns, columns[a], columns[b]]]
        return self.totals(parts, np.r_[weights, weights[len(columns) :]], players)

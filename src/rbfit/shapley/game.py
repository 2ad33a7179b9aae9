"""The cooperative game behind the Shapley values. Its players are the user's columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from rbfit.arrays import Array
from rbfit.compute.resources import Resources
from rbfit.kernels.basis import Basis

NO_PAIRS = np.zeros((2, 0), np.intp)


@dataclass(frozen=True)
class Estimate:
    """From rows and the variances that their contributions may have, to those and their own."""

    function: Callable[[Array, Array], tuple[Array, Array]]
    is_slow: bool  # to settle


@dataclass(frozen=True, eq=False)
class Game:
    """A coalition's worth is the mean score over the background rows, with its players' columns
    set to the explained row's values. Contributions are (n, t, players)."""

    players: Array  # (D,) the player that each encoded column belongs to
    background: Array  # (B, D) in a random order
    resources: Resources
    tolerance: Array  # (t,) of a contribution's standard error

    @cached_property
    def size(self) -> int:
        return int(self.players.max()) + 1

    def mixed_rows(self, count: int, share: float | None = None) -> Array:
        """Background rows with this share of their players from another, or with any share."""
        rng, B = np.random.default_rng(0), self.background
        own, other = B[rng.integers(len(B), size=(2, count))]
        shares = np.linspace(0, 0.5, count)[:, None] if share is None else share
        return np.where((rng.random((count, self.size)) < shares)[:, self.players], own, other)

    def spread(self, basis: Basis) -> float:
        """The mean squared distance between two background rows."""
        return 2 * float(basis.stretch(basis.scaler(self.background)).var(axis=0).sum())

    def totals(self, weights: Array, players: Array) -> Callable[[Array], Array]:
        """From (n, p) parts to contributions: each times its (p, t) weights, summed by player."""
        (p, t), places = weights.shape, np.arange(weights.size)
        rows = places % t * self.size + players[places // t]
        matrix = csr_array((weights.ravel(), (rows, places // t)), (t * self.size, p))
        return lambda parts: (matrix @ parts.T).T.reshape(len(parts), t, self.size)

    def of_sum(
        self,
        features: Callable[[Array], Array],
        columns: Array,
        weights: Array,
        pairs: Array = NO_PAIRS,
    ) -> Callable[[Array], Array]:
        """Exact contributions of a weighted sum of one-column features and products of `pairs`."""
        others, (a, b) = features(self.background), pairs
        means, products = others.mean(axis=0), (others[:, a] * others[:, b]).mean(axis=0)
        players = self.players[np.r_[columns, columns[a], columns[b]]]
        totals = self.totals(np.r_[weights, weights[len(columns) :]], players)

        def contributions(X: Array) -> Array:
            own = features(X)
            together = own[:, a] * own[:, b] - products
            lead = own[:, a] * means[b] - own[:, b] * means[a]
            return totals(np.hstack([own - means, (together + lead) / 2, (together - lead) / 2]))

        return contributions


def gap_shares(contributions: Array, gaps: Array) -> Array:
    """What (n, t) sums fall short by, shared among the players by their contributions' sizes."""
    sizes = np.abs(contributions) + 1e-300
    return gaps[:, :, None] * (sizes / sizes.sum(axis=2, keepdims=True))

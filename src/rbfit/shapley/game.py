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
    """A function from rows and the variances allowed to contributions and their variances."""

    function: Callable[[Array, Array], tuple[Array, Array]]
    is_slow: bool  # whether it needs many samples to converge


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
        """Background rows with `share` of their players from another row. None varies the share."""
        rng, B = np.random.default_rng(0), self.background
        donor, host = B[rng.integers(len(B), size=(2, count))]
        shares = np.linspace(0, 0.5, count)[:, None] if share is None else share
        return np.where((rng.random((count, self.size)) < shares)[:, self.players], donor, host)

    def spread(self, basis: Basis) -> float:
        """The mean squared distance between two background rows."""
        return 2 * float(basis.stretch(basis.scaler(self.background)).var(axis=0).sum())

    def totals(self, weights: Array, players: Array) -> Callable[[Array], Array]:
        """A function from (n, p) parts to contributions: times (p, t) weights, summed by player."""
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
            Z = features(X)
            together = Z[:, a] * Z[:, b] - products
            lead = Z[:, a] * means[b] - Z[:, b] * means[a]
            return totals(np.hstack([Z - means, (together + lead) / 2, (together - lead) / 2]))

        return contributions


def gap_shares(contributions: Array, gaps: Array) -> Array:
    """The (n, t) `gaps`, shared among the players in proportion to their absolute contributions."""
    sizes = np.abs(contributions) + 1e-300
    return gaps[:, :, None] * (sizes / sizes.sum(axis=2, keepdims=True))

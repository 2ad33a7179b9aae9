"""Seasons and the effects of other columns, apart from each series' wandering level.

It is a Bayesian linear model with a prior variance for each group of features, set by the evidence
(MacKay, 1992). Some weights are shared by all series, and each series has others of its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array

UPDATES = 6
VARIANCES = (1e-9, 1e6)
MIN_NOISE = 1e-7
MAX_CROSS_ENTRIES = 3e6  # own features times shared ones, over the series that are solved together
TILE_ROWS = 4096

Features = Callable[[Array], tuple[Array, Array]]  # row numbers to their own and shared features


@dataclass(frozen=True, eq=False)
class Priors:
    group: Array  # (features,) the own ones, and then the shared
    variance: Array  # (groups,) to start from. An infinite one stays so.


class Regression:
    """`rows` lists those of each series, the longest first."""

    def __init__(
        self, features: Features, rows: list[Array], weights: Array, priors: Priors
    ) -> None:
        self.features, self.rows, self.row_weights, self.group = (
            features,
            rows,
            weights,
            priors.group,
        )
        self.is_free, self.noise = np.isinf(priors.variance), 0.5
        self.variance = np.minimum(priors.variance, VARIANCES[1])
        self.n_own, n_shared = (each.shape[1] for each in features(rows[0][:1]))
        self.together = rows[
            : max(1, int(MAX_CROSS_ENTRIES / (self.n_own * (self.n_own + n_shared))))
        ]
        self.own_grams = np.zeros((len(self.together), self.n_own, self.n_own + n_shared))
        self.shared_gram = np.zeros((n_shared, n_shared))
        for gram, own_rows in zip(self.own_grams, self.together, strict=True):
            for tile in _tiles(own_rows):
                Z = np.hstack(features(tile)) * np.sqrt(weights[tile, None])
                full = Z.T @ Z
                gram += full[: self.n_own]
                self.shared_gram += full[self.n_own :, self.n_own :]

    def fit(self, y: Array) -> tuple[Array, Array]:
        """The (series, own features, t) and the (shared features, t) weights."""
        sums = np.array([self._sums(rows, y) for rows in self.together])
        used = np.concatenate(self.together)
        squares, n = np.sum(self.row_weights[used] @ np.square(y[used])), y[used].size
        for _ in range(UPDATES):
            self._update(sums, squares, n)
        own, shared, _ = self._solved(sums)
        others = [self._alone(rows, y, shared) for rows in self.rows[len(self.together) :]]
        return np.array([*own, *others]), shared

    def _sums(self, rows: Array, y: Array) -> Array:
        tiles = (
            (np.hstack(self.features(t)), self.row_weights[t, None] * y[t]) for t in _tiles(rows)
        )
        return np.sum([Z.T @ weighted for Z, weighted in tiles], axis=0)

    @property
    def _penalties(self) -> Array:
        # The floor keeps dependent features solvable where there is next to no noise.
        return np.maximum(self.noise / self.variance[self.group], 1e-9 * self.own_grams[0, 0, 0])

    def _solved(self, sums: Array) -> tuple[Array, Array, Array]:
        """Each series' own weights are eliminated first. With each feature's degrees of freedom."""
        k, penalties = self.n_own, self._penalties
        cross = self.own_grams[:, :, k:]
        inverses = np.linalg.inv(self.own_grams[:, :, :k] + np.diag(penalties[:k]))
        coupling = inverses @ cross
        flat = coupling.reshape(len(cross) * k, -1)
        schur = self.shared_gram + np.diag(penalties[k:]) - cross.reshape(flat.shape).T @ flat
        covariance = np.linalg.inv(schur)
        left = sums[:, k:].sum(axis=0) - flat.T @ sums[:, :k].reshape(len(flat), -1)
        shared = covariance @ left
        own = inverses @ sums[:, :k] - coupling @ shared
        doubts = np.einsum("sii->i", inverses) + ((flat @ covariance) * flat).sum(axis=1).reshape(
            -1, k
        ).sum(axis=0)
        freedom = np.r_[len(sums) - penalties[:k] * doubts, 1 - penalties[k:] * np.diag(covariance)]
        return own, shared, np.maximum(freedom, 0) * sums.shape[2]

    def _update(self, sums: Array, squares: float, n: int) -> None:
        (own, shared, freedom), k = self._solved(sums), self.n_own
        sizes = np.r_[np.square(own).sum(axis=(0, 2)), np.square(shared).sum(axis=1)]
        explained = np.vdot(own, sums[:, :k]) + np.vdot(shared, sums[:, k:].sum(axis=0))
        residual = squares - explained - self._penalties @ sizes
        self.noise = max(residual / max(n - freedom.sum(), 1), MIN_NOISE)
        size, degrees = (
            np.bincount(self.group, each, len(self.variance)) for each in (sizes, freedom)
        )
        found = np.clip(size / (degrees + 1e-6), *VARIANCES)
        self.variance = np.where(self.is_free, self.variance, found)

    def _alone(self, rows: Array, y: Array, shared: Array) -> Array:
        own, common = self.features(rows)
        weighted = own.T * self.row_weights[rows]
        hessian = weighted @ own + np.diag(self._penalties[: self.n_own])
        return np.linalg.solve(hessian, weighted @ (y[rows] - common @ shared))


def _tiles(rows: Array) -> list[Array]:
    return np.split(rows, range(TILE_ROWS, len(rows), TILE_ROWS))

"""Seasons and the effects of other columns, apart from each series' wandering level.

It is a Bayesian linear model with a prior variance for each group of features, set by the evidence
(MacKay, 1992). Some weights are shared by all series, and the others are local to one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array

UPDATES = 6  # each inverts the matrices again, and the first few move the most
VARIANCES = (1e-9, 1e6)  # bounds: from a group that is off, to one that is all but free
MIN_NOISE = 1e-7  # keeps the penalties above 0 where the fit is exact
MAX_CROSS_ENTRIES = 3e6  # local times shared features, summed over the series solved together
TILE_ROWS = 4096  # so that the features of all rows are never held at once

Features = Callable[[Array], tuple[Array, Array]]  # row numbers to their local and shared features


@dataclass(frozen=True, eq=False)
class Priors:
    group: Array  # (features,) the local ones, and then the shared
    variance: Array  # (groups,) to start from. An infinite one stays so.


class Regression:
    """`rows` holds each series' row numbers, the longest series first."""

    def __init__(
        self, features: Features, rows: list[Array], weights: Array, priors: Priors
    ) -> None:
        self.features, self.rows = features, rows
        self.row_weights, self.group = weights, priors.group
        self.is_free, self.noise = np.isinf(priors.variance), 0.5
        self.variance = np.minimum(priors.variance, VARIANCES[1])
        self.n_local, n_shared = (Z.shape[1] for Z in features(rows[0][:1]))
        n_features = self.n_local + n_shared
        self.together = rows[: max(1, int(MAX_CROSS_ENTRIES / (self.n_local * n_features)))]
        self.local_grams = np.zeros((len(self.together), self.n_local, n_features))
        self.shared_gram = np.zeros((n_shared, n_shared))
        for gram, series in zip(self.local_grams, self.together, strict=True):
            for tile in _tiles(series):
                Z = np.hstack(features(tile)) * np.sqrt(weights[tile, None])
                full = Z.T @ Z
                gram += full[: self.n_local]
                self.shared_gram += full[self.n_local :, self.n_local :]

    def fit(self, y: Array) -> tuple[Array, Array]:
        """The (series, local features, t) and the (shared features, t) weights."""
        sums = np.array([self._sums(rows, y) for rows in self.together])
        used = np.concatenate(self.together)
        squares, n = np.sum(self.row_weights[used] @ np.square(y[used])), y[used].size
        for _ in range(UPDATES):
            self._update(sums, squares, n)
        local, shared, _ = self._solved(sums)
        others = [self._alone(rows, y, shared) for rows in self.rows[len(self.together) :]]
        return np.array([*local, *others]), shared

    def _sums(self, rows: Array, y: Array) -> Array:
        tiles = (
            (np.hstack(self.features(t)), self.row_weights[t, None] * y[t]) for t in _tiles(rows)
        )
        return np.sum([Z.T @ weighted for Z, weighted in tiles], axis=0)

    @property
    def _penalties(self) -> Array:
        # The floor keeps dependent features solvable where there is next to no noise.
        return np.maximum(self.noise / self.variance[self.group], 1e-9 * self.local_grams[0, 0, 0])

    def _solved(self, sums: Array) -> tuple[Array, Array, Array]:
        """The local and the shared weights, by block elimination, and each feature's freedom."""
        k, penalties = self.n_local, self._penalties
        cross = self.local_grams[:, :, k:]
        inverses = np.linalg.inv(self.local_grams[:, :, :k] + np.diag(penalties[:k]))
        coupling = inverses @ cross
        flat = coupling.reshape(len(cross) * k, -1)
        schur = self.shared_gram + np.diag(penalties[k:]) - cross.reshape(flat.shape).T @ flat
        covariance = np.linalg.inv(schur)
        reduced = sums[:, k:].sum(axis=0) - flat.T @ sums[:, :k].reshape(len(flat), -1)
        shared = covariance @ reduced
        local = inverses @ sums[:, :k] - coupling @ shared
        from_shared = ((flat @ covariance) * flat).sum(axis=1).reshape(-1, k).sum(axis=0)
        variances = np.einsum("sii->i", inverses) + from_shared, np.diag(covariance)
        freedom = np.r_[len(sums) - penalties[:k] * variances[0], 1 - penalties[k:] * variances[1]]
        return local, shared, np.maximum(freedom, 0) * sums.shape[2]

    def _update(self, sums: Array, squares: float, n: int) -> None:
        (local, shared, freedom), k = self._solved(sums), self.n_local
        sizes = np.r_[np.square(local).sum(axis=(0, 2)), np.square(shared).sum(axis=1)]
        explained = np.vdot(local, sums[:, :k]) + np.vdot(shared, sums[:, k:].sum(axis=0))
        residual = squares - explained - self._penalties @ sizes
        self.noise = max(residual / max(n - freedom.sum(), 1), MIN_NOISE)
        size = np.bincount(self.group, sizes, len(self.variance))
        degrees = np.bincount(self.group, freedom, len(self.variance))
        updated = np.clip(size / (degrees + 1e-6), *VARIANCES)
        self.variance = np.where(self.is_free, self.variance, updated)

    def _alone(self, rows: Array, y: Array, shared: Array) -> Array:
        Z_local, Z_shared = self.features(rows)
        weighted = Z_local.T * self.row_weights[rows]
        hessian = weighted @ Z_local + np.diag(self._penalties[: self.n_local])
        return np.linalg.solve(hessian, weighted @ (y[rows] - Z_shared @ shared))


def _tiles(rows: Array) -> list[Array]:
    return np.split(rows, range(TILE_ROWS, len(rows), TILE_ROWS))

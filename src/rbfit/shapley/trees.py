"""Exact interventional Shapley values of complete binary trees."""

from functools import cache
from math import comb

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import row_slices
from rbfit.shapley.game import Game

LEAVES_PER_TASK, TILE_ROWS = 1024, 256  # small enough for threads to share, and for the cache


@cache
def _leaf_shares(depth: int) -> Array:
    """Each split's Shapley share of a leaf, by [background row's failed splits, explained row's
    failed splits, split]. A set of splits on the path to the leaf is a bit mask.

    A mixed row reaches the leaf if it takes each failed split's column from the other row."""
    bits = (np.arange(2**depth)[:, None] >> np.arange(depth)) & 1
    shares = np.zeros((2**depth, 2**depth, depth))
    for needed, barred in np.ndindex(shares.shape[:2]):
        if not needed & barred:
            a, b = needed.bit_count(), barred.bit_count()
            shares[needed, barred] = bits[needed] / max(a, 1) - bits[barred] / max(b, 1)
            shares[needed, barred] /= comb(a + b, a)
    return shares


class Leaves:
    """For each leaf, background rows are grouped by which splits on its path they fail."""

    def __init__(self, game: Game, columns: Array, thresholds: Array, values: Array) -> None:
        from rbfit.compute import shapley_loops  # Numba is slow to import

        self.game, self.add, size = game, shapley_loops.add_leaf_shares, values.shape[1]
        depth, (tree, leaf) = (size - 1).bit_length(), np.nonzero(values.any(axis=2))
        paths = (leaf + size)[:, None] >> np.arange(depth, -1, -1)
        nodes = tree[:, None], paths[:, :-1] - 1
        players = game.players[columns[nodes]]
        # Splits in one column count as the first of them.
        bits = 1 << (players[:, :, None] == players[:, None]).argmax(axis=2)
        self.splits = np.stack([columns[nodes], paths[:, 1:] % 2, bits, players], 2).astype(
            np.int32
        )
        self.limits, self.values = thresholds[nodes].astype(float), values[tree, leaf].astype(float)
        self.shares = np.empty((len(leaf), depth, size), np.float32)
        background, shares = game.background.T.copy(), _leaf_shares(depth).swapaxes(1, 2)

        def prepare(part: slice) -> None:
            counts = np.zeros((part.stop - part.start, size))
            shapley_loops.count_failures(background, self.splits[part], self.limits[part], counts)
            self.shares[part] = np.tensordot(counts / len(game.background), shares, 1)

        game.resources.run(prepare, row_slices(len(leaf), LEAVES_PER_TASK))

    def __call__(self, X: Array) -> Array:
        def of_tile(rows: slice) -> Array:
            out = np.zeros((self.values.shape[1], self.game.size, rows.stop - rows.start))
            self.add(X[rows].T.copy(), self.splits, self.limits, self.shares, self.values, out)
            return np.moveaxis(out, 2, 0)

        return np.concatenate(list(self.game.resources.map(of_tile, row_slices(len(X), TILE_ROWS))))

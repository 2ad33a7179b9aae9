"""Exact interventional Shapley values of complete binary trees."""

from functools import cache
from math import comb

import numpy as np

from rbfit.arrays import Array
from rbfit.shapley.game import Game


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


def contributions(game: Game, columns: Array, thresholds: Array, values: Array, X: Array) -> Array:
    """For each leaf, background rows are grouped by which splits on its path they fail."""
    size = values.shape[1]
    depth = (size - 1).bit_length()
    paths = (np.arange(size) + size)[:, None] >> np.arange(depth, -1, -1)
    shares = _leaf_shares(depth).reshape(size, -1)
    rows = np.ascontiguousarray(np.r_[X, game.background].T)

    def of_tree(tree: int) -> Array:
        used = np.flatnonzero(values[tree].any(axis=1))
        nodes, sides = paths[used, :-1] - 1, paths[used, 1:] % 2 == 1
        players = game.players[columns[tree][nodes]]
        # Splits in one column count as the first of them.
        bits = 1 << (players[:, :, None] == players[:, None]).argmax(axis=2)
        above = rows[columns[tree]] > thresholds[tree][:, None]
        failed = np.zeros((len(used), rows.shape[1]), np.min_scalar_type(size))
        for node, side, bit in zip(nodes.T, sides.T, bits.T.astype(failed.dtype), strict=True):
            failed |= (above[node] != side[:, None]) * bit[:, None]
        own, others = np.hsplit(failed + size * np.arange(len(used))[:, None], [len(X)])
        counts = np.bincount(others.ravel(), minlength=size * len(used)).reshape(-1, size)
        parts = (counts @ shares / others.shape[1]).reshape(-1, depth)[own.T].reshape(len(X), -1)
        return game.totals(parts, np.repeat(values[tree][used], depth, 0), players.ravel())

    return sum(game.resources.map(of_tree, range(len(values))), np.zeros(1))

"""Shapley values in closed form: for sums of columns and of pairs, and for boxes."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import comb

import numpy as np

from rbfit.arrays import Array
from rbfit.explaining.game import Game
from rbfit.model.column_terms import Additive, Boxes
from rbfit.model.terms import Term
from rbfit.model.trend import Trend

NO_PAIRS = np.zeros((2, 0), np.intp)


def of_pairs(
    game: Game,
    X: Array,
    features: Callable[[Array], Array],
    columns: Array,
    pairs: Array,
    weights: Array,
) -> Array:
    """Of a weighted sum of features, each of one of the `columns`, and then of pairs of them."""
    own, others = features(X), features(game.background)
    means, (first, second) = others.mean(axis=0), pairs
    together = own[:, first] * own[:, second] - (others[:, first] * others[:, second]).mean(axis=0)
    lead = own[:, first] * means[second] - own[:, second] * means[first]
    parts = np.c_[own - means, (together + lead) / 2, (together - lead) / 2]
    players = game.players[np.r_[columns, columns[first], columns[second]]]
    return game.totals(parts, np.r_[weights, weights[len(columns) :]], players)


def of_trend(game: Game, trend: Trend, X: Array) -> Array:
    size = len(trend.centre)
    pairs = np.array(np.triu_indices(size)) if trend.is_quadratic else NO_PAIRS
    return of_pairs(game, X, lambda rows: rows - trend.centre, np.arange(size), pairs, trend.slopes)


def of_linear(game: Game, term: Term, X: Array) -> Array:
    slopes = term.basis.prototypes.T @ term.weights
    return of_pairs(game, X, term.basis.scaler, np.arange(len(slopes)), NO_PAIRS, slopes)


def of_additive(game: Game, term: Additive, X: Array) -> Array:
    ramps, single = term.ramps, replace(term.ramps, pairs=NO_PAIRS)
    parts = ramps.columns, ramps.pairs, term.weights[1:]
    return of_pairs(game, X, lambda rows: single(rows)[:, 1:], *parts)


@cache
def _box_shares(depth: int) -> Array:
    """[cuts that a background row fails, cuts that the row fails, cut], with sets as bits.

    The mixed row is in the box if it takes the former cuts' columns from the row, and the latter's
    from the background."""
    bits = (np.arange(2**depth)[:, None] >> np.arange(depth)) & 1
    shares = np.zeros((2**depth, 2**depth, depth))
    for needed, barred in np.ndindex(shares.shape[:2]):
        if not needed & barred:
            a, b = needed.bit_count(), barred.bit_count()
            shares[needed, barred] = bits[needed] / max(a, 1) - bits[barred] / max(b, 1)
            shares[needed, barred] /= comb(a + b, a)
    return shares


def of_boxes(game: Game, term: Boxes, X: Array) -> Array:
    """A background row matters to a box only by the cuts that it fails, so those are counted."""
    depth, n_boxes = term.depth, 2**term.depth
    ways = (np.arange(n_boxes) + n_boxes)[:, None] >> np.arange(depth, -1, -1)
    shares = _box_shares(depth).reshape(n_boxes, -1)
    rows = np.ascontiguousarray(np.r_[X, game.background].T)

    def of_tree(tree: int) -> Array:
        used = np.flatnonzero(term.values[tree].any(axis=1))
        nodes, sides = ways[used, :-1] - 1, ways[used, 1:] % 2 == 1
        players = game.players[term.columns[tree][nodes]]
        # Cuts in one column count as the first of them.
        bits = 1 << (players[:, :, None] == players[:, None]).argmax(axis=2)
        above = rows[term.columns[tree]] > term.edges[tree][:, None]
        failed = np.zeros((len(used), rows.shape[1]), np.min_scalar_type(n_boxes))
        for node, side, bit in zip(nodes.T, sides.T, bits.T.astype(failed.dtype), strict=True):
            failed |= (above[node] != side[:, None]) * bit[:, None]
        own, others = np.hsplit(failed + n_boxes * np.arange(len(used))[:, None], [len(X)])
        counts = np.bincount(others.ravel(), minlength=n_boxes * len(used)).reshape(-1, n_boxes)
        parts = (counts @ shares / others.shape[1]).reshape(-1, depth)[own.T].reshape(len(X), -1)
        return game.totals(parts, np.repeat(term.values[tree][used], depth, 0), players.ravel())

    return sum(game.resources.map(of_tree, range(term.size)), np.zeros(1))

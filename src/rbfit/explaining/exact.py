"""Shapley values in closed form: for sums of columns and of pairs, for boxes, and for products."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import comb

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.backends import kernel_matrix
from rbfit.explaining.game import Game
from rbfit.kernels import Box, Decaying, Matching, Monomials
from rbfit.model.column_terms import Additive, Boxes
from rbfit.model.terms import Term
from rbfit.model.trend import Trend

MOST_ENUMERATED_PLAYERS = 8
MOST_ENUMERATED_ENTRIES = 3e9  # sets times background rows times prototypes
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


def is_product(term: Term) -> bool:
    """Whether its kernel is a product over the user's columns."""
    kernel, is_diagonal = term.basis.kernel, term.basis.metric.ndim == 1
    factors = isinstance(kernel, Box) or (
        isinstance(kernel, Decaying) and kernel.distance in ("l1", "squared")
    )
    return term.gate is None and (
        isinstance(kernel, Matching | Monomials) or (factors and is_diagonal)
    )


def worth_of_product(game: Game, term: Term, X: Array, present: Array, background: Array) -> Array:
    """(n, t) of the players that are `present`. The mean over the background is taken once for each
    prototype, and serves every row."""
    basis, mask = term.basis, present[game.players]
    if isinstance(basis.kernel, Monomials):
        bases = [replace(basis, prototypes=basis.prototypes * own) for own in (mask, ~mask)]
    else:
        bases = [replace(basis, metric=(basis.metric.T * own).T) for own in (mask, ~mask)]
    given, drawn = (kernel_matrix(own, game.resources, term.precision) for own in bases)
    means = drawn.apply_transposed(background, np.ones((len(background), 1))) / len(background)
    return given.apply(X, term.weights * means)


def can_enumerate(game: Game, term: Term) -> bool:
    if game.size > MOST_ENUMERATED_PLAYERS:
        return False
    return bool(2**game.size * len(game.background) * len(term.weights) <= MOST_ENUMERATED_ENTRIES)


def of_product(game: Game, term: Term, X: Array) -> Array:
    """From the worth of every set of players."""
    size, out = game.size, np.zeros((len(X), term.weights.shape[1], game.size))
    for bits in np.ndindex(*[2] * size):
        present, count = np.array(bits, bool), sum(bits)
        shares = np.where(present, 1 / max(count, 1), -1 / max(size - count, 1)) / comb(size, count)
        out += worth_of_product(game, term, X, present, game.background)[:, :, None] * shares
    return out

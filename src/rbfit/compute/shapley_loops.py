"""Compiled loops for the Shapley values of kernels and of trees.

Prototypes come in panels. A list of coalitions is a walk over a tree: each adds one of `players` to
the last coalition whose size is one less than its own. So each costs one multiplication.
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled, exp2, inner, widest_vectors

LEAST_LOG = -41.0  # of a factor. The product of two is still a normal number in single precision.
LOG_2 = float(np.log(2))


@compiled
def add_distances(rows: Array, panels: Array, players: Array, absolute: bool, out: Array) -> None:
    """out (panels, n, players, width) += each player's part of the distance, or of its square."""
    widest_vectors()
    for panel in range(len(panels)):
        for i in range(len(rows)):
            for k in range(len(players)):
                x, centres, line = rows[i, k], panels[panel, k], out[panel, i, players[k]]
                for j in range(len(line)):
                    gap = x - centres[j]
                    line[j] += abs(gap) if absolute else gap * gap


@inner
def _factors(distances: Array, rate: float, out: Array) -> None:
    """With a rate of 0, the distances are the factors themselves."""
    widest_vectors()
    real, given, line = out.dtype.type, distances.reshape(-1), out.reshape(-1)
    if rate == 0:
        for j in range(len(line)):
            line[j] = given[j]
    else:
        for j in range(len(line)):
            line[j] = exp2(max(real(-rate / LOG_2) * given[j], real(LEAST_LOG / LOG_2)))


@compiled
def add_products(
    distances: Array, rates: Array, sizes: Array, players: Array, floor: float, out: Array
) -> None:
    """out (panels, rates, coalitions, width) += the rows' products of each coalition's factors."""
    widest_vectors()
    n_panels, n_rows, n_players, width = distances.shape
    factors, least = np.empty((n_players, width), distances.dtype), distances.dtype.type(floor)
    products = np.ones((n_players + 1, width), distances.dtype)
    sums = np.empty((len(sizes), width), distances.dtype)
    for panel in range(n_panels):
        for q in range(len(rates)):
            for c in range(len(sizes)):
                for j in range(width):
                    sums[c, j] = 0
            for i in range(n_rows):
                _factors(distances[panel, i], rates[q], factors)
                for c in range(len(sizes)):
                    size, k = sizes[c], players[c]
                    for j in range(width):
                        products[size, j] = value = max(
                            products[size - 1, j] * factors[k, j], least
                        )
                        sums[c, j] += value
            for c in range(len(sizes)):
                for j in range(width):
                    out[panel, q, c, j] += sums[c, j]


@inner
def _integrals(
    factors: Array, others: Array, nodes: Array, scale: float, work: Array, out: Array
) -> None:
    """Owen's integral for each player, by products from the left and from the right."""
    widest_vectors()
    real, (n_players, width) = factors.dtype.type, factors.shape
    least, (rises, left), right = real(np.exp(LEAST_LOG)), work[:2], work[2, 0]
    for k in range(n_players):
        for j in range(width):
            rises[k, j] = factors[k, j] - others[k, j]
            out[k, j] = 0
    for node in range(nodes.shape[1]):
        t = real(nodes[0, node])
        for j in range(width):
            left[0, j], right[j] = nodes[1, node], 1
        for k in range(n_players - 1):
            for j in range(width):
                left[k + 1, j] = max(left[k, j] * (others[k, j] + t * rises[k, j]), least)
        for k in range(n_players - 1, -1, -1):
            for j in range(width):
                out[k, j] += left[k, j] * right[j]
                right[j] = max(right[j] * (others[k, j] + t * rises[k, j]), least)
    for k in range(n_players):
        for j in range(width):
            out[k, j] *= real(scale) * rises[k, j]


@inner
def _add_product(tile: Array, vectors: Array, out: Array) -> None:
    widest_vectors()
    for t in range(len(vectors)):
        for i in range(len(tile)):
            total = tile.dtype.type(0)
            for j in range(tile.shape[1]):
                total += tile[i, j] * vectors[t, j]
            out[i, t] += total


@compiled
def add_worths(
    distances: Array,
    mixture: Array,
    sizes: Array,
    players: Array,
    floor: float,
    means: Array,
    singles: Array,
    nodes: Array,
    weights: Array,
    worths: Array,
    integrals: Array,
) -> None:
    """worths (n, coalitions, t) += Σ weights·means·the row's product, over prototypes and over the
    rates and amplitudes in `mixture`. With quadrature `nodes`, `integrals` (n, players, t) += the
    Shapley values for a background whose factors are `singles`, whatever the coalition."""
    widest_vectors()
    n_panels, n_rows, n_players, width = distances.shape
    real = distances.dtype.type
    factors, least = np.empty((n_players, width), distances.dtype), real(floor)
    products = np.ones((n_players + 1, width), distances.dtype)
    work = np.empty((4, n_players, width), distances.dtype)
    for panel in range(n_panels):
        for q in range(mixture.shape[1]):
            table = means[panel, q]
            for i in range(n_rows):
                _factors(distances[panel, i], mixture[0, q], factors)
                for c in range(len(sizes)):
                    size, k, total = sizes[c], players[c], real(0)
                    for j in range(width):
                        products[size, j] = value = max(
                            products[size - 1, j] * factors[k, j], least
                        )
                        total += value * table[c, j] * weights[panel, 0, j]
                    worths[i, c, 0] += mixture[1, q] * total
                    for t in range(1, weights.shape[1]):
                        total = real(0)
                        for j in range(width):
                            total += products[size, j] * table[c, j] * weights[panel, t, j]
                        worths[i, c, t] += mixture[1, q] * total
                if nodes.size:
                    _integrals(factors, singles[panel, q], nodes, mixture[1, q], work, work[3])
                    _add_product(work[3], weights[panel], integrals[i])


@inner
def _failed(columns: Array, splits: Array, limits: Array, out: Array) -> None:
    """For each row, the mask of the splits on the way to one leaf that it fails."""
    for i in range(len(out)):
        out[i] = 0
    for level in range(len(limits)):
        values, side, bit = columns[splits[level, 0]], splits[level, 1] == 1, splits[level, 2]
        for i in range(len(out)):
            out[i] |= bit if (values[i] > limits[level]) != side else 0


@compiled
def count_failures(columns: Array, splits: Array, limits: Array, out: Array) -> None:
    """out (leaves, masks) counts the rows, which are given as `columns` (D, n). `splits` (leaves,
    depth, 4) holds each split's column, the leaf's side of it, its bit and its player."""
    failed = np.empty(columns.shape[1], np.int32)
    for leaf in range(len(splits)):
        _failed(columns, splits[leaf], limits[leaf], failed)
        for mask in failed:
            out[leaf, mask] += 1


@compiled
def add_leaf_shares(
    columns: Array, splits: Array, limits: Array, shares: Array, values: Array, out: Array
) -> None:
    """out (t, players, n) += each leaf's `values`, by its `shares` (leaves, depth, masks)."""
    failed = np.empty(columns.shape[1], np.int32)
    for leaf in range(len(splits)):
        _failed(columns, splits[leaf], limits[leaf], failed)
        for level in range(splits.shape[1]):
            if splits[leaf, level, 2] == 1 << level:
                by_mask, player = shares[leaf, level], splits[leaf, level, 3]
                for t in range(values.shape[1]):
                    value = values[leaf, t]
                    for i in range(len(failed)):
                        out[t, player, i] += value * by_mask[np.uint32(failed[i])]

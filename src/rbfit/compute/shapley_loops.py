"""Compiled loops for the Shapley values of kernels and of trees.

Prototypes come in panels. A list of coalitions is a walk over a tree: each adds one of `players` to
the last coalition whose size is one less than its own. So each costs one multiplication.
"""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled, inner, widest_vectors
from rbfit.compute.product_steps import PRODUCT
from rbfit.compute.profile_steps import PROFILE
from rbfit.compute.traced import exp

LEAST_LOG = -41.0  # of a factor. The product of two is still a normal number in single precision.

to_values, multiply = PROFILE.call, PRODUCT.call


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
            line[j] = exp(max(real(-rate) * given[j], real(LEAST_LOG)))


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
    product: int,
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
                    multiply(product, (work[3], weights[panel], integrals[i]))


@inner
def _squares(start: Array, row: Array, order: Array, gram: Array, out: Array) -> None:
    """‖x‖² in the metric `gram`, after each column in `order` has changed from start to row."""
    pulls, square = np.zeros(len(start)), 0.0
    for k in range(len(start)):
        for j in range(len(start)):
            pulls[k] += gram[k, j] * start[j]
        square += pulls[k] * start[k]
    for place, k in enumerate(order):
        move = row[k] - start[k]
        if move != 0:
            square += move * (2 * pulls[k] + move * gram[k, k])
            for j in range(len(start)):
                pulls[j] += move * gram[k, j]
        out[place] = square


@compiled
def add_sums_along_paths(
    rows: Array,
    starts: Array,
    orders: Array,
    is_stop: Array,
    at_starts: Array,
    gram: Array,
    gradients: Array,
    profile: int,
    root: bool,
    shape: Array,
    product: int,
    weights: Array,
    out: Array,
) -> None:
    """out (paths, n, stops, t) += K·weights on the way from each start to each row.

    A squared distance is ‖x‖² + (‖c‖² − 2⟨x, c⟩). `at_starts` (paths, panels, width) holds the
    second part. Each column's move changes it by its `gradients` (panels, D, width), so a point
    costs one column where it would cost all."""
    widest_vectors()
    real, (n_panels, n_columns, width) = gradients.dtype.type, gradients.shape
    rest, tile = np.empty(width, gradients.dtype), np.empty((out.shape[2], width), gradients.dtype)
    squares = np.empty((len(rows), n_columns))
    for path in range(len(starts)):
        start, order = starts[path], orders[path]
        for i in range(len(rows)):
            _squares(start, rows[i], order, gram, squares[i])
        for panel in range(n_panels):
            for i in range(len(rows)):
                stop = 0
                for j in range(width):
                    rest[j] = at_starts[path, panel, j]
                for place, k in enumerate(order):
                    move = real(rows[i, k] - start[k])
                    if move != 0:
                        for j in range(width):
                            rest[j] += move * gradients[panel, k, j]
                    if is_stop[path, place]:
                        square = real(squares[i, place])
                        for j in range(width):
                            tile[stop, j] = max(square + rest[j], real(0))
                        stop += 1
                to_values(profile, (tile.reshape(-1), root, shape))
                multiply(product, (tile, weights[panel], out[path, i]))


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

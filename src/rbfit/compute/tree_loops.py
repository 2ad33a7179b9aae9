"""Compiled loops for complete trees, whose node k has the children 2k + 1 and 2k + 2."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled, inner, widest_vectors

# A gain must pass the best by this share. Two columns often split the same rows, and rounding,
# which differs among compilations, must not choose between them.
TIE = 1e-12


@compiled
def find_leaves(X: Array, columns: Array, thresholds: Array, depth: int, out: Array) -> None:
    """out (trees, n), from zeros. A level at a time, so that no row waits for the one before."""
    for tree in range(len(out)):
        nodes, tree_columns, tree_thresholds = out[tree], columns[tree], thresholds[tree]
        for _ in range(depth):
            for i in range(len(nodes)):
                node = np.uint32(nodes[i])
                nodes[i] = (
                    2 * node + 1 + (X[i, np.uint32(tree_columns[node])] > tree_thresholds[node])
                )
        for i in range(len(nodes)):
            nodes[i] -= len(tree_thresholds)


@compiled
def add_values(
    X: Array, columns: Array, thresholds: Array, values: Array, depth: int, nodes: Array, out: Array
) -> None:
    """Adds every tree's values to out (t, n). `nodes` (n,) is room to work in."""
    for tree in range(len(values)):
        tree_columns, tree_thresholds, leaf_values = columns[tree], thresholds[tree], values[tree]
        column, threshold = tree_columns[0], tree_thresholds[0]
        for i in range(len(nodes)):
            nodes[i] = 1 + (X[i, np.uint32(column)] > threshold)
        for _ in range(depth - 1):
            for i in range(len(nodes)):
                node = nodes[i]
                nodes[i] = (
                    2 * node + 1 + (X[i, np.uint32(tree_columns[node])] > tree_thresholds[node])
                )
        for k in range(len(out)):
            for i in range(len(nodes)):
                out[k, i] += leaf_values[np.uint32(nodes[i] - len(tree_thresholds)), k]


@inner
def _best_split(
    cells: Array, low: int, high: int, sums: Array, start: int, totals: Array, fewest: float,
    histogram: Array,
) -> tuple[float, int]:  # fmt: skip
    """The greatest `_gain` among the splits from `low` to before `high`, and that split."""
    for k in range(len(sums)):
        line, values = histogram[k], sums[k, start:]
        for cell in range(low, high + 1):
            line[cell] = 0.0
        for i in range(len(cells)):
            line[np.uint8(cells[i])] += values[i]
        for cell in range(low + 1, high):
            line[cell] += line[cell - 1]
    best, best_split, previous = -1.0, low, 0.0
    for split in range(low, high):
        first_count = histogram[0, split]
        second_count = totals[0] - first_count
        if first_count != previous and min(first_count, second_count) >= fewest:
            firsts, seconds = 0.0, 0.0
            for k in range(1, len(sums)):
                firsts += histogram[k, split] ** 2
                seconds += (totals[k] - histogram[k, split]) ** 2
            gain = firsts / first_count + seconds / second_count
            if gain > best + TIE * abs(best):
                best, best_split = gain, split
        previous = first_count
    return best, best_split


@inner
def _gain(cells: Array, split: int, sums: Array, start: int, totals: Array, fewest: float) -> float:
    """How much of the squares a split explains, but for a constant; −1 if a side is too light."""
    widest_vectors()
    gain, first_count, second_count = 0.0, 0.0, 0.0
    for k in range(len(sums)):
        first, values = 0.0, sums[k, start:]
        for i in range(len(cells)):
            value = values[i]
            first += value if cells[i] <= split else 0.0
        second = totals[k] - first
        if k:
            gain += first * first / first_count + second * second / second_count
        elif min(first, second) < fewest:
            return -1.0
        else:
            first_count, second_count = first, second
    return gain


@inner
def _rise(cells: Array, split: int, sums: Array, start: int, totals: Array) -> float:
    """Has the sign of the second side's mean gradient, less the first's."""
    count, first = 0.0, 0.0
    for i in range(len(cells)):
        if cells[i] <= split:
            count += sums[0, start + i]
            first += sums[1, start + i]
    return totals[1] * count - first * totals[0]


@compiled
def choose_splits(
    bins: Array,
    rows: Array,
    sums: Array,
    fewest: float,
    draws: Array,
    order: Array,
    cells: Array,
    totals: Array,
    histogram: Array | None,
    slopes: Array | None,
    out: Array,
) -> None:
    """Each node tries one random split in each of some random columns, and keeps the best. Given
    room for a `histogram` (1 + t, bins), it tries every split in those columns. Given
    `slopes` (d,), it takes none across which the mean gradient goes against its column's sign.

    `bins` is (d, n). `sums` (1 + t, r) holds the counts and then the gradients of these `rows`, and
    both are reordered by leaf. `draws` (nodes, tried, 2) lie in [0, 1), and `order` holds the
    columns' numbers. A line of `out` becomes a node's column, its last bin on the first side or −1
    for no split, and where its rows start and stop. The root's must be given.
    """
    widest_vectors()
    n_nodes, n_tried, _ = draws.shape
    for node in range(n_nodes):
        start, stop = out[node, 2], out[node, 3]
        node_rows, node_cells = rows[start:stop], cells[: stop - start]
        for k in range(len(sums)):
            total, values = 0.0, sums[k, start:stop]
            for i in range(len(values)):
                total += values[i]
            totals[k] = total
        best, best_column, best_split, varied = -1.0, 0, -1, False
        for place in range(len(order)):
            if (place >= n_tried and varied) or totals[0] < 2 * fewest:
                break
            draw = draws[node, place % n_tried]
            other = place + int(draw[0] * (len(order) - place))
            order[place], order[other] = order[other], order[place]
            column = bins[order[place]]
            for i in range(len(node_rows)):
                node_cells[i] = column[node_rows[i]]
            low, high = node_cells[0], node_cells[0]
            for i in range(len(node_cells)):
                low, high = min(low, node_cells[i]), max(high, node_cells[i])
            if low < high:
                split, varied = low + int(draw[1] * (high - low)), True
                if histogram is not None and high - low > 1:
                    gain, split = _best_split(
                        node_cells, low, high, sums, start, totals, fewest, histogram
                    )
                else:
                    gain = _gain(node_cells, split, sums, start, totals, fewest)
                if slopes is not None:
                    slope = slopes[order[place]] * (gain > best)
                    if slope and slope * _rise(node_cells, split, sums, start, totals) < 0:
                        continue
                if gain > best + TIE * abs(best):
                    best, best_column, best_split = gain, order[place], split
        out[node, 0], out[node, 1] = best_column, best_split
        if 2 * node + 2 >= n_nodes:
            continue
        middle = stop
        if best_split >= 0:
            middle, column = start, bins[best_column]
            for i in range(start, stop):  # a swap for every row costs less than a branch
                row = rows[i]
                rows[i], rows[middle] = rows[middle], row
                for k in range(len(sums)):
                    sums[k, i], sums[k, middle] = sums[k, middle], sums[k, i]
                middle += column[row] <= best_split
        out[2 * node + 1, 2], out[2 * node + 1, 3] = start, middle
        out[2 * node + 2, 2], out[2 * node + 2, 3] = middle, stop


@inner
def _meet(first: int, second: int, top: int, columns: Array, thresholds: Array) -> bool:
    """Whether a row can go from one node to the other by a change in the column of `top` alone,
    which is their last common ancestor."""
    a = first
    while (a - 1) // 2 != top:
        b, above_a = second, (a - 1) // 2
        while (b - 1) // 2 != top:
            above_b = (b - 1) // 2
            if columns[above_a] == columns[above_b] != columns[top] and a % 2 != b % 2:
                upper, lower = (above_a, above_b) if a % 2 else (above_b, above_a)
                if thresholds[upper] <= thresholds[lower]:
                    return False
            b = above_b
        a = above_a
    return True


@compiled
def ordered_leaves(columns: Array, thresholds: Array, signs: Array, out: Array) -> int:
    """Fills the first lines of `out` with pairs of leaves, of which the first must not be the
    greater if the tree is to follow the columns' `signs`. Returns their count.

    A node that does not split has an infinite threshold, so no row reaches its second child."""
    n_splits, count = len(columns), 0
    for first in range(n_splits, 2 * n_splits + 1):
        for second in range(first + 1, 2 * n_splits + 1):
            a, b, is_reached = first, second, True
            while a != b:
                for node in (a, b):
                    is_reached &= node % 2 == 1 or thresholds[(node - 1) // 2] < np.inf
                a, b = (a - 1) // 2, (b - 1) // 2
            sign = signs[columns[a]]
            if sign and is_reached and _meet(first, second, a, columns, thresholds):
                out[count, int(sign < 0)], out[count, int(sign > 0)] = first, second
                count += 1
    for pair in range(count):
        out[pair, 0] -= n_splits
        out[pair, 1] -= n_splits
    return count


@compiled
def pool_violators(pairs: Array, values: Array, weights: Array, block: Array) -> None:
    """Gives the worst pair's leaves their weighted mean, with all that either was pooled with,
    until no first is above its second. `block` numbers the leaves, and all three are changed."""
    while True:
        worst, low, high = 0.0, 0, 0
        for pair in range(len(pairs)):
            excess = values[pairs[pair, 0]] - values[pairs[pair, 1]]
            if excess > worst:
                worst, low, high = excess, pairs[pair, 0], pairs[pair, 1]
        if not worst:
            return
        total, kept, joined = weights[low] + weights[high], block[low], block[high]
        mean = (weights[low] * values[low] + weights[high] * values[high]) / total
        for leaf in range(len(values)):
            if block[leaf] == kept or block[leaf] == joined:
                values[leaf], weights[leaf], block[leaf] = mean, total, kept

"""Making a complete tree monotone. Its node k has the children 2k + 1 and 2k + 2."""

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.compiler import compiled, inner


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

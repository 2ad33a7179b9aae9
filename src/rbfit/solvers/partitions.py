"""Dividing rows into compact partitions."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from math import ceil
from typing import Any

import numpy as np

from rbfit.arrays import Array
from rbfit.kernels.gate import Gate
from rbfit.tables.scaling import Scaler

POWER_STEPS = 8  # any long direction will do, so they need not converge
OVERLAP = 0.025  # the share of a cut's rows that each side takes beyond its own
MAX_ROWS_FOR_A_DIRECTION = 4000  # a sample shows it as well as all rows do


def partition(points: Array, size: int) -> list[Array]:
    """Row numbers in near-equal sets of at most `size`, each cut across its longest direction."""
    return some_parts(points, size, np.arange(ceil(len(points) / size)))


def some_parts(points: Array, size: int, numbers: Array) -> list[Array]:
    """The sets of `partition` that have these numbers. It makes only the cuts that they need."""

    def below(rows: Array, first: int, n_parts: int) -> dict[int, Array]:
        if not ((first <= numbers) & (numbers < first + n_parts)).any():
            return {}
        if n_parts == 1:
            return {first: rows}
        own, half = points[rows], n_parts // 2
        along = own @ _longest_direction(_centred_sample(own))
        low, high = np.split(rows[np.argsort(along, kind="stable")], [len(rows) * half // n_parts])
        return below(high, first, n_parts - half) | below(low, first + n_parts - half, half)

    found = below(np.arange(len(points)), 0, ceil(len(points) / size))
    return [found[number] for number in numbers]


def _centred_sample(points: Array) -> Array:
    sample = points[:: 1 + len(points) // MAX_ROWS_FOR_A_DIRECTION]
    return sample - sample.mean(axis=0)


def _longest_direction(centred: Array) -> Array:
    direction = np.eye(1, centred.shape[1], int(centred.var(axis=0).argmax()))[0]
    for _ in range(POWER_STEPS):
        direction = (centred @ direction) @ centred
        direction /= np.abs(direction).max() or 1
    return direction


@dataclass(frozen=True, eq=False)
class Cut:
    """A child is another cut, or a leaf of any kind."""

    direction: Array
    band: Array
    children: tuple[Any, Any]


def overlapping_partitions(scaled: Array, metric: Array, size: int, rows: Array) -> Any:
    """A tree whose leaves are row numbers. Both sides of a cut keep the rows within its band."""
    if len(rows) <= size:
        return rows
    sample = _centred_sample(own := scaled[rows])
    if metric.ndim == 1:
        direction = metric * _longest_direction(sample * metric)
    else:
        direction = metric @ _longest_direction(sample @ metric)
    along = own @ direction
    del own
    n_parts = ceil(len(rows) / (size * (1 - 2 * OVERLAP)))
    band = _band(np.sort(along), (n_parts // 2) / n_parts)
    if band is None:
        return rows
    sides = rows[along < band[1]], rows[along > band[0]]
    first, second = (overlapping_partitions(scaled, metric, size, side) for side in sides)
    return Cut(direction, band, (first, second))


def overlap(n_rows: float, size: int) -> float:
    """About how many partitions hold each row."""
    return float((1 + 2 * OVERLAP) ** np.log2(max(1, n_rows / size)))


def _band(ordered: Array, share: float) -> Array | None:
    places = np.array([share - OVERLAP, share + OVERLAP]) * (len(ordered) - 1)
    band = ordered[places.round().astype(int)]
    rounding = 1e-9 * max(-ordered[0], ordered[-1])
    if band[1] - band[0] > rounding:
        return band
    gaps = np.flatnonzero(np.diff(ordered) > rounding)  # many rows tie here, so cut beside them
    if not len(gaps):
        return None
    nearest = gaps[np.abs(gaps - places[0]).argmin()]
    return ordered[nearest : nearest + 2].copy()


def leaves(tree: Any) -> list[Any]:
    if not isinstance(tree, Cut):
        return [tree]
    return [leaf for child in tree.children for leaf in leaves(child)]


def with_leaves(tree: Any, new: Iterator[Any]) -> Any:
    if not isinstance(tree, Cut):
        return next(new)
    first, second = (with_leaves(child, new) for child in tree.children)
    return Cut(tree.direction, tree.band, (first, second))


def gate_of(tree: Any, scaler: Scaler, n_columns: int, sizes: list[int], levels: Array) -> Gate:
    """The gate whose experts are the tree's leaves, in their order."""
    cuts: list[Cut] = []
    children: list[list[int]] = []
    leaf_numbers = count()

    def number(node: Any) -> int:
        if not isinstance(node, Cut):
            return ~next(leaf_numbers)
        cuts.append(node)
        children.append([])
        position = len(cuts) - 1
        children[position] = list(map(number, node.children))
        return position

    number(tree)
    return Gate(
        scaler,
        np.reshape([cut.direction for cut in cuts], (-1, n_columns)),
        np.reshape([cut.band for cut in cuts], (-1, 2)),
        np.array(children, np.int64).reshape(-1, 2),
        np.cumsum([0, *sizes]),
        levels,
    )

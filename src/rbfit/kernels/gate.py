"""The gate that weights overlapping local experts at each row."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from rbfit.arrays import Array
from rbfit.tables.scaling import Scaler


@dataclass(frozen=True, eq=False)
class Gate:
    """A binary tree of soft cuts. Across a cut's band, a row's weight shifts smoothly from the
    first child to the second. A row's shares of the experts sum to 1, and most of them are 0."""

    scaler: Scaler
    directions: Array  # (cuts, D) in scaled columns
    bands: Array  # (cuts, 2)
    children: Array  # (cuts, 2): a later cut, or ~expert
    starts: Array  # (experts + 1,) where each expert's prototypes begin
    levels: Array  # (experts, t) each expert's own constant

    def __post_init__(self) -> None:
        later = self.children > np.arange(len(self.children))[:, None]
        if not (later | (self.children < 0)).all() or len(np.unique(self.children)) < later.size:
            raise ValueError("a gate must be a tree")

    def prototypes(self, expert: int) -> slice:
        return slice(self.starts[expert], self.starts[expert + 1])

    def route(self, X: Array) -> Iterator[tuple[int, Array, Array]]:
        """Each expert that some encoded rows reach, with those rows and their shares."""
        scaled = np.ascontiguousarray(self.scaler(X))
        pending = [(0 if len(self.children) else ~0, np.arange(len(X)), np.ones(len(X)))]
        while pending:
            node, rows, shares = pending.pop()
            if node < 0:
                yield ~node, rows, shares
                continue
            second = crossed(scaled[rows] @ self.directions[node], self.bands[node])
            for child, part in zip(self.children[node], (1 - second, second), strict=True):
                if (reached := part > 0).any():
                    pending.append((int(child), rows[reached], (shares * part)[reached]))


def crossed(along: Array, band: Array) -> Array:
    """Smoothstep: rises from 0 to 1 across the band, with zero slope at both ends."""
    way = np.clip((along - band[0]) / (band[1] - band[0]), 0, 1)
    return way * way * (3 - 2 * way)


def crossing_slope(along: Array, band: Array) -> Array:
    way = np.clip((along - band[0]) / (band[1] - band[0]), 0, 1)
    return 6 * way * (1 - way) / (band[1] - band[0])

"""Terms that are built on the columns and hold no prototypes, so their size is bounded."""

from dataclasses import dataclass, replace

import numpy as np

from rbfit.arrays import Array
from rbfit.compute.resources import Resources, row_slices
from rbfit.kernels.ramps import Ramps

TILE_CELLS = 2**16


class _Tiled:
    @property
    def size(self) -> int:
        raise NotImplementedError

    def scores(self, X: Array, compiles: bool) -> Array:
        raise NotImplementedError

    def __call__(self, X: Array, resources: Resources) -> Array:
        tiles = [X[part] for part in row_slices(len(X), max(16, TILE_CELLS // self.size))]
        if len(tiles) <= 1:
            return self.scores(X, resources.compiles)
        return np.concatenate(
            list(resources.map(lambda tile: self.scores(tile, resources.compiles), tiles))
        )


@dataclass(frozen=True, eq=False)
class Additive(_Tiled):
    """A sum of functions of one column or of two."""

    ramps: Ramps
    weights: Array  # (features, t)
    penalties: Array  # (features,) each one's λ
    share: float = 1.0  # of the blend, which the weights hold already
    scale: float = 1.0  # as a kernel's `Origin` has it

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or not len(self.weights) == len(self.penalties) == self.size:
            raise ValueError("an additive term needs weights and a penalty for each feature")

    @property
    def size(self) -> int:
        return self.ramps.size

    def scores(self, X: Array, compiles: bool = False) -> Array:
        return self.ramps(X) @ self.weights

    def weighed(self, share: float, scale: float) -> "Additive":
        return replace(self, weights=share * scale * self.weights, share=share, scale=scale)


@dataclass(frozen=True, eq=False)
class Boxes(_Tiled):
    """A sum of trees, each of which cuts the rows into boxes with a value each.

    The trees are complete, and node k has the children 2k + 1 and 2k + 2. A row takes the second if
    its column is above the edge. An infinite edge stands for no cut.
    """

    columns: Array  # (trees, boxes − 1)
    edges: Array  # (trees, boxes − 1)
    values: Array  # (trees, boxes, t)
    rate: float  # the share of each tree's fit that was kept
    alpha: float  # the penalty on a box's value
    share: float = 1.0  # of the blend, which the values hold already
    scale: float = 1.0

    def __post_init__(self) -> None:
        n_trees, n_boxes, _ = self.values.shape
        cuts = n_trees, n_boxes - 1
        if not (self.columns.shape == self.edges.shape == cuts and n_boxes == 2**self.depth):
            raise ValueError("trees need a cut for each node and a value for each box")

    @property
    def size(self) -> int:
        return len(self.values)

    @property
    def depth(self) -> int:
        return int(self.columns.shape[1]).bit_length()

    def boxes(self, X: Array, compiles: bool = False) -> Array:
        return find_boxes(X, self.columns, self.edges, compiles)

    def scores(self, X: Array, compiles: bool = False) -> Array:
        n_trees, n_boxes, n_outputs = self.values.shape
        at = self.boxes(X, compiles) + n_boxes * np.arange(n_trees)[:, None]
        return self.values.reshape(-1, n_outputs).take(at, axis=0).sum(axis=0)

    def weighed(self, share: float, scale: float) -> "Boxes":
        return replace(self, values=share * scale * self.values, share=share, scale=scale)


def find_boxes(X: Array, columns: Array, edges: Array, compiles: bool) -> Array:
    """(trees, n) each row's box in each tree."""
    n_trees, n_cuts = columns.shape
    node = np.zeros((n_trees, len(X)), np.intp)
    if compiles:
        from rbfit.compute import tree_loops  # Numba is slow to import

        cuts = np.ascontiguousarray(columns, np.int32), np.ascontiguousarray(edges, float)
        tree_loops.find_boxes(np.ascontiguousarray(X), *cuts, n_cuts.bit_length(), node)
        return node
    roots, rows = n_cuts * np.arange(n_trees)[:, None], np.arange(len(X))
    for _ in range(n_cuts.bit_length()):
        at = roots + node
        node += node + 1 + (X[rows, columns.take(at)] > edges.take(at))
    return node - n_cuts


ColumnTerm = Additive | Boxes

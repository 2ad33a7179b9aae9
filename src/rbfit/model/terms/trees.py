"""A sum of regression trees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from rbfit.arrays import Array
from rbfit.compute import leaves
from rbfit.compute.resources import Resources
from rbfit.model.terms.term import Term, in_tiles
from rbfit.shapley import trees
from rbfit.shapley.game import Game
from rbfit.solvers.system import System
from rbfit.tables.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Trees(Term, tag="trees"):
    """The trees are complete, and node k has the children 2k + 1 and 2k + 2. A row takes the second
    if its column is above the threshold. An infinite threshold stands for no split."""

    columns: Array  # (trees, leaves − 1)
    thresholds: Array  # (trees, leaves − 1)
    values: Array  # (trees, leaves, t)
    rate: float  # the learning rate
    alpha: float  # the penalty on a leaf's value
    is_greedy: bool = False  # how the splits were chosen, for a refit

    def __post_init__(self) -> None:
        n_trees, n_leaves, _ = self.values.shape
        has_splits = self.columns.shape == self.thresholds.shape == (n_trees, n_leaves - 1)
        if not (has_splits and n_leaves == 2**self.depth):
            raise ValueError("trees need a split for each node and a value for each leaf")

    @property
    def depth(self) -> int:
        return int(self.columns.shape[1]).bit_length()

    @cached_property
    def ranked(self) -> tuple[leaves.Ranking, Array]:
        return leaves.Ranking.of_trees(self.columns, self.thresholds)

    def scores(self, X: Array, compiles: bool) -> Array:
        n_trees, n_leaves, n_outputs = self.values.shape
        if compiles and self.depth:
            (ranking, splits), out = self.ranked, np.zeros((n_outputs, len(X))).T
            leaves.add_values(ranking(X), splits, self.values, out)
            return out
        found = find_leaves(X, self.columns, self.thresholds)
        found += n_leaves * np.arange(n_trees)[:, None]
        return self.values.reshape(-1, n_outputs).take(found, axis=0).sum(axis=0)

    def __call__(self, X: Array, resources: Resources) -> Array:
        scores = partial(self.scores, compiles=resources.compiles)
        width = 16 if resources.compiles else len(self.values)
        return in_tiles(scores, X, width, resources)

    def times(self, factor: Array | float) -> "Trees":
        return replace(self, values=factor * self.values)

    def gradient(self, X: Array, resources: Resources) -> Array:
        return np.zeros((len(X), 1, X.shape[1]))

    def summary(self) -> dict[str, Any]:
        return {"kind": self.tag, "trees": len(self.values), "depth": self.depth}

    def describe(self, encoder: Encoder) -> str:
        return f"boosted trees: {len(self.values):,} of depth {self.depth}"

    def shapley(self, game: Game) -> Callable[[Array], Array]:
        if not self.depth:
            return lambda X: np.zeros(1)
        return trees.Leaves(game, self.columns, self.thresholds, self.values)

    def to_onnx(self, X: Any) -> Any:
        """All trees go down a level at once. ONNX's own trees would round thresholds to single."""
        from rbfit.onnx.tracing import Traced  # onnx is optional

        graph, roots = X.graph, np.arange(len(self.values), dtype=np.int64)[None]
        place = ""  # of each row among the nodes of a level, with the trees end to end
        for level in range(self.depth):
            nodes = slice(2**level - 1, 2 ** (level + 1) - 1)
            columns = self.columns[:, nodes].astype(np.int64).ravel()
            thresholds = self.thresholds[:, nodes].ravel()
            if place:
                cells = graph("GatherElements", X.name, graph("Gather", columns, place), axis=1)
                above = graph("Greater", cells, graph("Gather", thresholds, place))
            else:
                above = graph("Greater", graph("Gather", X.name, columns, axis=1), thresholds)
            first = graph("Add", place, place) if place else 2 * roots
            place = graph("Add", first, graph.cast(above, np.int64))
        values = graph("Gather", self.values.reshape(-1, self.values.shape[2]), place)
        return Traced(graph, graph("ReduceSum", values, np.array([1]), keepdims=0))

    def linear_fit(self, system: System) -> Array:
        weights, n = system.weights, len(system)
        residuals = system.y - np.average(system.y, axis=0, weights=weights)
        for leaf in find_leaves(system.X, self.columns, self.thresholds):
            shares = weights / (np.bincount(leaf, weights) + self.alpha)[leaf]
            means = csr_array((shares, leaf, np.arange(n + 1)), (n, self.values.shape[1])).T
            residuals -= self.rate * (means @ residuals)[leaf]
        return system.y - residuals


def find_leaves(X: Array, columns: Array, thresholds: Array) -> Array:
    """(trees, n) each row's leaf in each tree."""
    n_trees, n_splits = columns.shape
    node = np.zeros((n_trees, len(X)), np.intp)
    roots, rows = n_splits * np.arange(n_trees)[:, None], np.arange(len(X))
    for _ in range(n_splits.bit_length()):
        split = roots + node
        node += node + 1 + (X[rows, columns.take(split)] > thresholds.take(split))
    return node - n_splits
